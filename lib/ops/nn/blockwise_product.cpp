// Follows LiteRT's kernel step by step, since the next layer's rounding magnifies the last bit of each result.
#include "ops/nn/blockwise_product.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/convolution/blockwise_convolution.hpp"
#include "kernels/quantization/dynamic_quantization.hpp"
#include "ops/nn/kernel_arguments.hpp"
#include "ops/unary/elementwise.hpp"
#include "ops/weights.hpp"

namespace opfit::ops {
namespace {

class BlockwiseProduct {
 public:
  explicit BlockwiseProduct(const Call& call)
      : call_(call),
        units_(call.in(In::weights).shape()[0]),
        depth_(call.in(In::weights).shape()[1]),
        block_(blocks_of(*call.node.input(In::weights))->block_size),
        bounds_(float_bounds(call.options().activation())),
        weights_(units_ * depth_),
        scales_(BlockwiseMatrix(*call.node.input(In::weights)).scales()),
        bytes_(call.in().size()),
        codings_(call.in().size() / depth_) {
    unpack(call.in(In::weights).dtype(), call.in(In::weights).bytes, weights_);
    for (size_t unit = 0; unit < units_; ++unit)
      weight_sums_.push_back(over_blocks(
          unit, [&](const int8_t* weights, size_t) { return std::accumulate(weights, weights + block_, 0); }));
  }

  void round_input() {
    for (size_t row = 0; row < codings_.size(); ++row) {
      const std::span<const float> reals(call_.in().data<float>() + row * depth_, depth_);
      codings_[row] = kernels::DynamicQuantization::of(reals, true);
      codings_[row].quantize(reals, [&](size_t i, int8_t byte) { bytes_[row * depth_ + i] = byte; });
    }
  }

  void compute(size_t unit, bool is_rounded) const {
    const Operand* bias = call_.optional_in(In::bias);
    for (size_t row = 0; row < codings_.size(); ++row) {
      const float sum = is_rounded ? (product(unit, &bytes_[row * depth_], 0) -
                                      static_cast<float>(codings_[row].zero_point) * weight_sums_[unit]) *
                                         codings_[row].scale
                                   : product(unit, call_.in().data<float>() + row * depth_, 0.F);
      call_.out().data<float>()[row * units_ + unit] =
          bounds_.clamp(bias != nullptr ? sum + bias->data<float>()[unit] : sum);
    }
  }

 private:
  // The sum of each block's scale times term(its weights, its first column).
  template <class Term>
  float over_blocks(size_t unit, const Term& term) const {
    const float* scale = &scales_[unit * depth_ / block_];
    float sum = 0;
    for (size_t first = 0; first < depth_; first += block_)
      sum += static_cast<float>(term(&weights_[unit * depth_ + first], first)) * *scale++;
    return sum;
  }

  template <class Value, class Sum>
  float product(size_t unit, const Value* row, Sum zero) const {
    return over_blocks(unit, [&](const int8_t* weights, size_t first) {
      return std::inner_product(weights, weights + block_, row + first, zero);
    });
  }

  const Call& call_;
  size_t units_;
  size_t depth_;
  size_t block_;
  Bounds<float> bounds_;
  std::vector<int8_t> weights_;
  std::vector<float> scales_;
  std::vector<float> weight_sums_;
  std::vector<int16_t> bytes_;
  std::vector<kernels::DynamicQuantization> codings_;  // one for each row of the input
};

// Null if a scale is not finite.
std::shared_ptr<const kernels::BlockwiseWeights> packed_weights(const Operand& filter, Planner& planner,
                                                                const kernels::ConvolutionKernels& vector) {
  const Tensor& stored = *filter.tensor;
  const BlockwiseMatrix matrix(stored);
  const BlockQuantization& blocks = *blocks_of(stored);
  auto& packed = planner.state().blockwise_weights[{stored.data.data(), blocks.scales->data.data(),
                                                    cat(filter.dtype(), filter.shape(), blocks.block_size)}];
  if (packed) return packed;

  const std::vector<float> scales = matrix.scales();
  if (!std::ranges::all_of(scales, [](float scale) { return std::isfinite(scale); })) return nullptr;
  std::vector<std::byte> widened(filter.dtype() == DType::INT2 ? filter.size() / 2 : 0);
  for (size_t i = 0; i < 2 * widened.size(); ++i)
    widened[i / 2] |= static_cast<std::byte>((packed_value(2, filter.bytes, i) & 0xF) << i % 2 * 4);
  packed = std::make_shared<kernels::BlockwiseWeights>(vector, filter.shape()[0], blocks.block_size,
                                                       widened.empty() ? filter.bytes : widened.data(), scales);
  release_packed(filter);
  return packed;
}

// Empty if the vector kernel does not suit the layer.
Step blockwise_vector_step(const Call& call, Planner& planner) {
  const Operand &filter = call.in(In::weights), *bias = call.optional_in(In::bias);
  const kernels::ConvolutionKernels* vector = kernels::convolution_kernels(planner.isa());
  if (vector == nullptr || !planner.settings().rounds_inputs || (bias != nullptr && !bias->is_constant) ||
      blocks_of(*filter.tensor)->block_size % kernels::block_unit != 0)
    return nullptr;
  const auto weights = packed_weights(filter, planner, *vector);
  if (!weights) return nullptr;
  const auto layer =
      std::make_shared<kernels::BlockwiseLayer>(weights, call.in().size() / filter.shape()[1],
                                                bias != nullptr ? bias->data<float>() : nullptr, kernel_clamp(call));
  return [layer, &call, &threads = planner.threads()] {
    layer->run(call.in().data<float>(), call.out().data<float>(), threads);
  };
}

}  // namespace

Step prepare_blockwise_product(const Call& call, Planner& planner) {
  constexpr int32_t largest_block = 1 << 20;  // keeps a block's sum within int32
  require_dtype(call.in(), DType::FLOAT32, "the input of blockwise weights");
  if (const Operand* bias = call.optional_in(In::bias)) require_dtype(*bias, DType::FLOAT32, "the bias");
  require(blocks_of(*call.node.input(In::weights))->block_size <= largest_block, "its blocks are too large");
  const Dim units = call.in(In::weights).shape()[0];
  planner.hold(2 * (call.in(In::weights).size() + call.in().size()));
  planner.describe("blockwise product", checked_mul(units, static_cast<Dim>(call.in().size())));
  if (Step step = blockwise_vector_step(call, planner)) return step;

  const bool rounds = planner.settings().rounds_inputs;
  const auto product = std::make_shared<BlockwiseProduct>(call);
  const Step multiply = step_in_parts(planner, units, call.in().size(), [product, rounds](size_t first, size_t count) {
    for (size_t unit = first; unit < first + count; ++unit) product->compute(unit, rounds);
  });
  return [product, multiply] {
    product->round_input();
    multiply();
  };
}

}  // namespace opfit::ops
