#include "evaluate/verify.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "evaluate/lookup_tables.hpp"
#include "evaluate/model_comparer.hpp"
#include "evaluate/sample_files.hpp"
#include "evaluate/sample_inputs.hpp"
#include "ir/real_values.hpp"
#include "ops/activation.hpp"
#include "ops/operators.hpp"
#include "ops/work.hpp"
#include "runtime/support.hpp"

namespace opfit {
namespace {

using Overflow = ModelComparer::Overflow;
using Trial = ModelComparer::Trial;

std::vector<Array> narrowed(std::vector<Array> arrays) {
  for (Array& array : arrays) {
    if (array.type.dtype != DType::INT64) continue;
    const std::vector<int64_t> values = array.integers();
    array = Array::of_integers({DType::INT32, array.type.shape}, values);
    require(array.integers() == values, "an int64 input holds values that int32 cannot");
  }
  return arrays;
}

std::vector<Array> inputs_for_second(const EntryPair& entry, const std::vector<Array>& inputs) {
  std::vector<Array> own(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Type& port = entry.found.graph->inputs()[entry.inputs[i]]->type;
    own[entry.inputs[i]] = port.is_real() ? converted(inputs[i], port.dtype, port.quant) : inputs[i];
  }
  return own;
}

// Maps [-1, 1] to the range that the model quantises a float input to, which is the range of its real inputs.
Array within_quantized_range(const Array& drawn, const Tensor& input) {
  const auto use = std::ranges::find(input.uses(), Op::QUANTIZE, [](const Use& own) { return own.node->op; });
  if (input.dtype() != DType::FLOAT32 || use == input.uses().end()) return drawn;
  const Type& type = use->node->output()->type;
  if (!type.is_quantized()) return drawn;
  const auto [low, high] = ops::range_of(type.dtype);
  const double reach = type.dtype == DType::INT16 ? 0.25 : 0.5;  // int16 ranges have headroom
  std::vector<double> values = drawn.reals();
  for (double& value : values)
    value =
        type.quant.scale() * (0.5 * static_cast<double>(low + high) + reach * value * static_cast<double>(high - low) -
                              static_cast<double>(type.quant.zero_point()));
  return Array::of_reals(drawn.type, values);
}

// The work of one run of each subgraph that an operator calls.
double called_work(const Model& model) {
  std::set<size_t> called;
  double work = 0;
  for (const Graph& graph : model.subgraphs)
    for (const Node& node : graph.nodes())
      for (const size_t index : ops::called_subgraphs(node))
        if (index < model.subgraphs.size() && called.insert(index).second)
          work += ops::stored_work(model.subgraphs[index]);
  return work;
}

// The work that the stored shapes call for in the costliest entry point, at the sizes that will be generated.
double expected_work(const Model& model, const std::vector<EntryPair>& entries, double calls_of_a_subgraph) {
  const double in_calls = calls_of_a_subgraph * called_work(model);
  double most = 0;
  for (const EntryPair& entry : entries) {
    double growth = 1;
    for (size_t i = 0; i < entry.inputs.size(); ++i)
      growth = std::max(
          growth,
          static_cast<double>(stretched_shape(*entry.found.graph->inputs()[entry.inputs[i]], Stretch::odd).elements()) /
              static_cast<double>(std::max<Dim>(entry.expected.graph->inputs()[i]->shape().elements(), 1)));
    most = std::max(most, growth * (ops::stored_work(*entry.expected.graph) + in_calls));
  }
  return most;
}

// A few damaged bytes can make a small model ask for gigabytes and minutes. Its stored shapes then give it away, so a
// run on generated inputs may take only a few times what those call for.
double work_limit_for(const Model& model, const std::vector<EntryPair>& entries, const VerifyOptions& options) {
  constexpr double always_allowed = 4e9;
  if (options.has_real_inputs()) return ops::default_work_limit;
  return std::min(always_allowed + 4 * expected_work(model, entries, 1000), ops::default_work_limit);
}

// Chooses the inputs. Each kind goes to every entry point in turn, so that one sees the state that another leaves.
class Verifier {
 public:
  Verifier(const Model& expected, const Model& found, const std::vector<EntryPair>& entries,
           const VerifyOptions& options, Verification& result)
      : expected_(expected),
        found_(found),
        entries_(entries),
        options_(options),
        result_(result),
        comparer_(expected, found, entries, options, work_limit_for(expected, entries, options), result),
        states_(entries.size()),
        work_(expected_work(expected, entries, 16) * static_cast<double>(entries.size())) {}

  void run() {
    for (size_t entry = 0; entry < entries_.size(); ++entry) states_[entry].given = given_inputs(entries_[entry]);
    if (options_.min_snr) return measure_distance(*options_.min_snr);
    try_usual_kinds();
    visit_table_rows();
    if (has_state(expected_) && options_.keeps_state)
      try_further_kinds(
          affordable(4, 24, 2e9), [] { return true; }, true);
    try_further_kinds(affordable(6, 36, 2e10), [&] { return has_weak_output(); });
    try_further_kinds(affordable(6, 240, 6e10), [&] { return !comparer_.suspect().empty(); });
    if (result_.agrees()) conclude();
  }

  // Generated inputs would say nothing about the range of a model's values.
  void verify_in_float16() {
    const auto main = std::ranges::find_if(states_, [](const EntryState& state) { return state.given.has_value(); });
    if (main == states_.end()) {
      result_.notes.emplace_back("the target computes in float16; give real inputs (--input) to check for overflow");
      return;
    }
    const EntryPair& entry = entries_[main - states_.begin()];
    SampleSet samples = *main->given;
    samples.at = [&entry, at = samples.at](size_t sample) { return inputs_for_second(entry, at(sample)); };
    result_.float16 = within([] { return "in float16"; },
                             [&] { return check_float16(found_, entry.found, samples, options_.settings); });
  }

 private:
  struct EntryState {
    std::optional<SampleSet> given;
    bool was_compared = false;
    bool overflows_anyway = false;                                     // as a model that masks with infinities does
    std::map<std::pair<Sample, uint64_t>, ModelComparer::Runs> ahead;  // by kind and seed
  };

  size_t affordable(size_t least, size_t most, double budget) const {
    return static_cast<size_t>(
        std::clamp(budget / std::max(work_, 1.0), static_cast<double>(least), static_cast<double>(most)));
  }

  std::optional<SampleSet> given_inputs(const EntryPair& entry) const {
    const bool narrows = options_.interface.narrowed_io && !options_.interface.resized;
    const bool is_for_first = narrows || !std::ranges::is_sorted(entry.inputs);
    std::optional<SampleSet> samples;
    if (options_.samples)
      samples = options_.samples(expected_, entry.expected);
    else if (!options_.input_files.empty() && entry.expected.subgraph == expected_.main_index())
      samples = open_inputs(is_for_first ? entry.expected : entry.found, options_.input_files, options_.normalization,
                            options_.interface.retyped);
    if (!samples) return samples;
    if (narrows) samples->at = [wide = samples->at](size_t sample) { return narrowed(wide(sample)); };
    if (!samples->warning.empty()) result_.notes.push_back(samples->warning);
    return samples;
  }

  // Only ordinary values say anything about a quantised model.
  void measure_distance(double floor) {
    for (size_t entry = 0; entry < entries_.size(); ++entry) try_given(entry);
    for (size_t round = 0; round < affordable(2, has_state(expected_) ? 24 : 8, 1e10); ++round)
      for (size_t entry = 0; entry < entries_.size(); ++entry)
        try_sample(entry, {round % 2 == 0 ? Sample::smooth : Sample::random, Stretch::even, round}, true);
    auto output = result_.outputs.begin();
    for (size_t entry = 0; entry < entries_.size(); ++entry) {
      if (!states_[entry].was_compared && !try_sample(entry, {Sample::mild, Stretch::even}, true))
        fail("the model does not run on generated inputs (", comparer_.refusal(), "); give real ones with --input");
      const EntryPoint& own = entries_[entry].expected;
      const auto is_real = [](const Tensor* y) { return y->type.is_real(); };
      for (const Tensor* y : own.graph->outputs()) {
        if (comparer_.evidence()[output - result_.outputs.begin()].is_all_nan())
          fail("output ", in_quotes(y->name),
               " is all NaN on every input that was tried; give real inputs with --input");
        output->signature = entries_.size() > 1 && own.signature != nullptr ? own.signature->key : "";
        output->given_samples = states_[entry].given ? states_[entry].given->count : 0;
        output->floor = states_[entry].given ? floor : std::min(floor, options_.max_floor_on_generated);
        (output++)->counts = is_real(y) || std::ranges::none_of(own.graph->outputs(), is_real);
      }
    }
    result_.is_approximate = true;
  }

  // In the second model's shapes, since a conversion may have fixed them.
  std::vector<Array> generated_inputs(const EntryPair& entry, const SampleRequest& request) const {
    const std::vector<Array> drawn = sample_inputs(found_, *entry.found.graph, request);
    std::vector<Array> ordered;
    for (const size_t position : entry.inputs)
      ordered.push_back(options_.min_snr
                            ? within_quantized_range(drawn[position], *entry.found.graph->inputs()[position])
                            : drawn[position]);
    return ordered;
  }

  // Runs samples that are about to be tried side by side.
  void run_ahead(size_t entry, const std::vector<SampleRequest>& requests) {
    EntryState& state = states_[entry];
    if (comparer_.samples_at_once() == 1 || !result_.agrees() || state.given || state.overflows_anyway ||
        !std::ranges::all_of(entries_[entry].found.graph->inputs(), &Tensor::is_static))
      return;
    const auto inputs = [&](size_t i) { return generated_inputs(entries_[entry], requests[i]); };
    std::vector<ModelComparer::Runs> runs = comparer_.run_all(entry, requests.size(), inputs, Overflow::disqualifies);
    for (size_t i = 0; i < runs.size(); ++i) state.ahead[{requests[i].kind, requests[i].seed}] = std::move(runs[i]);
  }

  Trial compare_on(size_t entry, const SampleRequest& request, Overflow overflow) {
    const auto ready = states_[entry].ahead.extract({request.kind, request.seed});
    if (ready && (overflow == Overflow::disqualifies || ready.mapped().trial != Trial::overflowed))
      return comparer_.compare_runs(entry, cat(request.kind), ready.mapped());
    return comparer_.compare_on(entry, cat(request.kind), generated_inputs(entries_[entry], request), overflow);
  }

  // True if the models were compared.
  bool try_sample(size_t entry, SampleRequest request, bool allows_overflow = false) {
    EntryState& state = states_[entry];
    if (!result_.agrees() || state.given) return true;
    const bool is_dynamic = !std::ranges::all_of(entries_[entry].found.graph->inputs(), &Tensor::is_static);
    const Stretch first = request.stretch;
    for (const Stretch stretch : {first, first == Stretch::odd ? Stretch::even : Stretch::odd, Stretch::none}) {
      if (stretch != Stretch::none && !is_dynamic) continue;
      request.stretch = stretch;
      const bool is_excused = allows_overflow || (state.overflows_anyway && request.kind != Sample::extremes);
      Trial trial = compare_on(entry, request, is_excused ? Overflow::is_allowed : Overflow::disqualifies);
      if (trial == Trial::overflowed && request.kind == Sample::random) {
        state.overflows_anyway = true;
        trial = compare_on(entry, request, Overflow::is_allowed);
      }
      if (trial == Trial::compared) return state.was_compared = true;
      if (trial == Trial::overflowed) break;
    }
    return false;
  }

  void try_given(size_t entry) {
    const std::optional<SampleSet>& given = states_[entry].given;
    const size_t at_once = comparer_.samples_at_once() > 1 ? 4 * comparer_.samples_at_once() : 1;
    for (size_t first = 0; given && first < given->count && result_.agrees(); first += at_once) {
      const auto inputs = [&](size_t i) { return given->at(first + i); };
      size_t sample = first;
      for (const auto& runs :
           comparer_.run_all(entry, std::min(at_once, given->count - first), inputs, Overflow::is_allowed)) {
        if (result_.agrees() && comparer_.compare_runs(entry, "given", runs) == Trial::refused)
          fail(comparer_.refusal());
        if (options_.min_snr && entries_[entry].expected.subgraph == expected_.main_index())
          result_.task.add(runs.inputs, runs.expected, runs.found, given->labels_of(sample++));
      }
      states_[entry].was_compared = true;
    }
  }

  void try_usual_kinds() {
    using enum Sample;
    const auto for_each_entry = [&](const auto& work) {
      for (size_t entry = 0; entry < entries_.size(); ++entry) work(entry, entries_[entry].found.graph->inputs());
    };
    for_each_entry([&](size_t entry, const Tensors& inputs) {
      try_given(entry);
      run_ahead(entry, {{random},
                        {negative},
                        {ties},
                        {smooth},
                        {extremes},
                        {std::ranges::any_of(inputs, is_float, &Tensor::dtype) ? pixels : large}});
      try_sample(entry, {random, Stretch::even});
      if (!std::ranges::all_of(inputs, &Tensor::is_static)) try_sample(entry, {random, Stretch::odd, 1});
    });
    for_each_entry([&](size_t entry, const Tensors&) { try_sample(entry, {negative, Stretch::odd}); });
    for_each_entry([&](size_t entry, const Tensors&) { try_sample(entry, {ties, Stretch::even}); });
    for_each_entry([&](size_t entry, const Tensors& inputs) {
      try_sample(entry, {smooth, Stretch::odd});
      if (std::ranges::any_of(inputs, is_float, &Tensor::dtype)) try_sample(entry, {pixels, Stretch::even});
    });
    for_each_entry([&](size_t entry, const Tensors&) {
      // After an input of 1e30, the state would be so large that later inputs had no effect.
      if (has_state(expected_) || !try_sample(entry, {extremes, Stretch::even}))
        try_sample(entry, {large, Stretch::even});
      if (!states_[entry].was_compared && !try_sample(entry, {mild, Stretch::even}) &&
          !try_sample(entry, {mild, Stretch::even}, true))
        fail("the model does not run on generated inputs (", comparer_.refusal(), "); give real ones with --input");
    });
  }

  // Random ids meet only a few rows of a large table.
  void visit_table_rows() {
    for (size_t entry = 0; entry < entries_.size() && result_.agrees(); ++entry) {
      const Graph& graph = *entries_[entry].found.graph;
      const std::vector<std::optional<Dim>> bounds = index_bounds(found_, graph);
      size_t per_run = 0;
      for (size_t i = 0; i < bounds.size(); ++i)
        if (bounds[i]) per_run = std::max<size_t>(per_run, stretched_shape(*graph.inputs()[i]).elements());
      if (per_run == 0 || states_[entry].given) continue;
      const std::vector<int64_t> rows = rows_to_visit(expected_, found_);
      const size_t needed = (rows.size() + per_run - 1) / per_run;
      const size_t runs = std::min(needed, affordable(4, 4096, 2e10));
      for (size_t run = 0; run < runs; ++run) {
        const std::span<const int64_t> rest = std::span(rows).subspan(run * needed / runs * per_run);
        try_sample(entry, {Sample::ids, Stretch::even, run, rest.first(std::min(per_run, rest.size()))});
      }
      if (runs < needed)
        result_.notes.push_back(cat("only ", runs * per_run, " of ", rows.size(), " table rows were looked up"));
    }
  }

  void try_further_kinds(size_t count, const std::function<bool()>& is_needed, bool repeats_given = false) {
    using enum Sample;
    constexpr std::array kinds{unit, faint, smooth, strong, pixels, random};
    for (size_t i = 0; i < count && result_.agrees() && is_needed(); ++i, ++rounds_)
      for (size_t entry = 0; entry < entries_.size(); ++entry) {
        if (repeats_given && i < 3) try_given(entry);
        if (const size_t at_once = comparer_.samples_at_once(); i % at_once == 0) {
          std::vector<SampleRequest> next;
          for (size_t round = rounds_; next.size() < std::min(at_once, count - i); ++round)
            next.push_back({kinds[round % kinds.size()], Stretch::none, 2 + round});
          run_ahead(entry, next);
        }
        try_sample(entry, {kinds[rounds_ % kinds.size()], i % 2 == 0 ? Stretch::even : Stretch::odd, 2 + rounds_});
      }
  }

  bool has_weak_output() const {
    return std::ranges::any_of(comparer_.evidence(),
                               [](const OutputEvidence& output) { return !output.weakness().empty(); });
  }

  // One constant output among others is usual, such as the number of detections.
  void conclude() {
    const std::vector<OutputEvidence>& evidence = comparer_.evidence();
    const bool has_informative = std::ranges::any_of(evidence, &OutputEvidence::is_informative);
    for (size_t i = 0; i < evidence.size(); ++i) {
      if (evidence[i].weakness().empty()) continue;
      const std::string finding = cat("output ", in_quotes(result_.outputs[i].name), " is ", evidence[i].weakness(),
                                      " on every input that was tried");
      if (evidence[i].is_all_nan() || !has_informative)
        fail(finding, ", so comparing it shows nothing; give ", options_.has_real_inputs() ? "other" : "real",
             " inputs with --input");
      result_.notes.push_back(finding);
    }
    if (!comparer_.suspect().empty() && !options_.has_real_inputs())
      result_.notes.push_back(cat("tensor ", in_quotes(comparer_.suspect()),
                                  " is not identical in the two models; real inputs (--input) may show more"));
  }

  const Model& expected_;
  const Model& found_;
  const std::vector<EntryPair>& entries_;
  const VerifyOptions& options_;
  Verification& result_;
  ModelComparer comparer_;
  std::vector<EntryState> states_;
  double work_;  // of one run of every entry point
  size_t rounds_ = 0;
};

}  // namespace

void append_text(std::string& text, const FirstDifference& first_difference) {
  text += cat("tensor ", in_quotes(first_difference.tensor), ", written by ", first_difference.producer,
              first_difference.rewrite.empty() ? "" : cat(" from the rewrite ", first_difference.rewrite), ", on ",
              first_difference.inputs, " inputs: ", first_difference.difference);
}

std::string decibels_text(double snr) { return std::isnan(snr) ? "NaN" : cat(std::round(snr * 10) / 10, " dB"); }

void append_text(std::string& text, const OutputVerdict& output) {
  if (!output.error || output.difference.differs())
    text += cat(output.difference);
  else if (output.error->noise == 0)
    text += "no error";
  else
    text += cat("signal-to-noise ratio ", decibels_text(output.error->snr()), ", largest error ",
                static_cast<float>(output.error->largest));
}

bool Verification::agrees() const {
  return failure.empty() && interface_change.empty() && std::ranges::none_of(outputs, [](const OutputVerdict& output) {
           return output.difference.differs() || output.is_too_noisy();
         });
}

Verification verify(const Model& expected, const Model& found, const VerifyOptions& options) {
  Verification result;
  std::vector<EntryPair> entries;
  try {
    entries = pair_interfaces(expected, found, options.interface);
  } catch (const Error& error) {
    result.interface_change = error.what();
    return result;
  }
  for (const EntryPair& entry : entries) runtime::require_runnable(expected, entry.expected.subgraph);
  Verifier verifier(expected, found, entries, options, result);
  verifier.run();
  if (options.checks_float16 && result.agrees()) verifier.verify_in_float16();
  return result;
}

}  // namespace opfit
