#include "cmd/commands.hpp"
#include "cmd/console.hpp"
#include "cmd/each_model.hpp"
#include "driver/model_input.hpp"
#include "format/model_paths.hpp"
#include "import/expansions/expand.hpp"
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
std::pair<Model, Model> open_pair(const ModelPair& command, const std::string& part) {
  std::pair<Model, Model> models =
      open_models(ModelFile::read(command.expected + part), ModelFile::read(command.found + part), command.input_shapes,
                  shapes_of_arrays(command.input_files));
  Model& second = models.second;
  if (importer::has_expansions(second)) second = importer::expanded(second);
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
  Allowances allowed = allowances;
  allowed.signature = signature;
  Status status = Status::done;
  print_for_each_model(expected, json, [&](const std::string& part) {
    const std::pair<Model, Model> models = open_pair(*this, part);
    const Model simplified = is_fused ? transforms::simplified_for_running(models.second) : Model();
    const Verification verification =
        within([&] { return cat(shown_path(expected + part), " against ", shown_path(found + part)); },
               [&] { return verify_models(models.first, is_fused ? simplified : models.second, options, allowed); });
    if (!verification.agrees()) status = Status::results_differ;
    return json ? to_json(verification) : describe(verification);
  });
  return status;
}

Status CompareCommand::execute() const {
  CompareOptions options{
      .input_files = input_files, .normalization = normalization(), .settings = resolve(run), .truth = truth};
  if (!roundings.empty()) options.settings.rounding = resolve_rounding(roundings.front());
  if (roundings.size() > 1) options.second_rounding = resolve_rounding(roundings.back());
  refuse_overwrite(report, {expected, found, truth});
  std::optional<OutputFile> file;
  if (!report.empty() && report != "-") file.emplace(report);
  std::string page;
  std::vector<std::pair<std::string, std::string>> documents;
  print_for_each_model(expected, json || report == "-", [&](const std::string& part) {
    const std::pair<Model, Model> models = open_pair(*this, part);
    Accuracy accuracy = within([&] { return cat(shown_path(found + part), " against ", shown_path(expected + part)); },
                               [&] { return compare_models(models.first, models.second, options, signature); });
    accuracy.first = expected + part;
    accuracy.second = found + part;
    documents.emplace_back(accuracy.first, to_json(accuracy));
    if (names_html(report)) {
      std::vector<ListedOperator> operators = list_operators(models.second);
      add_errors(operators, EntryPoint::of(models.second, models.second.signatures.empty() ? "" : signature).subgraph,
                 accuracy);
      page += html_section(accuracy, operators);
    }
    return json || report == "-" ? documents.back().second : describe(accuracy);
  });
  if (file) {
    const std::string text = names_html(report)     ? html_page(page)
                             : documents.size() > 1 ? json_by_model(documents)
                                                    : documents[0].second;
    file->write({Bytes::of(std::vector(text.begin(), text.end()))});
    file->commit();
  }
  return Status::done;
}

}  // namespace opfit::cmd
