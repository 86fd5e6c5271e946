#include "quantize/int16_forms.hpp"

#include <algorithm>

#include "rewrite/builder.hpp"
#include "rewrite/rewriter.hpp"

namespace opfit::quantizer {
namespace {

using enum fb::BuiltinOperator;

// Builds float steps, each with the range that its result needs. Values beyond it saturate once they are integers.
class Steps {
 public:
  Steps(Builder& b, Ranges& ranges) : b_(b), ranges_(ranges) {}

  Tensor* make(Op op, const Tensors& inputs, Range range, Activation activation = Activation::NONE) {
    const Settings settings =
        activation == Activation::NONE ? Settings{} : Settings{{opt::fused_activation_function, activation}};
    return noted(b_.make(op, inputs, settings), range);
  }

  Tensor* number(float value) { return noted(b_.scalar(value), {std::min(value, 0.0F), std::max(value, 0.0F)}); }

  Tensor* form_of(Op op, Tensor* x) {
    const float peak = ranges_[x->id()].high;
    if (op == RELU_N1_TO_1) return make(MUL, {x, number(1)}, {}, Activation::RELU_N1_TO_1);
    if (op == RELU_0_TO_1)
      return make(MUL, {make(MUL, {x, number(6)}, {0, 6}, Activation::RELU6), number(1.0F / 6)}, {});
    if (op == HARD_SWISH) {
      Tensor* ramp = make(ADD, {x, number(3)}, {0, 6}, Activation::RELU6);
      return make(MUL, {x, make(MUL, {ramp, number(1.0F / 6)}, {0, 1})}, {});
    }
    if (op == GELU) {  // x * LOGISTIC(1.596 x + 0.071 x^3), which is within 0.0005
      Tensor* square = make(MUL, {x, x}, {0, 20});
      Tensor* curve = make(MUL, {square, number(0.0713548F)}, {0, 1.5F});
      Tensor* slope = make(ADD, {curve, number(1.5957691F)}, {0, 3.1F});
      return make(MUL, {x, make(LOGISTIC, {make(MUL, {x, slope}, {-12, 12})}, {0, 1})}, {});
    }
    Tensor* positive = make(RELU, {x}, {0, peak});
    Tensor* decay = make(EXP, {make(SUB, {x, positive}, {-12, 0})}, {0, 1});
    Tensor* sum = make(ADD, {positive, decay}, {0, peak + 1});
    return make(ADD, {sum, number(-1)}, {});
  }

 private:
  Tensor* noted(Tensor* tensor, Range range) {
    ranges_.resize(std::max(ranges_.size(), tensor->id() + 1));
    ranges_[tensor->id()] = range;
    return tensor;
  }

  Builder& b_;
  Ranges& ranges_;
};

bool has_form(const Node& node) {
  return std::ranges::count(std::array{ELU, GELU, HARD_SWISH, RELU_0_TO_1, RELU_N1_TO_1}, node.op) > 0 &&
         role_of(node, DType::INT8) != Role::none && !node.input()->is_constant();
}

}  // namespace

bool has_integer_form(const Node& node, DType precision) {
  return role_of(node, precision) != Role::none || has_form(node);
}

void expand_int16_activations(Editor& editor, Precisions& precisions, Ranges& ranges, bool for_target) {
  for (Node* node : node_list(editor.graph())) {
    if (precisions.of(*node) != DType::INT16 || !has_form(*node) ||
        (!for_target && role_of(*node, DType::INT16) != Role::none))
      continue;
    Builder b(editor, node, "quantize");
    b.replace(Steps(b, ranges).form_of(node->op, node->input()));
    for (const Node* made : b.made()) precisions.set(*made, DType::INT16);
  }
}

}  // namespace opfit::quantizer
