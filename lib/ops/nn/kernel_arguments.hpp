// An operator's types, window and activation, as the convolution and pooling kernels take them.
#pragma once

#include "kernels/convolution/window.hpp"
#include "kernels/quantization/element.hpp"
#include "ops/activation.hpp"
#include "ops/call.hpp"
#include "ops/window.hpp"

namespace opfit::ops {

inline kernels::Element kernel_element(DType dtype) {
  if (dtype == DType::FLOAT32) return kernels::Element::float32;
  if (dtype == DType::INT16) return kernels::Element::int16;
  require(dtype == DType::INT8 || dtype == DType::UINT8, dtype, " is not supported");
  return dtype == DType::INT8 ? kernels::Element::int8 : kernels::Element::uint8;
}

inline kernels::Window kernel_window(Dim batch, const Window& window) {
  const auto axis = [](const WindowAxis& a) {
    return kernels::WindowAxis{a.input, a.size, a.stride, a.dilation, a.pad_before, a.pad_after};
  };
  return {static_cast<size_t>(batch), axis(window.rows), axis(window.columns)};
}

inline kernels::Clamp kernel_clamp(const Call& call) {
  const Activation activation = call.options().activation();
  if (call.out().dtype() == DType::FLOAT32) {
    const auto [min, max] = float_bounds(activation);
    return {min, max};
  }
  const auto [min, max] = integer_bounds(activation, call.out().type);
  return {static_cast<float>(min), static_cast<float>(max)};
}

}  // namespace opfit::ops
