#include "pipeline/convert.hpp"

#include "base/files.hpp"
#include "format/model_file.hpp"
#include "pipeline/model_files.hpp"

namespace opfit {
namespace {

size_t operator_count(const Model& model) {
  size_t count = 0;
  for (const Graph& graph : model.subgraphs) count += graph.nodes().size();
  return count;
}

void name_the_rewrite(Parting& parting, const Model& converted) {
  for (const Tensor& tensor : converted.subgraphs[parting.subgraph].tensors())
    if (tensor.name == parting.tensor && tensor.producer() != nullptr)
      parting.rewrite = tensor.producer()->origin.rewrite;
}

}  // namespace

Conversion convert_file(const std::string& input, const std::string& output, const ConvertOptions& options) {
  Conversion conversion{input, output};
  const auto in_input = [&](const auto& work) { return within([&] { return shown_path(input); }, work); };
  const Bytes original = read_file(input);
  Model model = in_input([&] { return read_model(original); });
  conversion.operators_before = operator_count(model);
  conversion.transformation = in_input([&] { return transform(model, options.transform); });
  conversion.operators_after = operator_count(model);
  if (const auto& after = conversion.transformation.after; options.strict && after && !after->fits()) {
    conversion.status = Status::does_not_fit;
    return conversion;
  }
  const std::vector<Bytes> parts = in_input([&] { return serialize_model(model, options.format); });

  OutputFile file(output);
  file.write(parts);
  if (options.verifies) {
    VerifyOptions settled = options.verification;
    settled.narrowed_io = options.transform.io_int32;
    if (conversion.transformation.exactness() == rewrite::Exactness::within_rounding)
      settled.tolerance.steps = std::max<int64_t>(settled.tolerance.steps, 1);
    // Both are read afresh, so that it is the written bytes that are judged, and against the untouched input.
    Verification& verification = conversion.verification.emplace(
        within([&] { return cat(shown_path(input), ": cannot verify"); },
               [&] { return verify(read_model(original), read_model(file.contents()), settled); }));
    if (verification.parting) name_the_rewrite(*verification.parting, model);
    if (!verification.agrees()) conversion.status = Status::results_differ;
  }
  if (conversion.status == Status::done) file.commit();
  return conversion;
}

}  // namespace opfit
