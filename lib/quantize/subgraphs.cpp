#include "quantize/subgraphs.hpp"

#include <algorithm>
#include <unordered_map>

#include "ir/copy.hpp"
#include "quantize/carried_values.hpp"
#include "runtime/interpreter.hpp"

namespace opfit::quantizer {
namespace {

// Errors add up over a loop's iterations.
constexpr double callee_margin_db = 10;

Model with_main(const Model& model, size_t subgraph) {
  Model copy = clone(model);
  copy.signatures = {{std::string(default_signature_key), subgraph}};
  return copy;
}

// By subgraph: whether it is a loop's, for those that compute a loop's or a branch's results.
std::map<size_t, bool> bodies_of(const Model& model) {
  std::map<size_t, bool> bodies;
  for (const Graph& graph : model.subgraphs)
    for (const Node& node : graph.nodes()) {
      if (node.op == Op::WHILE) bodies[node.options[opt::body_subgraph_index]] = true;
      if (node.op == Op::IF)
        for (const size_t branch : ops::called_subgraphs(node)) bodies.try_emplace(branch, false);
    }
  return bodies;
}

// An even share of the calls of one subgraph, within a limit on their number and bytes.
class CallSample {
 public:
  void add(std::span<const ops::Operand* const> arguments) {
    constexpr size_t max_calls = 4096, max_bytes = size_t{512} << 20;
    // An odd step does not keep to the same iterations of a loop whose length is a power of two.
    if (seen_++ % step_ != 0) return;
    size_t bytes = 1;
    std::vector<Array>& own = calls.emplace_back();
    for (const ops::Operand* argument : arguments) bytes += own.emplace_back(runtime::snapshot(*argument)).data.size();
    if (calls.size() < std::clamp<size_t>(max_bytes / bytes, 30, max_calls)) return;
    Runs kept;
    for (size_t i = 0; i < calls.size(); i += 3) kept.push_back(std::move(calls[i]));
    calls = std::move(kept);
    step_ *= 3;
  }

  Runs calls;

 private:
  size_t seen_ = 0;
  size_t step_ = 1;
};

std::map<const Graph*, CallSample> sample_calls(const Model& model, const Calibration& calibration) {
  std::map<const Graph*, CallSample> samples;
  runtime::Interpreter interpreter(model, calibration.settings());
  interpreter.observe_calls(
      [&](const Graph& callee, std::span<const ops::Operand* const> arguments) { samples[&callee].add(arguments); });
  const std::vector<size_t>& known = calibration.split().known;
  for (const size_t& sample : known) {
    calibration.report("calibrating loops", &sample - known.data(), known.size());
    within([&] { return cat("on ", calibration.samples().name(sample)); },
           [&] { interpreter.run(calibration.samples().at(sample)); });
  }
  return samples;
}

void leave_in_float(Job& job, const Graph& graph, const std::string& reason, const Precisions& done = {}) {
  for (const Node& node : graph.nodes())
    if (has_float_operand(node) && !done.quantizes(node) && !ops::may_have_effects(node))
      job.record.exceptions.push_back({node.label(), DType::FLOAT32, reason});
}

// False if the samples do not suit it.
bool quantize_signature(Job& job, PassContext& context, const Model& reference, const Request& request,
                        const EntryPoint& entry) {
  Model own = clone(context.model), exact = clone(reference);
  for (Model* model : {&own, &exact}) {
    std::erase_if(model->signatures, [&](const Signature& signature) { return signature.key != entry.signature->key; });
    model->signatures.front().key = default_signature_key;
  }
  SampleSet samples;
  try {
    samples = calibration_samples(exact, context.log.state_ports, request);
  } catch (const Error&) {
    return false;
  }
  const std::vector<Feedback> feedback = feedback_of(own.main(), context.log.state_ports);
  const Calibration calibration(request, samples, feedback, !feedback.empty() || has_state(own));
  context.take_graph(entry.subgraph,
                     quantize_graph(job, own, exact, request, &calibration, ties_in(own.main(), feedback)).model);
  return true;
}

}  // namespace

void quantize_callees(Job& job, PassContext& context, const Model& reference, const Calibration& calibration) {
  const std::map<size_t, bool> bodies = bodies_of(reference);
  if (bodies.empty()) return;
  std::map<const Graph*, CallSample> samples = sample_calls(reference, calibration);
  Request request = calibration.request();
  request.input_type = request.output_type = std::nullopt;
  request.min_agreement = std::nullopt;
  if (const double floor = request.mode == Mode::automatic ? request.min_snr.value_or(auto_snr) : request.snr_floor();
      floor > no_snr_floor)
    request.min_snr = floor + callee_margin_db;

  for (const auto& [subgraph, is_loop] : bodies) {
    const Graph& graph = reference.subgraphs.at(subgraph);
    const Runs& calls = samples[&graph].calls;
    if (std::ranges::none_of(graph.nodes(), has_float_operand)) continue;
    if (calls.empty() || std::ranges::any_of(graph.nodes(), keeps_state)) {
      leave_in_float(job, graph, calls.empty() ? "no sample runs its subgraph" : "its subgraph uses a variable");
      continue;
    }
    const SampleSet arguments{calls.size(), [&](size_t i) { return calls[i]; },
                              [&](size_t) { return cat("a call of subgraph ", graph.name.value_or("")); }};
    std::vector<Feedback> carried;
    for (size_t i = 0; is_loop && i < std::min(graph.inputs().size(), graph.outputs().size()); ++i)
      carried.push_back({i, i});
    const Model own = with_main(context.model, subgraph);
    const Calibration own_calibration(request, arguments, {}, false);
    context.take_graph(subgraph, quantize_graph(job, own, with_main(reference, subgraph), request, &own_calibration,
                                                ties_in(graph, carried))
                                     .model);
  }
}

void quantize_other_subgraphs(Job& job, PassContext& context, const Model& reference, const Request& request,
                              const Precisions& of_main) {
  const bool needs_ranges = is_static(request.mode);
  const Mode mode = needs_ranges ? Mode::dynamic : request.mode;
  std::vector<bool> is_done(reference.subgraphs.size());
  is_done[reference.main_index()] = true;
  for (const auto& [subgraph, is_loop] : bodies_of(reference)) is_done.at(subgraph) = needs_ranges;
  for (const EntryPoint& entry : entry_points(reference))
    if (needs_ranges && !is_done[entry.subgraph] && entry.signature != nullptr)
      is_done[entry.subgraph] = quantize_signature(job, context, reference, request, entry);

  std::unordered_map<const std::byte*, const Node*> in_main;
  for (const Node& node : reference.main().nodes()) {
    if (reference.subgraphs.size() == 1 || !has_compressible_weights(node, mode)) continue;
    in_main[compressible_weights(node).data.data()] = &node;
  }
  for (size_t i = 0; i < is_done.size(); ++i) {
    if (is_done[i]) continue;
    Precisions precisions;
    for (const Node& node : context.model.subgraphs[i].nodes()) {
      if (!has_compressible_weights(node, mode)) continue;
      const auto shared = in_main.find(compressible_weights(node).data.data());
      const bool is_shared = shared != in_main.end();
      if (is_shared ? !of_main.quantizes(*shared->second) : job.float_on_target.contains(node.op)) continue;
      if (needs_ranges && job.destination.has_target()) continue;
      precisions.set(node, is_shared && !needs_ranges ? of_main.of(*shared->second) : lowest_precision(mode));
      if (is_shared ? of_main.is_per_tensor(*shared->second) : request.is_per_tensor) precisions.set_per_tensor(node);
      ++job.record.quantized;
    }
    if (needs_ranges)
      leave_in_float(job, context.model.subgraphs[i], "the samples do not suit its signature", precisions);
    job.compressor.compress(context.rewriter(i).editor(), precisions);
  }
}

}  // namespace opfit::quantizer
