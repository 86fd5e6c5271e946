#include <algorithm>
#include <cmath>

#include "ops/activation.hpp"
#include "ops/broadcast.hpp"
#include "ops/nn/linear_layer.hpp"
#include "ops/work.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;

// Matrices of `rows` by `depth` times matrices of `depth` by `columns`, once the adjoints are taken.
struct MatrixProduct {
  explicit MatrixProduct(const Call& call)
      : adjoint_left(call.options()[opt::adj_x]), adjoint_right(call.options()[opt::adj_y]) {
    const Shape &left = call.in(In::lhs).shape(), &right = call.in(In::rhs).shape();
    require(left.rank() >= 2 && right.rank() >= 2, "the inputs have shapes ", left, " and ", right,
            ", expected ranks of at least 2");
    left_batch = Shape(left.begin(), left.end() - 2);
    right_batch = Shape(right.begin(), right.end() - 2);
    column_axis = right.rank() - (adjoint_right ? 2 : 1);
    rows = left[left.rank() - (adjoint_left ? 1 : 2)];
    depth = left[left.rank() - (adjoint_left ? 2 : 1)];
    columns = right[column_axis];
    const size_t right_depth = right[right.rank() - (adjoint_right ? 1 : 2)];
    require(depth == right_depth, "the inner dimensions ", depth, " and ", right_depth, " differ in shapes ", left,
            " and ", right);
  }

  bool adjoint_left;
  bool adjoint_right;
  Shape left_batch;
  Shape right_batch;
  int column_axis;
  size_t rows;
  size_t depth;
  size_t columns;
};

AxisMap batch_matmul_axes(const Call& call) {
  const MatrixProduct product(call);
  return broadcast_axes(call).first(call.out().rank() - 2) +
         AxisMap{{{0, call.in().rank() - (product.adjoint_left ? 1 : 2)}}, {{1, product.column_axis}}};
}

double batch_matmul_macs(const Node& node) {
  const int summed = node.input()->rank() - (node.options.has(opt::adj_x) && node.options[opt::adj_x] ? 2 : 1);
  return size_of_axes(node.output()) * size_of_axes(node.input(), summed, summed + 1);
}

Shapes infer_batch_matmul(const Call& call) {
  const MatrixProduct product(call);
  Shape shape = broadcast(product.left_batch, product.right_batch);
  shape.push_back(static_cast<Dim>(product.rows));
  shape.push_back(static_cast<Dim>(product.columns));
  return {shape};
}

void transpose_left_matrices(const Operand& left, const MatrixProduct& product, std::byte* transposed) {
  const size_t rows = product.rows, depth = product.depth, size = left.size();
  dispatch<int8_t, int16_t, float>(left.dtype(), [&]<class T>(T) {
    auto* to = reinterpret_cast<T*>(transposed);
    for (size_t first = 0; first < size; first += rows * depth) {
      for (size_t row = 0; row < rows; ++row) {
        for (size_t i = 0; i < depth; ++i) *to++ = left.data<T>()[first + i * rows + row];
      }
    }
  });
}

using Multiply = std::function<void(const std::byte* left, const std::byte* right, std::byte* result)>;

Multiply multiply_on_kernel(const Call& call, Planner& planner, const MatrixProduct& product, size_t rows) {
  using enum kernels::WeightOrder;
  kernels::Clamp clamp{-INFINITY, INFINITY};
  if (call.out().dtype() != FLOAT32) {
    const auto [min, max] = range_of(call.out().dtype());
    clamp = {static_cast<float>(min), static_cast<float>(max)};
  }
  const Operand& weights = call.in(In::rhs);
  const bool is_packed = weights.is_constant && product.right_batch.elements() == 1;
  const auto kernel = linear_layer_kernel(call, planner,
                                          {.input = call.in(),
                                           .filter = weights,
                                           .spec = {.window = {.batch = rows},
                                                    .input_channels = product.depth,
                                                    .output_channels = product.columns,
                                                    .order = product.adjoint_right ? outputs_first : outputs_last,
                                                    .clamp = clamp},
                                           .channel_axis = product.column_axis,
                                           .takes_weights_in_turn = !is_packed});
  if (is_packed) kernel->set_weights(weights.bytes, nullptr);
  return [=, &threads = planner.threads()](const std::byte* left, const std::byte* right, std::byte* result) {
    if (!is_packed) kernel->set_weights(right, nullptr);
    kernel->run(left, result, threads);
  };
}

Multiply multiply_int16s(const Call& call, Planner& planner, const MatrixProduct& product, size_t rows) {
  planner.add_work(static_cast<double>(call.out().size()) * static_cast<double>(product.depth));
  for (const Operand* operand : {call.inputs[0], call.inputs[1], call.outputs[0]}) {
    require_per_tensor(operand->type, "an int16 operand");
    require(operand->quant().zero_point() == 0, "an int16 operand has ", operand->quant(), ", expected zero point 0");
  }
  const auto multiplier = kernels::Multiplier::of(product_scale(call.in(In::lhs), call.in(In::rhs), call.out()));
  const size_t depth = product.depth, columns = product.columns;
  const size_t column_pitch = product.adjoint_right ? depth : 1, pitch = product.adjoint_right ? 1 : columns;
  return [=](const std::byte* left, const std::byte* right, std::byte* result) {
    const auto *a = reinterpret_cast<const int16_t*>(left), *b = reinterpret_cast<const int16_t*>(right);
    auto* out = reinterpret_cast<int16_t*>(result);
    for (size_t row = 0; row < rows; ++row, a += depth) {
      for (size_t column = 0; column < columns; ++column) {
        int64_t sum = 0;
        for (size_t i = 0; i < depth; ++i) sum += int64_t{a[i]} * b[column * column_pitch + i * pitch];
        *out++ = static_cast<int16_t>(std::clamp(kernels::rescale(sum, multiplier), INT16_MIN, INT16_MAX));
      }
    }
  };
}

Step prepare_empty_sums(const Call& call) {
  return [&output = call.out()] {
    dispatch<int8_t, int16_t, float>(output.dtype(), [&]<class T>(T) {
      std::fill_n(output.data<T>(), output.size(),
                  static_cast<T>(output.dtype() == FLOAT32 ? 0 : output.quant().zero_point()));
    });
  };
}

Step prepare_batch_matmul(const Call& call, Planner& planner) {
  const MatrixProduct product(call);
  if (product.depth == 0) return prepare_empty_sums(call);
  // With a single right matrix, the batch of left matrices is treated as one tall matrix.
  const bool is_tall = product.right_batch.elements() == 1;
  const size_t rows = is_tall ? call.in().size() / product.depth : product.rows;
  const BroadcastRows batches(is_tall ? product.right_batch : product.left_batch, product.right_batch);
  const Multiply multiply = call.in(In::rhs).dtype() == INT16 ? multiply_int16s(call, planner, product, rows)
                                                              : multiply_on_kernel(call, planner, product, rows);
  const size_t left_bytes = rows * product.depth * element_size(call.in(In::lhs).dtype());
  const size_t right_bytes = product.depth * product.columns * element_size(call.in(In::rhs).dtype());
  const size_t result_bytes = rows * product.columns * element_size(call.out().dtype());
  const Operand* left = product.adjoint_left ? &planner.scratch(call.in().type.byte_size()) : &call.in();
  return [=, &call] {
    if (product.adjoint_left) transpose_left_matrices(call.in(), product, left->bytes);
    std::byte* result = call.out().bytes;
    for (size_t run = 0; run < batches.count(); ++run) {
      const auto [a, b] = batches.start(run);
      for (size_t i = 0; i < batches.length(); ++i, result += result_bytes) {
        multiply(left->bytes + (a + i * batches.step_a()) * left_bytes,
                 call.in(In::rhs).bytes + (b + i * batches.step_b()) * right_bytes, result);
      }
    }
  };
}

int batch_matmul_version(const Node& node) {
  const bool is_hybrid = node.input(In::lhs)->dtype() == FLOAT32 && node.input(In::rhs)->dtype() == INT8;
  return is_hybrid && node.options[opt::asymmetric_quantize_inputs] ? 4 : 1;
}

}  // namespace

Definition batch_matmul() {
  return {.op = Op::BATCH_MATMUL,
          .options_table = "BatchMatMulOptions",
          .inputs = 2,
          .types = {{FLOAT32, FLOAT32, FLOAT32},
                    {FLOAT32, INT8, FLOAT32},
                    {INT8, INT8, INT8},
                    {INT16, INT8, INT16},
                    {INT16, INT16, INT16}},
          .weights_operand = In::rhs,
          .infer = infer_batch_matmul,
          .axes = {batch_matmul_axes},
          .macs = batch_matmul_macs,
          .quantization = {.role = Role::rescales, .multiplier = Multiplier::product},
          .prepare = prepare_batch_matmul,
          .type_versions = {{INT8, 2}, {INT16, 3}},
          .feature_version = batch_matmul_version};
}

}  // namespace opfit::ops
