#include "import/control_flow.hpp"

#include <cmath>
#include <set>

#include "import/scope.hpp"

namespace opfit::importer {
namespace {

// Longer stacks are filled in blocks.
constexpr Dim max_plain_stack = 128;
constexpr Dim usual_block = 32;

// A tensor's type, with the names of its dynamic axes.
struct Form {
  explicit Form(const Value& x) : type(x.tensor()->type), names(x.tensor()->dim_names) { names.resize(x.rank()); }

  void make_dynamic(int axis) {
    type.shape[axis] = std::max<Dim>(type.shape[axis], 1);
    names[axis] = new_dim_name();
  }

  // Makes dynamic the axes on which `x` may differ, and lists them.
  Integers admit(const Value& x) {
    const Form other(x);
    if (type.dtype != x.dtype() || type.shape.rank() != x.rank() || type.quant != other.type.quant)
      fail("a result is ", type, " or ", other.type, ", and TFLite needs one type and rank");
    Integers axes;
    for (int axis = 0; axis < x.rank(); ++axis)
      if (names[axis] != other.names[axis] || (names[axis] == nullptr && type.shape[axis] != other.type.shape[axis])) {
        make_dynamic(axis);
        axes.push_back(axis);
      }
    return axes;
  }

  Value as_input_of(Scope& scope) const { return scope.add_input(type, names); }

  Type type;
  DimNames names;
};

Values call_subgraphs(Op op, const Values& inputs, const Settings& settings, const std::vector<Form>& forms) {
  std::vector<Result> results;
  for (const Form& form : forms) {
    Shape open = form.type.shape;
    for (int axis = 0; axis < open.rank(); ++axis)
      if (form.names[axis] != nullptr) open[axis] = dynamic_dim;
    results.push_back(Result(form.type.dtype, form.type.quant).shaped(open));
  }
  Values outputs = make_all(op, inputs, settings, results);
  for (size_t i = 0; i < forms.size(); ++i)
    if (Tensor* output = outputs[i].tensor(); !output->is_static())
      std::tie(output->type.shape, output->dim_names) = std::tie(forms[i].type.shape, forms[i].names);
  return outputs;
}

Values joined(Values first, const Values& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Values without_repeats(Values values) {
  std::unordered_set<const Tensor*> seen;
  std::erase_if(values, [&](const Value& x) { return !seen.insert(x.tensor()).second; });
  return values;
}

Values tensors_in(const Values& values) {
  Values tensors;
  for (const Value& value : values)
    if (value) tensors = joined(std::move(tensors), value.is_sequence() ? value.items() : Values{value});
  return tensors;
}

bool always_holds(const Value& condition) {
  return !condition || (condition.is_constant() && condition.integer() != 0);
}

Value truth_of(const Value& condition) { return condition ? condition : scalar(1, DType::BOOL); }

Value as_scalar(const Size& size) { return reshape(to_value({size}), {}); }

bool is_stacked_backwards(const Loop& loop, size_t output) {
  return output < loop.stacks_backwards.size() && loop.stacks_backwards[output];
}

// One WHILE, whose index runs from `first` to before `last`. Each output of the body is a block of rows.
//
// A stack of known length keeps its shape: the new rows push as many old ones out. Every target has the operators for
// that, and unrolling leaves one CONCATENATION. Any other stack grows, from one spare row.
class WhileBuilder {
 public:
  WhileBuilder(const Loop& loop, const Value& first, Value last)
      : loop_(loop), last_(std::move(last)), initial_(joined({first}, loop.state)) {
    for (const Value& x : initial_) forms_.emplace_back(x);
    while (!build_body()) body_->discard();
  }

  Values finish() {
    const bool is_counted = last_ && always_holds(loop_.starts) && always_holds(iteration_.goes_on);
    std::vector<Reader> stacks;
    for (size_t i = 0; i < iteration_.outputs.size(); ++i)
      stacks.push_back(add_stack(iteration_.outputs[i], is_stacked_backwards(loop_, i), is_counted));
    // LiteRT overlooks a first axis that goes from 0 to 1, so this variable shows it that shapes change.
    if (!changing_.empty()) add_variable(int32s({0}), true, [](const Value&) { return int32s({0, 0}); });
    if (!is_counted)
      add_variable(truth_of(loop_.starts), false, [&](const Value&) { return truth_of(iteration_.goes_on); });
    const Values outputs = add_while(is_counted);
    Values results(outputs.begin() + 1, outputs.begin() + 1 + std::ssize(loop_.state));
    for (const Reader& read : stacks) results.push_back(read(outputs));
    return results;
  }

 private:
  // Takes a result from the outputs of the WHILE.
  using Reader = std::function<Value(const Values&)>;

  // Assumes that the state keeps its sizes, apart from those already seen to change. False if the body disproves it.
  bool build_body() {
    body_ = &Scope::current().add_inner();
    const Scope::Entered entered(*body_);
    parameters_.clear();
    for (const Form& form : forms_) parameters_.push_back(form.as_input_of(*body_));
    iteration_ = loop_.body(parameters_.front(), {parameters_.begin() + 1, parameters_.end()});
    next_ = joined({parameters_.front() + 1}, iteration_.state);
    const size_t known = changing_.size();
    for (size_t i = 0; i < forms_.size(); ++i)
      for (const int64_t axis : forms_[i].admit(next_.at(i))) changing_.emplace(i, axis);
    require(changing_.empty() || loop_.allows_new_shapes, "its state changes shape");
    return changing_.size() == known;
  }

  // The size of an axis in the body, if the values from before the loop have it.
  std::optional<Size> size_before_loop(const Value& x, int axis) const {
    if (!x.is_dynamic(axis)) return x.dim(axis);
    for (const Value& outer : joined(loop_.state, body_->captured())) {
      const bool holds_sizes = outer.scope()->trace_of(outer.tensor()) != nullptr && is_integer(outer.dtype());
      for (const Size& size : holds_sizes ? outer.as_sizes() : outer.sizes())
        if (size.name == x.tensor()->dim_names[axis]) return size;
    }
    return std::nullopt;
  }

  // Gives its position. It may grow along the first axis.
  size_t add_variable(const Value& initial, bool grows, const std::function<Value(const Value&)>& update) {
    Form& form = forms_.emplace_back(initial_.emplace_back(initial));
    if (grows) form.make_dynamic(0);
    const Scope::Entered entered(*body_);
    next_.push_back(update(parameters_.emplace_back(form.as_input_of(*body_))));
    return next_.size() - 1;
  }

  Reader add_stack(const Value& block, bool is_backwards, bool is_counted) {
    Sizes sizes{is_counted ? *loop_.count : 1};
    for (int axis = 1; axis < block.rank(); ++axis) {
      const std::optional<Size> size = size_before_loop(block, axis);
      if (!size) return add_flat_stack(block, is_backwards);
      sizes.push_back(*size);
    }
    const size_t at = add_variable(full(sizes, scalar(0, block.dtype())), !is_counted, [&](const Value& rows) {
      if (!is_counted) return concat({rows, block}, 0);
      return is_backwards ? slice(concat({block, rows}, 0), 0, 0, -block.dim(0))
                          : slice(concat({rows, block}, 0), 0, block.dim(0), to_end);
    });
    return [=](const Values& outputs) { return is_counted ? outputs[at] : slice(outputs[at], 0, 1, to_end); };
  }

  // For rows whose shape only the body knows. One variable gathers their elements, and another has that shape.
  Reader add_flat_stack(const Value& row, bool is_backwards) {
    require(loop_.allows_new_shapes, "the shape of what it stacks is computed");
    const size_t at = add_variable(full({1}, scalar(0, row.dtype())), true, [&](const Value& elements) {
      return concat({elements, reshape(row, {-1})}, 0);
    });
    add_variable(int32s(Integers(row.rank(), 0)), false, [&](const Value&) { return to_value(row.sizes()); });
    return [=](const Values& outputs) {
      Sizes sizes = outputs[at + 1].as_sizes();
      sizes[0] = outputs[0].as_sizes().front();
      for (int axis = 1; axis < row.rank(); ++axis)
        if (!row.is_dynamic(axis)) sizes[axis] = row.dim(axis);
      const Value rows = make_sized(Op::RESHAPE, {slice(outputs[at], 0, 1, to_end), to_value(sizes)}, {}, sizes);
      return is_backwards ? reverse(rows, 0) : rows;
    };
  }

  int64_t build_condition(const Values& arguments, bool is_counted) const {
    Scope& scope = Scope::current().add_inner();
    const Scope::Entered entered(scope);
    Values inputs;
    for (const Form& form : forms_) inputs.push_back(form.as_input_of(scope));
    const Value goes_on = inputs[next_.size() - 1];
    inputs.insert(inputs.end(), arguments.begin() + std::ssize(next_), arguments.end());
    if (!last_) return scope.finish_inner(inputs, {goes_on});
    const Value is_before_last = less(inputs.front(), last_);
    return scope.finish_inner(inputs, {is_counted ? is_before_last : both(is_before_last, goes_on)});
  }

  Values add_while(bool is_counted) {
    Values unchanged = body_->captured_by(next_);
    if (last_ && !last_.is_constant()) unchanged = without_repeats(joined(unchanged, {last_}));
    const Values arguments = joined(initial_, unchanged);
    const int64_t condition = build_condition(arguments, is_counted);
    const int64_t body = body_->finish_inner(joined(parameters_, unchanged), next_, unchanged.size());
    for (const Value& x : unchanged) forms_.emplace_back(x);
    return call_subgraphs(Op::WHILE, arguments,
                          {{opt::cond_subgraph_index, condition}, {opt::body_subgraph_index, body}}, forms_);
  }

  const Loop& loop_;
  Value last_;
  Scope* body_ = nullptr;
  Iteration iteration_;
  // By variable: the index, the state, the stacks, and last whether to go on.
  Values initial_, parameters_, next_;
  std::vector<Form> forms_;
  std::set<std::pair<size_t, int64_t>> changing_;  // variable and axis
};

// Each iteration copies a whole stack. So an inner loop fills a short one, and an outer loop stacks those. The first
// block is the one that may be partial: its spare rows are pushed out by the end.
Values while_in_blocks(const Loop& rows) {
  const Size& count = *rows.count;
  const Dim length = count.is_fixed() ? std::lround(std::sqrt(count.stand_in)) : usual_block;
  const Size blocks = (count + (length - 1)) / length;
  const Value first_end = as_scalar(count - (blocks - 1) * length);
  Loop outer = rows;
  outer.body = [&](const Value& index, const Values& state) {
    Loop inner = rows;
    inner.count = length;
    inner.state = state;
    const Value end = index * static_cast<double>(length) + first_end;
    const Values results = WhileBuilder(inner, maximum(end - static_cast<double>(length), 0), end).finish();
    const auto stacks = results.begin() + std::ssize(state);
    return Iteration{.state = {results.begin(), stacks}, .outputs = {stacks, results.end()}};
  };
  return WhileBuilder(outer, scalar(0, DType::INT32), as_scalar(blocks)).finish();
}

}  // namespace

Branch::Branch(const std::function<Values()>& build) : scope(&Scope::current().add_inner()) {
  const Scope::Entered entered(*scope);
  results = build();
}

Values if_else(const Value& condition, const Branch& taken, const Branch& other) {
  const auto are_alike = [](const Value& a, const Value& b) {
    return a.is_sequence() == b.is_sequence() && tensors_in({a}).size() == tensors_in({b}).size();
  };
  require(std::ranges::equal(taken.results, other.results, are_alike),
          "its branches give different numbers of tensors");
  const Values first = tensors_in(taken.results), second = tensors_in(other.results);
  if (first.empty()) return taken.results;
  std::vector<Form> forms;
  for (size_t i = 0; i < first.size(); ++i) forms.emplace_back(first[i]).admit(second[i]);
  const Values inputs = without_repeats(joined(taken.scope->captured_by(first), other.scope->captured_by(second)));
  const Values outputs = call_subgraphs(Op::IF, joined({condition}, inputs),
                                        {{opt::then_subgraph_index, taken.scope->finish_inner(inputs, first)},
                                         {opt::else_subgraph_index, other.scope->finish_inner(inputs, second)}},
                                        forms);
  Values results;
  for (auto next = outputs.begin(); const Value& like : taken.results) {
    const auto begin = std::exchange(next, next + std::ssize(tensors_in({like})));
    results.push_back(like.is_sequence() ? Value::sequence_of({begin, next}) : like ? *begin : Value());
  }
  return results;
}

Values as_while(const Loop& loop) {
  bool stacks_every_step = false;
  Loop rows = loop;
  rows.body = [&](const Value& index, const Values& state) {
    Iteration iteration = loop.body(index, state);
    for (Value& output : iteration.outputs) output = unsqueeze(output, {0});
    stacks_every_step = !iteration.outputs.empty() && always_holds(loop.starts) && always_holds(iteration.goes_on);
    return iteration;
  };
  Scope& trial = Scope::current().add_inner();
  WhileBuilder plain(rows, scalar(0, DType::INT32), loop.count ? as_scalar(*loop.count) : Value());
  const bool is_long = loop.count && (!loop.count->is_fixed() || loop.count->stand_in > max_plain_stack);
  if (!is_long || !stacks_every_step || loop.allows_new_shapes) return plain.finish();
  trial.discard();
  return while_in_blocks(rows);
}

Values unrolled(const Loop& loop) {
  Iteration last{.state = loop.state, .goes_on = loop.starts};
  std::vector<Values> stacks;
  for (Dim i = 0; i < loop.count.value().fixed() && (!last.goes_on || last.goes_on.integer() != 0); ++i) {
    last = loop.body(scalar(static_cast<double>(i), DType::INT32), last.state);
    stacks.resize(last.outputs.size());
    for (size_t k = 0; k < stacks.size(); ++k) stacks[k].push_back(last.outputs[k]);
  }
  for (size_t k = 0; k < stacks.size(); ++k) {
    if (is_stacked_backwards(loop, k)) std::ranges::reverse(stacks[k]);
    last.state.push_back(stack(stacks[k], 0));
  }
  return last.state;
}

Value slice_at(const Value& x, const Value& index, bool is_backwards) {
  return gather(x, is_backwards ? as_scalar(x.size(0) - 1) - index : index, 0);
}

}  // namespace opfit::importer
