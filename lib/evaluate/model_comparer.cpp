#include "evaluate/model_comparer.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "base/parallel.hpp"
#include "ir/real_values.hpp"
#include "ops/footprint.hpp"

namespace opfit {
namespace {

bool has_overflowed(const ops::Operand* output) {
  return output->is_used && output->dtype() == DType::FLOAT32 &&
         std::ranges::any_of(std::span(output->data<float>(), output->size()),
                             [](float value) { return !(std::fabs(value) < FLT_MAX); });
}

// The same real values in the types of the tensors that they are for.
std::vector<Array> retyped_for(std::vector<Array> arrays, const Tensors& tensors) {
  for (size_t i = 0; i < std::min(arrays.size(), tensors.size()); ++i)
    if (arrays[i].type.is_real() && tensors[i]->type.is_real())
      arrays[i] = converted(arrays[i], tensors[i]->dtype(), tensors[i]->quant());
  return arrays;
}

// The arrays in the integer widths of the tensors that they are for. Only --io-int32 makes those differ.
std::vector<Array> widened_for(std::vector<Array> arrays, const Tensors& tensors) {
  for (size_t i = 0; i < std::min(arrays.size(), tensors.size()); ++i)
    if (arrays[i].type.dtype == DType::INT32 && tensors[i]->dtype() == DType::INT64)
      arrays[i] = Array::of_integers({DType::INT64, arrays[i].type.shape}, arrays[i].integers());
  return arrays;
}

ops::RunSettings comparing_settings(ops::RunSettings settings, std::optional<double> work_limit, bool fuses = false) {
  settings.fuses = fuses;  // if not, every tensor is there to compare
  if (!settings.work_limit) settings.work_limit = work_limit;
  return settings;
}

// Rounding can change a size that depends on values, such as a number of detections.
void add_distance(OutputVerdict& output, const Array& expected, const Array& found, bool has_fixed_shape) {
  ErrorSums& error = output.error ? *output.error : output.error.emplace();
  if ((has_fixed_shape && expected.type.shape != found.type.shape) ||
      (expected.type.dtype != found.type.dtype && !(expected.type.is_real() && found.type.is_real())))
    output.difference.disagreement = cat(expected.type, " became ", found.type);
  else
    error.add(expected, found);
  output.difference.elements = error.count;
  output.difference.largest_error = error.largest;
}

size_t contents_hash(const ops::Operand& operand) {
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(operand.bytes), ops::footprint_of(operand.type)});
}

// Each thread packs its own copy of the weights.
size_t affordable_threads(const Model& expected, const Model& found, int wanted) {
  constexpr size_t max_weight_bytes = size_t{2} << 30, max_threads = 8;
  size_t bytes = 1;
  for (const Model* model : {&expected, &found})
    for (const Graph& graph : model->subgraphs)
      for (const Tensor& tensor : graph.tensors()) bytes += tensor.data.size();
  return std::clamp<size_t>(std::min<size_t>(wanted, max_weight_bytes / bytes), 1, max_threads);
}

}  // namespace

ModelComparer::ModelComparer(const Model& expected, const Model& found, const std::vector<EntryPair>& entries,
                             const VerifyOptions& options, double work_limit, Verification& result)
    : entries_(entries),
      options_(options),
      result_(result),
      main_subgraph_(expected.main_index()),
      has_state_(has_state(expected) || has_state(found)) {
  const size_t threads = has_state_ ? 1 : affordable_threads(expected, found, options.samples_at_once);
  while (runners_.size() < threads)
    runners_.push_back({{expected, comparing_settings(options.settings, work_limit)},
                        {found, comparing_settings(options.settings, std::nullopt, options.fuses_second)}});
  for (const EntryPair& entry : entries) {
    first_outputs_.push_back(result.outputs.size());
    const bool is_given = entry.expected.subgraph == expected.main_index() && options.has_real_inputs();
    const std::vector<bool> varies = outputs_that_vary(*entry.expected.graph);
    for (size_t i = 0; i < varies.size(); ++i) {
      const Tensor& output = *entry.expected.graph->outputs()[i];
      result.outputs.push_back({entry.expected.subgraph, output.name});
      evidence_.emplace_back(output, varies[i] && !is_given);
    }
  }
}

std::vector<Array> ModelComparer::run_expected(Runners& runners, size_t entry, const std::vector<Array>& inputs,
                                               const runtime::Observer& observer) const {
  const EntryPair& pair = entries_[entry];
  const bool is_retyped = options_.interface.retyped;
  std::vector<Array> own = widened_for(inputs, pair.expected.graph->inputs());
  if (is_retyped) own = retyped_for(own, pair.expected.graph->inputs());
  Tensors counterparts;
  std::vector<Shape> shapes;
  for (const size_t position : pair.outputs)
    shapes.push_back(counterparts.emplace_back(pair.found.graph->outputs()[position])->shape());
  const std::vector<Array> outputs = options_.runs_samples_apart && pair.expected.subgraph == main_subgraph_
                                         ? runners.expected.run_in_pieces(pair.expected, own, shapes, observer)
                                         : runners.expected.run(pair.expected, own, observer);
  return is_retyped && !options_.min_snr ? retyped_for(outputs, counterparts) : outputs;
}

std::vector<Array> ModelComparer::run_found(Runners& runners, size_t entry, const std::vector<Array>& inputs,
                                            const runtime::Observer& observer) const {
  const EntryPair& pair = entries_[entry];
  std::vector<Array> own(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) own[pair.inputs[i]] = inputs[i];
  if (options_.interface.retyped) own = retyped_for(own, pair.found.graph->inputs());
  const std::vector<Array> outputs =
      runners.found.run(pair.found, widened_for(own, pair.found.graph->inputs()), observer);
  std::vector<Array> ordered;
  for (const size_t position : pair.outputs) ordered.push_back(outputs[position]);
  return options_.interface.narrowed_io ? widened_for(ordered, pair.expected.graph->outputs()) : ordered;
}

void ModelComparer::restore_state() {
  Runners& runners = runners_.front();
  runners.expected.reset_state();
  runners.found.reset_state();
  for (const auto& [entry, inputs] : history_) {
    run_expected(runners, entry, inputs);
    run_found(runners, entry, inputs);
  }
}

ModelComparer::Runs ModelComparer::run_both(Runners& runners, size_t entry, std::vector<Array> inputs,
                                            Overflow overflow) const {
  const bool looks_inside = !options_.min_snr && suspect_.empty();
  std::unordered_map<std::string_view, size_t> hashes;
  Runs runs{std::move(inputs)};
  try {
    runs.expected = run_expected(runners, entry, runs.inputs, [&](const runtime::FinishedStep& step) {
      if (step.is_constant) return;
      if (overflow == Overflow::disqualifies && std::ranges::any_of(step.call.outputs, has_overflowed))
        runs.trial = Trial::overflowed;
      for (const ops::Operand* output : step.call.outputs)
        if (looks_inside && output->is_used) hashes[output->tensor->name] += contents_hash(*output);
    });
  } catch (const Error& error) {
    runs.trial = Trial::refused;
    runs.error = error.what();
    runners.expected.reset_state();
  }
  if (runs.trial != Trial::compared) return runs;
  try {
    runs.found = run_found(runners, entry, runs.inputs, [&](const runtime::FinishedStep& step) {
      for (const ops::Operand* output : step.call.outputs)
        if (const auto known = hashes.find(output->tensor->name);
            runs.suspect.empty() && output->is_used && known != hashes.end() && known->second != contents_hash(*output))
          runs.suspect = output->tensor->name.empty() ? "?" : output->tensor->name;
    });
  } catch (const Error& error) {
    runs.error = error.what();
  }
  return runs;
}

ModelComparer::Trial ModelComparer::compare_on(size_t entry, const std::string& kind, const std::vector<Array>& inputs,
                                               Overflow overflow) {
  return compare_runs(entry, kind, run_both(runners_.front(), entry, inputs, overflow));
}

std::vector<ModelComparer::Runs> ModelComparer::run_all(size_t entry, size_t count,
                                                        const std::function<std::vector<Array>(size_t)>& inputs,
                                                        Overflow overflow) {
  std::vector<Runs> all(count);
  for_each_task(count, static_cast<int>(runners_.size()), [&](size_t task, int thread) {
    all[task] = run_both(runners_[thread], entry, inputs(task), overflow);
  });
  return all;
}

ModelComparer::Trial ModelComparer::compare_runs(size_t entry, const std::string& kind, const Runs& runs) {
  if (runs.trial != Trial::compared) {
    refusal_ = runs.error.value_or(refusal_);
    if (has_state_) restore_state();
    return runs.trial;
  }
  if (std::ranges::count(result_.inputs, kind) == 0) result_.inputs.push_back(kind);
  result_.last_inputs = runs.inputs;
  if (suspect_.empty()) suspect_ = runs.suspect;
  Tolerance tolerance = options_.tolerance;
  if (kind == "extremes" || kind == "large") tolerance.excludes_masks = false;  // there, huge values are the point
  try {
    if (runs.error) fail(*runs.error);
    for (size_t i = 0; i < runs.expected.size(); ++i) {
      OutputVerdict& output = result_.outputs[first_outputs_[entry] + i];
      if (options_.min_snr)
        add_distance(output, runs.expected[i], runs.found[i],
                     has_known_shape(*entries_[entry].expected.graph->outputs()[i]) && !options_.interface.resized);
      else
        output.difference.accumulate(compare(runs.expected[i], runs.found[i], tolerance));
      evidence_[first_outputs_[entry] + i].add(runs.expected[i]);
    }
  } catch (const Error& error) {
    result_.failure = error.what();
    return Trial::compared;
  }
  if (!result_.agrees() && !options_.runs_samples_apart && !options_.min_snr)
    find_first_difference(entry, kind, runs.inputs, tolerance);
  if (has_state_ && options_.keeps_state) history_.emplace_back(entry, runs.inputs);
  if (has_state_ && !options_.keeps_state) restore_state();
  return Trial::compared;
}

void ModelComparer::find_first_difference(size_t entry, const std::string& kind, const std::vector<Array>& inputs,
                                          const Tolerance& tolerance) {
  if (has_state_) restore_state();
  std::unordered_map<std::string_view, std::optional<Array>> seen;  // empty for a name that several tensors have
  run_expected(runners_.front(), entry, inputs, [&](const runtime::FinishedStep& step) {
    for (const ops::Operand* output : step.call.outputs) {
      if (!output->is_used) continue;
      const auto [known, is_new] = seen.try_emplace(output->tensor->name, runtime::snapshot(*output));
      if (!is_new) known->second.reset();
    }
  });
  run_found(runners_.front(), entry, inputs, [&](const runtime::FinishedStep& step) {
    for (const ops::Operand* output : step.call.outputs) {
      const auto before = seen.find(output->tensor->name);
      if (result_.first_difference || !output->is_used || before == seen.end() || !before->second) continue;
      if ((options_.interface.narrowed_io || options_.interface.retyped) &&
          output->dtype() != before->second->type.dtype)
        continue;
      const Difference difference = compare(*before->second, runtime::snapshot(*output), tolerance);
      if (difference.differs())
        result_.first_difference = {
            kind, entries_[entry].found.subgraph, output->tensor->name, step.call.node.op_name(), "", difference};
    }
  });
}

}  // namespace opfit
