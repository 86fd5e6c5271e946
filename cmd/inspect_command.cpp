#include "base/files.hpp"
#include "cmd/commands.hpp"
#include "cmd/console.hpp"
#include "cmd/each_model.hpp"
#include "driver/model_input.hpp"
#include "format/model_paths.hpp"
#include "report/html.hpp"
#include "report/inspection.hpp"
#include "report/report_file.hpp"
#include "transforms/interface/signatures.hpp"

namespace opfit::cmd {

Status InspectCommand::execute() const {
  if (!report.empty() && !names_html(report)) throw UsageError("here the report must end in .html; --json prints JSON");
  InputSetup().refuse_overwrite(report, {model});
  std::string page;
  print_for_each_model(model, json, [&](const std::string& part) {
    const std::string path = model + part;
    Model loaded = open_model(ModelFile::read(path), input_shapes);
    if (!input_shapes.empty() && loaded.source_format != FileFormat::onnx)
      throw UsageError("here --input-shape is for an ONNX model");
    const auto inspection = [&] {
      if (!signature.empty()) loaded = transforms::only_signature(loaded, signature);
      if (!report.empty()) page += html_section(path, loaded);
      if (json) return inspection_json(loaded, listing);
      return dot                                    ? inspection_dot(loaded)
             : listing.tensors || listing.operators ? listing_text(loaded, listing)
                                                    : inspection_text(loaded);
    };
    return within([&] { return shown_path(path); }, inspection);
  });
  page = html_page(page);
  if (!report.empty()) write_file(report, Bytes::of(std::vector(page.begin(), page.end())));
  return Status::done;
}

}  // namespace opfit::cmd
