#include "cmd/commands.hpp"
#include "cmd/console.hpp"
#include "driver/model_input.hpp"
#include "format/model_paths.hpp"
#include "report/inspection.hpp"
#include "transforms/interface/signatures.hpp"

namespace opfit::cmd {

Status InspectCommand::execute() const {
  Model loaded = open_model(ModelFile::read(model), input_shapes);
  if (!input_shapes.empty() && loaded.source_format != FileFormat::onnx)
    throw UsageError("here --input-shape is for an ONNX model");
  if (!signature.empty())
    loaded = within([&] { return shown_path(model); }, [&] { return transforms::only_signature(loaded, signature); });
  const auto inspection = [&] {
    if (json) return inspection_json(loaded, listing);
    return dot                                    ? inspection_dot(loaded)
           : listing.tensors || listing.operators ? listing_text(loaded, listing)
                                                  : inspection_text(loaded);
  };
  print(within([&] { return shown_path(model); }, inspection));
  return Status::done;
}

}  // namespace opfit::cmd
