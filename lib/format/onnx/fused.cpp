// Runs of float operators that ONNX has one operator for.
#include <algorithm>

#include "format/onnx/mapping.hpp"

namespace opfit::onnx {
namespace {

// The float operator that writes `x`, if it is one of this kind.
const Node* written_by(const Tensor* x, Op op) {
  const Node* node = x != nullptr ? x->producer() : nullptr;
  const auto is_float32 = [](const Tensor* y) { return y->dtype() == DType::FLOAT32 && has_known_rank(*y); };
  return node != nullptr && node->op == op && is_float32(x) && is_float32(node->input()) &&
                 node->options.activation() == Activation::NONE
             ? node
             : nullptr;
}

const Tensor* input_of(const Node* node, size_t index = 0) { return node != nullptr ? node->input(index) : nullptr; }

std::optional<float> number_in(const Tensor* x) {
  if (x == nullptr || !x->is_plain_constant() || x->dtype() != DType::FLOAT32 || x->shape().elements() != 1)
    return std::nullopt;
  return static_cast<float>(x->value().real());
}

// Looks through a RESHAPE that gives a reduced last axis back.
const Tensor* kept_axis(const Tensor* y) {
  const Tensor* x = input_of(written_by(y, Op::RESHAPE));
  return x != nullptr && open_shape(x).with_inserted(x->rank(), 1) == open_shape(y) ? x : y;
}

// What `y` is the mean of, along the last axis.
const Tensor* averaged(const Tensor* y) {
  const Node* mean = y != nullptr ? written_by(kept_axis(y), Op::MEAN) : nullptr;
  if (mean == nullptr || !mean->input(In::axes)->is_plain_constant() || mean->input()->rank() != y->rank())
    return nullptr;
  const Integers axes = mean->input(In::axes)->value().integers();
  return axes == Integers{-1} || axes == Integers{y->rank() - 1} ? mean->input() : nullptr;
}

const Tensor* squared(const Tensor* y) {
  const Node* product = written_by(y, Op::MUL);
  return product != nullptr && product->input(0) == product->input(1) ? product->input()
                                                                      : input_of(written_by(y, Op::SQUARE));
}

// What `y` is, less its own mean.
const Tensor* centred(const Node* difference) {
  return difference != nullptr && averaged(difference->input(1)) == difference->input(0) ? difference->input(0)
                                                                                         : nullptr;
}

// RSQRT(MEAN(squares) + epsilon)
struct Spread {
  const Tensor* x;
  bool is_centred;
  float epsilon;

  static std::optional<Spread> of(const Tensor* y) {
    const Node* sum = written_by(input_of(written_by(y, Op::RSQRT)), Op::ADD);
    const std::optional<float> epsilon = number_in(input_of(sum, 1));
    const Tensor* squares = averaged(input_of(sum));
    if (!epsilon || squares == nullptr || squares->is_dynamic(squares->rank() - 1) || squares->rank() != y->rank())
      return std::nullopt;
    const Tensor* x = centred(written_by(squares, Op::SQUARED_DIFFERENCE));
    if (x == nullptr) x = centred(written_by(squared(squares), Op::SUB));
    if (x == nullptr && squared(squares) == nullptr) return std::nullopt;
    return Spread{x != nullptr ? x : squared(squares), x != nullptr, *epsilon};
  }

  bool takes(const Tensor* factor) const {
    return factor->is_plain_constant() && factor->rank() <= x->rank() &&
           factor->shape().widened(1).back() == x->shape().back() && factor->shape().elements() == x->shape().back();
  }
};

struct Normalized {
  Spread spread;
  const Tensor* scale = nullptr;
  const Tensor* offset = nullptr;
};

// (x - mean) * spread, or without the mean, and then perhaps a scale and an offset.
std::optional<Normalized> stepwise_normalization(const Tensor* y, int steps = 2) {
  const Node *product = written_by(y, Op::MUL), *node = product != nullptr ? product : written_by(y, Op::ADD);
  for (size_t side = 0; node != nullptr && side < 2; ++side) {
    const Tensor *own = node->input(side), *other = node->input(1 - side);
    if (const auto spread = Spread::of(own);
        spread && product != nullptr && spread->x == (spread->is_centred ? centred(written_by(other, Op::SUB)) : other))
      return Normalized{*spread};
    std::optional<Normalized> inner =
        steps > 0 && other->is_constant() ? stepwise_normalization(own, steps - 1) : std::nullopt;
    if (!inner || !inner->spread.takes(other) || inner->offset != nullptr) continue;
    if (product != nullptr ? inner->scale != nullptr : !inner->spread.is_centred) continue;
    (product != nullptr ? inner->scale : inner->offset) = other;
    return inner;
  }
  return std::nullopt;
}

// As Keras writes it: x * factor + (offset - mean * factor), where the factor is the spread times a scale.
std::optional<Normalized> factored_normalization(const Tensor* y) {
  const Node* sum = written_by(y, Op::ADD);
  const Node *scaled = written_by(input_of(sum), Op::MUL), *shift = written_by(input_of(sum, 1), Op::SUB);
  const Node *moved = written_by(input_of(shift, 1), Op::MUL), *factor = written_by(input_of(scaled, 1), Op::MUL);
  const std::optional<Spread> spread = Spread::of(input_of(factor));
  if (!spread || moved == nullptr || !spread->is_centred || spread->x != scaled->input() ||
      averaged(moved->input()) != spread->x || moved->input(1) != factor->output() ||
      !spread->takes(factor->input(1)) || !spread->takes(shift->input()))
    return std::nullopt;
  return Normalized{*spread, factor->input(1), shift->input()};
}

// Before opset 17, these steps are the ones that runtimes recognise.
std::optional<Value> normalization(Writer& w, const Normalized& found) {
  const auto [input, is_centred, epsilon] = found.spread;
  const Shape row{input->shape().back()};
  const auto vector_or = [&](const Tensor* given, float usual) {
    return w.constant(given != nullptr ? Array{{DType::FLOAT32, row}, given->data.slice(0, given->type.byte_size())}
                                       : Array::of(row, std::vector(row[0], usual)));
  };
  const std::string type = is_centred ? "LayerNormalization" : "RMSNormalization";
  Values operands{w.read(input), vector_or(found.scale, 1)};
  if (is_centred) operands.push_back(vector_or(found.offset, 0));
  if (w.opset() >= (is_centred ? 17 : 23) && w.has(type))
    return w.op(type, operands, {{"axis", -1}, {"epsilon", epsilon}});
  if (!std::ranges::all_of(std::array{"ReduceMean", "Sub", "Pow", "Add", "Sqrt", "Div", "Mul"},
                           [&](const char* step) { return w.has(step); }))
    return std::nullopt;
  const auto mean = [&](const Value& x) { return w.reduce("ReduceMean", x, {-1}, true); };
  const Value x = is_centred ? w.op("Sub", {operands[0], mean(operands[0])}) : operands[0];
  const Value deviation = w.op("Sqrt", {w.op("Add", {mean(w.op("Pow", {x, w.scalar(2)})), w.scalar(epsilon)})});
  const Value scaled = w.op("Mul", {w.op("Div", {x, deviation}), operands[1]});
  return is_centred ? w.op("Add", {scaled, operands[2]}) : scaled;
}

// BATCH_MATMUL(SOFTMAX(BATCH_MATMUL(q, k) * scale + mask), v), on [batch, heads, positions, depth]
std::optional<Value> attention(Writer& w, const Tensor* y) {
  const Node* mix = written_by(y, Op::BATCH_MATMUL);
  const Node* softmax = written_by(input_of(mix), Op::SOFTMAX);
  if (softmax == nullptr || w.opset() < 23 || !w.has("Attention") || softmax->options[opt::beta] != 1)
    return std::nullopt;
  const Tensor *scores = softmax->input(), *mask = nullptr;
  if (const Node* sum = written_by(scores, Op::ADD)) std::tie(scores, mask) = std::pair(sum->input(0), sum->input(1));
  const Node* scaling = written_by(scores, Op::MUL);
  const float scale = scaling != nullptr ? number_in(scaling->input(1)).value_or(0) : 1;
  const Node* match = written_by(scaling != nullptr ? scaling->input() : scores, Op::BATCH_MATMUL);
  if (match == nullptr || !(scale > 0) || match->options[opt::adj_x] || mix->options[opt::adj_x]) return std::nullopt;
  const Shape whole = open_shape(softmax->input());
  const auto has_all_heads = [&](const Tensor* x) {
    return has_known_shape(*x) && x->rank() == 4 && x->dtype() == DType::FLOAT32 &&
           std::equal(whole.begin(), whole.begin() + 2, x->shape().begin());
  };
  if (whole != open_shape(match->output()) || whole.rank() != 4 || softmax->output()->only_reader() == nullptr ||
      !std::ranges::all_of(std::array{match->input(0), match->input(1), mix->input(1)}, has_all_heads) ||
      (mask != nullptr && (mask->rank() < 2 || !std::equal(whole.end() - 2, whole.end(), mask->shape().end() - 2))))
    return std::nullopt;
  const auto swapped = [](bool is_swapped) { return is_swapped ? Integers{0, 1, 3, 2} : Integers(); };
  Values operands{w.read(match->input(0)), w.read(match->input(1), swapped(!match->options[opt::adj_y])),
                  w.read(mix->input(1), swapped(mix->options[opt::adj_y]))};
  if (mask != nullptr) operands.push_back(w.read(mask));
  return w.op("Attention", operands, {{"scale", scale}});
}

bool is_all(const Tensor* x, int64_t value) {
  return x->is_plain_constant() && std::ranges::count(x->value().integers(), value) == x->shape().elements();
}

// The scalar i of CONCATENATION(RESHAPE(i), constants that are all `rest`).
const Tensor* leading_index(const Tensor* bounds, int64_t rest) {
  const Node* join = bounds->producer();
  if (join == nullptr || join->op != Op::CONCATENATION || join->inputs().size() != 2 || !is_all(join->input(1), rest))
    return nullptr;
  const Node* widening = join->input()->producer();
  return widening != nullptr && widening->op == Op::RESHAPE && widening->input()->shape().elements() == 1
             ? widening->input()
             : nullptr;
}

// CONCATENATION(list[:i], row, list[i + 1:]), as TensorFlow's converter writes a loop's results
std::optional<Value> row_update(Writer& w, const Tensor* y) {
  const Node* join = written_by(y, Op::CONCATENATION);
  if (join == nullptr || join->inputs().size() != 3 || join->options[opt::axis] != 0 || !w.has("ScatterND"))
    return std::nullopt;
  const Node *before = written_by(join->input(0), Op::SLICE), *after = written_by(join->input(2), Op::SLICE);
  if (before == nullptr || after == nullptr || before->input() != after->input() ||
      !is_all(before->input(In::begin), 0) || !is_all(after->input(In::size), -1) || !has_known_rank(*join->input(1)) ||
      open_shape(join->input(1)).widened(1)[0] != 1)
    return std::nullopt;
  const Tensor *index = leading_index(before->input(In::size), -1), *next = leading_index(after->input(In::begin), 0);
  const Node* step = next != nullptr ? next->producer() : nullptr;
  if (index == nullptr || step == nullptr || step->op != Op::ADD || step->input() != index ||
      !is_all(step->input(1), 1))
    return std::nullopt;
  return w.op("ScatterND", {w.read(before->input()), w.reshape(w.read_int64(index), {1, 1}), w.read(join->input(1))});
}

}  // namespace

std::optional<Value> write_fused(const Site& s) {
  if (s.w.is_trial() || s.node.outputs().size() != 1) return std::nullopt;
  const Tensor* y = s.node.output();
  std::optional<Normalized> found = stepwise_normalization(y);
  if (!found) found = factored_normalization(y);
  return found ? normalization(s.w, *found) : s.node.op == Op::CONCATENATION ? row_update(s.w, y) : attention(s.w, y);
}

}  // namespace opfit::onnx
