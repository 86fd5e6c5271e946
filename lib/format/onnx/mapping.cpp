#include "format/onnx/mapping.hpp"

#include <set>

#include "ops/activation.hpp"
#include "ops/channels_first.hpp"
#include "ops/operators.hpp"

namespace opfit::onnx {
namespace {

const std::map<Op, Mapping>& mappings_by_operator() {
  static const std::map<Op, Mapping> all = [] {
    std::map<Op, Mapping> found;
    for (const Mappings& family :
         {arithmetic_mappings(), reduction_mappings(), movement_mappings(), layer_mappings(), control_mappings()})
      for (const Mapping& mapping : family) found.emplace(mapping.op, mapping);
    return found;
  }();
  return all;
}

Op plain_operator(const Node& node) {
  return node.is_custom(ops::channels_first_kind) ? node.custom->equivalent.value() : node.op;
}

// Between a layer and its QuantizeLinear, it would keep runtimes from fusing them.
bool activates_afterwards(const Node& node, const Writer& w) {
  const Type& type = node.output()->type;
  return type.is_real() && type.is_quantized() && w.quantizes(type.dtype);
}

// Most quantised results saturate at the bounds anyway.
bool saturates(const Node& node) {
  const Type& type = node.output()->type;
  const auto [low, high] = ops::integer_bounds(node.options.activation(), type);
  return low == ops::range_of(type.dtype).min && high == ops::range_of(type.dtype).max;
}

Value activated(const Node& node, Writer& w, const Value& y) {
  const Activation activation = node.options.activation();
  const Type& type = node.output()->type;
  if (activation == Activation::NONE || node.op == Op::UNIDIRECTIONAL_SEQUENCE_LSTM) return y;
  if (type.is_real() && type.is_quantized() && (activates_afterwards(node, w) || saturates(node))) return y;
  require(type.is_real() || bit_width(type.dtype) >= 32, "its activation would see integers that have wrapped around");
  if (activation == Activation::RELU && type.is_real()) return w.op("Relu", {y});
  if (activation == Activation::RELU) return w.extreme("Max", y, w.scalar(0, type.dtype), type.dtype);
  const auto [low, high] = ops::float_bounds(activation);
  return w.clip(y, low, high, Writer::working_type(node.output()));
}

}  // namespace

int Site::rank(Input which) const {
  require(has_known_rank(*input(which)), "the rank of ", in_quotes(input(which)->name), " is not known");
  return input(which)->rank();
}

// An operator that keeps quantisation copies stored values, whatever scales its operands claim.
Value Site::in(Input which) const {
  const Op op = plain_operator(node);
  const bool copies = op != Op::CONCATENATION && op != Op::CUSTOM &&
                      ops::has_trait({.op = op}, ops::keeps_quantization) &&
                      input(which)->dtype() == node.output()->dtype();
  const Tensor *x = input(which), *y = node.output();
  if (!copies || x->type.is_real() == y->type.is_real()) return w.read(x, {}, copies ? &y->quant() : nullptr);
  const Quantization unit = Quantization::per_tensor(1, 0);
  if (x->type.is_real()) return w.cast(w.read(x, {}, &unit), DType::INT32);
  const Value steps =
      w.op("Sub", {w.cast(w.read(x), DType::FLOAT32), w.scalar(static_cast<double>(y->quant().zero_point()))});
  return w.op("Mul", {steps, w.scalar(y->quant().scale())});
}

Values Site::all_inputs() const {
  Values values;
  while (values.size() < node.inputs().size()) values.push_back(in(values.size()));
  return values;
}

Integers Site::constants(In name) const {
  require(input(name)->is_plain_constant(), in_quotes(input(name)->name),
          " is computed; if it follows from a dynamic size, give --input-shape");
  return input(name)->value().integers();
}

Integers Site::axes() const {
  std::set<int64_t> distinct;
  for (const int64_t axis : constants(In::axes))
    if (rank() > 0) distinct.insert(input()->shape().axis(axis));
  return {distinct.begin(), distinct.end()};
}

void map_node(const Node& node, Writer& writer) {
  const auto mapping = mappings_by_operator().find(plain_operator(node));
  require(mapping != mappings_by_operator().end() && !ops::has_quant_spec(node), "it has no mapping");
  const std::optional<Value> fused = write_fused({node, writer});
  const Values results = fused ? Values{*fused} : mapping->second.write({node, writer});
  for (size_t i = 0; i < results.size(); ++i) writer.define(node.output(i), activated(node, writer, results[i]));
  if (results.size() != 1 || node.options.activation() == Activation::NONE || !activates_afterwards(node, writer) ||
      saturates(node))
    return;
  const auto [low, high] = ops::integer_bounds(node.options.activation(), node.output()->type);
  writer.limit(node.output(), low, high);
}

std::vector<Op> mapped_operators() {
  std::vector<Op> all;
  for (const auto& entry : mappings_by_operator()) all.push_back(entry.first);
  return all;
}

std::optional<std::string> why_unsupported(const Node& node, const Dialect& dialect) {
  try {
    Writer(nullptr, dialect).write_node(node);
    return std::nullopt;
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace opfit::onnx
