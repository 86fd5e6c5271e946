// The mappings of elementwise operators, ARG_MAX, ARG_MIN and TOPK_V2.
#include <numbers>

#include "format/onnx/mapping.hpp"
#include "format/onnx/proto.hpp"
#include "ir/real_values.hpp"

namespace opfit::onnx {
namespace {

Mapping same_operands(Op op, std::string type) {
  return {op, [type = std::move(type)](const Site& s) { return Values{s.w.op(type, s.all_inputs())}; }};
}

// LiteRT rounds operands of different scales before it compares them.
Mapping comparison(Op op, std::string type) {
  return {op, [type = std::move(type)](const Site& s) {
            require(!s.input()->type.is_real() || s.input(In::lhs)->quant() == s.input(In::rhs)->quant(),
                    "its operands have different scales");
            require(s.input()->dtype() != DType::INT16 || !s.input()->type.is_quantized(),
                    "its operands are quantised to int16");
            const Values operands = s.all_inputs();
            const bool is_split = type.ends_with("OrEqual") && (s.w.opset() < 12 || !s.w.has(type));
            const Value holds =
                is_split ? s.w.op("Or", {s.w.op(type.substr(0, type.find("Or")), operands), s.w.op("Equal", operands)})
                         : s.w.op(type, operands);
            return Values{s.node.op == Op::NOT_EQUAL ? s.w.op("Not", {holds}) : holds};
          }};
}

// ONNX Runtime's quantised Add and Mul are slower than floats where they repeat a short row, so that row is dequantised
// in a way that it does not fuse.
Mapping broadcasting(Op op, std::string type) {
  return {op, [type = std::move(type)](const Site& s) {
            constexpr Dim max_row = 128, min_repeats = 256;
            Values operands;
            for (const Tensor* x : s.node.inputs()) {
              const Dim size = x->shape().elements();
              const bool is_short =
                  size > 1 && size <= max_row && s.node.output()->shape().elements() >= min_repeats * size;
              operands.push_back(is_short && s.w.is_for_any_reader() ? s.w.read_unfused(x) : s.in(operands.size()));
            }
            return Values{s.w.op(type, operands)};
          }};
}

Mapping extreme(Op op, std::string type) {
  return {op, [type = std::move(type)](const Site& s) {
            // Qualcomm's compiler has no quantised form with a constant array, and a constant must come second.
            const auto operand = [&](In name) {
              const Tensor* x = s.input(name);
              return x->is_constant() && x->shape().elements() > 1 ? s.w.read_unfused(x) : s.in(name);
            };
            const bool swaps = s.input(In::lhs)->is_constant() && s.input(In::lhs)->type.is_quantized();
            const Value first = operand(swaps ? In::rhs : In::lhs);
            return Values{s.w.extreme(type, first, operand(swaps ? In::lhs : In::rhs), s.dtype())};
          }};
}

// Qualcomm's 16-bit Sigmoid refuses LiteRT's scale, and with its own is wrong in SiLU. After a Max it runs in float.
Values logistic(const Site& s) {
  const bool is_wide = s.input()->dtype() == DType::INT16 && s.w.quantizes(DType::INT16) && !s.w.is_for_any_reader();
  return {s.w.op("Sigmoid", {is_wide ? s.w.op("Max", {s.in(), s.w.scalar(-20)}) : s.in()})};
}

Values power(const Site& s) {
  require(s.dtype() == DType::FLOAT32 || s.w.opset() >= 12, "a power of integers needs opset 12");
  return {s.w.op("Pow", s.all_inputs())};
}

Mapping clamp(Op op, double low, double high) {
  return {op, [=](const Site& s) -> Values {
            const Tensor* y = s.node.output();
            if (!y->type.is_quantized() || !s.w.quantizes(y->dtype())) return {s.w.clip(s.in(), low, high)};
            const auto step = [&](double bound) {
              return from_real_values(y->type.with_shape({}), std::array{static_cast<float>(bound)}).integer();
            };
            const bool is_rescaled = s.input()->type != y->type;
            is_rescaled ? s.w.define(y, s.in()) : s.w.hold(y, s.w.held(s.input()));
            s.w.limit(y, step(low), step(high));
            return {};
          }};
}

Mapping arg_extreme(Op op, std::string type) {
  return {op, [type = std::move(type)](const Site& s) {
            const Value x = s.dtype() == DType::BOOL ? s.w.cast(s.in(), DType::INT32) : s.in();
            const Value indices = s.w.op(type, {x}, {{"axis", s.constants(In::axes).at(0)}, {"keepdims", 0}});
            return Values{s.node.output()->dtype() == DType::INT64 ? indices : s.w.cast(indices, DType::INT32)};
          }};
}

Value square_root(Writer& w, const Value& x) {
  return w.has("Sqrt") ? w.op("Sqrt", {x}) : w.op("Pow", {x, w.scalar(0.5)});
}

Values gelu(const Site& s) {
  Writer& w = s.w;
  const bool is_approximate = s.options()[opt::approximate];
  const Value x = s.in();
  if (w.opset() >= 20 && w.has("Gelu")) return {w.op("Gelu", {x}, {{"approximate", is_approximate ? "tanh" : "none"}})};
  Value curve;
  if (is_approximate) {
    const Value cubic = w.op("Add", {x, w.op("Mul", {w.op("Pow", {x, w.scalar(3)}), w.scalar(0.044715)})});
    curve = w.op("Tanh", {w.op("Mul", {cubic, w.scalar(std::numbers::sqrt2 * std::numbers::inv_sqrtpi)})});
  } else {
    curve = w.op("Erf", {w.op("Div", {x, w.scalar(std::numbers::sqrt2)})});
  }
  return {w.op("Mul", {w.op("Mul", {x, w.op("Add", {curve, w.scalar(1)})}), w.scalar(0.5)})};
}

// The remainder with the divisor's sign.
Value floored_remainder(const Site& s, const Value& a, const Value& b) {
  Writer& w = s.w;
  if (s.dtype() != DType::FLOAT32) return w.op("Mod", {a, b});
  const Value rest = w.op("Mod", {a, b}, {{"fmod", 1}});
  return w.op("Where",
              {w.op("Less", {w.op("Mul", {rest, w.op("Sign", {b})}), w.scalar(0)}), w.op("Add", {rest, b}), rest});
}

void require_plain(const Site& s) {
  require(!s.input()->type.is_quantized() || !s.input()->type.is_real(), "its input is quantised");
}

Values floor_mod(const Site& s) {
  require_plain(s);
  return {floored_remainder(s, s.in(In::lhs), s.in(In::rhs))};
}

// LiteRT divides in double precision, where 1 / 0.1f is just under 10.
Value floored_quotient(Writer& w, const Value& a, const Value& b) {
  const auto wide = [&](const Value& x) {
    return w.op("Cast", {x}, {{"to", static_cast<int>(proto::DataType::float64)}});
  };
  return w.cast(w.op("Floor", {w.op("Div", {wide(a), wide(b)})}), DType::FLOAT32);
}

Values floor_div(const Site& s) {
  require_plain(s);
  const Value a = s.in(In::lhs), b = s.in(In::rhs);
  if (s.dtype() == DType::FLOAT32) return {floored_quotient(s.w, a, b)};
  // Div truncates, so it is one too large where its remainder and the divisor have opposite signs.
  Writer& w = s.w;
  const Value quotient = w.op("Div", {a, b}), rest = w.op("Sub", {a, w.op("Mul", {quotient, b})}),
              zero = w.scalar(0, s.dtype());
  const auto straddle = [&](const Value& low, const Value& high) {
    return w.op("And", {w.op("Less", {low, zero}), w.op("Greater", {high, zero})});
  };
  return {w.op("Sub", {quotient, w.cast(w.op("Or", {straddle(rest, b), straddle(b, rest)}), s.dtype())})};
}

// CAST takes no notice of scales.
Values cast(const Site& s) {
  static const Quantization unit = Quantization::per_tensor(1, 0);
  const Tensor* y = s.node.output();
  Value x = s.w.read(s.input(), {}, &unit);
  const DType to = Writer::working_type(y);
  if (y->type.is_quantized() && to == DType::FLOAT32) x = s.w.cast(x, DType::INT32);
  s.w.define(y, to == s.dtype() && !y->type.is_quantized() ? x : s.w.cast(x, to), &unit);
  return {};
}

Values select(const Site& s) {
  Value condition = s.in();
  if (s.node.op == Op::SELECT && s.rank() == 1 && s.rank(In::data) > 1)
    condition = s.w.reshape(condition, Shape(s.rank(In::data), 1).with(0, -1));
  if (s.dtype(In::data) != DType::BOOL) return {s.w.op("Where", {condition, s.in(In::data), s.in(In::otherwise)})};
  return {s.w.op("Or", {s.w.op("And", {condition, s.in(In::data)}),
                        s.w.op("And", {s.w.op("Not", {condition}), s.in(In::otherwise)})})};
}

Values l2_normalization(const Site& s) {
  const Value x = s.in(), length = square_root(s.w, s.w.reduce("ReduceSum", s.w.op("Mul", {x, x}), {-1}, true));
  return {s.w.op("Div", {x, s.w.op("Clip", {length, s.w.scalar(1e-6)})})};
}

Values top_k(const Site& s) {
  const Values found = s.w.ops("TopK", {s.in(), s.w.reshape(s.int64s(In::count), {1})}, 2);
  return {found[0], s.w.cast(found[1], Writer::working_type(s.node.output(1)))};
}

Values unchanged(const Site& s) {
  require(s.input()->type.is_real() && s.node.output()->type.is_real(), "it converts 32-bit integers");
  return {s.in()};
}

}  // namespace

Mappings arithmetic_mappings() {
  using enum fb::BuiltinOperator;
  return {
      same_operands(ABS, "Abs"),
      broadcasting(ADD, "Add"),
      same_operands(CEIL, "Ceil"),
      same_operands(COS, "Cos"),
      same_operands(DIV, "Div"),
      same_operands(ELU, "Elu"),
      comparison(EQUAL, "Equal"),
      same_operands(EXP, "Exp"),
      same_operands(FLOOR, "Floor"),
      comparison(GREATER, "Greater"),
      comparison(GREATER_EQUAL, "GreaterOrEqual"),
      comparison(LESS, "Less"),
      comparison(LESS_EQUAL, "LessOrEqual"),
      same_operands(LOG, "Log"),
      same_operands(LOGICAL_AND, "And"),
      same_operands(LOGICAL_NOT, "Not"),
      same_operands(LOGICAL_OR, "Or"),
      {LOGISTIC, logistic},
      extreme(MAXIMUM, "Max"),
      extreme(MINIMUM, "Min"),
      broadcasting(MUL, "Mul"),
      same_operands(NEG, "Neg"),
      same_operands(PRELU, "PRelu"),
      same_operands(RELU, "Relu"),
      same_operands(ROUND, "Round"),
      same_operands(SIGN, "Sign"),
      same_operands(SIN, "Sin"),
      same_operands(SUB, "Sub"),
      same_operands(TANH, "Tanh"),
      clamp(RELU6, 0, 6),
      clamp(RELU_0_TO_1, 0, 1),
      clamp(RELU_N1_TO_1, -1, 1),
      arg_extreme(ARG_MAX, "ArgMax"),
      arg_extreme(ARG_MIN, "ArgMin"),
      {CAST, cast},
      {LOG_SOFTMAX,
       [](const Site& s) -> Values {
         return {s.w.op("LogSoftmax", {s.in()}, {{"axis", -1}})};
       }},
      {POW, power},
      {DEQUANTIZE, unchanged},
      {FLOOR_DIV, floor_div},
      {FLOOR_MOD, floor_mod},
      {GELU, gelu},
      {L2_NORMALIZATION, l2_normalization},
      {QUANTIZE, unchanged},
      {SELECT, select},
      {SELECT_V2, select},
      {TOPK_V2, top_k},
      {CUMSUM,
       [](const Site& s) -> Values {
         return {s.w.op("CumSum", {s.in(), s.w.scalar(static_cast<double>(s.constants(In::axes).at(0)), DType::INT64)},
                        {{"exclusive", s.options()[opt::exclusive]}, {"reverse", s.options()[opt::reverse]}})};
       }},
      {HARD_SWISH,
       [](const Site& s) -> Values {
         const Value x = s.in();
         if (s.w.opset() >= 14 && s.w.has("HardSwish")) return {s.w.op("HardSwish", {x})};
         return {s.w.op("Mul", {x, s.w.op("HardSigmoid", {x}, {{"alpha", 1.0F / 6}, {"beta", 0.5F}})})};
       }},
      {LEAKY_RELU,
       [](const Site& s) -> Values {
         return {s.w.op("LeakyRelu", {s.in()}, {{"alpha", s.options()[opt::alpha]}})};
       }},
      comparison(NOT_EQUAL, "Equal"),
      {RSQRT,
       [](const Site& s) -> Values {
         return {s.w.op("Div", {s.w.scalar(1), square_root(s.w, s.in())})};
       }},
      {SOFTMAX,
       [](const Site& s) -> Values {
         const float beta = s.options()[opt::beta];
         // A quantised input's scale takes the factor.
         const Quantization scaled =
             Quantization::per_tensor(s.input()->quant().scale() * beta, s.input()->quant().zero_point());
         const Value x = beta == 1 ? s.in()
                         : s.input()->type.is_quantized() && beta > 0 && s.w.is_for_any_reader()
                             ? s.w.read(s.input(), {}, &scaled)
                             : s.w.op("Mul", {s.in(), s.w.scalar(beta)});
         return {s.w.op("Softmax", {x}, {{"axis", -1}})};
       }},
      {SQRT, [](const Site& s) -> Values { return {square_root(s.w, s.in())}; }},
      {SQUARE,
       [](const Site& s) -> Values {
         return {s.w.op("Mul", {s.in(), s.in()})};
       }},
      {SQUARED_DIFFERENCE,
       [](const Site& s) -> Values {
         const Value difference = s.w.op("Sub", s.all_inputs());
         return {s.w.op("Mul", {difference, difference})};
       }},
  };
}

}  // namespace opfit::onnx
