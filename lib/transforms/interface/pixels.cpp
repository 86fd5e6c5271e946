#include "transforms/interface/pixels.hpp"

#include <algorithm>

#include "ir/entry_point.hpp"
#include "ir/image_input.hpp"
#include "rewrite/builder.hpp"
#include "transforms/simplify/matching.hpp"

namespace opfit::transforms {
namespace {

const Pattern folded_preprocessing{.name = "fold-preprocessing",
                                   .summary = "Moves an image's mean, std and channel order into the model",
                                   .exactness = Exactness::within_rounding};

// For each channel of the camera's image.
std::vector<float> by_channel(const std::vector<double>& given, double usual, Dim channels, bool is_bgr) {
  require(given.size() <= 1 || std::ssize(given) == channels, "--mean or --std has ", given.size(),
          " values, but the input has ", count_of(channels, "channel"));
  std::vector<float> values(given.begin(), given.end());
  values.resize(channels, static_cast<float>(given.empty() ? usual : given.front()));
  if (is_bgr) std::ranges::reverse(values);
  return values;
}

// The float convolution that alone reads the image, if only TRANSPOSEs and zeros around the pixels come between.
Node* first_convolution(const Tensor* x, int64_t axis) {
  for (Node* node = x->only_reader(); node != nullptr && node->input() == x;
       node = (x = node->output())->only_reader()) {
    if (node->op == Op::CONV_2D) {
      const Tensor* weights = node->input(In::weights);
      return axis == 3 && is_float_constant(weights) && weights->rank() == 4 && weights->shape()[3] == x->shape().back()
                 ? node
                 : nullptr;
    }
    if ((node->op != Op::TRANSPOSE && node->op != Op::PAD) || !node->input(1)->is_plain_constant()) break;
    const Integers numbers = node->input(1)->value().integers();
    if (node->op == Op::TRANSPOSE)
      axis = std::ranges::find(numbers, axis) - numbers.begin();
    else if (std::ssize(numbers) < 2 * axis + 2 || numbers[2 * axis] != 0 || numbers[2 * axis + 1] != 0)
      break;
  }
  return nullptr;
}

void fold_into(Rewriter& rewriter, Tensor* input, const Normalization& scaling, bool into_weights) {
  require(input->dtype() == DType::FLOAT32 && !input->uses().empty() && !input->is_exposed(), "it is ", input->dtype(),
          input->dtype() == DType::FLOAT32 ? ", but no operator alone reads it" : "; fold into the float model");
  // A batch of grey images needs no axis for its channels.
  const int axis = channel_axis(*input) - (4 - input->rank());
  const Dim channels = channel_axis(*input) != 0 ? input->shape()[axis] : 1;
  require(!scaling.is_bgr || channels == 3, "--bgr needs 3 channels");
  const Shape shape = channels > 1 ? Shape(Integers(input->rank() - axis, 1)).with(0, channels) : Shape();
  const std::vector<float> mean = by_channel(scaling.mean, 0, channels, scaling.is_bgr);
  std::vector<float> factors = by_channel(scaling.deviation, 1, channels, scaling.is_bgr);
  for (float& factor : factors) factor = 1 / factor;

  Editor& editor = rewriter.editor();
  const std::vector<Use> readers = input->uses();
  Node* layer = into_weights && channel_axis(*input) != 0 ? first_convolution(input, axis) : nullptr;
  Builder b(editor, &editor.graph().nodes().front(), folded_preprocessing.name);
  const auto is_all = [](const std::vector<float>& values, float one) {
    return std::ranges::count(values, one) == std::ssize(values);
  };
  Tensor* x = is_all(mean, 0) ? input : b.make(Op::SUB, {input, b.floats(mean, shape)});
  if (layer != nullptr) {
    Tensor* old = layer->input(In::weights);
    Tensor* weights = scaling.is_bgr ? b.make(Op::REVERSE_V2, {old, b.int32s({3})}) : old;
    editor.set_input(layer, layer->position(In::weights), b.mul(weights, b.floats(factors, {channels})));
    editor.sweep({old});
  } else {
    if (!is_all(factors, 1)) x = b.mul(x, b.floats(factors, shape));
    if (scaling.is_bgr) x = b.make(Op::REVERSE_V2, {x, b.int32s({axis})});
  }
  for (const Use& use : readers) editor.set_input(use.node, use.operand, x);
  editor.sweep_unattached();
  editor.commit();
  rewriter.record(folded_preprocessing, *readers.front().node, b.made());
}

}  // namespace

bool is_uniform(const Normalization& scaling) {
  const auto is_one_value = [](const std::vector<double>& values) {
    return std::ranges::adjacent_find(values, std::not_equal_to()) == values.end();
  };
  return is_one_value(scaling.mean) && is_one_value(scaling.deviation);
}

void declare_pixel_scaling(PassContext& context, const Normalization& scaling) {
  for (Tensor* input : pixel_inputs(context.model.main()))
    input->pixel_scaling = std::make_shared<Normalization>(scaling);
}

void fold_preprocessing(PassContext& context, const Normalization& scaling, bool into_weights) {
  const Tensors inputs = pixel_inputs(context.model.main());
  require(!inputs.empty(), "no input is an image, so there is no preprocessing to fold");
  require(entry_points(context.model).size() == 1,
          "preprocessing is folded into one signature; choose it with --signature");
  for (Tensor* input : inputs)
    within([&] { return cat("cannot fold the preprocessing of input ", in_quotes(input->name)); },
           [&] { fold_into(context.rewriter(context.model.main_index()), input, scaling, into_weights); });
  declare_pixel_scaling(context, raw_pixels());
}

}  // namespace opfit::transforms
