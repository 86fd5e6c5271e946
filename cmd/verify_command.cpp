#include "cmd/commands.hpp"
#include "cmd/console.hpp"
#include "driver/model_input.hpp"
#include "format/model_paths.hpp"
#include "ir/entry_point.hpp"
#include "report/html.hpp"
#include "report/json.hpp"
#include "report/report_file.hpp"
#include "report/text.hpp"
#include "runtime/support.hpp"
#include "transforms/simplify/for_running.hpp"

namespace opfit::cmd {
namespace {

// The first model is checked later, since only a part of it may be needed.
std::pair<Model, Model> open_pair(const ModelPair& command) {
  std::pair<Model, Model> models = open_models(ModelFile::read(command.expected), ModelFile::read(command.found),
                                               command.input_shapes, shapes_of_arrays(command.input_files));
  const Model& second = models.second;
  if (!command.input_shapes.empty() && models.first.source_format != FileFormat::onnx &&
      second.source_format != FileFormat::onnx)
    throw UsageError("here --input-shape is for an ONNX model");
  for (const EntryPoint& entry : entry_points(second))
    if (command.signature.empty() || (entry.signature != nullptr && entry.signature->key == command.signature))
      within([&] { return shown_path(command.found); }, [&] { runtime::require_runnable(second, entry.subgraph); });
  return models;
}

}  // namespace

Status VerifyCommand::execute() const {
  const VerifyOptions options{.input_files = input_files,
                              .normalization = normalization(),
                              .interface = {.by_position = by_position},
                              .settings = resolve(run),
                              .samples_at_once = samples_at_once(run),
                              .fuses_second = is_fused};
  const std::pair<Model, Model> models = open_pair(*this);
  const Model simplified = is_fused ? transforms::simplified_for_running(models.second) : Model();
  Allowances allowed = allowances;
  allowed.signature = signature;
  const Verification verification =
      within([&] { return cat(shown_path(expected), " against ", shown_path(found)); },
             [&] { return verify_models(models.first, is_fused ? simplified : models.second, options, allowed); });
  print(json ? to_json(verification) : describe(verification));
  return verification.agrees() ? Status::done : Status::results_differ;
}

Status CompareCommand::execute() const {
  CompareOptions options{
      .input_files = input_files, .normalization = normalization(), .settings = resolve(run), .truth = truth};
  if (!roundings.empty()) options.settings.rounding = resolve_rounding(roundings.front());
  if (roundings.size() > 1) options.second_rounding = resolve_rounding(roundings.back());
  refuse_overwrite(report, {expected, found, truth});
  std::optional<OutputFile> file;
  if (!report.empty()) file.emplace(report);
  const std::pair<Model, Model> models = open_pair(*this);
  Accuracy accuracy = within([&] { return cat(shown_path(found), " against ", shown_path(expected)); },
                             [&] { return compare_models(models.first, models.second, options, signature); });
  accuracy.first = expected;
  accuracy.second = found;
  if (file) {
    const std::string text = names_html(report) ? html_page(html_section(accuracy)) : to_json(accuracy);
    file->write({Bytes::of(std::vector(text.begin(), text.end()))});
    file->commit();
  }
  if (report != "-") print(json ? to_json(accuracy) : describe(accuracy));
  return Status::done;
}

}  // namespace opfit::cmd
