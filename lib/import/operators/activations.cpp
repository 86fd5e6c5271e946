#include <cfloat>
#include <cmath>

#include "import/operators/layers.hpp"

namespace opfit::importer {
namespace {

bool is_one_number(const Value& x) { return x.is_constant() && x.shape().elements() == 1; }

Value leaky_relu(const Value& x, double slope) { return make(Op::LEAKY_RELU, {x}, {{opt::alpha, slope}}); }

// alpha * (exp(x) - 1) where x is negative
Value elu(const Value& x, double alpha) {
  return alpha == 1 ? make(Op::ELU, {x}) : relu(x) + make(Op::ELU, {minimum(x, 0)}) * alpha;
}

// In the form that HARD_SWISH is recognised in. Every backend has RELU6.
Value hard_sigmoid(const Value& x, double alpha, double beta) {
  const bool is_usual = std::fabs(6 * alpha - 1) < 1e-5;
  return make(Op::RELU6, {(is_usual ? x : x * (6 * alpha)) + 6 * beta}) * (1.0 / 6);
}

Value swish(const Value& x, double alpha) { return x * sigmoid(alpha == 1 ? x : x * alpha); }

Value gelu_of(const OnnxNode& node) {
  return gelu(node.input(), node.choice("approximate", {"none", "tanh"}) == "tanh");
}

Value plus_optional(const Value& x, const Value& bias) { return bias ? x + bias : x; }

Value clip(Value x, const Value& low, const Value& high) {
  const auto bound = [](const Value& given, double none) {
    if (!given) return none;
    return !is_one_number(given)                                           ? NAN
           : std::fabs(given.real()) >= FLT_MAX && given.real() * none > 0 ? none
                                                                           : given.real();
  };
  const double least = bound(low, -INFINITY), most = bound(high, INFINITY);
  if (x.dtype() == DType::FLOAT32 && least == 0 && most == 6) return make(Op::RELU6, {x});
  if (x.dtype() == DType::FLOAT32 && least == -1 && most == 1) return make(Op::RELU_N1_TO_1, {x});
  if (least != -INFINITY) x = x.dtype() == DType::FLOAT32 && least == 0 ? relu(x) : maximum(x, reshape(low, {}));
  return most != INFINITY ? minimum(x, reshape(high, {})) : x;
}

// Before opset 13, all the axes from `axis` on count as one.
Value along_rows(const OnnxNode& node, const std::function<Value(const Value&)>& function) {
  const Value x = node.input();
  const int axis = x.axis(node.integer("axis", node.opset() < 13 ? 1 : -1));
  if (node.opset() >= 13 || axis == x.rank() - 1) return move_axis(function(move_axis(x, axis, -1)), -1, axis);
  const Sizes sizes = x.sizes();
  Sizes rows(sizes.begin(), sizes.begin() + axis);
  rows.push_back(product({sizes.begin() + axis, sizes.end()}));
  return reshape(function(reshape(x, rows)), sizes);
}

}  // namespace

DEFINE_IMPORT(Relu) { return clip(node.input(), scalar(0, node.input().dtype()), {}); }
DEFINE_IMPORT(Sigmoid) { return sigmoid(node.input()); }
DEFINE_IMPORT(Tanh) { return tanh(node.input()); }
DEFINE_IMPORT(LeakyRelu) { return leaky_relu(node.input(), node.real("alpha", 0.01)); }
DEFINE_IMPORT(Elu) { return elu(node.input(), node.real("alpha", 1)); }
DEFINE_IMPORT(Selu) {
  return elu(node.input(), node.real("alpha", 1.67326319217681884765625)) *
         node.real("gamma", 1.05070102214813232421875);
}
DEFINE_IMPORT(HardSigmoid) { return hard_sigmoid(node.input(), node.real("alpha", 0.2), node.real("beta", 0.5)); }
DEFINE_IMPORT(HardSwish) { return make(Op::HARD_SWISH, {node.input()}); }
DEFINE_IMPORT(Gelu) { return gelu_of(node); }
DEFINE_IMPORT(GeGLU) { return gelu_of(node) * node.input(1); }
DEFINE_IMPORT(Swish) { return swish(node.input(), node.real("alpha", 1)); }
DEFINE_IMPORT(SwiGLU) { return swish(node.input(), node.real("alpha", 1)) * node.input(1); }
DEFINE_IMPORT(Mish) { return node.input() * tanh(make_custom("Softplus", {node.input()})); }
DEFINE_IMPORT(ThresholdedRelu) { return select(greater(node.input(), node.real("alpha", 1)), node.input(), 0); }

DEFINE_IMPORT(Celu) {
  const double alpha = node.real("alpha", 1);
  return relu(node.input()) + minimum(exp(node.input() / alpha) * alpha - alpha, 0);
}

DEFINE_IMPORT(Shrink) {
  const Value x = node.input();
  const double bias = node.real("bias", 0), threshold = node.real("lambd", 0.5);
  return select(less(x, -threshold), x + bias, select(greater(x, threshold), x - bias, 0));
}

DEFINE_IMPORT(PRelu) {
  const Value x = node.input(), slopes = node.input(1);
  if (x.dtype() != DType::FLOAT32 || x.rank() > 4) return maximum(x, 0) + minimum(x, 0) * slopes;
  return is_one_number(slopes) ? leaky_relu(x, slopes.real()) : make(Op::PRELU, {x, slopes});
}

DEFINE_IMPORT(Clip) {
  if (node.opset() >= 11) return clip(node.input(), node.optional_input(1), node.optional_input(2));
  return clip(node.input(), scalar(node.real("min", -FLT_MAX)), scalar(node.real("max", FLT_MAX)));
}

DEFINE_IMPORT(Softmax) {
  return along_rows(node, [](const Value& x) { return softmax(x); });
}

DEFINE_IMPORT(LogSoftmax) {
  return along_rows(node, [](const Value& x) { return make(Op::LOG_SOFTMAX, {x}); });
}

DEFINE_IMPORT(Hardmax) {
  return along_rows(
      node, [](const Value& x) { return cast(equal(unsqueeze(arg_max(x, -1), {-1}), iota(x.size(-1))), x.dtype()); });
}

DEFINE_IMPORT(microsoft_Gelu) { return gelu(node.input(), false); }
DEFINE_IMPORT(microsoft_BiasGelu) { return gelu(node.input() + node.input(1), false); }
DEFINE_IMPORT(microsoft_FastGelu) { return gelu(plus_optional(node.input(), node.optional_input(1)), true); }
DEFINE_IMPORT(microsoft_QuickGelu) { return swish(node.input(), node.real("alpha", 1.702)); }

Value fused_activation(const Value& x, std::string_view name, const std::vector<double>& parameters) {
  const auto parameter = [&](size_t index) {
    require(index < parameters.size(), "its activation lacks a parameter");
    return parameters[index];
  };
  if (name == "Relu") return relu(x);
  if (name == "Sigmoid") return sigmoid(x);
  if (name == "Tanh") return tanh(x);
  if (name == "LeakyRelu") return leaky_relu(x, parameter(0));
  if (name == "HardSigmoid") return hard_sigmoid(x, parameter(0), parameter(1));
  if (name == "Clip") return clip(x, scalar(parameter(0)), scalar(parameter(1)));
  fail("its activation ", in_quotes(name), " is not supported");
}

}  // namespace opfit::importer
