#include "evaluate/verify.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <set>
#include <unordered_map>

#include "evaluate/sample_inputs.hpp"
#include "evaluate/tensor_io.hpp"
#include "ir/entry_point.hpp"
#include "ops/operators.hpp"
#include "ops/work.hpp"
#include "runtime/interpreter.hpp"

namespace opfit {
namespace {

bool has_overflowed(const ops::Operand* output) {
  return output->is_used && output->dtype() == DType::FLOAT32 &&
         std::ranges::any_of(std::span(output->data<float>(), output->size()),
                             [](float value) { return !(std::fabs(value) < FLT_MAX); });
}

// The arrays in the integer widths of the tensors that they are for. Only --io-int32 makes those differ.
std::vector<Array> widened_for(std::vector<Array> arrays, const Tensors& tensors) {
  for (size_t i = 0; i < std::min(arrays.size(), tensors.size()); ++i)
    if (arrays[i].type.dtype == DType::INT32 && tensors[i]->dtype() == DType::INT64)
      arrays[i] = Array::of_integers({DType::INT64, arrays[i].type.shape}, arrays[i].integers());
  return arrays;
}

std::vector<Array> narrowed(std::vector<Array> arrays) {
  for (Array& array : arrays) {
    if (array.type.dtype != DType::INT64) continue;
    const std::vector<int64_t> values = array.integers();
    array = Array::of_integers({DType::INT32, array.type.shape}, values);
    require(array.integers() == values, "an int64 input holds values that int32 cannot");
  }
  return arrays;
}

// What holds for all the entry points of a model.
struct Survey {
  explicit Survey(const Model& model) {
    const auto is_state = [](const Tensor& tensor) { return tensor.is_variable || tensor.dtype() == DType::RESOURCE; };
    std::set<size_t> called;
    for (const Graph& graph : model.subgraphs) {
      has_state = has_state || std::ranges::any_of(graph.tensors(), is_state);
      for (const Node& node : graph.nodes())
        for (const size_t index : ops::called_subgraphs(node))
          if (index < model.subgraphs.size() && called.insert(index).second)
            called_work += ops::stored_work(model.subgraphs[index]);
    }
  }

  bool has_state = false;
  double called_work = 0;  // of one run of each subgraph that an operator calls
};

// A few damaged bytes can make a small model ask for gigabytes and minutes. Its stored shapes then give it away, so a
// run on made-up inputs may take only so much more than those call for. `fed` has the inputs that will be made up.
double plausible_work(const Graph& entry, const Survey& survey, const Graph& fed) {
  constexpr double always_allowed = 4e9;
  constexpr double margin = 4;
  constexpr double calls_of_a_subgraph = 1000;
  double growth = 1;
  for (size_t i = 0; i < std::min(entry.inputs().size(), fed.inputs().size()); ++i)
    growth = std::max(growth, static_cast<double>(stretched_shape(*fed.inputs()[i]).elements()) /
                                  static_cast<double>(std::max<Dim>(entry.inputs()[i]->shape().elements(), 1)));
  const double stored = ops::stored_work(entry) + calls_of_a_subgraph * survey.called_work;
  return std::min(always_allowed + margin * growth * stored, ops::default_work_limit);
}

// One entry point of both models. They keep their state from trial to trial, so stateful models are tested in earnest.
class EntryVerifier {
 public:
  EntryVerifier(const Model& expected, const Model& found, const EntryPoint& entry, bool has_state,
                const VerifyOptions& options, Verification& result)
      : expected_{expected, entry},
        found_{found, EntryPoint::of(found, entry.subgraph == 0 ? "" : entry.signature->key)},
        options_(options),
        result_(result),
        first_verdict_(result.outputs.size()),
        has_state_(has_state) {
    for (const Tensor* output : entry.graph->outputs()) result.outputs.push_back({entry.subgraph, output->name});
  }

  bool agrees() const {
    const auto differs = [](const OutputVerdict& output) { return output.difference.differs(); };
    return result_.failure.empty() && std::ranges::none_of(std::span(result_.outputs).subspan(first_verdict_), differs);
  }

  void try_user_inputs() {
    restart();
    const std::vector<Array> inputs = options_.narrowed_io
                                          ? narrowed(load_inputs(expected_.entry, options_.input_files))
                                          : load_inputs(found_.entry, options_.input_files);
    judge("given", inputs, run(expected_, inputs));
  }

  // A kind that the first model itself cannot take, or that overflows in it, says nothing about the second.
  void try_samples(const Survey& survey) {
    using enum Sample;
    expected_.work_limit = plausible_work(*expected_.entry.graph, survey, *found_.entry.graph);
    restart();
    for (const Sample sample : {random, negative, ties}) try_sample(sample, false);
    if (!try_sample(extremes, false)) try_sample(large, false);
    if (!has_judged_ && !try_sample(mild, false) && !try_sample(mild, true))
      fail("the model does not run on made-up inputs (", refusal_, "); give real ones with --input");
  }

 private:
  struct Side {
    const Model& model;
    EntryPoint entry;
    double work_limit = ops::default_work_limit;  // unless the user sets one
    std::unique_ptr<runtime::Interpreter> interpreter;
  };

  std::vector<Array> run(Side& side, const std::vector<Array>& inputs, const runtime::Observer& observer = {}) const {
    if (!options_.narrowed_io) return side.interpreter->run(inputs, observer);
    return widened_for(side.interpreter->run(widened_for(inputs, side.entry.graph->inputs()), observer),
                       expected_.entry.graph->outputs());
  }

  // Fresh interpreters, brought back to the state after the trials so far.
  void restart() {
    ops::RunSettings settings = options_.settings;
    settings.fuses = false;  // every tensor must be there to compare
    for (Side* side : {&expected_, &found_}) {
      settings.work_limit = options_.settings.work_limit.value_or(side->work_limit);
      side->interpreter = std::make_unique<runtime::Interpreter>(side->model, settings, side->entry.subgraph);
      for (const std::vector<Array>& inputs : history_) run(*side, inputs);
    }
  }

  bool try_sample(Sample sample, bool even_if_overflowing) {
    if (!agrees()) return true;
    const bool is_dynamic = !std::ranges::all_of(found_.entry.graph->inputs(), &Tensor::is_static);
    for (const bool stretch : {true, false}) {
      if (stretch && !is_dynamic) continue;
      // The second model's shapes, since a conversion may have fixed them.
      const std::vector<Array> inputs = sample_inputs(*found_.entry.graph, sample, stretch);
      bool overflowed = false;
      std::optional<std::vector<Array>> outputs;
      try {
        outputs = run(expected_, inputs, [&](const runtime::FinishedStep& step) {
          overflowed = overflowed || (!step.is_constant && std::ranges::any_of(step.call.outputs, has_overflowed));
        });
      } catch (const Error& error) {
        refusal_ = error.what();
      }
      // Some models mask with infinities whatever they are given; for those only the extremes are left out.
      if (sample == Sample::random && overflowed) overflows_anyway_ = true;
      const bool excused = even_if_overflowing || (overflows_anyway_ && sample != Sample::extremes);
      if (outputs && (!overflowed || excused)) return judge(cat(sample), inputs, *outputs), true;
      if (has_state_ || !outputs) restart();
    }
    return false;
  }

  void judge(const std::string& kind, const std::vector<Array>& inputs, const std::vector<Array>& expected) {
    has_judged_ = true;
    if (std::ranges::count(result_.inputs, kind) == 0) result_.inputs.push_back(kind);
    try {
      const std::vector<Array> found = run(found_, inputs);
      require(found.size() == expected.size(), "it has ", count_of(found.size(), "output"), ", expected ",
              expected.size());
      for (size_t i = 0; i < expected.size(); ++i)
        result_.outputs[first_verdict_ + i].difference.accumulate(compare(expected[i], found[i], options_.tolerance));
    } catch (const Error& error) {
      result_.failure = error.what();
      return;
    }
    if (!agrees() && !result_.first_difference) find_first_difference(kind, inputs);
    if (has_state_ && options_.keeps_state) history_.push_back(inputs);
    if (has_state_ && !options_.keeps_state) restart();
  }

  void find_first_difference(const std::string& kind, const std::vector<Array>& inputs) {
    restart();
    std::unordered_map<std::string_view, std::optional<Array>> seen;  // empty for a name that several tensors bear
    run(expected_, inputs, [&](const runtime::FinishedStep& step) {
      for (const ops::Operand* output : step.call.outputs) {
        if (!output->is_used) continue;
        const auto [entry, is_new] = seen.try_emplace(output->tensor->name, runtime::snapshot(*output));
        if (!is_new) entry->second.reset();
      }
    });
    run(found_, inputs, [&](const runtime::FinishedStep& step) {
      for (const ops::Operand* output : step.call.outputs) {
        const auto before = seen.find(output->tensor->name);
        if (result_.first_difference || !output->is_used || before == seen.end() || !before->second) continue;
        const Difference difference = compare(*before->second, runtime::snapshot(*output), options_.tolerance);
        if (options_.narrowed_io && output->dtype() != before->second->type.dtype) continue;
        if (difference.differs())
          result_.first_difference = {
              kind, found_.entry.subgraph, output->tensor->name, step.call.node.op_name(), "", difference};
      }
    });
  }

  Side expected_;
  Side found_;
  const VerifyOptions& options_;
  Verification& result_;
  size_t first_verdict_;
  bool has_state_;
  std::vector<std::vector<Array>> history_;  // the inputs that led to that state
  bool has_judged_ = false;
  std::string refusal_;
  bool overflows_anyway_ = false;
};

}  // namespace

void append_text(std::string& text, const FirstDifference& first_difference) {
  text += cat("tensor ", in_quotes(first_difference.tensor), ", written by ", first_difference.producer,
              first_difference.rewrite.empty() ? "" : cat(" from the rewrite ", first_difference.rewrite), ", on ",
              first_difference.inputs, " inputs: ", first_difference.difference);
}

bool Verification::agrees() const {
  return failure.empty() &&
         std::ranges::none_of(outputs, [](const OutputVerdict& output) { return output.difference.differs(); });
}

Verification verify(const Model& expected, const Model& found, const VerifyOptions& options) {
  Verification result;
  const Survey survey(expected);
  const bool has_state = survey.has_state || Survey(found).has_state;
  for (const EntryPoint& entry : entry_points(expected)) {
    EntryVerifier verifier(expected, found, entry, has_state, options, result);
    if (entry.subgraph == 0 && !options.input_files.empty())
      verifier.try_user_inputs();
    else
      verifier.try_samples(survey);
    if (!verifier.agrees()) break;
  }
  return result;
}

}  // namespace opfit
