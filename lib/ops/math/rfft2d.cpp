#include <algorithm>
#include <bit>
#include <cmath>

#include "kernels/fourier/fourier.hpp"
#include "ops/definition.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;

Shapes infer_rfft2d(const Call& call) {
  require_dtype(call.out(), COMPLEX64, "the output");
  require_dtype(call.in(In::size), INT32, "fft_length");
  require(call.in(In::size).shape() == Shape{2}, "fft_length has shape ", call.in(In::size).shape(), ", expected [2]");
  const int rank = call.in().rank();
  require(rank >= 2, "the input has rank ", rank, ", expected 2 or more");
  const Shape lengths(call.in(In::size).integers());
  for (const Dim length : lengths)
    require(length > 0 && std::has_single_bit(static_cast<uint64_t>(length)), "fft_length is ", lengths,
            ", expected powers of two");
  return {call.in().shape().with(rank - 2, lengths[0]).with(rank - 1, lengths[1] / 2 + 1)};
}

Step prepare_rfft2d(const Call& call, Planner& planner) {
  const std::vector<int64_t> lengths = call.in(In::size).integers();
  planner.hold(std::ranges::max(lengths) * sizeof(double));
  planner.add_work(static_cast<double>(call.out().size()) * std::log2(lengths[0] * lengths[1]));
  const kernels::RealFourier fourier(lengths[0], lengths[1]);
  const Shape& shape = call.in().shape();
  const Dim images = shape.elements(0, shape.rank() - 2);
  const Dim rows = shape[shape.rank() - 2];
  const Dim columns = shape.back();
  const size_t spectrum_size = lengths[0] * fourier.bins();
  return [=, &call, &scratch = planner.scratch(fourier.scratch_bytes())] {
    for (Dim image = 0; image < images; ++image)
      fourier.run(call.in().data<float>() + image * rows * columns, rows, columns,
                  call.out().data<std::complex<float>>() + image * spectrum_size, scratch.bytes);
  };
}

}  // namespace

Definition rfft2d() {
  return {.op = Op::RFFT2D,
          .options_table = "Rfft2dOptions",
          .inputs = 2,
          .types = {FLOAT32},
          .shape_operands = {In::size},
          .infer = infer_rfft2d,
          .axes = {[](const Call& call) { return same_axes(call).first(call.in().rank() - 2) + AxisMap(2); }},
          .prepare = prepare_rfft2d};
}

}  // namespace opfit::ops
