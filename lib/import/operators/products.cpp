#include <cmath>

#include "import/operators/layers.hpp"

namespace opfit::importer {
namespace {

Value scaled(const Value& x, double factor) { return factor == 1 ? x : x * factor; }

// The factor goes into a constant if there is one.
Value scaled_product(const Value& a, const Value& b, double factor) {
  return b.is_constant() && b.dtype() == DType::FLOAT32 ? matmul(a, scaled(b, factor)) : scaled(matmul(a, b), factor);
}

}  // namespace

Value gemm(const OnnxNode& node, const Value& a, const Value& b, const Value& c) {
  require(a.rank() >= 1 && b.rank() == 2, "its inputs have ranks ", a.rank(), " and ", b.rank());
  const Value x = node.flag("transA") && a.rank() > 1 ? move_axis(a, -1, -2) : a;
  const bool is_transposed = node.flag("transB");
  const double alpha = node.real("alpha", 1), beta = node.real("beta", 1);
  if (x.dtype() != DType::FLOAT32)
    require(alpha == std::floor(alpha) && beta == std::floor(beta), "it scales integers by a fraction");
  const Value bias = c && beta != 0 ? scaled(c, beta) : Value();
  if (b.is_constant()) return dense(x, scaled(is_transposed ? b : transpose(b, {1, 0}), alpha), bias);
  const Value y = scaled(matmul(x, is_transposed ? transpose(b, {1, 0}) : b), alpha);
  return bias ? y + bias : y;
}

DEFINE_IMPORT(MatMul) { return matmul(node.input(0), node.input(1)); }
DEFINE_IMPORT(Gemm) { return gemm(node, node.input(0), node.input(1), node.optional_input(2)); }

DEFINE_IMPORT(microsoft_FusedGemm) {
  const Value y = gemm(node, node.input(0), node.input(1), node.optional_input(2));
  const std::vector<std::string_view> activation = node.texts("activation");
  const std::vector<double> parameters{node.real("activation_alpha", 0), node.real("activation_beta", 0)};
  return activation.empty() ? y : fused_activation(y, activation.front(), parameters);
}

DEFINE_IMPORT(microsoft_FusedMatMul) {
  const auto operand = [&](size_t index, std::string_view batch_flag, std::string_view matrix_flag) {
    const Value x = node.flag(batch_flag) ? move_axis(node.input(index), 0, -2) : node.input(index);
    return node.flag(matrix_flag) && x.rank() > 1 ? move_axis(x, -1, -2) : x;
  };
  return scaled_product(operand(0, "transBatchA", "transA"), operand(1, "transBatchB", "transB"),
                        node.real("alpha", 1));
}

}  // namespace opfit::importer
