#include "transforms/shapes/propagation.hpp"

#include <algorithm>
#include <memory>
#include <unordered_set>

#include "ir/copy.hpp"
#include "ops/inference.hpp"
#include "rewrite/stale_shapes.hpp"
#include "transforms/patterns.hpp"
#include "transforms/shapes/static_call.hpp"
#include "transforms/shapes/stored_sizes.hpp"

namespace opfit::transforms {
namespace {

void make_all_axes_dynamic(Tensor* tensor) { tensor->set_signature(Shape(tensor->shape().size(), dynamic_dim)); }

// Arithmetic on shapes is small. Other folding waits for the clean-up, which knows what a target accepts.
bool is_small_result(const Tensor* output) {
  const bool holds_sizes = output->dtype() == DType::INT32 || output->dtype() == DType::INT64;
  return output->shape().elements() <= 16 && (holds_sizes || !output->is_exposed());
}

// One walk over the model, after one change to its inputs.
class ShapePropagator {
 public:
  ShapePropagator(PassContext& context, std::optional<BatchChange> batch)
      : context_(context), batch_(batch), sizes_(batch) {}

  // Stored sizes can follow a change only from shapes that are known. A copy of a dynamic model finds them, since
  // finding them folds the model's own arithmetic on shapes.
  void take_old_shapes_from(const std::vector<InputShape>& shapes) {
    Model copy = clone(context_.model);
    PassContext context(copy, context_.policy);
    try {
      ShapePropagator(context, std::nullopt).run(shapes);
    } catch (const Error&) {
      return;  // the new dynamic sizes work only with the new fixed ones
    }
    for (size_t i = 0; i < context_.model.subgraphs.size(); ++i)
      for (const Tensor& tensor : context_.model.subgraphs[i].tensors())
        sizes_.remember(&tensor, copy.subgraphs[i].tensors()[tensor.id()]);
  }

  void run(const std::vector<InputShape>& shapes) {
    const EntryPoint entry = EntryPoint::of(context_.model);
    for (const InputShape& given : shapes) {
      const Tensor* input = input_for(given, entry);
      const auto allows = [](Dim stored, Dim size) { return stored == dynamic_dim || stored == size; };
      sizes_.remember(input);
      if (!std::ranges::equal(open_shape(input), given.shape, allows)) resized_.insert(input);
      if (!input->is_static()) newly_fixed_.insert(input);
      resize_input(given, entry);
    }
    context_.log.changed_sizes |= !resized_.empty();
    walk(entry.subgraph);
    // A subgraph that is called with several shapes cannot keep static ones.
    if (!resized_.empty()) correct_shapes(context_.model);
    for (size_t i = 0; i < context_.model.subgraphs.size(); ++i)
      if (i != entry.subgraph && !callers_.contains(i)) walk(i);
    check_batch();
  }

 private:
  void walk(size_t subgraph) {
    constexpr int deepest_call = 64;
    require(++depth_ <= deepest_call, "subgraphs call each other more than ", deepest_call, " deep");
    Rewriter& rewriter = context_.rewriter(subgraph);
    for (Node* node : node_list(rewriter.graph())) {
      if (node->is_detached()) continue;
      within([&] { return node->label(); }, [&] { visit(*node, rewriter); });
      rewriter.editor().commit();
    }
    --depth_;
  }

  // A subgraph that stores other sizes than its caller now has must be resized like any fixed input.
  void resize_contradicted_callees(const Node& node) {
    const std::span<Tensor* const> arguments = std::span(node.inputs()).subspan(node.op == Op::IF ? 1 : 0);
    const auto allows = [](Dim stored, Dim size) { return stored == dynamic_dim || stored == size; };
    for (const size_t index : ops::called_subgraphs(node))
      for (size_t i = 0; index < context_.model.subgraphs.size() && i < arguments.size(); ++i)
        if (const Tensors& parameters = context_.model.subgraphs[index].inputs();
            i < parameters.size() && newly_fixed_.contains(arguments[i]) && has_known_shape(*arguments[i]) &&
            parameters[i]->rank() == arguments[i]->rank() &&
            !std::ranges::equal(open_shape(parameters[i]), arguments[i]->shape(), allows))
          resized_.insert(arguments[i]);
  }

  void visit(Node& node, Rewriter& rewriter) {
    const bool reads_newly_fixed =
        std::ranges::any_of(node.inputs(), [&](const Tensor* input) { return newly_fixed_.contains(input); });
    if (reads_newly_fixed) newly_fixed_.insert(node.outputs().begin(), node.outputs().end());
    if (reads_newly_fixed && ops::passes_operands_to_callee(node)) resize_contradicted_callees(node);
    const bool is_affected =
        std::ranges::any_of(node.inputs(), [&](const Tensor* input) { return resized_.contains(input); });
    const bool was_dynamic = !std::ranges::all_of(node.outputs(), &Tensor::is_static);
    if (is_affected) {
      for (const Tensor* output : node.outputs()) sizes_.remember(output);
      resized_.insert(node.outputs().begin(), node.outputs().end());
      if (ops::passes_operands_to_callee(node)) return enter_call(node, rewriter);
    }
    if (ops::passes_operands_to_callee(node)) fix_callee_shapes(node);

    bool is_inferred = false;
    try {
      if (has_known_input_shapes(node)) {
        if (is_affected || was_dynamic) update_sizes(node, rewriter, is_affected);
        is_inferred = ops::infer_outputs(node);
      }
    } catch (const Error&) {
      if (is_affected || was_dynamic || reads_newly_fixed) throw;  // otherwise it passes through as it is, valid or not
    }
    if (is_affected && !is_inferred) std::ranges::for_each(node.outputs(), make_all_axes_dynamic);
    if (is_affected && is_inferred && mixer_.empty() && sizes_.mixes_samples(node)) mixer_ = node.label();
    if (is_inferred && std::ranges::all_of(node.outputs(), is_small_result)) fold(node, rewriter, is_affected);
  }

  // Exporters give a subgraph dynamic inputs although its only caller may pass static ones.
  void fix_callee_shapes(const Node& node) {
    if (call_counts_.empty()) call_counts_ = count_calls(context_.model);
    const std::optional<StaticCall> call = StaticCall::of(node, context_.model, call_counts_);
    if (!call) return;
    std::vector<bool> is_fixed = call->static_arguments();
    if (node.op == Op::WHILE && !keep_loop_invariants(*call, is_fixed)) return;
    for (const size_t callee : call->callees()) {
      call->fix_inputs(context_.model.subgraphs[callee], is_fixed);
      walk(callee);
    }
    call->fix_outputs(context_.model, is_fixed);
  }

  // Narrows `is_fixed` to the loop variables that keep their shapes. A walk folds sizes into constants, so each guess
  // is tried on a copy. False if it cannot tell.
  bool keep_loop_invariants(const StaticCall& call, std::vector<bool>& is_fixed) {
    for (bool has_narrowed = true; has_narrowed;) {
      if ((*copies_left_ -= static_cast<Dim>(context_.model.operator_count())) < 0) return false;
      Model copy = clone(context_.model);
      PassContext context(copy, context_.policy);
      ShapePropagator trial(context, std::nullopt);
      trial.copies_left_ = copies_left_;
      trial.depth_ = depth_;
      try {
        context.correct_stale_shapes();
        call.fix_inputs(copy.subgraphs[call.body()], is_fixed);
        trial.walk(call.body());
      } catch (const Error&) {
        return false;
      }
      has_narrowed = call.drop_changing(copy.subgraphs[call.body()], is_fixed);
    }
    return true;
  }

  void update_sizes(Node& node, Rewriter& rewriter, bool is_affected) {
    // Sizes that the model computes from its shapes have followed the change by themselves.
    const bool has_stored_sizes =
        std::ranges::none_of(node.inputs(), [&](const Tensor* input) { return folded_.contains(input); });
    const bool has_new_state = resize_state(node, is_affected ? batch_ : std::nullopt);
    if (!(is_affected && has_stored_sizes && sizes_.update(node, rewriter)) && !has_new_state) return;
    note_update(node, rewriter);
    if (has_new_state && !is_affected) context_.log.changed_batch = true;  // the file called its batch dynamic
  }

  void note_update(Node& node, Rewriter& rewriter) {
    has_updated_ = true;
    rewriter.record(update_stored_size(), node, {&node});
    context_.warn(node, batch_ ? "it stored the old batch size, and now has the new one; --verify checks each sample "
                                 "against the original model"
                               : "it stored a size of the old input shape, and now follows the new one; check that "
                                 "this is what you intend");
  }

  void fold(Node& node, Rewriter& rewriter, bool is_affected) {
    std::vector<Use> readers;
    for (const Tensor* output : node.outputs())
      readers.insert(readers.end(), output->uses().begin(), output->uses().end());
    if (!rewriter.attempt(fold_constants(), node).outcome.applied || !is_affected) return;
    // A constant that takes a tensor's place is a change to the nodes that read it.
    for (const Use& reader : readers) {
      resized_.insert(reader.node->inputs()[reader.operand]);
      folded_.insert(reader.node->inputs()[reader.operand]);
    }
  }

  void hand_over(std::span<Tensor* const> values, const Tensors& receivers) {
    for (size_t i = 0; i < std::min(values.size(), receivers.size()); ++i) {
      if (values[i] == nullptr || !resized_.contains(values[i]) || receivers[i]->is_constant()) continue;
      sizes_.remember(receivers[i]);
      sizes_.pass_on(values[i], receivers[i]);
      resized_.insert(receivers[i]);
      receivers[i]->type.shape = values[i]->shape();
      receivers[i]->set_signature(values[i]->signature());
    }
  }

  // Resizes a subgraph for its first caller. Others must agree with that one.
  const Graph& resize_callee(const Node& caller, int64_t index, std::span<Tensor* const> arguments) {
    require(index > 0 && std::cmp_less(index, context_.model.subgraphs.size()), "it calls subgraph ", index);
    const Graph& callee = context_.model.subgraphs[index];
    if (callers_.try_emplace(index, &caller).first->second == &caller) {
      hand_over(arguments, callee.inputs());
      walk(index);
    } else if (!std::ranges::equal(arguments, callee.inputs(), have_same_shape)) {
      fail("it shares subgraph ", index, " with another operator, and the two now need different shapes");
    }
    return callee;
  }

  static bool have_same_shape(const Tensor* a, const Tensor* b) {
    return a != nullptr && open_shape(a) == open_shape(b);
  }

  void enter_call(Node& node, Rewriter& rewriter) {
    if (node.op == Op::WHILE) return enter_loop(node, rewriter);
    const std::span<Tensor* const> arguments = std::span(node.inputs()).subspan(node.op == Op::IF ? 1 : 0);
    const Tensors* first_results = nullptr;
    for (const int64_t index : ops::called_subgraphs(node)) {
      const Tensors& results = resize_callee(node, index, arguments).outputs();
      if (first_results == nullptr) hand_over(*(first_results = &results), node.outputs());
      for (size_t i = 0; i < std::min(results.size(), node.outputs().size()); ++i)
        if (!have_same_shape(results[i], node.output(i))) make_all_axes_dynamic(node.output(i));
    }
  }

  // A loop variable that starts as a constant, such as a zero state, shows only in the body that it needs the batch.
  void enter_loop(Node& node, Rewriter& rewriter) {
    constexpr int max_rounds = 4;
    const int64_t body_index = node.options[opt::body_subgraph_index];
    const Graph* body = nullptr;
    for (int round = 0, grown = 1; grown > 0 && round < max_rounds; ++round) {
      require(++loop_walks_ <= 4096, "its loops are nested too deeply to resize");
      body = &resize_callee(node, body_index, node.inputs());
      require(body->outputs().size() == node.inputs().size(), "its body has the wrong number of results");
      grown = 0;
      for (size_t i = 0; i < node.inputs().size(); ++i) {
        Tensor* start = node.input(i);
        Builder b(rewriter.editor(), &node, update_stored_size().name);
        Tensor* repeated = resized_.contains(start) ? nullptr : sizes_.repeated_for_batch(b, start, body->outputs()[i]);
        if (repeated == nullptr) continue;
        rewriter.editor().set_input(&node, i, repeated);
        rewriter.editor().sweep({start});
        resized_.insert(repeated);
        note_update(node, rewriter);
        ++grown;
      }
    }
    resize_callee(node, node.options[opt::cond_subgraph_index], node.inputs());
    hand_over(body->outputs(), node.outputs());
    for (size_t i = 0; i < std::min(node.inputs().size(), node.outputs().size()); ++i)
      if (resized_.contains(body->outputs()[i]) && !have_same_shape(node.input(i), node.output(i)))
        make_all_axes_dynamic(node.output(i));
  }

  // Axis 0 need not be a batch: a model may well sum over it. But a size of 1 there, or a stored size, says that it is.
  void check_batch() {
    if (!batch_) return;
    for (const Tensor* output : context_.model.main().outputs())
      if (mixer_.empty() && !sizes_.has_samples_in_order(output)) mixer_ = cat("output ", in_quotes(output->name));
    if (mixer_.empty())
      context_.log.changed_batch = true;
    else if (batch_->from == 1 || has_updated_)
      fail(mixer_, " would mix or drop the samples of a batch of ", batch_->to,
           "; export the model with that batch size");
    else
      context_.warn(
          cat(mixer_, " combines values along the resized axis 0, so that axis is not a batch of independent samples"));
  }

  PassContext& context_;
  std::optional<BatchChange> batch_;
  StoredSizes sizes_;
  std::unordered_set<const Tensor*> resized_;      // those that depend on a changed fixed size
  std::unordered_set<const Tensor*> newly_fixed_;  // those that depend on a size that was dynamic
  std::unordered_set<const Tensor*> folded_;       // constants computed from such tensors' shapes
  std::map<size_t, const Node*> callers_;          // by resized subgraph
  std::string mixer_;                              // the first operator that combines samples
  bool has_updated_ = false;
  int depth_ = 0;
  int loop_walks_ = 0;
  std::vector<size_t> call_counts_;  // by subgraph
  // How many more operators may be copied for trials of loops, which can nest.
  std::shared_ptr<Dim> copies_left_ = std::make_shared<Dim>(Dim{1} << 21);
};

// The common change of a fixed axis 0, if there is one. In an input of rank 1 that axis is a length.
std::optional<BatchChange> batch_change_in(const Model& model, const std::vector<InputShape>& shapes) {
  std::optional<BatchChange> change;
  bool has_other_axes = false;
  for (const InputShape& given : shapes) {
    const Tensor* input = input_for(given, EntryPoint::of(model));
    if (input->rank() == 0 || input->is_dynamic(0) || input->shape()[0] == given.shape[0]) continue;
    if (input->shape()[0] == 0 || (change && (change->from != input->shape()[0] || change->to != given.shape[0])))
      return std::nullopt;
    change = {input->shape()[0], given.shape[0]};
    has_other_axes = has_other_axes || input->rank() > 1;
  }
  return has_other_axes ? change : std::nullopt;
}

// The given sizes for the dynamic axes, and the stored ones for the others. Nothing if that makes no difference.
std::vector<InputShape> with_original_fixed_sizes(const Model& model, std::vector<InputShape> shapes) {
  bool has_dynamic = false, changes_fixed = false;
  for (InputShape& given : shapes) {
    const Tensor* input = input_for(given, EntryPoint::of(model));
    has_dynamic = has_dynamic || !input->is_static();
    for (int axis = 0; axis < input->rank(); ++axis)
      if (!input->is_dynamic(axis))
        changes_fixed |= std::exchange(given.shape[axis], input->shape()[axis]) != input->shape()[axis];
  }
  return has_dynamic && changes_fixed ? shapes : std::vector<InputShape>();
}

}  // namespace

std::vector<InputShape> with_original_batch(const Model& model, std::vector<InputShape> shapes) {
  for (InputShape& given : shapes)
    if (const Tensor* input = input_for(given, EntryPoint::of(model)); input->rank() > 0)
      given.shape[0] = input->shape()[0];
  return shapes;
}

void propagate_shapes(PassContext& context, const std::vector<InputShape>& shapes) {
  context.correct_stale_shapes();
  const std::optional<BatchChange> batch = batch_change_in(context.model, shapes);
  // The other axes go first, so that the batch is then the only change to follow.
  const std::vector<InputShape> others = with_original_batch(context.model, shapes);
  const auto is_change = [&](const InputShape& given) {
    return open_shape(input_for(given, EntryPoint::of(context.model))) != given.shape;
  };
  if (batch && std::ranges::any_of(others, is_change)) ShapePropagator(context, std::nullopt).run(others);
  ShapePropagator propagator(context, batch);
  if (const std::vector<InputShape> fixed = with_original_fixed_sizes(context.model, shapes); !fixed.empty() && !batch)
    propagator.take_old_shapes_from(fixed);
  propagator.run(shapes);
}

}  // namespace opfit::transforms
