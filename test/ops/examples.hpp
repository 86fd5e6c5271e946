#pragma once

#include <map>

#include "ops/operators.hpp"
#include "support/random.hpp"
#include "support/single_op.hpp"

// A valid use of every operator, for the tests that hold each definition to its facts.
namespace opfit::test {

struct Example {
  // A shape stands for a fed tensor of the definition's first type, an array for a constant, and nothing for an
  // omission.
  using Input = std::variant<std::monostate, Shape, Array>;
  std::vector<Input> inputs;
  Settings settings;
  std::vector<DType> outputs;      // by default one, of the type that the definition says
  std::string_view options_table;  // for a custom operator
};

inline Array list(const std::vector<int32_t>& values) { return int32s({std::ssize(values)}, values); }

inline Example::Input ones(const Shape& shape) { return floats(shape, std::vector<float>(shape.elements(), 1)); }

inline Example lstm_example() {
  Example example{{Shape{2, 3, 4}}, {{opt::fused_activation_function, Activation::TANH}}};
  example.inputs.insert(example.inputs.end(), 4, ones({5, 4}));
  example.inputs.insert(example.inputs.end(), 4, ones({5, 5}));
  example.inputs.resize(12);
  example.inputs.insert(example.inputs.end(), 4, ones({5}));
  example.inputs.resize(18);
  example.inputs.insert(example.inputs.end(), 2, Shape{2, 5});
  return example;
}

// Elementwise operators, and others that take any tensor, need no entry.
inline const std::multimap<std::string, Example>& listed_examples() {
  using enum fb::TensorType;
  static const auto all = [] {
    std::multimap<std::string, Example> examples;
    const auto add = [&](std::initializer_list<const char*> names, const Example& example) {
      for (const char* name : names) examples.emplace(name, example);
    };
    const Shape x{2, 3, 4}, image{2, 7, 6, 4}, volume{2, 5, 7, 6, 4};
    const Array one = int32s({}, {1}), pairs = int32s({3, 2}, {0, 0, 1, 2, 0, 0});
    const Settings valid{{opt::padding, Padding::VALID}, {opt::stride_h, 2}, {opt::stride_w, 1}};
    const Settings same{{opt::padding, Padding::SAME}, {opt::stride_h, 2}, {opt::stride_w, 1}};
    const auto with = [](Settings settings, const Settings& more) {
      settings.insert(settings.end(), more.begin(), more.end());
      return settings;
    };
    const Settings pool = with(same, {{opt::filter_height, 3}, {opt::filter_width, 2}});

    add({"CONCATENATION"}, {{x, Shape{2, 5, 4}}, {{opt::axis, 1}}});
    add({"PACK"}, {{x, x}, {{opt::axis, 1}, {opt::values_count, 2}}});
    add({"UNPACK"}, {{x}, {{opt::axis, 0}, {opt::num, 2}}, {FLOAT32, FLOAT32}});
    add({"SPLIT"}, {{int32s({}, {2}), x}, {{opt::num_splits, 2}}, {FLOAT32, FLOAT32}});
    add({"SPLIT_V", "SplitV"},
        {{x, list({1, -1}), one}, {{opt::num_splits, 2}}, {FLOAT32, FLOAT32}, "SplitBySizesOptions"});
    add({"FILL"}, {{list({2, 3}), Shape{}}});
    add({"RANGE"}, {{ones({}), floats({}, {5}), ones({})}});
    add({"ONE_HOT"}, {{int32s({2, 3}, {0, 1, 2, 3, 0, 1}), int32s({}, {4}), Shape{}, Shape{}}, {{opt::axis, 1}}});
    add({"GATHER"}, {{x, int32s({1, 5}, {2, 0, 1, 1, 0})}, {{opt::axis, 1}}});
    add({"GATHER"}, {{x, int32s({2, 1}, {2, 0})}, {{opt::axis, 2}, {opt::batch_dims, 1}}});
    add({"GATHER_ND"}, {{x, int32s({3, 2}, {1, 2, 0, 0, 1, 1})}});
    add({"EMBEDDING_LOOKUP"}, {{list({1, 0, 1}), x}});
    add({"SCATTER_ND"}, {{int32s({2, 1}, {3, 1}), Shape{2, 3}, list({5, 3})}});
    add({"PAD", "PADV2", "MIRROR_PAD"}, {{x, pairs}});
    add({"RESHAPE"}, {{x, list({-1, 12})}});
    add({"RESHAPE"}, {{x, list({-1, 4})}});
    add({"RESHAPE"}, {{x, list({2, 1, 12})}});
    add({"SQUEEZE"}, {{Shape{2, 1, 4}}, {{opt::squeeze_dims, Integers{1}}}});
    add({"SQUEEZE"}, {{Shape{2, 1, 4}}});
    add({"EXPAND_DIMS", "CUMSUM", "TOPK_V2"}, {{x, one}});
    add({"Cumprod"}, {{x, one}, {}, {}, "CumsumOptions"});
    add({"ARG_MAX", "ARG_MIN"}, {{x, one}, {}, {INT32}});
    add({"SHAPE", "RANK"}, {{x}, {}, {INT32}});
    add({"BITCAST"}, {{x}, {}, {INT16}});
    for (const bool keeps : {false, true})
      add({"SUM", "MEAN", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_ANY", "REDUCE_ALL"},
          {{x, list({1})}, {{opt::keep_dims, keeps}}});
    add({"REVERSE_V2"}, {{x, list({1})}});
    add({"SLICE"}, {{x, list({0, 1, 0}), list({-1, -1, 4})}});
    add({"STRIDED_SLICE"},
        {{x, list({0, 0, 1}), list({0, 100, 4}), list({1, 1, 2})}, {{opt::begin_mask, 1}, {opt::end_mask, 1}}});
    add({"STRIDED_SLICE"}, {{x, list({0, 0, 1}), list({0, 0, 2}), list({1, 1, 1})},
                            {{opt::new_axis_mask, 1}, {opt::ellipsis_mask, 2}, {opt::shrink_axis_mask, 4}}});
    add({"DYNAMIC_UPDATE_SLICE"}, {{x, Shape{2, 1, 4}, list({0, 1, 0})}});
    add({"TILE"}, {{x, list({1, 2, 1})}});
    add({"BROADCAST_TO"}, {{Shape{3, 1}, list({2, 3, 4})}});
    add({"TRANSPOSE"}, {{x, list({2, 0, 1})}});
    add({"SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND"}, {{Shape{2, 4, 3}, list({2}), int32s({1, 2}, {0, 0})}});
    add({"SPACE_TO_DEPTH", "DEPTH_TO_SPACE"}, {{Shape{3, 2, 6, 4}}, {{opt::block_size, 2}}});
    add({"SELECT", "SELECT_V2"}, {{Array::of_integers({BOOL, {2}}, {0, 1}), Shape{2, 3, 2}, Shape{2, 3, 2}}});
    add({"SEGMENT_SUM"}, {{x, list({0, 2})}});
    add({"UNSORTED_SEGMENT_MAX"}, {{x, list({1, 0}), int32s({}, {5})}});
    add({"NON_MAX_SUPPRESSION_V4"},
        {{Shape{3, 4}, Shape{3}, int32s({}, {2}), floats({}, {0.5}), floats({}, {0})}, {}, {INT32, INT32}});
    add({"RFFT2D"}, {{x, list({2, 4})}, {}, {COMPLEX64}});
    add({"FAKE_QUANT"}, {{x}, {{opt::min, -4.0}, {opt::max, 4.0}, {opt::num_bits, 8}}});
    add({"SOFTMAX"}, {{x}, {{opt::beta, 1.0}}});
    add({"LOCAL_RESPONSE_NORMALIZATION"},
        {{image}, {{opt::radius, 1}, {opt::bias, 1.0}, {opt::alpha, 1.0}, {opt::beta, 1.0}}});

    for (const Settings& window : {valid, same}) {
      add({"CONV_2D"}, {{image, ones({5, 3, 2, 4}), ones({5})}, window});
      add({"CONV_2D"}, {{image, ones({8, 3, 2, 2})}, with(window, {{opt::dilation_w_factor, 2}})});
      add({"DEPTHWISE_CONV_2D"}, {{image, ones({1, 3, 2, 4}), ones({4})}, window});
      add({"DEPTHWISE_CONV_2D"}, {{image, ones({1, 3, 2, 8})}, window});
      add({"CONV_3D"}, {{volume, ones({2, 3, 2, 4, 3})}, with(window, {{opt::stride_d, 1}})});
    }
    add({"TRANSPOSE_CONV"}, {{list({2, 15, 7, 5}), ones({5, 3, 2, 4}), image}, valid});
    add({"Convolution2DTransposeBias"},
        {{image, ones({5, 3, 2, 4}), ones({5})}, valid, {}, "TransposeConvBiasOptions"});
    for (const bool keeps : {false, true})
      add({"FULLY_CONNECTED"}, {{x, ones({5, 4}), ones({5})}, {{opt::keep_num_dims, keeps}}});
    add({"FULLY_CONNECTED"}, {{Shape{3, 4}, ones({5, 4})}});
    add({"BATCH_MATMUL", "BatchMatMulV2"}, {{x, Shape{4, 5}}, {}, {}, "MatrixProductOptions"});
    add({"BATCH_MATMUL", "MatMul"},
        {{Shape{4, 3}, Shape{5, 4}}, {{opt::adj_x, true}, {opt::adj_y, true}}, {}, "MatrixProductOptions"});
    add({"SVDF"}, {{Shape{2, 4}, ones({6, 4}), ones({6, 5}), ones({3}), Shape{2, 30}}, {{opt::rank, 2}}});
    add({"UNIDIRECTIONAL_SEQUENCE_LSTM"}, lstm_example());
    add({"AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"}, {{image}, pool});
    add({"MaxPoolWithArgmax"}, {{image}, pool, {FLOAT32, INT32}, "ArgmaxPoolOptions"});
    add({"MaxPoolingWithArgmax2D"}, {{image}, pool, {FLOAT32, FLOAT32}, "PoolStructOptions"});
    add({"MaxUnpooling2D"}, {{image, ones(image)}, pool, {}, "PoolStructOptions"});
    add({"RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", "ResizeBicubic"},
        {{image, list({3, 9})}, {}, {}, "ResizeBilinearOptions"});
    add({"CropAndResize"}, {{image, floats({1, 4}, {0, 0, 1, 1}), list({1}), list({3, 5})}, {}, {}, "CropOptions"});

    const auto sliding = [&](std::initializer_list<const char*> names, const std::vector<Example::Input>& inputs,
                             size_t rank) {
      const Integers twos(rank, 2);
      add(names, {inputs,
                  {{opt::sizes, twos}, {opt::strides, twos}, {opt::dilations, Integers(rank, 1)}},
                  {},
                  "TensorFlowWindowOptions"});
    };
    sliding({"AvgPool", "MaxPool", "ExtractImagePatches"}, {image}, 2);
    sliding({"AvgPool3D", "MaxPool3D"}, {volume}, 3);
    sliding({"Conv2D", "DepthwiseConv2dNative"}, {image, ones({2, 2, 4, 3})}, 2);
    sliding({"Conv3D"}, {volume, ones({2, 2, 2, 4, 3})}, 3);
    sliding({"Dilation2D"}, {image, ones({2, 2, 4})}, 2);
    const Integers unit(3, 1);
    add({"STABLEHLO_PAD"},
        {{x, ones({})},
         {{opt::edge_padding_low, unit}, {opt::edge_padding_high, unit}, {opt::interior_padding, unit}}});
    add({"STABLEHLO_REDUCE_WINDOW"}, {{x, ones({})},
                                      {{opt::window_dimensions, Integers{1, 2, 2}},
                                       {opt::window_strides, unit},
                                       {opt::base_dilations, unit},
                                       {opt::window_dilations, unit},
                                       {opt::Field<Integers>{"padding"}, Integers(6)}}});
    add({"STABLEHLO_SCATTER"}, {{Shape{4, 3}, int32s({2, 1}, {3, 1}), Shape{2, 3}},
                                {{opt::update_window_dims, Integers{1}},
                                 {opt::inserted_window_dims, Integers{0}},
                                 {opt::scatter_dims_to_operand_dims, Integers{0}},
                                 {opt::index_vector_dim, 1}}});
    examples.find("TOPK_V2")->second.outputs = {FLOAT32, INT32};
    return examples;
  }();
  return all;
}

inline std::vector<Example> examples_of(const ops::Definition& definition) {
  std::vector<Example> found;
  for (auto [at, end] = listed_examples().equal_range(definition.name()); at != end; ++at) found.push_back(at->second);
  if (!found.empty()) return found;
  // The rows are long enough for a vector kernel's loop and its tail.
  const Shape whole{2, 3, 37};
  found.push_back({std::vector<Example::Input>(definition.inputs.least, whole)});
  if (definition.inputs.most == 2) found.push_back({{whole, Shape{3, 1}}});
  return found;
}

// An example, with values for its inputs.
struct Trial {
  Trial(const ops::Definition& tried, Example from, Random& random) : definition(tried), example(std::move(from)) {
    const bool takes_float = std::ranges::count(definition.types, DType::FLOAT32, &ops::TypeSignature::data) > 0;
    const ops::TypeSignature typing =
        takes_float ? *std::ranges::find(definition.types, DType::FLOAT32, &ops::TypeSignature::data)
                    : definition.types.front();
    const auto type_for = [](DType dtype, const Shape& shape) {
      const bool has_scale = bit_width(dtype) <= 16 && is_integer(dtype);
      return Type{dtype, shape, has_scale ? Quantization::per_tensor(0.05F, 0) : Quantization()};
    };
    for (const Example::Input& input : example.inputs)
      if (const Shape* shape = std::get_if<Shape>(&input))
        values.push_back(drawn(type_for(typing.data, *shape), random));
      else
        values.push_back(std::holds_alternative<Array>(input) ? std::get<Array>(input) : Array());
    const bool compares = (definition.traits & ops::compares_values) != 0;
    if (example.outputs.empty()) example.outputs = {compares ? DType::BOOL : typing.result.value_or(typing.data)};
    for (const DType dtype : example.outputs) results.push_back(type_for(dtype, {}));
  }

  // Positive, so that every function is defined there.
  static Array drawn(const Type& type, Random& random) {
    const bool is_complex = type.dtype == DType::COMPLEX64;
    std::vector<double> reals(type.shape.elements() * (is_complex ? 2 : 1));
    for (double& real : reals)
      real = type.dtype == DType::BOOL ? static_cast<double>(random.coin())
                                       : random.real(0.5, is_integer(type.dtype) ? 7 : 2);
    if (is_complex) return {type, Bytes::of(std::vector<float>(reals.begin(), reals.end()))};
    return Array::of_reals(type, reals);
  }

  bool is_fed(size_t input) const { return std::holds_alternative<Shape>(example.inputs[input]) && !is_state(input); }
  bool is_state(size_t input) const {
    return definition.kind == ops::OperatorKind::stateful && input > 0 &&
           std::holds_alternative<Shape>(example.inputs[input]);
  }

  SingleOp op() const {
    const Options options = example.options_table.empty() || definition.op != Op::CUSTOM
                                ? Options()
                                : Options(example.options_table, example.settings);
    SingleOp single = definition.op == Op::CUSTOM ? SingleOp(definition.custom_kind, options)
                                                  : SingleOp(definition.op, example.settings);
    for (size_t i = 0; i < values.size(); ++i)
      if (is_state(i))
        single.variable(values[i].type);
      else if (is_fed(i))
        single.input(values[i]);
      else if (example.inputs[i].index() == 0)
        single.omitted();
      else
        single.constant(values[i]);
    for (const Type& result : results) single.output(result.dtype, result.quant);
    return single;
  }

  const ops::Definition& definition;
  Example example;
  std::vector<Array> values;
  std::vector<Type> results;
};

}  // namespace opfit::test
