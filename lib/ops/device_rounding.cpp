#include "ops/device_rounding.hpp"

#include <cmath>

#include "ops/math/elementwise.hpp"
#include "ops/unary/elementwise.hpp"

namespace opfit::ops {
namespace {

using kernels::Rounding;

template <class Kernel>
Step device_binary_step(const Call& call, const Kernel& kernel) {
  return dispatch<int8_t, uint8_t>(call.out().dtype(), [&]<class T>(T) {
    return broadcasting_step<T>(
        call, [kernel, output = scaled_output(call, 1)](int32_t a, int32_t b) { return output.stored(kernel(a, b)); });
  });
}

// XNNPACK's multipliers have 21 bits.
Step device_add(const Call& call, int sign, Rounding rounding) {
  const Scaling a = scaling_of(call.in(In::lhs), "the first input"),
                b = scaling_of(call.in(In::rhs), "the second input");
  const float out = scaling_of(call.out(), "the output").scale;
  const int shift =
      std::clamp((rounding == Rounding::xnnpack ? 20 : 30) - std::ilogb(std::max(a.scale, b.scale) / out), 1, 50);
  const auto multiplier = [&](float scale) { return std::llrint(std::min(std::ldexp(scale / out, shift), 0x1p31F)); };
  return device_binary_step(
      call, [=, first = multiplier(a.scale), second = sign * multiplier(b.scale)](int32_t x, int32_t y) {
        const int64_t sum = (x - a.zero_point) * first + (y - b.zero_point) * second + (int64_t{1} << (shift - 1));
        return static_cast<int32_t>(std::clamp<int64_t>(sum >> shift, INT16_MIN, INT16_MAX));
      });
}

Step device_mul(const Call& call, Rounding rounding) {
  const Scaling a = scaling_of(call.in(In::lhs), "the first input"),
                b = scaling_of(call.in(In::rhs), "the second input");
  return device_binary_step(
      call, [=, rescale = device_rescaling(a.scale * b.scale / scaling_of(call.out(), "the output").scale, rounding)](
                int32_t x, int32_t y) { return rescale((x - a.zero_point) * (y - b.zero_point)); });
}

// QUANTIZE has a slope of 1. XNNPACK's multipliers have 8 bits after the point.
Step device_leaky_relu(const Call& call, Planner& planner, float slope) {
  const float factor = scaling_of(call.in(), "the input").scale / scaling_of(call.out(), "the output").scale;
  const bool is_coarse = planner.settings().rounding == Rounding::xnnpack && call.in().dtype() == call.out().dtype();
  return step_by_table(call, planner, [&](int32_t x) {
    const float own = x >= 0 ? factor : factor * slope;
    return is_coarse ? nearest_integer(std::floor(std::nearbyint(own * 256) * static_cast<float>(x) / 256 + 0.5F))
                     : device_rescaling(own, planner.settings().rounding)(x);
  });
}

struct BilinearSource {
  Dim low;
  Dim high;
  int32_t weight;  // of `high`, in 11 bits

  static BilinearSource of(const Call& call, int axis, Dim position) {
    const Dim from = call.in().shape()[axis], to = call.out().shape()[axis];
    const Dim corner = call.options()[opt::align_corners] && to > 1 ? 1 : 0;
    const float step = static_cast<float>(from - corner) / static_cast<float>(to - corner);
    const float offset = call.options()[opt::half_pixel_centers] ? 0.5F * step - 0.5F : 0;
    const float place = std::clamp(static_cast<float>(position) * step + offset, 0.0F, static_cast<float>(from - 1));
    const auto low = static_cast<Dim>(place);
    return {low, std::min(low + 1, from - 1),
            static_cast<int32_t>(std::lrint((place - static_cast<float>(low)) * 2048))};
  }
};

template <class T>
void resize_as_xnnpack(const Call& call) {
  const Shape &from = call.in().shape(), &to = call.out().shape();
  T* out = call.out().data<T>();
  for (Dim row = 0; row < to[0] * to[1]; ++row) {
    const BilinearSource y = BilinearSource::of(call, 1, row % to[1]);
    for (Dim column = 0; column < to[2]; ++column) {
      const BilinearSource x = BilinearSource::of(call, 2, column);
      for (Dim channel = 0; channel < to[3]; ++channel) {
        const auto blend = [&](Dim source_row) {
          const T* pixels = call.in().data<T>() + (row / to[1] * from[1] + source_row) * from[2] * from[3] + channel;
          return pixels[x.low * from[3]] * (2048 - x.weight) + pixels[x.high * from[3]] * x.weight;
        };
        *out++ = static_cast<T>((blend(y.low) * (2048 - y.weight) + blend(y.high) * y.weight + (1 << 21)) >> 22);
      }
    }
  }
}

}  // namespace

std::function<int32_t(int32_t)> device_rescaling(double factor, Rounding rounding) {
  if (rounding == Rounding::xnnpack)
    return [factor = static_cast<float>(factor)](int32_t x) {
      return nearest_integer(std::nearbyint(static_cast<float>(x) * factor));
    };
  if (rounding != Rounding::single) return nullptr;
  return [multiplier = kernels::Multiplier::of(factor)](int32_t x) {
    return kernels::rescale(x, multiplier, Rounding::single);
  };
}

Step step_with_device_rounding(const Call& call, Planner& planner) {
  const Rounding rounding = planner.settings().rounding;
  const auto has_bytes = [](const Operand* x) {
    return x != nullptr && bit_width(x->dtype()) == 8 && x->type.is_quantized();
  };
  if ((rounding != Rounding::single && rounding != Rounding::xnnpack) || call.outputs.size() != 1 ||
      !has_bytes(call.optional_in(0)) || !has_bytes(call.outputs[0]))
    return nullptr;
  switch (call.node.op) {
    case Op::ADD:
    case Op::SUB:
      return device_add(call, call.node.op == Op::ADD ? 1 : -1, rounding);
    case Op::MUL:
      return device_mul(call, rounding);
    case Op::LEAKY_RELU:
    case Op::QUANTIZE:
      return device_leaky_relu(call, planner, call.node.op == Op::QUANTIZE ? 1 : call.options()[opt::alpha]);
    case Op::RESIZE_BILINEAR:
      if (rounding != Rounding::xnnpack) return nullptr;
      return
          [&call] { dispatch<int8_t, uint8_t>(call.out().dtype(), [&]<class T>(T) { resize_as_xnnpack<T>(call); }); };
    default:
      return nullptr;
  }
}

}  // namespace opfit::ops
