#include "evaluate/photos.hpp"

#include <array>

#include "evaluate/photo_cache.hpp"
#include "ir/image_input.hpp"
#include "ir/real_values.hpp"

namespace opfit {
namespace {

// Batch, height and width, as Keras's MNIST models take. A last axis that is far shorter than the other holds channels.
bool is_grey_batch(const Tensor& input) {
  constexpr Dim max_channels = 4, max_aspect_ratio = 8;
  const Shape shape = open_shape(&input);
  return input.rank() == 3 && channel_axis(input) == 0 && shape[2] > max_channels &&
         shape[1] <= max_aspect_ratio * shape[2];
}

bool holds_numbers(const Tensor& input) {
  return (is_float(input.dtype()) || is_integer(input.dtype())) && input.shape().elements() > 0;
}

// A grey batch does not count, since a sequence of features has that shape too.
bool looks_like_image(const Tensor& input) { return channel_axis(input) != 0 && holds_numbers(input); }

// The usual recipes for pixels from 0 to 255: 0 and 255, 127.5 and 127.5, or ImageNet's.
bool is_for_8_bits(const Normalization& given) {
  const double reach = (given.mean.empty() ? 0 : given.mean[0]) + (given.deviation.empty() ? 1 : given.deviation[0]);
  return reach >= 100 && reach <= 256 && (reach >= 255 || (!given.mean.empty() && given.mean[0] > 0));
}

double value_for(const std::vector<double>& values, std::string_view flag, size_t channel, size_t channels,
                 double usual) {
  require(values.size() <= 1 || values.size() == channels, flag, " has ", values.size(), " values, but the input has ",
          count_of(channels, "channel"));
  return values.empty() ? usual : values[channel % values.size()];
}

void append_pixels(const Image& image, Dim channels, bool is_planar, bool is_bgr, float divisor,
                   std::vector<float>& values) {
  const size_t first = values.size(), count = image.height * image.width;
  values.resize(first + count * channels);
  for (size_t i = 0; i < count; ++i) {
    const std::array rgb{image.value(3 * i), image.value(3 * i + 1), image.value(3 * i + 2)};
    const int luma = (299 * rgb[0] + 587 * rgb[1] + 114 * rgb[2] + 500) / 1000;
    for (Dim channel = 0; channel < channels; ++channel)
      values[first + (is_planar ? channel * count + i : i * channels + channel)] =
          static_cast<float>(channels == 1 ? luma : rgb[is_bgr ? 2 - channel : channel]) / divisor;
  }
}

}  // namespace

bool takes_images(const Tensor& input) {
  return looks_like_image(input) || (is_grey_batch(input) && holds_numbers(input));
}

size_t images_in(const Tensor& input) {
  return input.rank() == 4 || is_grey_batch(input) ? std::max<Dim>(input.shape()[0], 1) : 1;
}

bool keeps_16_bit_values(const Tensor& input, const Normalization& given) {
  if (!given.empty()) return !is_for_8_bits(given);
  const bool has_colours = channel_axis(input) != 0 && input.shape().widened(4)[channel_axis(input)] == 3;
  return bit_width(input.dtype()) > 8 && photo_normalization(input, given).empty() &&
         (!has_colours || !input.type.is_real());
}

Normalization photo_normalization(const Tensor& input, const Normalization& given) {
  const bool takes_metadata =
      given.empty() && input.pixel_scaling && input.type.is_real() && input.dtype() != DType::UINT8;
  return takes_metadata ? *input.pixel_scaling : given;
}

bool is_normalized(const Graph& graph, const Tensor& input, const Normalization& normalization) {
  if (normalization.empty()) return false;
  Tensors chosen = graph.inputs();
  const bool is_only_image = chosen.size() == 1 && takes_images(*chosen[0]);
  std::erase_if(chosen, [&](const Tensor* x) { return !x->type.is_real() && !looks_like_image(*x) && !is_only_image; });
  if (chosen.size() > 1) std::erase_if(chosen, [](const Tensor* x) { return !looks_like_image(*x); });
  require(!chosen.empty(),
          "--mean and --std need an input that is an image, or the model's only float or quantised one; scale the "
          "arrays yourself");
  return std::ranges::count(chosen, &input) > 0;
}

Array photo_input(const Tensor& input, const std::vector<std::string>& paths, const Normalization& normalization,
                  PhotoCache* cache) {
  require(takes_images(input), "input ", in_quotes(input.name), " is ", input.dtype(), open_shape(&input),
          ", but a photo needs a height, a width, and 1 or 3 channels");
  const bool is_grey = is_grey_batch(input);
  const int axis = is_grey ? 1 : channel_axis(input), height_axis = axis == 3 ? 1 : 2;
  Shape shape = is_grey ? open_shape(&input).with_inserted(1, 1) : open_shape(&input).widened(4);
  shape[0] = static_cast<Dim>(images_in(input));
  Dim &height = shape[height_axis], &width = shape[height_axis + 1];
  PhotoCache own_cache;
  std::vector<float> values;
  for (Dim i = 0; i < shape[0]; ++i) {
    const Image image =
        (cache != nullptr ? *cache : own_cache)
            .read(paths[i % paths.size()], std::max<Dim>(height, 0), std::max<Dim>(width, 0), normalization.fit);
    height = static_cast<Dim>(image.height);
    width = static_cast<Dim>(image.width);
    const bool is_narrowed = image.value_size == 2 && !keeps_16_bit_values(input, normalization);
    append_pixels(image, shape[axis], axis == 1, normalization.is_bgr, is_narrowed ? 257 : 1, values);
  }
  return normalized_input(input,
                          Array::of(input.rank() == 4 ? shape : shape.without(is_grey ? 1 : 0), std::move(values)),
                          photo_normalization(input, normalization));
}

Array normalized_input(const Tensor& input, const Array& pixels, const Normalization& normalization) {
  require(pixels.type.dtype != DType::INT8 || input.dtype() != DType::INT8,
          "--mean and --std are for pixels, but the array for input ", in_quotes(input.name),
          " is int8 like the input itself");
  std::vector<float> values = real_values(pixels);
  const Type type = input.type.with_shape(pixels.type.shape);
  if (normalization.empty() && bit_width(input.dtype()) == 8) {
    for (float& value : values) value -= input.dtype() == DType::INT8 ? 128 : 0;
    return {type, from_real_values({type.dtype, type.shape}, values).data};
  }
  const Shape layout = channel_axis(input) != 0 ? type.shape.widened(4).around(channel_axis(input))
                                                : type.shape.widened(1).around(std::max(type.shape.rank(), 1) - 1);
  for (Dim channel = 0; channel < layout[1]; ++channel) {
    const auto mean = static_cast<float>(value_for(normalization.mean, "--mean", channel, layout[1], 0));
    const auto deviation = static_cast<float>(value_for(normalization.deviation, "--std", channel, layout[1], 1));
    for (Dim outer = 0; outer < layout[0]; ++outer)
      for (float& value : std::span(values).subspan((outer * layout[1] + channel) * layout[2], layout[2]))
        value = (value - mean) / deviation;
  }
  return from_real_values(type, values);
}

}  // namespace opfit
