#include "driver/model_input.hpp"

#include <filesystem>
#include <set>

#include "base/files.hpp"
#include "driver/declared_changes.hpp"
#include "driver/onnx_properties.hpp"
#include "evaluate/expected_results.hpp"
#include "evaluate/sample_folders.hpp"
#include "format/bundle.hpp"
#include "format/model_file.hpp"
#include "format/model_paths.hpp"
#include "format/onnx/summary.hpp"
#include "format/tensor_files.hpp"
#include "import/import.hpp"
#include "import/layouts.hpp"
#include "import/quantized_fusion.hpp"
#include "import/vector_forms.hpp"
#include "ir/copy.hpp"
#include "targets/fit.hpp"
#include "targets/passes.hpp"
#include "targets/rules.hpp"
#include "targets/runtime_release.hpp"
#include "transforms/custom_ops/resolve.hpp"
#include "transforms/metadata/runtime_version.hpp"
#include "transforms/patterns.hpp"
#include "transforms/simplify/calls.hpp"
#include "transforms/simplify/cleanup.hpp"

namespace opfit {
namespace {

constexpr const char* newest_release = "2.22.0";

// LiteRT's kernels fail above rank 8, and XNNPACK takes some operators above rank 6 and then fails.
targets::Finding excess_rank(const Node& node) {
  const int limit = ops::is_view(node) || node.op == Op::TRANSPOSE || ops::has_trait(node, ops::elementwise) ? 8 : 6;
  return targets::find_in_operands(node, [&](const Tensor& x) {
    return targets::finding_when(x.rank() > limit, "has rank ", x.rank(), ", and the limit is ", limit);
  });
}

targets::Target newest_litert() {
  targets::Target target = targets::release_target(newest_release);
  target.rules.push_back({.id = "rank", .must = "LiteRT must take the rank", .violation = excess_rank});
  return target;
}

void require_kernels(PassContext& context, const targets::Target& litert) {
  std::set<std::string> problems;
  for (const Graph& graph : context.model.subgraphs)
    for (const Node& node : graph.nodes()) {
      const std::string missing =
          node.op == Op::CUSTOM ? cat(node.op_name(), " on ", node.input()->dtype()) : ops::missing_support(node);
      if (!missing.empty()) problems.insert(missing);
      for (const targets::Violation& violation :
           missing.empty() ? violations_of(node, litert) : std::vector<targets::Violation>())
        if (violation.rule != "valid") problems.insert(cat(node.label(), ": ", violation.found));
    }
  require(problems.empty(), "LiteRT has no kernel for: ", join(problems, "; "));
}

void run_import_passes(PassContext& context) {
  using namespace transforms;
  const auto run = [&](std::string_view name, auto pass, auto&&... arguments) {
    run_pass({name, [&](PassContext& shared) { pass(shared, arguments...); }}, context);
  };
  const targets::Target litert = newest_litert();
  const CleanupScope everything{.whole_graph = true, .optimizes = true, .more = importer::layout_patterns()};
  run("connect-scales", importer::connect_scales);
  run("clean-up", clean_up_model, everything);
  run("fuse-quantized", importer::fuse_quantized);
  run("resolve-custom-ops", resolve_custom_ops, custom_operator_patterns());
  run("legalize", targets::legalize, litert);
  run("lengthen-rows", importer::lengthen_rows);
  run("drop-unused-subgraphs", drop_unused_subgraphs);
  run("check-kernels", require_kernels, litert);
}

// The description holds the file's fingerprint, since the imported graph depends on the sizes that were given.
void describe_import(Model& model, const onnx::Summary& summary) {
  constexpr size_t padded_size = 16;
  model.description = cat("Imported from ONNX, fingerprint ", summary.fingerprint);
  std::vector<char> oldest{'1', '.', '5', '.', '0'};
  oldest.resize(padded_size);
  model.metadata.push_back(
      {"min_runtime_version", transforms::updated_runtime_version(Bytes::of(oldest), model, false, "")});
  for (Graph& graph : model.subgraphs)
    for (size_t position = 0; Node & node : graph.nodes()) node.origin.node = position++;
}

InputModel import_model(const ModelFile& file, const std::vector<InputShape>& shapes, const Policy& policy) {
  const onnx::Summary summary = onnx::summarize(onnx::parse_model(file.bytes));
  require(!summary.has_float64 || !policy.is_exact(),
          "the model has float64 values, which opfit computes in float32; --exact rules that out");
  Model model;
  PassContext context(model, {.least = policy.least});
  context.checks_invariants = std::getenv("OPFIT_CHECK_IR") != nullptr;
  run_pass({"import-onnx",
            [&](PassContext&) {
              model = importer::import_onnx({file.bytes, file.path, shapes});
            }},
           context);
  run_import_passes(context);
  describe_import(model, summary);
  return {clone(model), ImportRecord{summary.nodes, summary.has_float64, summary.has_float16, context.log.passes,
                                     context.log.warnings}};
}

Bytes only_model(const ModelFile& file) {
  const std::optional<Bundle> bundle = Bundle::read(file.bytes);
  if (!bundle) return file.bytes;
  require(bundle->models.size() == 1, "it holds several models: ", bundle->model_names(), ". Name one, as in ",
          in_quotes(cat(file.name, "/", bundle->models[0].name)));
  return bundle->models[0].data;
}

std::vector<InputShape> fixed_input_shapes(const Model& model) {
  std::vector<InputShape> shapes;
  for (const Tensor* input : model.main().inputs())
    if (input->is_static() && !input->is_state_port) shapes.push_back({cat(shapes.size()), input->shape()});
  return shapes.size() == model.main().inputs().size() ? shapes : std::vector<InputShape>();
}

}  // namespace

std::string file_holding(const std::string& path) {
  std::error_code ignored;
  for (std::filesystem::path outer = path; outer.has_relative_path(); outer = outer.parent_path())
    if (std::filesystem::exists(outer, ignored))
      return std::filesystem::is_regular_file(outer, ignored) ? outer.native() : path;
  return path;
}

std::vector<std::string> models_in_bundle(const std::string& path) {
  std::vector<std::string> paths;
  try {
    if (const auto bundle = is_plain_file(path) ? Bundle::read(read_file(path)) : std::nullopt)
      for (const ZipEntry& model : bundle->models) paths.push_back(cat(path, "/", model.name));
  } catch (const Error&) {  // reading it as a model gives the cause
  }
  return paths;
}

ModelFile ModelFile::read(const std::string& path) {
  if (const std::string outer = file_holding(path); outer != path)
    if (const auto bundle = within([&] { return shown_path(outer); }, [&] { return Bundle::read(read_file(outer)); })) {
      const std::string name = path.substr(std::min(outer.size() + 1, path.size()));
      const auto found = std::ranges::find(bundle->models, name, &ZipEntry::name);
      require(found != bundle->models.end(), shown_path(outer), " has no model ", in_quotes(name), "; it has ",
              bundle->model_names());
      return {path, found->data};
    }
  return {path, read_file(path), path == "-" || path.starts_with("/dev/fd/") || path == "/dev/stdin" ? "" : path};
}

InputModel read_input(const ModelFile& file, const std::vector<InputShape>& shapes, const Policy& policy) {
  return within([&] { return shown_path(file.name); },
                [&] {
                  InputModel input = onnx::is_onnx(file.bytes) ? import_model(file, shapes, policy)
                                                               : InputModel{read_model(only_model(file))};
                  input.file_bytes = file.bytes.size();
                  return input;
                });
}

FallbackShapes shapes_of_arrays(const std::vector<std::string>& input_files) {
  return [input_files] {
    std::vector<InputShape> shapes;
    for (const std::string& path : input_files) {
      const std::vector<std::string> files = files_under(path);
      const auto first = std::ranges::find_if(files, [](const std::string& file) {
        return is_plain_file(file) && tensor_file_kind(read_file(file)) != TensorFileKind::raw;
      });
      if (first == files.end()) return std::vector<InputShape>();
      for (const auto& [name, array] : read_arrays(*first))
        shapes.push_back(
            {name.empty() ? cat(shapes.size()) : name.substr(name.starts_with("arr_") ? 4 : 0), array.type.shape});
    }
    return shapes;
  };
}

Model open_model(const ModelFile& file, const std::vector<InputShape>& shapes, const FallbackShapes& fallback) {
  if (!onnx::is_onnx(file.bytes)) return read_input(file).model;
  const auto open = [&](const std::vector<InputShape>& sizes) {
    Model model = read_input(file, sizes).model;
    within([&] { return shown_path(file.name); }, [&] { restore_properties(model, onnx::parse_model(file.bytes)); });
    return model;
  };
  try {
    return open(shapes);
  } catch (const Error&) {
    std::vector<InputShape> sizes = fallback ? fallback() : std::vector<InputShape>();
    if (sizes.empty()) throw;
    sizes.insert(sizes.end(), shapes.begin(), shapes.end());
    return open(sizes);
  }
}

std::pair<Model, Model> open_models(const ModelFile& first, const ModelFile& second,
                                    const std::vector<InputShape>& shapes, const FallbackShapes& fallback) {
  // The second model's ports are taken as they were before its conversion changed their layout.
  Model reference = open_model(first, shapes, [&] {
    const std::vector<InputShape> given = fallback();
    return given.empty() ? fixed_input_shapes(with_original_layouts(open_model(second, shapes))) : given;
  });
  Model other = open_model(second, shapes, [&] {
    const std::vector<InputShape> given = fallback();
    return given.empty() ? fixed_input_shapes(reference) : given;
  });
  return {std::move(reference), std::move(other)};
}

}  // namespace opfit
