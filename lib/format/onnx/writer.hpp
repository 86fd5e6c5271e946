#pragma once

#include <map>
#include <unordered_map>
#include <unordered_set>

#include "format/onnx/messages.hpp"
#include "format/onnx/onnx.hpp"

namespace opfit::onnx {

// What mappings write with. They see every tensor in its working type: float32 for all real values, and int32 for
// narrower plain integers. The writer converts on the way in and out.
//
// Between operators, a quantised tensor is unsigned, which is the form that runtimes fuse: uint8 or uint16, or before
// opset 21 int32.
class Writer {
 public:
  // Without a model it only finds out whether nodes can be written, and touches no weights.
  Writer(const Model* model, const Dialect& dialect) : model_(model), dialect_(dialect) {}

  int opset() const { return dialect_.opset; }
  bool has(std::string_view type) const;
  bool is_trial() const { return model_ == nullptr; }

  Value op(const std::string& type, const Values& inputs, const Attributes& attributes = {});
  Values ops(const std::string& type, const Values& inputs, size_t results, const Attributes& attributes = {});
  Value cast(const Value& x, DType to) { return op("Cast", {x}, {{"to", type_code(to)}}); }
  Value reshape(const Value& x, const Integers& shape) { return op("Reshape", {x, integers(shape)}); }
  Value transpose(const Value& x, const Integers& order) { return op("Transpose", {x}, {{"perm", order}}); }
  Value slice(const Value& x, int64_t axis, int64_t begin, int64_t end);
  Value concatenate(const Values& parts, int64_t axis) { return op("Concat", parts, {{"axis", axis}}); }
  Value clip(const Value& x, double least, double most, DType dtype = DType::FLOAT32);
  // "Max" or "Min".
  Value extreme(const std::string& type, const Value& a, const Value& b, DType dtype);
  // For operators whose list was an attribute before opset 13.
  Values with_list(const std::string& type, const Value& x, const char* name, const Integers& list, size_t results = 1,
                   Attributes attributes = {});
  Value squeeze(const Value& x, const Integers& axes) { return with_list("Squeeze", x, "axes", axes)[0]; }
  Value unsqueeze(const Value& x, const Integers& axes) { return with_list("Unsqueeze", x, "axes", axes)[0]; }
  // With no axes, it changes nothing.
  Value reduce(const std::string& type, const Value& x, const Integers& axes, bool keeps_axes);

  Value constant(const Array& value);
  Value integers(const Integers& values) { return constant(Array::of({std::ssize(values)}, values)); }
  Value scalar(double value, DType dtype = DType::FLOAT32) { return constant(Array::of_reals({dtype, {}}, {value})); }

  static DType working_type(const Tensor* x);
  // `order` transposes it, and `quant` stands in for its own.
  Value read(const Tensor* x, const Integers& order = {}, const Quantization* quant = nullptr);
  // A layer's weights. `cannot_overflow` says that its kernels add each product to 32 bits at once.
  Value read_weights(const Tensor* weights, const Tensor* x, const Integers& order, bool cannot_overflow = false);
  // In plain arithmetic, which no runtime makes part of an integer kernel.
  Value read_unfused(const Tensor* x);
  // Blockwise int4 weights, transposed.
  Value read_blocks(const Tensor* weights);
  Value read_int64(const Tensor* x);
  // A layer's integer bias, whose scales follow from the other operands.
  Value read_bias(const Tensor* bias, const Tensor* x, const Tensor* weights);
  // Quantises and dequantises values as the tensor is, which gives a layer the pairs that runtimes look for.
  Value requantized(const Tensor* like, const Value& value);
  void define(const Tensor* y, Value value, const Quantization* quant = nullptr);
  // Limits the stored values of a quantised tensor that is defined already.
  void limit(const Tensor* y, int64_t low, int64_t high);
  // Whether the reader is not known, and so is most likely ONNX Runtime on a CPU.
  bool is_for_any_reader() const { return dialect_.operators.empty(); }
  // Whether QuantizeLinear and DequantizeLinear take the type.
  bool quantizes(DType dtype) const;

  // For control flow, which passes tensors on as they are between operators.
  Value held(const Tensor* x);
  void hold(const Tensor* y, const Value& value) { held_[y] = value; }
  DType held_type(const Tensor* x) const;
  // Writes a subgraph's nodes here, and gives its outputs.
  Values call(int64_t subgraph, const Values& arguments);
  // A graph of the nodes that `body` writes. It takes and gives values of these types. As in Loop, the first
  // two that it takes are scalars.
  Subgraph nested(const std::vector<DType>& inputs, const std::vector<DType>& outputs,
                  const std::function<Values(const Values&)>& body);

  void write_node(const Node& node);
  void write_main(ModelProto& file);

 private:
  Value new_name(std::string_view wanted);
  void drop_unused(const std::vector<PortProto>& outputs);
  bool is_fresh(const Value& value) const;
  void require_own_scale(const Tensor* x, const Quantization& quant) const;
  Value unshared(const Values& codes_and_scale);
  Value named(const Value& value, const Value& name);
  // Unless they are `as_floats`, runtimes keep quantised constants as they are, for an integer kernel.
  enum class Form : uint8_t { unsigned_values, signed_values, as_floats };
  Value read_constant(const Tensor* x, const Integers& order, const Quantization& quant, Form form);
  Value with_sign_changed(const Value& x, const Tensor* port, DType from, DType to);
  Value dequantized(const Value& quantized, DType dtype, const Quantization& quant);
  Value quantized(const Value& reals, DType dtype, const Quantization& quant);
  Value with_offset(const Value& x, DType from, DType to, int64_t offset);

  const Model* model_;
  const Dialect& dialect_;
  std::vector<NodeProto> nodes_;
  size_t first_of_operator_ = 0;  // in nodes_
  std::string stem_;              // of new names
  std::vector<NamedArray> initializers_;
  std::unordered_map<std::string, size_t> names_;  // each with the last number that was put after it
  std::unordered_set<Value> used_;                 // by nested graphs, and at the end by the main one too
  std::unordered_map<const Tensor*, Value> held_;
  std::unordered_map<std::string, Value> small_constants_;
  std::map<std::tuple<const std::byte*, std::string, Integers>, Value> large_constants_;
  std::map<Value, std::map<Values, Value>> copies_by_scale_;
  int depth_ = 0;
};

}  // namespace opfit::onnx
