#include "opfit/opfit.hpp"

#include <algorithm>
#include <map>

#include "base/files.hpp"
#include "base/interrupt.hpp"
#include "driver/check.hpp"
#include "driver/native_models.hpp"
#include "driver/options.hpp"
#include "evaluate/benchmark.hpp"
#include "evaluate/sample_files.hpp"
#include "evaluate/sample_folders.hpp"
#include "evaluate/sample_inputs.hpp"
#include "evaluate/tensor_io.hpp"
#include "format/model_file.hpp"
#include "format/model_paths.hpp"
#include "format/onnx/reader.hpp"
#include "import/expansions/expand.hpp"
#include "report/fit_text.hpp"
#include "report/inspection.hpp"
#include "report/json.hpp"
#include "report/text.hpp"
#include "runtime/interpreter.hpp"
#include "runtime/support.hpp"
#include "transforms/interface/signatures.hpp"
#include "transforms/simplify/for_running.hpp"
#include "transforms/state/ports.hpp"

namespace opfit::api {
namespace {

// Only the public exceptions leave the library.
template <class Work>
auto guarded(const Work& work) {
  try {
    return work();
  } catch (const opfit::UsageError& error) {
    throw UsageError(error.what());
  } catch (const opfit::Error& error) {
    throw Error(error.what());
  }
}

ModelFile file_of(const Source& source) {
  return source.contents ? ModelFile{source.path, Bytes::of(*source.contents)} : ModelFile::read(source.path);
}

FallbackShapes shapes_of_samples(const std::vector<std::string>& files,
                                 const std::vector<std::vector<Tensor>>& samples) {
  if (samples.empty()) return shapes_of_arrays(files);
  std::vector<InputShape> shapes;
  for (const Tensor& tensor : samples.front())
    shapes.push_back({tensor.name.empty() ? cat(shapes.size()) : tensor.name, Shape(tensor.shape)});
  return [shapes] { return shapes; };
}

Array view_for(const opfit::Tensor& input, const Tensor& value) {
  require(value.type == cat(input.dtype()), "input ", in_quotes(input.name), " expects ", input.dtype(), ", found ",
          in_quotes(value.type));
  return checked_input(input, {{input.dtype(), Shape(value.shape)}, Bytes(nullptr, value.data)});
}

std::vector<Port> ports_of(const EntryPoint& entry, const Tensors& tensors) {
  std::vector<Port> ports;
  for (const opfit::Tensor* tensor : tensors)
    ports.push_back({tensor->name, entry.alias_of(tensor), cat(tensor->dtype()), open_shape(tensor),
                     tensor->quant().scale(), tensor->quant().zero_point()});
  return ports;
}

}  // namespace

Report convert(const Source& source, const std::optional<std::string>& destination, const ConvertOptions& options) {
  return guarded([&] {
    const opfit::ConvertOptions settled = resolve_for_output(options, destination.value_or("model.tflite"));
    const Conversion done = convert_model(file_of(source), destination, settled);
    Report report{
        static_cast<int>(done.status), "", to_json(done), {done.model.span().begin(), done.model.span().end()}};
    report.text = done.status == Status::done
                      ? describe(done)
                      : cat(shown_path(source.path), ": nothing was written: ", describe_refusal(done), "\n");
    if (done.transformation.after)
      for (const std::string& problem : describe_unsupported_nodes(*done.transformation.after, false))
        report.text += cat("  ", problem, "\n");
    return report;
  });
}

Report check(const Source& source, const ConvertOptions& options) {
  return guarded([&]() -> Report {
    const TransformOptions transform = resolve(options).transform;
    InputModel input = read_input(file_of(source), transform.input_shapes, transform.policy());
    if (!transform.target) {
      const Survey survey = survey_model(source.path, input, transform);
      return {0, describe(survey), to_json(survey)};
    }
    const Check done = check_model(source.path, std::move(input), transform);
    return {static_cast<int>(done.as_is().fits() ? Status::done : Status::does_not_fit), describe(done, false),
            to_json(done)};
  });
}

Report verify(const Source& first, const Source& second, const VerifyOptions& options) {
  return guarded([&]() -> Report {
    opfit::VerifyOptions settled{
        .input_files = options.input,
        .normalization = resolve_normalization(options.mean, options.stddev, options.photo_fit, options.bgr),
        .interface = {.by_position = options.by_position},
        .settings = resolve(options.run),
        .samples_at_once = samples_at_once(options.run),
        .fuses_second = options.fused};
    auto models = open_models(file_of(first), file_of(second), {}, shapes_of_samples(options.input, options.samples));
    const Normalization scaling = allowing_for(declared_changes(models.first, models.second), settled).normalization;
    if (!options.samples.empty())
      settled.samples = [&](const opfit::Model& model, const EntryPoint& entry) -> std::optional<SampleSet> {
        if (entry.subgraph != model.main_index()) return std::nullopt;
        return samples_in(entry, arrays_of(options.samples), scaling);
      };
    if (options.fused) models.second = transforms::simplified_for_running(models.second);
    const Verification done =
        verify_models(models.first, models.second, settled,
                      {options.tolerance, options.steps, options.min_snr, options.exact, options.signature});
    return {static_cast<int>(done.agrees() ? Status::done : Status::results_differ), describe(done), to_json(done)};
  });
}

Report compare(const Source& first, const Source& second, const CompareOptions& options) {
  return guarded([&]() -> Report {
    opfit::CompareOptions settled{options.input, arrays_of(options.samples),
                                  resolve_normalization(options.mean, options.stddev, options.photo_fit, options.bgr),
                                  resolve(options.run)};
    settled.truth = options.truth;
    if (!options.second_rounding.empty()) settled.second_rounding = resolve_rounding(options.second_rounding);
    const auto models =
        open_models(file_of(first), file_of(second), {}, shapes_of_samples(options.input, options.samples));
    Accuracy accuracy = compare_models(models.first, models.second, settled, options.signature);
    accuracy.first = first.path;
    accuracy.second = second.path;
    return {0, describe(accuracy), to_json(accuracy)};
  });
}

Report inspect(const Source& source, bool lists_all, const std::string& signature) {
  return guarded([&]() -> Report {
    opfit::Model model = open_model(file_of(source));
    if (!signature.empty()) model = transforms::only_signature(model, signature);
    const Listing listing{lists_all, lists_all};
    return {0, inspection_text(model) + (lists_all ? listing_text(model, listing) : ""),
            inspection_json(model, listing)};
  });
}

bool is_onnx(const Source& source) {
  if (source.contents) return onnx::is_onnx({nullptr, *source.contents});
  return guarded([&] { return is_plain_file(source.path) && onnx::is_onnx(read_file(source.path)); });
}

void set_interrupt_check(std::function<void()> check) { interrupt_check = std::move(check); }

struct Model::State {
  ModelFile file;
  opfit::Model model;  // of that file
  ops::RunSettings settings;
  std::string signature;
  bool has_target = false;
  opfit::Model simplified;  // what the interpreter runs
  std::optional<runtime::Interpreter> interpreter;

  struct Feedback {
    size_t output;
    Array first_value;
  };
  std::map<size_t, Feedback> feedback;  // by input

  EntryPoint entry() const { return EntryPoint::of(model, signature); }

  // Those that are not fed back.
  template <class List>
  List given_inputs(List all) const {
    for (auto fed = feedback.rbegin(); fed != feedback.rend(); ++fed)
      all.erase(all.begin() + static_cast<ptrdiff_t>(fed->first));
    return all;
  }
  Tensors inputs() const { return given_inputs(entry().graph->inputs()); }

  Tensors outputs() const {
    Tensors all = entry().graph->outputs();
    for (const auto& [input, fed] : feedback) all[fed.output] = nullptr;
    std::erase(all, nullptr);
    return all;
  }

  std::vector<Array> checked(const std::vector<Tensor>& values) const {
    const Tensors ports = inputs();
    require(values.size() == ports.size(), "the model takes ", count_of(ports.size(), "input"), " but was given ",
            values.size());
    std::vector<Array> arrays;
    for (const Tensor& value : values) arrays.push_back(view_for(*ports[arrays.size()], value));
    return arrays;
  }

  runtime::Interpreter& planned() {
    if (interpreter) return *interpreter;
    simplified = importer::expanded(model);
    runtime::require_runnable(simplified, entry().subgraph);
    simplified = transforms::simplified_for_running(simplified);
    runtime::Interpreter& made = interpreter.emplace(simplified, settings, entry().subgraph);
    for (const auto& [input, fed] : feedback) made.feed_back(fed.output, input, fed.first_value);
    return made;
  }

  Conversion converted(const std::optional<std::string>& output, const opfit::ConvertOptions& options) const {
    Conversion done = convert_model(file, output, options);
    if (done.status != Status::done) fail(shown_path(file.name), ": ", describe_refusal(done));
    return done;
  }
};

Model::Model(std::unique_ptr<State> state) : state_(std::move(state)) {}
Model::Model(Model&& other) noexcept = default;
Model& Model::operator=(Model&& other) noexcept = default;
Model::~Model() = default;

Model Model::load(const std::string& path) { return open({path}); }

Model Model::open(const Source& source, const RunOptions& options, const std::string& signature) {
  return guarded([&] {
    auto state = std::make_unique<State>();
    state->file = file_of(source);
    state->model = open_model(state->file);
    state->settings = resolve(options);
    state->signature = signature;
    std::ignore = state->entry();
    return Model(std::move(state));
  });
}

std::vector<std::string> Model::convert(const ConvertOptions& options) {
  return guarded([&] {
    if (options.strict || options.verify || !options.to.empty() || options.opset || options.channels_first)
      throw opfit::UsageError(
          "to, strict, verify, opset and channels_first are for opfit::api::convert(), which writes a file");
    opfit::ConvertOptions settled = resolve(options);
    settled.transform.lists_calls = false;
    const auto& target = settled.transform.target;
    const bool reads_flatbuffer = target && target->reads.value_or(FileFormat::onnx) != FileFormat::onnx;
    const FileFormat own = state_->model.source_format == FileFormat::circle ? FileFormat::circle : FileFormat::tflite;
    settled.format = reads_flatbuffer ? target->reads.value_or(own) : own;
    const Conversion done = state_->converted(std::nullopt, settled);
    state_->interpreter.reset();
    state_->feedback.clear();
    state_->has_target |= target != nullptr;
    state_->file.bytes = done.model;
    state_->model = open_model(state_->file);
    return done.transformation.warning_lines();
  });
}

Fit Model::check(const std::string& target) {
  return guarded([&] {
    const auto chosen = resolve_target(target);
    PassContext context(state_->model, {});
    const targets::Assessment assessment = assess_as_is(context, *chosen, false);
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
    if (!format || format == FileFormat::onnx) fail(in_quotes(path), " ends in neither .circle nor .tflite");
    opfit::ConvertOptions unchanged{.format = *format};
    unchanged.transform.is_for_circle = format == FileFormat::circle && !state_->has_target;
    for (const Graph& graph : state_->model.subgraphs)
      for (const Node& node : graph.nodes())
        if (node.op == Op::CUSTOM) unchanged.transform.kept_custom.push_back(node.custom->name);
    state_->converted(path, unchanged);
  });
}

std::vector<Port> Model::input_ports() const {
  return guarded([&] { return ports_of(state_->entry(), state_->inputs()); });
}

std::vector<Port> Model::output_ports() const {
  return guarded([&] { return ports_of(state_->entry(), state_->outputs()); });
}

std::vector<Tensor> Model::inputs() const {
  return guarded([&] {
    std::vector<Tensor> tensors;
    for (const opfit::Tensor* input : state_->inputs())
      tensors.push_back(
          {input->name, cat(input->dtype()), input->shape(), std::vector<std::byte>(input->type.byte_size())});
    return tensors;
  });
}

std::vector<Tensor> Model::run(const std::vector<Tensor>& values) {
  return guarded([&] {
    const Tensors outputs = state_->outputs();
    const std::vector<Array> arrays = state_->checked(values);
    std::vector<Tensor> results;
    for (const Array& output : state_->planned().run(arrays))
      results.push_back({outputs[results.size()]->name, cat(output.type.dtype), output.type.shape,
                         std::vector(output.data.span().begin(), output.data.span().end())});
    return results;
  });
}

void Model::feed_back(const std::string& output, const std::string& input, const std::optional<Tensor>& first) {
  guarded([&] {
    const EntryPoint entry = state_->entry();
    const Tensors& outputs = entry.graph->outputs();
    const size_t to = entry.input_named(input);
    // A signature often gives the input and the output one name.
    auto found = std::ranges::find(outputs, output, [&](const opfit::Tensor* x) { return entry.alias_of(x); });
    if (found == outputs.end() || output.empty()) found = std::ranges::find(outputs, entry.tensor_named(output));
    const auto from = static_cast<size_t>(found - outputs.begin());
    require(from < outputs.size(), in_quotes(output), " is no output");
    const opfit::Tensor& port = *entry.graph->inputs()[to];
    require(outputs[from]->dtype() == port.dtype() && outputs[from]->quant() == port.quant(), "output ",
            in_quotes(output), " is ", outputs[from]->type, ", and input ", in_quotes(input), " is ", port.type);
    require(first || open_shape(&port) == port.shape(), "input ", in_quotes(input),
            " has a dynamic shape, so it needs a first value");
    for (const auto& [other, fed] : state_->feedback)
      require((other == to) == (fed.output == from), "each input and output can be fed back once");
    Array value = first ? view_for(port, *first) : transforms::initial_state(state_->model, port);
    value.data = Bytes::of(std::vector(value.data.span().begin(), value.data.span().end()));
    if (state_->interpreter) state_->interpreter->feed_back(from, to, value);
    state_->feedback.insert_or_assign(to, State::Feedback{from, std::move(value)});
  });
}

void Model::reset() { state_->interpreter.reset(); }

Report Model::bench(const std::vector<Tensor>& values, std::size_t runs, bool profiles) {
  return guarded([&]() -> Report {
    const std::vector<Array> inputs = values.empty()
                                          ? state_->given_inputs(sample_inputs(state_->model, *state_->entry().graph))
                                          : state_->checked(values);
    reset();
    Stopwatch watch;
    runtime::Interpreter& interpreter = state_->planned();
    interpreter.set_inputs(inputs);
    const Invoke invoke = [&](const runtime::Observer& observer) { interpreter.invoke(observer); };
    Benchmark done{name_of(state_->settings.isa), state_->settings.threads, watch.lap_ms(), interpreter.arena_size(),
                   time_runs(invoke, runs)};
    if (profiles) done.profile = profile_runs(invoke, done.timing.runs);
    reset();
    return {0, describe(done), to_json(done)};
  });
}

std::vector<std::string> Model::signatures() const {
  std::vector<std::string> keys;
  for (const Signature& signature : state_->model.signatures) keys.push_back(signature.key);
  return keys;
}

}  // namespace opfit::api
