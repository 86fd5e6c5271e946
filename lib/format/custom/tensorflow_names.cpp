#include "format/custom/tensorflow_names.hpp"

#include <algorithm>
#include <map>

#include "format/custom/attributes.hpp"
#include "format/custom/decoders.hpp"

namespace opfit::format {
namespace {

using Decode = Options (*)(const Attributes&, const Node&);
using Numbers = std::vector<int64_t>;

int64_t whole_or(const Attributes& attributes, std::string_view name, int64_t if_missing) {
  const double value = attributes.has(name) ? attributes.number(name) : static_cast<double>(if_missing);
  require(value >= INT32_MIN && value <= INT32_MAX, name, " is ", value);
  return static_cast<int64_t>(value);
}

int64_t trailing_axis(const Node& node) {
  require(node.inputs().size() >= 2, "it has ", count_of(node.inputs().size(), "input"));
  const Tensor* axis = node.input(node.inputs().size() - 1);
  require(!axis->data.empty(), "its axis is computed");
  return std::clamp<int64_t>(axis->value().integer(), INT32_MIN, INT32_MAX);
}

Options strided_slice_masks(const Attributes& attributes, const Node& /*node*/) {
  Settings masks;
  for (const auto mask :
       {opt::begin_mask, opt::end_mask, opt::ellipsis_mask, opt::new_axis_mask, opt::shrink_axis_mask})
    masks.emplace_back(mask, whole_or(attributes, mask.name, 0));
  return {"StridedSliceOptions", masks};
}

Options reduction_flags(const Attributes& attributes, const Node& /*node*/) {
  return {"ReducerOptions", {{opt::keep_dims, attributes.flag("keep_dims", false)}}};
}

Options cumulative_flags(const Attributes& attributes, const Node& /*node*/) {
  return {"CumsumOptions",
          {{opt::exclusive, attributes.flag("exclusive", false)}, {opt::reverse, attributes.flag("reverse", false)}}};
}

Options arg_max_type(const Attributes& /*attributes*/, const Node& node) {
  return {"ArgMaxOptions", {{opt::output_type, node.output()->dtype()}}};
}

Options arg_min_type(const Attributes& /*attributes*/, const Node& node) {
  return {"ArgMinOptions", {{opt::output_type, node.output()->dtype()}}};
}

Options concatenation_axis(const Attributes& /*attributes*/, const Node& node) {
  return {"ConcatenationOptions", {{opt::axis, trailing_axis(node)}}};
}

Options gather_axes(const Attributes& attributes, const Node& node) {
  return {"GatherOptions",
          {{opt::axis, trailing_axis(node)}, {opt::batch_dims, whole_or(attributes, "batch_dims", 0)}}};
}

Options pack_axis(const Attributes& attributes, const Node& node) {
  return {"PackOptions", {{opt::values_count, node.inputs().size()}, {opt::axis, whole_or(attributes, "axis", 0)}}};
}

Options split_count(const Attributes& /*attributes*/, const Node& node) {
  return {"SplitOptions", {{opt::num_splits, node.outputs().size()}}};
}

Options mirror_mode(const Attributes& attributes, const Node& /*node*/) {
  const std::string mode = attributes.text("mode");
  require(mode == "REFLECT" || mode == "SYMMETRIC", "mode is ", in_quotes(mode));
  return {"MirrorPadOptions",
          {{opt::mode, mode == "REFLECT" ? fb::MirrorPadMode::REFLECT : fb::MirrorPadMode::SYMMETRIC}}};
}

Options unit_beta(const Attributes& /*attributes*/, const Node& /*node*/) {
  return {"SoftmaxOptions", {{opt::beta, 1.0}}};
}

Options leaky_slope(const Attributes& attributes, const Node& /*node*/) {
  return {"LeakyReluOptions", {{opt::alpha, attributes.has("alpha") ? attributes.number("alpha") : 0.2}}};
}

bool is_channels_first(const Attributes& attributes) {
  const std::string layout = attributes.has("data_format") ? attributes.text("data_format") : "NHWC";
  require(layout == "NHWC" || layout == "NCHW" || layout == "NDHWC" || layout == "NCDHW", "data_format is ",
          in_quotes(layout));
  return layout[1] == 'C';
}

Options bias_on_last_axis(const Attributes& attributes, const Node& /*node*/) {
  require(!is_channels_first(attributes), "its data_format is channels first");
  return {};
}

// Drops the `width` entries of the batch and of the channels, which must all be `neutral`.
Numbers spatial_entries(const Attributes& attributes, std::string_view name, Dim axes, Dim width, int64_t neutral) {
  const Numbers all = attributes.integers(name);
  require(std::ssize(all) == (axes + 2) * width, name, " has ", all.size(), " entries");
  const auto first = all.begin() + width * (is_channels_first(attributes) ? 2 : 1), last = first + axes * width;
  require(std::count(all.begin(), first, neutral) + std::count(last, all.end(), neutral) == 2 * width, name, " is ",
          join(all), ", which spans the batch or the channels");
  require(std::all_of(first, last, [&](int64_t entry) { return entry >= neutral && entry <= INT32_MAX; }), name, " is ",
          join(all));
  return {first, last};
}

template <Dim Axes>
Options sliding_window(const Attributes& attributes, const Node& /*node*/) {
  const std::string padding = attributes.text("padding");
  require(padding == "SAME" || padding == "VALID" || padding == "EXPLICIT", "padding is ", in_quotes(padding));
  Options options("TensorFlowWindowOptions", {{opt::padding, padding == "SAME" ? Padding::SAME : Padding::VALID},
                                              {opt::strides, spatial_entries(attributes, "strides", Axes, 1, 1)},
                                              {opt::dilations, Numbers(Axes, 1)},
                                              {opt::channels_first, is_channels_first(attributes)}});
  for (const auto& [name, field] : {std::pair{"ksize", opt::sizes},
                                    {"ksizes", opt::sizes},
                                    {"dilations", opt::dilations},
                                    {"rates", opt::dilations}})
    if (attributes.has(name)) options.set({field, spatial_entries(attributes, name, Axes, 1, 1)});
  if (padding == "EXPLICIT") options.set({opt::paddings, spatial_entries(attributes, "explicit_paddings", Axes, 2, 0)});
  return options;
}

Options resize_flags(const Attributes& attributes, const Node& /*node*/) {
  return {"ResizeBilinearOptions",
          {{opt::align_corners, attributes.flag("align_corners", false)},
           {opt::half_pixel_centers, attributes.flag("half_pixel_centers", false)}}};
}

Options crop_method(const Attributes& attributes, const Node& /*node*/) {
  const std::string method = attributes.has("method") ? attributes.text("method") : "bilinear";
  require(method == "bilinear" || method == "nearest", "method is ", in_quotes(method));
  const double outside = attributes.has("extrapolation_value") ? attributes.number("extrapolation_value") : 0;
  return {"CropOptions", {{opt::nearest, method == "nearest"}, {opt::extrapolation_value, outside}}};
}

struct TensorFlowOperator {
  std::optional<Op> equivalent;  // without one, the operator has a definition of its own
  Decode decode = nullptr;
};

const std::map<std::string_view, TensorFlowOperator>& tensorflow_operators() {
  using enum fb::BuiltinOperator;
  static const std::map<std::string_view, TensorFlowOperator> operators{
#define BUILTIN(name, builtin) {#name, {builtin}},
#define BUILTIN_WITH(name, builtin, decode) {#name, {builtin, decode}},
#define OWN(name) {#name, {}},
#define OWN_WITH(name, decode) {#name, {std::nullopt, decode}},
#include "format/custom/tensorflow_names.def"
#undef BUILTIN
#undef BUILTIN_WITH
#undef OWN
#undef OWN_WITH
  };
  return operators;
}

// These attributes ask for what no builtin does.
void require_usual_behavior(const Attributes& attributes, const Node& node) {
  require(!attributes.flag("resize_if_index_out_of_bounds", false), "its list grows as it is written");
  const std::string policy = attributes.has("bad_indices_policy") ? attributes.text("bad_indices_policy") : "";
  require(policy.empty() || policy == "DEFAULT" || policy == "ERROR", "bad_indices_policy is ", in_quotes(policy));
  if (attributes.flag("Truncate", false)) {
    const DType from = node.input()->dtype(), to = node.output()->dtype();
    const auto has_fraction = [](DType dtype) {
      return is_float(dtype) || dtype == DType::COMPLEX64 || dtype == DType::COMPLEX128;
    };
    require(from == to || !has_fraction(from) || !has_fraction(to) || bit_width(from) < bit_width(to),
            "it truncates where CAST rounds");
  }
  if (!attributes.flag("incompatible_shape_error", true))
    require(
        open_shape(node.input(0)) == open_shape(node.input(1))
            ? node.input(0)->is_static()
            : std::ranges::any_of(node.inputs(),
                                  [](const Tensor* x) { return x != nullptr && has_known_rank(*x) && x->rank() == 0; }),
        "it compares shapes that may not broadcast");
}

// Without the prefix Flex, TensorFlow's converter is known by the element types that it writes among the attributes.
Attributes checked_attributes(const CustomOperator& custom, const Node& node) {
  require(custom.options.size() <= max_small_custom_options, "its options take ", custom.options.size(), " bytes");
  const bool is_flex = custom.name.starts_with("Flex");
  Attributes attributes = (is_flex ? node_def_attributes : flexbuffer_attributes)(custom.options);
  require(is_flex || attributes.has("T") || attributes.has("Tparams") || attributes.has("SrcT") ||
              attributes.has("clip_boxes"),
          "it has no attribute T");
  require_usual_behavior(attributes, node);
  return attributes;
}

}  // namespace

Attributes tensorflow_attributes(const Node& node) { return checked_attributes(*node.custom, node); }

std::vector<std::string_view> tensorflow_names() {
  std::vector<std::string_view> names;
  for (const auto& [name, known] : tensorflow_operators()) names.push_back(name);
  return names;
}

void decode_tensorflow_operator(CustomOperator& custom, Node& node) {
  const bool is_flex = custom.name.starts_with("Flex");
  const auto found = tensorflow_operators().find(std::string_view(custom.name).substr(is_flex ? 4 : 0));
  if (found == tensorflow_operators().end() || node.options.table() != nullptr) return;
  const auto& [builtin, decode] = found->second;
  try {
    const Attributes attributes = checked_attributes(custom, node);
    if (decode != nullptr) node.options = decode(attributes, node);
  } catch (const Error& error) {
    custom.fault = error.what();
    return;
  }
  custom.kind = builtin ? equivalent_kind : found->first;
  custom.equivalent = builtin;
  custom.equivalent_inputs = node.inputs().size() - (builtin == Op::CONCATENATION || builtin == Op::GATHER ? 1 : 0);
}

}  // namespace opfit::format
