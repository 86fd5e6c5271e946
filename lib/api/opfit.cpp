#include "opfit/opfit.hpp"

#include "base/files.hpp"
#include "driver/transform.hpp"
#include "evaluate/tensor_io.hpp"
#include "format/model_file.hpp"
#include "format/model_paths.hpp"
#include "rewrite/stale_shapes.hpp"
#include "runtime/interpreter.hpp"
#include "targets/target_file.hpp"

namespace opfit::api {
namespace {

// Only the public exception leaves the library.
template <class Work>
auto guarded(const Work& work) {
  try {
    return work();
  } catch (const opfit::Error& error) {
    throw Error(error.what());
  }
}

}  // namespace

struct Model::State {
  opfit::Model model;
  std::optional<runtime::Interpreter> interpreter;
};

Model::Model(std::unique_ptr<State> state) : state_(std::move(state)) {}
Model::Model(Model&& other) noexcept = default;
Model& Model::operator=(Model&& other) noexcept = default;
Model::~Model() = default;

Model Model::load(const std::string& path) {
  auto state = std::make_unique<State>();
  state->model = guarded([&] { return load_model(path); });
  return Model(std::move(state));
}

std::vector<std::string> Model::convert(const ConvertOptions& options) {
  return guarded([&] {
    TransformOptions settled{.kept_custom = options.keep_custom,
                             .target = options.target.empty() ? nullptr : targets::find_target(options.target),
                             .exact = options.exact,
                             .io_int32 = options.io_int32,
                             .optimize = options.optimize,
                             .lists_calls = false};
    for (const auto& [input, sizes] : options.input_shapes)
      settled.input_shapes.push_back(InputShape::parse(cat(input, "=", join(sizes, ","))));
    state_->interpreter.reset();
    return transform(state_->model, settled).warning_lines();
  });
}

Fit Model::check(const std::string& target) {
  return guarded([&] {
    rewrite::correct_shapes(state_->model);
    const auto chosen = targets::find_target(target);
    const targets::Assessment assessment = targets::assess(state_->model, *chosen, false);
    Fit fit{assessment.operators(), assessment.count(targets::Placement::backend), assessment.partitions};
    for (const targets::NodeVerdict& node : assessment.nodes)
      if (node.placement == targets::Placement::host)
        fit.problems.push_back(cat(node.label, ": ", join(node.violations)));
    if (!assessment.violations.empty()) fit.problems.push_back(join(assessment.violations));
    return fit;
  });
}

void Model::save(const std::string& path) const {
  guarded([&] {
    const std::optional<FileFormat> format = format_of_path(path);
    if (!format) fail(in_quotes(path), " ends in neither .circle nor .tflite");
    OutputFile file(path);
    file.write(serialize_model(state_->model, *format));
    file.commit();
  });
}

std::vector<Tensor> Model::inputs() const {
  return guarded([&] {
    std::vector<Tensor> tensors;
    for (const opfit::Tensor* input : state_->model.main().inputs())
      tensors.push_back(
          {input->name, cat(input->dtype()), input->shape(), std::vector<std::byte>(input->type.byte_size())});
    return tensors;
  });
}

std::vector<Tensor> Model::run(const std::vector<Tensor>& values) {
  return guarded([&] {
    const Graph& graph = state_->model.main();
    require(values.size() == graph.inputs().size(), "the model takes ", count_of(graph.inputs().size(), "input"),
            " but was given ", values.size());
    std::vector<Array> arrays;
    for (const Tensor& value : values) {
      const opfit::Tensor& input = *graph.inputs()[arrays.size()];
      require(value.type == cat(input.dtype()), "input ", in_quotes(input.name), " expects ", input.dtype(), ", found ",
              in_quotes(value.type));
      arrays.push_back(checked_input(input, {{input.dtype(), Shape(value.shape)}, Bytes(nullptr, value.data)}));
    }
    if (!state_->interpreter) state_->interpreter.emplace(state_->model);
    std::vector<Tensor> results;
    for (const Array& output : state_->interpreter->run(arrays))
      results.push_back({graph.outputs()[results.size()]->name, cat(output.type.dtype), output.type.shape,
                         std::vector(output.data.span().begin(), output.data.span().end())});
    return results;
  });
}

}  // namespace opfit::api
