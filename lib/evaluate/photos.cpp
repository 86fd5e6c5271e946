#include "evaluate/photos.hpp"

#include "base/files.hpp"
#include "format/image.hpp"
#include "format/model_paths.hpp"
#include "ir/real_values.hpp"

namespace opfit {
namespace {

// In the input's shape widened to rank 4: 3 for channels last, 1 for channels first, and 0 if it is no image.
int channel_axis(const Tensor& input) {
  if (input.rank() != 3 && input.rank() != 4) return 0;
  const Shape shape = open_shape(&input).widened(4);
  for (const Dim channels : {3, 1})
    for (const int axis : {3, 1})
      if (shape[axis] == channels) return axis;
  return 0;
}

double value_for(const std::vector<double>& values, std::string_view flag, size_t channel, size_t channels,
                 double usual) {
  require(values.size() <= 1 || values.size() == channels, flag, " has ", values.size(), " values, but the input has ",
          count_of(channels, "channel"));
  return values.empty() ? usual : values[channel % values.size()];
}

void append_pixels(const Image& image, Dim channels, bool is_planar, std::vector<float>& values) {
  const size_t first = values.size(), count = image.height * image.width;
  values.resize(first + count * channels);
  for (size_t i = 0; i < count; ++i) {
    const uint8_t* rgb = &image.pixels[i * 3];
    const int luma = (299 * rgb[0] + 587 * rgb[1] + 114 * rgb[2] + 500) / 1000;
    for (Dim channel = 0; channel < channels; ++channel)
      values[first + (is_planar ? channel * count + i : i * channels + channel)] =
          static_cast<float>(channels == 1 ? luma : rgb[channel]);
  }
}

}  // namespace

bool takes_images(const Tensor& input) {
  return channel_axis(input) != 0 && (is_float(input.dtype()) || is_integer(input.dtype())) &&
         input.shape().elements() > 0;
}

size_t images_in(const Tensor& input) { return input.rank() == 4 ? std::max<Dim>(input.shape()[0], 1) : 1; }

Normalization photo_normalization(const Tensor& input, const Normalization& given) {
  const bool takes_metadata =
      given.empty() && input.pixel_scaling && input.type.is_real() && input.dtype() != DType::UINT8;
  return takes_metadata ? *input.pixel_scaling : given;
}

bool is_normalized(const Graph& graph, const Tensor& input, const Normalization& normalization) {
  if (normalization.empty()) return false;
  Tensors chosen = graph.inputs();
  std::erase_if(chosen, [](const Tensor* x) { return !x->type.is_real() && !takes_images(*x); });
  if (chosen.size() > 1) std::erase_if(chosen, [](const Tensor* x) { return !takes_images(*x); });
  require(!chosen.empty(),
          "--mean and --std need an input that is an image, or the model's only float or quantised one; scale the "
          "arrays yourself");
  return std::ranges::count(chosen, &input) > 0;
}

Array photo_input(const Tensor& input, const std::vector<std::string>& paths, const Normalization& normalization) {
  require(takes_images(input), "input ", in_quotes(input.name), " is ", input.dtype(), open_shape(&input),
          ", but a photo needs a height, a width, and 1 or 3 channels");
  const int axis = channel_axis(input), height_axis = axis == 3 ? 1 : 2;
  Shape shape = open_shape(&input).widened(4).with(0, static_cast<Dim>(images_in(input)));
  Dim &height = shape[height_axis], &width = shape[height_axis + 1];
  std::vector<float> values;
  for (Dim i = 0; i < shape[0]; ++i) {
    const std::string& path = paths[i % paths.size()];
    const Bytes file = read_file(path);
    const Image image = within([&] { return shown_path(path); }, [&] { return read_image(file); });
    if (height == dynamic_dim) height = static_cast<Dim>(image.height);
    if (width == dynamic_dim) width = static_cast<Dim>(image.width);
    append_pixels(resized(image, height, width), shape[axis], axis == 1, values);
  }
  return normalized_input(input, Array::of(input.rank() == 4 ? shape : shape.without(0), std::move(values)),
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
