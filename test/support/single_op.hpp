#pragma once

#include "runtime/interpreter.hpp"

namespace opfit::test {

// Builds a model of one node and runs it:
//   SingleOp(Op::GATHER, {{opt::axis, 1}}).input(data).constant(indices).run()
class SingleOp {
 public:
  explicit SingleOp(Op op, const Settings& settings = {});
  SingleOp(std::string_view custom_kind, Options options);

  SingleOp& input(const Array& value);
  SingleOp& constant(const Array& value);
  SingleOp& variable(const Type& type);
  SingleOp& omitted();
  // Shapes are inferred. Without any call there is one output, with the data operand's type and quantisation.
  SingleOp& output(DType dtype, const Quantization& quant = {});

  std::vector<Array> run_all(const runtime::RunSettings& settings = {});
  Array run(const runtime::RunSettings& settings = {}) { return run_all(settings).at(0); }

  // Complete the model; no operands may be added afterwards.
  Model& model();
  Node& node() { return model().main().nodes().front(); }

 private:
  Tensor* add_operand(const Type& type, const Bytes& data = {});

  Model model_;
  Operation operation_;
  Tensors inputs_;
  std::vector<Array> fed_;
};

Array floats(Shape shape, std::vector<float> values);
Array int32s(Shape shape, std::vector<int32_t> values);
Array quantized(DType dtype, Shape shape, float scale, int64_t zero_point, const std::vector<int64_t>& values);

using Integers = std::vector<int64_t>;
using Reals = std::vector<double>;

// The largest difference between the two, or infinity if their sizes differ or only one has a NaN somewhere.
double largest_difference(const Reals& a, const Reals& b);

}  // namespace opfit::test
