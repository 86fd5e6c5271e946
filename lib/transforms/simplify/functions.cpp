// Recognises functions that an exporter wrote out in arithmetic.
#include <cmath>
#include <numbers>

#include "transforms/patterns.hpp"
#include "transforms/simplify/matching.hpp"

namespace opfit::transforms {
namespace {

bool is_about(std::optional<double> value, double expected) {
  return value && std::fabs(*value - expected) <= 1e-6 * std::fabs(expected);
}

// A tree of multiplications, as a number times some tensors.
struct Product {
  double coefficient = 1;
  Tensors factors;

  static Product of(Tensor* x) {
    Product product;
    product.add(x, 4);
    return product;
  }

  static Product of(const Node& node) {
    Product product;
    return product.expand(node, 4) ? product : Product();
  }

  bool is(double number, const Tensors& tensors) const { return is_about(coefficient, number) && factors == tensors; }

 private:
  void add(Tensor* x, int max_depth) {
    if (const std::optional<double> number = scalar_value(x)) {
      coefficient *= *number;
      return;
    }
    const Node* node = max_depth > 0 ? sole_producer(x, {Op::MUL, Op::DIV, Op::NEG, Op::SQUARE, Op::POW}) : nullptr;
    if (node == nullptr || !expand(*node, max_depth - 1)) factors.push_back(x);
  }

  bool expand(const Node& node, int max_depth) {
    if (node.output()->dtype() != DType::FLOAT32 || node.options.activation() != Activation::NONE) return false;
    const std::optional<double> number = node.inputs().size() > 1 ? scalar_value(node.input(In::rhs)) : std::nullopt;
    if (node.op == Op::SQUARE || (node.op == Op::POW && number && (*number == 2 || *number == 3))) {
      factors.insert(factors.end(), static_cast<size_t>(number.value_or(2)), node.input());
      return true;
    }
    if (node.op == Op::POW || (node.op == Op::DIV && !number)) return false;
    add(node.input(), max_depth);
    if (node.op == Op::MUL) add(node.input(In::rhs), max_depth);
    if (node.op != Op::MUL) coefficient /= number.value_or(-1);
    return true;
  }
};

Tensor* other_operand(const Node& node, const Tensor* x) {
  return node.input(node.input(In::lhs) == x ? In::rhs : In::lhs);
}

// The other term, if `sum` adds this number to one and then applies this activation.
Tensor* term_beside(const Tensor* sum, double number, Activation activation = Activation::NONE) {
  const Node* add = sole_producer(sum, {Op::ADD});
  if (add == nullptr || add->options.activation() != activation) return nullptr;
  for (const size_t i : {0, 1})
    if (is_about(scalar_value(add->input(i)), number)) return add->input(1 - i);
  return nullptr;
}

bool is_error_function(const Tensor* y, std::string_view kind, double sign, Tensor* x) {
  const Node* erf = y != nullptr ? sole_producer(y, {Op::CUSTOM}) : nullptr;
  return erf != nullptr && erf->is_custom(kind) && Product::of(erf->input()).is(sign / std::numbers::sqrt2, {x});
}

// tanh(sqrt(2 / pi) * (x + 0.044715 x^3))
bool is_gelu_tanh(const Tensor* y, Tensor* x) {
  const Node* tanh = y != nullptr ? sole_producer(y, {Op::TANH}) : nullptr;
  if (tanh == nullptr) return false;
  const Product angle = Product::of(tanh->input());
  if (angle.factors.size() != 1 || !is_about(angle.coefficient, std::sqrt(2 / std::numbers::pi))) return false;
  const Node* add = sole_producer(angle.factors[0], {Op::ADD});
  if (add == nullptr || add->options.activation() != Activation::NONE) return false;
  return std::ranges::count(add->inputs(), x) == 1 && Product::of(other_operand(*add, x)).is(0.044715, {x, x, x});
}

// Offers `match` the two factors of a product with this coefficient, in both orders.
template <class Match>
Outcome match_gated(const Node& node, Builder& b, double coefficient, const Match& match) {
  const Product product = Product::of(node);
  if (product.factors.size() != 2 || !is_about(product.coefficient, coefficient)) return no_match();
  for (const size_t i : {0, 1})
    if (Tensor* y = match(product.factors[i], product.factors[1 - i])) return replace_if_same_rank(node, b, y);
  return no_match();
}

// 1 if `part` is min(x, 0), -1 if it is relu(-x), and otherwise 0.
float sign_of_negative_part(const Tensor* part, Tensor* x) {
  const Node* node = sole_producer(part, {Op::MINIMUM, Op::RELU, Op::MUL});
  if (node == nullptr) return 0;
  if (node->op == Op::RELU) return Product::of(node->input()).is(-1, {x}) ? -1 : 0;
  if (std::ranges::count(node->inputs(), x) != 1) return 0;
  const std::optional<double> number = scalar_value(other_operand(*node, x));
  if (node->op == Op::MINIMUM) return number == 0 ? 1 : 0;
  return number == -1 && node->options.activation() == Activation::RELU ? -1 : 0;
}

bool is_zeros(const Tensor* x) {
  return is_float_constant(x) && std::ranges::all_of(x->value().reals(), [](double value) { return value == 0; });
}

// SELECT(x > 0, x, x * slopes), with the comparison either way round
Outcome replace_selected_prelu(const Node& node, Builder& b) {
  const Node* test = sole_producer(node.input(), {Op::GREATER, Op::GREATER_EQUAL, Op::LESS, Op::LESS_EQUAL});
  if (test == nullptr) return no_match();
  const bool has_zero_first = is_zeros(test->input(In::lhs));
  if (!has_zero_first && !is_zeros(test->input(In::rhs))) return no_match();
  Tensor* x = test->input(has_zero_first ? In::rhs : In::lhs);
  const bool tests_positive = (test->op == Op::GREATER || test->op == Op::GREATER_EQUAL) != has_zero_first;
  const Node* scaled = sole_producer(node.input(tests_positive ? In::otherwise : In::data), {Op::MUL});
  if (node.input(tests_positive ? In::data : In::otherwise) != x || scaled == nullptr ||
      std::ranges::count(scaled->inputs(), x) != 1 || scaled->options.activation() != Activation::NONE ||
      open_shape(node.output()) != open_shape(x))
    return no_match();
  Tensor* slopes = other_operand(*scaled, x);
  if (!is_float_constant(slopes) || x->rank() > 4 || broadcast(x->shape(), slopes->shape()) != x->shape())
    return no_match();
  return b.replace(b.make(Op::PRELU, {x, slopes}));
}

}  // namespace

DEFINE_PATTERN(recognize_gelu, "Recognises GELU written with Erf, Erfc or TANH",
               .exactness = Exactness::within_rounding, .ops = {Op::MUL, Op::DIV}) {
  return match_gated(node, b, 0.5, [&](Tensor* x, const Tensor* gate) -> Tensor* {
    const Tensor* curve = term_beside(gate, 1);
    const bool is_exact = is_error_function(curve, "Erf", 1, x) || is_error_function(gate, "Erfc", -1, x);
    return is_exact || is_gelu_tanh(curve, x) ? b.make(Op::GELU, {x}, {{opt::approximate, !is_exact}}) : nullptr;
  });
}

DEFINE_PATTERN(recognize_hard_swish, "Recognises x * RELU6(x + 3) / 6 as HARD_SWISH",
               .exactness = Exactness::within_rounding, .ops = {Op::MUL, Op::DIV}) {
  return match_gated(node, b, 1.0 / 6, [&](Tensor* x, const Tensor* gate) -> Tensor* {
    const Node* clamp = sole_producer(gate, {Op::RELU6});
    const Tensor* shifted = clamp != nullptr ? term_beside(clamp->input(), 3) : term_beside(gate, 3, Activation::RELU6);
    return shifted == x ? b.make(Op::HARD_SWISH, {x}) : nullptr;
  });
}

// relu(x) + slopes * min(x, 0), with the signs in any place
DEFINE_PATTERN(recognize_prelu, "Recognises PRELU written with MUL, and RELU or SELECT",
               .exactness = Exactness::finite_inputs, .ops = {Op::ADD, Op::SUB, Op::SELECT, Op::SELECT_V2}) {
  if (node.output()->dtype() != DType::FLOAT32 || node.options.activation() != Activation::NONE) return no_match();
  if (node.op == Op::SELECT || node.op == Op::SELECT_V2) return replace_selected_prelu(node, b);
  for (size_t i = 0; i < (node.op == Op::ADD ? 2 : 1); ++i) {
    const Node* positive = sole_producer(node.input(i), {Op::RELU});
    const Node* scaled = sole_producer(node.input(1 - i), {Op::MUL});
    if (positive == nullptr || scaled == nullptr || scaled->options.activation() != Activation::NONE) continue;
    const size_t stored = is_float_constant(scaled->input(In::lhs)) ? 0 : 1;
    Tensor *x = positive->input(), *slopes = scaled->input(stored);
    const float sign = sign_of_negative_part(scaled->input(1 - stored), x) * (node.op == Op::SUB ? -1.F : 1.F);
    if (sign == 0 || !is_float_constant(slopes) || x->rank() > 4 ||
        broadcast(x->shape(), slopes->shape()) != x->shape())
      continue;
    return b.replace(b.make(Op::PRELU, {x, b.mul(slopes, b.scalar(sign))}));
  }
  return no_match();
}

DEFINE_PATTERN(recognize_powers, "Recognises 1 / SQRT(x) as RSQRT, and a POW of 2, 0.5 or -0.5 as MUL, SQRT or RSQRT",
               .exactness = Exactness::within_rounding, .ops = {Op::DIV, Op::POW}) {
  if (node.output()->dtype() != DType::FLOAT32 || node.options.activation() != Activation::NONE) return no_match();
  if (node.op == Op::DIV) {
    const Node* root = sole_producer(node.input(In::rhs), {Op::SQRT});
    if (root == nullptr || scalar_value(node.input()) != 1) return no_match();
    return replace_if_same_rank(node, b, b.make(Op::RSQRT, {root->input()}));
  }
  Tensor* x = node.input();
  const double exponent = scalar_value(node.input(In::rhs)).value_or(0);
  if (exponent == 2) return replace_if_same_rank(node, b, b.mul(x, x));
  if (std::fabs(exponent) != 0.5) return no_match();
  return replace_if_same_rank(node, b, b.make(exponent > 0 ? Op::SQRT : Op::RSQRT, {x}));
}

}  // namespace opfit::transforms
