// The mappings of convolutions, poolings, resizing, matrix products, LSTM and detection.
#include <cmath>

#include "format/onnx/mapping.hpp"
#include "format/onnx/nearest.hpp"
#include "format/onnx/sizes.hpp"
#include "ops/nn/lstm.hpp"
#include "ops/weights.hpp"
#include "ops/window.hpp"

namespace opfit::onnx {
namespace {

// An operator's image, channels first, with its shape channels last.
struct ImageInput {
  Value value;
  Shape shape;  // with dynamic_dim

  bool has_fixed_size() const { return shape[1] != dynamic_dim && shape[2] != dynamic_dim; }
};

void require_real_result(const Site& s) {
  require(s.node.output()->type.is_real(), "its result is ", s.node.output()->type);
}

// A node that is still channels last gets a transpose on each side.
Mapping on_images(Op op, Value (*write)(const Site&, const ImageInput&)) {
  return {op, [=](const Site& s) -> Values {
            const Shape shape = open_shape(s.input(In::data));
            require(s.rank(In::data) == 4 && s.dtype(In::data) == DType::FLOAT32, "its input is ",
                    s.input(In::data)->type);
            require_real_result(s);
            if (s.node.op == Op::CUSTOM) return {write(s, {s.in(In::data), {shape[0], shape[2], shape[3], shape[1]}})};
            const Value planes = s.w.requantized(s.input(In::data), s.w.transpose(s.in(In::data), {0, 3, 1, 2}));
            return {s.w.transpose(s.w.requantized(s.node.output(), write(s, {planes, shape})), {0, 2, 3, 1})};
          }};
}

Attributes window_attributes(const ops::Window& window) {
  const auto& [rows, columns] = window;
  return {{"kernel_shape", Integers{rows.size, columns.size}}, {"strides", Integers{rows.stride, columns.stride}}};
}

Attribute explicit_pads(const ops::Window& window) {
  return {"pads",
          Integers{window.rows.pad_before, window.columns.pad_before, window.rows.pad_after, window.columns.pad_after}};
}

Attributes sliding_attributes(const Site& s, const ImageInput& x, Dim height, Dim width) {
  constexpr Dim any_large_size = 1 << 20;
  const Shape shape = x.has_fixed_size() ? x.shape : Shape{1, any_large_size, any_large_size, 1};
  const ops::Window window = ops::Window::of(shape, s.options(), height, width);
  require(window.rows.output > 0 && window.columns.output > 0, "its result is empty");
  const auto& [rows, columns] = window;
  const bool pads_by_size = !x.has_fixed_size() && s.options()[opt::padding] == Padding::SAME &&
                            rows.stride * columns.stride > 1 && height * width > 1;
  // SAME padding can be negative in ONNX Runtime. Its poolings refuse that, and below -1 it shifts a convolution.
  const Dim max_gap = s.node.inputs().size() > 1 ? 1 : 0;
  require(!pads_by_size || (rows.stride - height <= max_gap && columns.stride - width <= max_gap),
          "its stride is larger than its window, on a dynamic size; give --input-shape");
  require(!pads_by_size || rows.dilation * columns.dilation == 1,
          "it has strides and dilation on a dynamic size; give --input-shape");
  Attributes attributes = window_attributes(window);
  attributes.push_back(pads_by_size ? Attribute("auto_pad", "SAME_UPPER") : explicit_pads(window));
  if (rows.dilation * columns.dilation > 1)
    attributes.emplace_back("dilations", Integers{rows.dilation, columns.dilation});
  return attributes;
}

Values layer_operands(const Site& s, const Value& x, const Integers& order) {
  const Tensor* weights = s.input(In::weights);
  const bool is_depthwise = order == Integers{3, 0, 1, 2} && s.node.find_position(In::data) == 0U &&
                            weights->shape()[3] > 1 &&
                            weights->shape()[3] == s.input()->shape()[s.node.op == Op::CUSTOM ? 1 : 3];
  Values operands{x, s.w.read_weights(weights, s.input(In::data), order, is_depthwise)};
  if (s.node.optional_input(In::bias) != nullptr)
    operands.push_back(s.w.read_bias(s.input(In::bias), s.input(In::data), s.input(In::weights)));
  return operands;
}

Value convolution(const Site& s, const ImageInput& x, const Integers& order) {
  const Shape& filter = s.input(In::weights)->shape();
  require(has_known_shape(*s.input(In::weights)) && x.shape[3] != dynamic_dim,
          "its channels or its filter are dynamic; give --input-shape");
  Attributes attributes = sliding_attributes(s, x, filter[1], filter[2]);
  attributes.emplace_back("group", x.shape[3] / filter[order[1]]);
  return s.w.op("Conv", layer_operands(s, x.value, order), attributes);
}

// The largest result that the input can give, cropped as the padding rule says.
Value cropped_transposed_convolution(const Site& s, const ImageInput& x) {
  Writer& w = s.w;
  const Shape& filter = s.input(In::weights)->shape();
  const Integers window{filter[1], filter[2]}, strides{s.options()[opt::stride_h], s.options()[opt::stride_w]};
  require(strides[0] > 0 && strides[1] > 0, "its strides are not positive");
  const Value spare = w.integers({strides[0] - 1, strides[1] - 1});
  const Value whole = w.op(
      "ConvTranspose", layer_operands(s, x.value, {3, 0, 1, 2}),
      {{"kernel_shape", window}, {"strides", strides}, {"output_padding", Integers{strides[0] - 1, strides[1] - 1}}});
  const Value sizes = w.slice(s.int64s(In::shape), 0, 1, 3);
  const Value excess = w.op("Sub", {w.op("Sub", {w.slice(w.op("Shape", {whole}), 0, 2, 4), spare}), sizes});
  const Value begins =
      w.op("Div", {w.extreme("Max", excess, w.scalar(0, DType::INT64), DType::INT64), w.integers({2})});
  return w.op("Slice", {whole, begins, w.op("Add", {begins, sizes}), w.integers({2, 3})});
}

Value transposed_convolution(const Site& s, const ImageInput& x) {
  require(has_known_shape(*s.input(In::weights)), "its filter is dynamic; give --input-shape");
  const Shape& filter = s.input(In::weights)->shape();
  const KnownSizes sizes = known_sizes(s.input(In::shape));
  const auto size = [&](size_t axis) { return sizes.size() == 4 ? sizes[axis].value_or(dynamic_dim) : dynamic_dim; };
  if (size(1) == dynamic_dim || size(2) == dynamic_dim) return cropped_transposed_convolution(s, x);
  const ops::Window back = ops::Window::of({1, size(1), size(2), 1}, s.options(), filter[1], filter[2]);
  Attributes attributes = window_attributes(back);
  attributes.insert(attributes.end(), {explicit_pads(back),
                                       {"output_padding", Integers{back.rows.uncovered(), back.columns.uncovered()}}});
  return s.w.op("ConvTranspose", layer_operands(s, x.value, {3, 0, 1, 2}), attributes);
}

Value pooling(const Site& s, const ImageInput& x, const std::string& type) {
  const Dim height = s.options()[opt::filter_height], width = s.options()[opt::filter_width];
  Attributes attributes = sliding_attributes(s, x, height, width);
  // It means nothing without padding, but Qualcomm's compiler applies it to a Pad that it merges into the pooling.
  if (type == "AveragePool" && s.options()[opt::padding] == Padding::VALID)
    attributes.emplace_back("count_include_pad", 1);
  if (x.has_fixed_size() && ops::Window::of_pool(x.shape, s.options()).output_shape(1, 1) == Shape(4, 1) &&
      height >= x.shape[1] && width >= x.shape[2] && s.w.has("Global" + type))
    return s.w.op("Global" + type, {x.value});
  return s.w.op(type, {x.value}, attributes);
}

Value resize(const Site& s, const ImageInput& x, bool is_nearest) {
  Writer& w = s.w;
  const bool aligns = s.options()[opt::align_corners], centres = s.options()[opt::half_pixel_centers];
  const bool is_fixed = s.input(In::size)->is_constant() && std::ranges::count(x.shape, dynamic_dim) == 0;
  const Integers size = s.input(In::size)->is_constant() ? s.constants(In::size) : Integers();
  if (is_nearest && !repeats_pixels(s, x.shape)) return nearest_by_gather(s, x.value, x.shape);
  require(!aligns || !centres, "it has both align_corners and half_pixel_centers");
  const Value sizes = is_fixed ? w.integers({x.shape[0], x.shape[3], size.at(0), size.at(1)})
                               : w.concatenate({w.slice(w.op("Shape", {x.value}), 0, 0, 2), s.int64s(In::size)}, 0);
  const Value omitted = w.opset() >= 13 ? "" : w.constant({{DType::FLOAT32, {0}}, {}});
  return w.op("Resize", {x.value, omitted, omitted, sizes},
              {{"mode", is_nearest ? "nearest" : "linear"},
               {"coordinate_transformation_mode", aligns    ? "align_corners"
                                                  : centres ? "half_pixel"
                                                            : "asymmetric"},
               {"nearest_mode", aligns || centres ? "round_prefer_ceil" : "floor"}});
}

// In the form that ONNX Runtime multiplies without expanding the weights.
Value blockwise_product(const Site& s, const Value& x) {
  require(s.input()->dtype() == DType::FLOAT32, "its input is quantised, and its weights are blockwise");
  const Value y = s.w.op("MatMul", {x, s.w.read_blocks(s.input(In::weights))});
  return s.node.optional_input(In::bias) != nullptr ? s.w.op("Add", {y, s.in(In::bias)}) : y;
}

Values fully_connected(const Site& s) {
  Writer& w = s.w;
  require(s.options()[opt::weights_format] == fb::FullyConnectedOptionsWeightsFormat::DEFAULT &&
              has_known_shape(*s.input(In::weights)),
          "its weights are shuffled or dynamic");
  require_real_result(s);
  const Shape &filter = s.input(In::weights)->shape(), from = open_shape(s.input()), to = open_shape(s.node.output());
  Value x = s.in();
  if (s.rank() != 2 || from[1] != filter[1]) x = w.requantized(s.input(), w.reshape(x, {-1, filter[1]}));
  const Value y = ops::blocks_of(*s.input(In::weights)) != nullptr
                      ? blockwise_product(s, x)
                      : w.op("Gemm", layer_operands(s, x, {}), {{"transB", 1}});
  if (!s.options()[opt::keep_num_dims] || s.rank() == 2) return {y};
  const Value rows = w.requantized(s.node.output(), y);
  if (is_deducible(to)) return {w.reshape(rows, to)};
  const Value leading = w.slice(w.op("Shape", {w.held(s.input())}), 0, 0, -1);
  return {reshaped_exactly(w, rows, w.concatenate({leading, w.integers({filter[0]})}, 0), s.rank())};
}

// An int32 result is the product of the stored values, whatever their scales and zero points.
Values batch_matmul(const Site& s) {
  static const Quantization unit = Quantization::per_tensor(1, 0);
  const bool is_integral = !s.node.output()->type.is_real();
  Values operands;
  for (const auto flag : {opt::adj_x, opt::adj_y}) {
    Integers order;
    for (int rank = s.rank(operands.size()), axis = 0; s.options()[flag] && axis < rank; ++axis)
      order.push_back(axis < rank - 2 ? axis : 2 * rank - 3 - axis);
    const Tensor* x = s.input(operands.size());
    require(is_integral ? x->dtype() == DType::INT8 : x->type.is_real(), "it multiplies ", x->type, " to give ",
            s.node.output()->type);
    operands.push_back(is_integral        ? s.w.cast(s.w.read(x, order, &unit), DType::INT32)
                       : x->is_constant() ? s.w.read_weights(x, s.input(), order)
                       : order.empty()    ? s.w.read(x)
                                          : s.w.requantized(x, s.w.read(x, order)));
  }
  return {s.w.op("MatMul", operands)};
}

// ONNX's LSTM cannot clip its cell, which grows by less than 1 in each step.
Values lstm(const Site& s) {
  namespace at = ops::lstm_operand;
  Writer& w = s.w;
  const bool is_time_major = s.options()[opt::time_major];
  const Dim steps = open_shape(s.input())[is_time_major ? 0 : 1];
  const float limit = s.options()[opt::cell_clip];
  require(steps != 1, "it has one time step, so it needs the state of the previous run");
  require(s.input()->dtype() == DType::FLOAT32, "it is quantised");
  require(s.options().activation() == Activation::TANH && s.node.optional_input(at::from_input) != nullptr &&
              s.input(at::from_state)->rank() == 2 &&
              std::ranges::all_of(std::array{at::peephole[1], at::projection, at::norm + 1},
                                  [&](size_t i) { return s.node.optional_input(i) == nullptr; }),
          "it is not a plain LSTM");
  require(!(limit > 0) || (steps > 0 && static_cast<float>(steps) <= limit), "it clips its cell");
  const auto stacked = [&](size_t first) {  // in ONNX's order: input, output, forget, cell
    return w.unsqueeze(w.concatenate({s.in(first), s.in(first + 3), s.in(first + 1), s.in(first + 2)}, 0), {0});
  };
  const Dim cells = s.input(at::bias)->shape().elements();
  const Value biases =
      w.concatenate({stacked(at::bias), w.constant(Array::of({1, 4 * cells}, std::vector<float>(4 * cells)))}, 1);
  const auto with_other_major = [&](const Value& x) { return is_time_major ? x : w.transpose(x, {1, 0, 2}); };
  const Value y = w.op("LSTM", {with_other_major(s.in()), stacked(at::from_input), stacked(at::from_state), biases},
                       {{"hidden_size", cells}});
  return {with_other_major(w.squeeze(y, {1}))};
}

Value decoded_boxes(const Site& s) {
  Writer& w = s.w;
  std::vector<float> scales;
  for (const auto field : {opt::y_scale, opt::x_scale, opt::h_scale, opt::w_scale})
    scales.push_back(s.options()[field]);
  const Value offsets = w.op("Div", {w.slice(s.in(In::boxes), 2, 0, 4), w.constant(Array::of({4}, scales))});
  const Value anchors = s.in(In::anchors), sizes = w.slice(anchors, 1, 2, 4);
  const Value centres = w.op("Add", {w.op("Mul", {w.slice(offsets, 2, 0, 2), sizes}), w.slice(anchors, 1, 0, 2)});
  const Value reach = w.op("Mul", {w.op("Mul", {w.op("Exp", {w.slice(offsets, 2, 2, 4)}), w.scalar(0.5)}), sizes});
  return w.concatenate({w.op("Sub", {centres, reach}), w.op("Add", {centres, reach})}, 2);
}

// Fast suppression treats each box's best score as one class. Unused slots are zero.
Values detection(const Site& s) {
  require(s.node.is_custom("TFLite_Detection_PostProcess"), "it has no mapping");
  Writer& w = s.w;
  const Options& options = s.options();
  const Dim limit = options[opt::max_detections], classes = options[opt::num_classes],
            count = s.input(In::anchors)->is_dynamic(0) ? dynamic_dim : s.input(In::anchors)->shape()[0];
  const bool is_per_class = options[opt::use_regular_nms];
  require(options[opt::max_classes_per_detection] == 1 && limit > 0 && limit < 1 << 20 && count > 0,
          "it must give one class for each of some boxes");
  const Value boxes = decoded_boxes(s);
  const Value all_scores = w.transpose(w.slice(s.in(In::scores), 2, -classes, INT64_MAX), {0, 2, 1});
  const Values best =
      is_per_class ? Values{all_scores} : w.ops("TopK", {all_scores, w.integers({1})}, 2, {{"axis", 1}});
  const Value kept =
      w.op("NonMaxSuppression",
           {boxes, best[0], w.integers({is_per_class ? std::min(limit, options[opt::detections_per_class]) : limit}),
            w.scalar(options[opt::nms_iou_threshold]),
            w.scalar(std::nextafter(options[opt::nms_score_threshold], -INFINITY))});
  const auto column = [&](int64_t index) {
    return w.op("Gather", {kept, w.scalar(static_cast<double>(index), DType::INT64)}, {{"axis", 1}});
  };
  const Value places =
      w.op("Add", {w.op("Mul", {column(1), w.scalar(static_cast<double>(count), DType::INT64)}), column(2)});
  const auto at_places = [&](const Value& table) { return w.op("Gather", {w.reshape(table, {-1}), places}); };
  const auto filled_up = [&](const Value& found, const Shape& filler, float value) {
    return w.concatenate({found, w.constant(Array::of(filler, std::vector(filler.elements(), value)))}, 0);
  };
  const Value scores = at_places(best[0]),
              order = w.ops("TopK", {filled_up(scores, {limit}, -INFINITY), w.integers({limit})}, 2)[1];
  const auto ranked = [&](const Value& found, const Shape& shape) {
    return w.reshape(w.op("Gather", {filled_up(found, shape, 0), order}), shape.with_inserted(0, 1));
  };
  return {ranked(w.op("Gather", {w.reshape(boxes, {count, 4}), column(2)}), {limit, 4}),
          ranked(w.cast(is_per_class ? column(1) : at_places(best[1]), DType::FLOAT32), {limit}),
          ranked(scores, {limit}),
          w.clip(w.cast(w.op("Shape", {scores}), DType::FLOAT32), 0, static_cast<double>(limit))};
}

}  // namespace

Mappings layer_mappings() {
  using enum fb::BuiltinOperator;
  using Image = const ImageInput&;
  return {
      {BATCH_MATMUL, batch_matmul},
      {CUSTOM, detection},
      {FULLY_CONNECTED, fully_connected},
      {UNIDIRECTIONAL_SEQUENCE_LSTM, lstm},
      on_images(AVERAGE_POOL_2D, [](const Site& s, Image x) { return pooling(s, x, "AveragePool"); }),
      on_images(CONV_2D,
                [](const Site& s, Image x) {
                  return convolution(s, x, {0, 3, 1, 2});
                }),
      on_images(DEPTHWISE_CONV_2D,
                [](const Site& s, Image x) {
                  return convolution(s, x, {3, 0, 1, 2});
                }),
      on_images(DEPTH_TO_SPACE,
                [](const Site& s, Image x) {
                  return s.w.op("DepthToSpace", {x.value}, {{"blocksize", s.options()[opt::block_size]}});
                }),
      on_images(MAX_POOL_2D, [](const Site& s, Image x) { return pooling(s, x, "MaxPool"); }),
      on_images(RESIZE_BILINEAR, [](const Site& s, Image x) { return resize(s, x, false); }),
      on_images(RESIZE_NEAREST_NEIGHBOR, [](const Site& s, Image x) { return resize(s, x, true); }),
      on_images(SPACE_TO_DEPTH,
                [](const Site& s, Image x) {
                  return s.w.op("SpaceToDepth", {x.value}, {{"blocksize", s.options()[opt::block_size]}});
                }),
      on_images(TRANSPOSE_CONV, transposed_convolution),
  };
}

}  // namespace opfit::onnx
