#include "transforms/workarounds/overwrites.hpp"

#include <algorithm>
#include <array>

#include "ops/operators.hpp"
#include "rewrite/builder.hpp"
#include "rewrite/pass.hpp"
#include "transforms/simplify/duplicates.hpp"

namespace opfit::transforms {
namespace {

bool is_one_of(const Node* node, std::initializer_list<Op> ops) {
  return node != nullptr && std::ranges::count(ops, node->op) > 0 && node->optional_input(In::data) != nullptr &&
         node->outputs().size() == 1;
}

bool shares_memory(const Node* node) {
  return node != nullptr && is_one_of(node, {ops::is_view(*node) ? node->op : Op::BITCAST});
}

bool writes_in_place(const Node* node) {
  return is_one_of(node, {Op::ADD, Op::SUB, Op::MUL, Op::DIV, Op::SOFTMAX, Op::DYNAMIC_UPDATE_SLICE});
}

const Pattern overwrite_guard{.name = "overwrite-guard",
                              .summary = "A copy keeps LiteRT from writing over a tensor that is still needed"};

void insert_guards(Rewriter& rewriter, const CleanupScope& scope, bool only_if_acceptable) {
  const std::vector<Node*> nodes = node_list(rewriter.graph());
  const size_t tensors = rewriter.graph().tensors().size();
  std::vector<const Tensor*> viewed(tensors);  // for the output of a RESHAPE or the like: the tensor that it shows
  std::vector<size_t> needed_until(tensors);   // for such a tensor: the last node to read it under any shape
  const auto source_of = [&](const Tensor* tensor) {
    return viewed[tensor->id()] != nullptr ? viewed[tensor->id()] : tensor;
  };
  for (size_t at = 0; at < nodes.size(); ++at) {
    for (const Tensor* input : nodes[at]->inputs())
      if (input != nullptr) needed_until[source_of(input)->id()] = at;
    if (shares_memory(nodes[at])) viewed[nodes[at]->output()->id()] = source_of(nodes[at]->input());
  }
  for (const Tensor* output : rewriter.graph().outputs()) needed_until[source_of(output)->id()] = nodes.size();

  for (size_t at = 0; at < nodes.size(); ++at) {
    Node& writer = *nodes[at];
    for (size_t i = 0; writes_in_place(&writer) && i < std::min<size_t>(writer.inputs().size(), 2); ++i) {
      Tensor* view = writer.inputs()[i];
      if (view == nullptr || viewed[view->id()] == nullptr || view->only_reader() == nullptr || view->rank() == 0)
        continue;
      const Tensor* source = source_of(view);
      const bool is_miscounted =
          source->producer() != nullptr && (source->only_reader() != nullptr || writes_in_place(source->producer()));
      const bool is_broadcast = view->is_static() && writer.output()->is_static() &&
                                view->shape().elements() < writer.output()->shape().elements();
      if (!is_miscounted || is_broadcast || needed_until[source->id()] <= at) continue;
      if (std::ranges::none_of(std::array<const Node*, 3>{&writer, view->producer(), source->producer()},
                               [&](const Node* node) { return scope.covers(*node); }))
        continue;
      const Rewriter::Mark before = rewriter.mark();
      Builder b(rewriter.editor(), &writer, overwrite_guard.name);
      Tensor* copy = b.make(Op::SLICE, {view, b.int32s(Integers(view->rank(), 0)), b.int32s(open_shape(view))});
      if (only_if_acceptable && !scope.is_acceptable(*copy->producer())) {
        rewriter.roll_back(before);
        continue;
      }
      rewriter.editor().set_input(&writer, i, copy);
      rewriter.record(overwrite_guard, writer, {copy->producer(), &writer});
    }
  }
  if (rewriter.graph().tensors().size() > tensors) share_equal_constants(rewriter.editor(), scope);
  rewriter.editor().commit();
}

}  // namespace

bool may_guard_against_overwrite(const Node& node) {
  return node.op == Op::SLICE && shares_memory(node.input()->producer()) &&
         writes_in_place(node.output()->only_reader());
}

void guard_against_overwrites(PassContext& context, const CleanupScope& scope, bool only_if_acceptable) {
  for (size_t i = 0; i < context.model.subgraphs.size(); ++i)
    if (context.was_edited(i)) insert_guards(context.rewriter(i), scope, only_if_acceptable);
}

}  // namespace opfit::transforms
