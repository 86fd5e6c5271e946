#include "rewrite/folding.hpp"

#include <algorithm>
#include <set>

#include "ops/inference.hpp"
#include "ops/operators.hpp"
#include "runtime/interpreter.hpp"
#include "runtime/support.hpp"

namespace opfit {
namespace {

// Room for shape arithmetic and small tables, but not for a FILL or TILE of an image.
constexpr size_t growth_allowance = size_t{16} << 10;

bool has_known_inputs(const Node& node, ops::OperatorKind kind) {
  return std::ranges::all_of(node.inputs(), [&](const Tensor* input) {
    return input == nullptr || input->is_constant() ||
           (kind == ops::OperatorKind::shape_only && has_known_shape(*input));
  });
}

bool grows_too_much(const Node& node, const ops::Shapes& shapes) {
  size_t before = growth_allowance;
  for (const Tensor* input : std::set(node.inputs().begin(), node.inputs().end()))
    before += input != nullptr ? input->data.size() : 0;
  for (size_t i = 0; i < shapes.size(); ++i) {
    const size_t bytes = node.output(i)->type.with_shape(shapes[i]).byte_size();
    if (bytes > before) return true;
    before -= bytes;
  }
  return false;
}

}  // namespace

std::optional<std::vector<Array>> try_fold(const Node& node) {
  if (node.op == Op::CUSTOM || ops::may_have_effects(node)) return std::nullopt;
  const ops::OperatorKind kind = ops::find_definition(node)->kind;
  if (!has_known_inputs(node, kind)) return std::nullopt;
  try {
    const auto shapes = ops::infer_shapes(node);
    if (!shapes || !runtime::missing_for(node).empty() || grows_too_much(node, *shapes)) return std::nullopt;
    if (ops::is_view(node)) return {{{node.output()->type.with_shape(shapes->front()), node.input()->data}}};
    return runtime::evaluate(node);
  } catch (const Error&) {
    return std::nullopt;  // the node stays, to fail if it ever runs
  }
}

bool is_stored_weight(const Tensor* tensor) {
  for (const Op expander : {Op::DEQUANTIZE, Op::DENSIFY})
    if (tensor != nullptr && tensor->producer() != nullptr && tensor->producer()->op == expander)
      tensor = tensor->producer()->optional_input(0);
  return tensor != nullptr && tensor->is_constant();
}

Array expanded_value(const Tensor* tensor) {
  if (tensor->is_plain_constant()) return tensor->value();
  if (tensor->is_constant() || !is_stored_weight(tensor)) fail(in_quotes(tensor->name), " is not a plain constant");
  require(tensor->shape().elements() <= Dim{1} << 29, "the weights ", tensor->type, " are too large to expand");
  const Node& expander = *tensor->producer();
  if (expander.input()->is_constant()) return runtime::evaluate(expander).at(0);

  Graph alone;
  const Array stored = expanded_value(expander.input());
  return runtime::evaluate(*alone.add_node(expander, {alone.add_tensor("", stored.type, stored.data)},
                                           {alone.add_tensor("", tensor->type)}))
      .at(0);
}

}  // namespace opfit
