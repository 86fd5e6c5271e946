#include <random>

#include "sample_model.hpp"
#include "support/catch.hpp"

namespace opfit::test {
namespace {

std::string names_of(const Tensors& tensors) {
  std::string names;
  for (const Tensor* tensor : tensors) names += (tensor ? tensor->name : "-") + " ";
  return names;
}

std::string fingerprint(const Bytes& data) {
  return cat(data.size(), "#", std::hash<std::string_view>()(data.text()), " ");
}

std::string listing(const Annotations& notes) {
  std::string text = cat(join(notes.min), "..", join(notes.max), " ", notes.external_buffer, " ", notes.compression);
  if (const auto* custom = std::get_if<CustomQuantization>(&notes.quantization_details))
    text += cat(" custom ", fingerprint(custom->data));
  if (const auto* mx = std::get_if<MxQuantization>(&notes.quantization_details)) text += cat(" mx ", mx->axis);
  if (const auto* blocks = std::get_if<BlockQuantization>(&notes.quantization_details))
    text += cat(" blocks ", names_of({blocks->scales, blocks->zero_points}), blocks->block_size,
                blocks->axes ? " axes " + join(*blocks->axes) : "");
  if (notes.sparsity) {
    text += cat(" sparse ", join(notes.sparsity->traversal_order), "/", join(notes.sparsity->block_map));
    for (const auto& [compressed, size, segments, indices] : notes.sparsity->dimensions)
      text += cat(" (", compressed, " ", size, " ", segments.stored_bits, ":", join(segments.values), " ",
                  indices.stored_bits, ":", join(indices.values), ")");
  }
  for (const auto& [shape, dtype, has_rank] : notes.variant_subtypes) text += cat(" of ", dtype, shape, has_rank);
  return text;
}

std::string listing(const Graph& graph) {
  std::string text = cat(graph.name.value_or("-"), " ", graph.debug_metadata, " ", graph.channels_first, " ",
                         names_of(graph.inputs()), "-> ", names_of(graph.outputs()), "\n");
  for (const Tensor& t : graph.tensors())
    text += cat(t.name, " ", t.type, t.signature(), t.has_rank, t.is_variable, t.is_exposed(), " ",
                join(t.quant().scales), "/", join(t.quant().zero_points), "/", t.quant().axis, " ", fingerprint(t.data),
                t.annotations ? listing(*t.annotations) : "", "\n");
  for (const Node& node : graph.nodes()) {
    text += cat(node.op_name(), " v", node.version, " ", names_of(node.inputs()), "-> ", names_of(node.outputs()), "/ ",
                names_of(node.intermediates), node.debug_metadata, " ");
    for (const bool mutates : node.mutating_inputs) text += cat(mutates);
    if (node.options.table()) text += node.options.table()->name;
    for (const OptionValue& value : node.options.values()) {
      if (const auto* integer = std::get_if<int64_t>(&value)) text += cat(" ", *integer);
      if (const auto* real = std::get_if<float>(&value)) text += cat(" ", std::to_string(*real));
      if (const auto* integers = std::get_if<std::vector<int64_t>>(&value)) text += cat(" [", join(*integers), "]");
    }
    if (node.custom) text += cat(" ", node.custom->kind, node.custom->fault, " ", fingerprint(node.custom->options));
    text += "\n";
  }
  return text;
}

// The model as text, made without the writer's help.
std::string listing(const Model& model) {
  std::string text = cat(model.description.value_or("-"), " ", fingerprint(model.appended_zip), "\n");
  for (const Graph& graph : model.subgraphs) text += listing(graph);
  for (const Signature& signature : model.signatures) {
    text += cat(signature.key, " ", signature.subgraph, " ", signature.deprecated_tag.value_or("-"));
    for (const auto& [name, tensor] : signature.inputs) text += cat(" in ", name, "=", tensor->name);
    for (const auto& [name, tensor] : signature.outputs) text += cat(" out ", name, "=", tensor->name);
  }
  for (const auto& [name, data] : model.metadata) text += cat("\n", name, " ", fingerprint(data));
  for (const Bytes& data : model.unnamed_metadata) text += fingerprint(data);
  for (const auto& [id, group, offset, length, packing] : model.external_buffers)
    text += cat(id, " ", model.external_groups.at(group), " ", offset, " ", length, " ", packing.value_or("-"));
  return text;
}

Model require_round_trip(const Model& model, FileFormat format) {
  const Bytes file = model_bytes(model, format);
  Model read = read_model(file);
  CHECK(read.source_format == format);
  CHECK(listing(read) == listing(model));
  CHECK(fingerprint(model_bytes(read, format)) == fingerprint(file));
  return read;
}

OptionValue random_option(const schema::OptionField& field, std::mt19937_64& random) {
  using enum schema::Scalar;
  const auto integer = [&]() -> int64_t {
    if (field.name.find("subgraph") != std::string_view::npos || field.name == "called_computations")
      return static_cast<int64_t>(random() % 2);
    if (!field.enumerators.empty()) return field.enumerators[random() % field.enumerators.size()].first;
    const auto bits = static_cast<int64_t>(random());
    if (field.scalar == boolean) return bits & 1;
    if (field.scalar == int8) return static_cast<int8_t>(bits);
    if (field.scalar == uint8) return static_cast<uint8_t>(bits);
    if (field.scalar == int32) return static_cast<int32_t>(bits);
    return field.scalar == uint32 ? static_cast<uint32_t>(bits) : bits;
  };
  const auto real = [&] { return static_cast<float>(random() % 2000) / 7 - 100; };
  if (!field.is_vector && field.scalar != string) return field.scalar == float32 ? OptionValue(real()) : integer();
  if (random() % 4 == 0) return {};
  const size_t size = random() % 3;
  if (field.scalar == string) return std::string(size, 'x');
  if (field.scalar == float32) return std::vector<float>(size, real());
  std::vector<int64_t> integers(size);
  std::ranges::generate(integers, integer);
  return integers;
}

constexpr std::array both_formats{FileFormat::tflite, FileFormat::circle};

}  // namespace

TEST_CASE("everything in a model survives both formats") {
  const Model model = rich_model();
  for (const FileFormat format : both_formats) {
    const Model read = require_round_trip(model, format);
    const auto& tensors = read.subgraphs[1].tensors();
    CHECK(tensors[1].data.data() == tensors[2].data.data());
    CHECK(read.subgraphs[1].nodes().back().origin.node == 5);
    for (const FileFormat other : both_formats) CHECK(model_bytes(read, other) == model_bytes(model, other));
  }
}

TEST_CASE("every options table survives with random values") {
  std::mt19937_64 random(1);
  Model model = small_model();
  model.subgraphs.emplace_back();
  std::vector<Options> written{{}};
  for (const auto holder : {schema::OptionUnion::first, schema::OptionUnion::second})
    for (int tag = 1; tag < 256; ++tag)
      if (const schema::OptionTable* table = schema::find_option_table(holder, tag))
        for (int round = 0; round < 8; ++round) {
          Options& options = written.emplace_back(*table);
          for (size_t slot = 0; round > 0 && slot < table->fields.size(); ++slot)
            options.at_slot(slot) = random_option(table->fields[slot], random);
          if (options.has(opt::quant_spec)) options.at_slot(5) = {};  // Circle lacks it
          model.main().add_node({.options = options}, {}, {});
        }
  REQUIRE(written.size() > 150 * 8);
  const Model read = read_model(model_bytes(model, FileFormat::circle));
  REQUIRE(read.main().nodes().size() == written.size());
  for (const Node& node : read.main().nodes()) {
    INFO((node.options.table() ? node.options.table()->name : "no table"));
    CHECK(node.options == written[node.origin.node]);
  }
}

TEST_CASE("every operator and type survives the formats that have it") {
  for (const FileFormat format : both_formats) {
    const bool is_circle = format == FileFormat::circle;
    Model model = small_model();
    for (const Op op : fb::EnumValuesBuiltinOperator())
      if (op != Op::CUSTOM && (is_circle || op >= Op::ADD)) model.main().add_node({.op = op}, {}, {});
    for (const DType dtype : fb::EnumValuesTensorType())
      if (is_circle ? dtype != DType::CIRCLE_UINT4 && dtype < DType::INT2 : dtype >= DType::FLOAT32)
        model.main().add_tensor(cat(dtype), {dtype, {1}});
    require_round_trip(model, format);
  }
}

TEST_CASE("what only one format has survives it, and is refused by name in the other") {
  Model model = small_model();
  Graph& graph = model.main();
  const Type type{DType::INT8, {2, 2}};
  const auto only_in = [&](FileFormat format, const std::string& name) {
    require_round_trip(model, format);
    const FileFormat other = format == FileFormat::tflite ? FileFormat::circle : FileFormat::tflite;
    CHECK_FAILS_WITH(serialize_model(model, other), name);
  };
  SECTION("operator") {
    graph.add_node({.op = Op::RMS_NORM}, {}, {});
    only_in(FileFormat::circle, "RMS_NORM");
  }
  SECTION("options table") {
    graph.add_node({.options = {"GRUOptions", {}}}, {}, {});
    only_in(FileFormat::circle, "GRUOptions");
  }
  SECTION("weights format") {
    graph.add_node(
        {.options = {"FullyConnectedOptions", {{opt::weights_format, fb::FullyConnectedOptionsWeightsFormat{127}}}}},
        {}, {});
    only_in(FileFormat::circle, "SHUFFLED16x1FLOAT32");
  }
  SECTION("Circle's type") {
    graph.add_tensor("t", {DType::GGML_Q4_0, {32}}, counting_bytes(18));
    only_in(FileFormat::circle, "tensor 't': TFLite cannot express the type ggml_q4_0");
  }
  SECTION("TFLite's type") {
    graph.add_tensor("t", {DType::INT2, {4}});
    only_in(FileFormat::tflite, "int2");
  }
  SECTION("layout") {
    graph.channels_first = true;
    only_in(FileFormat::circle, "channels-first");
  }
  SECTION("compression") {
    add_annotated(graph, "t", type, {.compression = 1}, counting_bytes(3));
    only_in(FileFormat::circle, "compressed");
  }
  SECTION("MX") {
    add_annotated(graph, "t", type, {.quantization_details = MxQuantization{1}});
    only_in(FileFormat::circle, "MX");
  }
  SECTION("multi-axis") {
    add_annotated(graph, "t", type,
                  {.quantization_details = BlockQuantization{graph.inputs()[0], graph.outputs()[0], 2, {{0, 1}}}});
    only_in(FileFormat::tflite, "multi-axis");
  }
  SECTION("external data") {
    add_annotated(graph, "t", type, {.external_buffer = 9});
    model.external_groups = {"weights.bin"};
    model.external_buffers = {{9, 0, 64, 4, "packed"}};
    only_in(FileFormat::tflite, "another file");
  }
}

TEST_CASE("constants are aligned views, inline or by offset") {
  const Model model = rich_model();
  const Bytes weights = model.subgraphs[1].tensors()[1].data;
  for (const FileFormat format : both_formats) {
    const Bytes inline_file = model_bytes(model, format);
    for (const uint64_t limit : {inline_file.size(), inline_file.size() - 1}) {
      CHECK(std::ranges::count(serialize_model(model, format, limit), weights.data(), &Bytes::data) == 1);
      const Bytes file = model_bytes(model, format, limit);
      Model read = read_model(file);
      for (const Tensor& tensor : read.subgraphs[1].tensors())
        if (!tensor.data.empty()) CHECK((tensor.data.data() - file.data()) % 16 == 0);
      CHECK(model_bytes(read, format, limit) == file);
      CHECK(model_bytes(read, format) == inline_file);
      const bool is_marked = read.metadata.back().name == "buffer_location";
      CHECK(is_marked == (limit < inline_file.size()));
      if (is_marked) read.metadata.pop_back();
      CHECK(listing(read) == listing(model));
    }
  }
}

TEST_CASE("a buffer that is longer than its tensor is kept whole") {
  Model model = small_model();
  model.main().add_tensor("padded", {DType::INT32, {2}}, counting_bytes(24));
  const Bytes file = model_bytes(model);
  const Model read = read_model(file);
  CHECK(read.main().tensors().back().data == counting_bytes(8));
  CHECK(model_bytes(read) == file);
}

TEST_CASE("the appended zip stays readable") {
  Model model = rich_model();
  const Bytes archive = model.appended_zip;
  const Bytes file = model_bytes(model);
  CHECK(read_zip(file) == read_zip(archive));
  CHECK_FAILS_WITH(read_model(file.slice(0, file.size() - 30)), "zip archive after the model");

  model.appended_zip = {};
  SECTION("after plain concatenation") {
    CHECK(read_model(text_bytes(cat(model_bytes(model).text(), archive.text()))).appended_zip == archive);
  }
  SECTION("and a constant that holds one is not taken for it") {
    Model holder = small_model();
    holder.main().add_tensor("zip", {DType::UINT8, {static_cast<Dim>(archive.size())}}, archive);
    const Bytes whole = model_bytes(holder);
    const Bytes ending_in_zip = whole.slice(0, whole.text().find(archive.text()) + archive.size());
    CHECK(read_model(ending_in_zip).appended_zip.empty());
  }
}

TEST_CASE("Circle gets unique names, and inputs and outputs keep theirs") {
  Model model;
  Graph& graph = model.subgraphs.emplace_back();
  Tensors tensors;
  for (const char* name : {"x", "x", "retired", "", "tensor_2", "x", "y", "y"})
    tensors.push_back(graph.add_tensor(name, {}));
  graph.add_input(tensors[1]);
  graph.add_output(tensors[5]);
  Graph::set_retired(tensors[2], true);
  const auto names_in = [&](FileFormat format) {
    const Model read = read_model(model_bytes(model, format));
    CHECK(model_bytes(read, format) == model_bytes(model, format));
    CHECK(read.main().outputs()[0]->id() == 4);
    std::vector<std::string> names;
    for (const Tensor& tensor : read.main().tensors()) names.push_back(tensor.name);
    return join(names, ",");
  };
  CHECK(names_in(FileFormat::tflite) == "x,x,,tensor_2,x,y,y");
  CHECK(names_in(FileFormat::circle) == "x_0,x,tensor_2_,tensor_2,x,y,y_6");

  graph.add_node({}, {tensors[2]}, {});
  CHECK_FAILS_WITH(model_bytes(model), "'retired' is in use");
}

TEST_CASE("quant_spec and block_shape survive TFLite, and Circle refuses them") {
  Model model = small_model();
  Graph& graph = model.main();
  SECTION("quant_spec") {
    const Options options("FullyConnectedOptions", {{opt::quant_spec, std::vector<int64_t>{0, 255, 7}}});
    graph.add_node({.op = Op::FULLY_CONNECTED, .options = options}, {}, {});
    CHECK(read_model(model_bytes(model)).main().nodes().back().options == options);
    CHECK_FAILS_WITH(model_bytes(model, FileFormat::circle), "Circle cannot express the option quant_spec");
  }
  SECTION("block_shape") {
    const BlockQuantization blocks{.scales = graph.inputs()[0], .block_shape = {1, 32}};
    add_annotated(graph, "w", {DType::INT4, {2, 32}}, {.quantization_details = blocks});
    const Model read = read_model(model_bytes(model));
    CHECK(std::get<BlockQuantization>(read.main().tensors().back().annotations->quantization_details).block_shape ==
          blocks.block_shape);
    CHECK_FAILS_WITH(model_bytes(model, FileFormat::circle), "Circle cannot express a quantisation block_shape");
  }
}

TEST_CASE("operators are sorted so that producers come first") {
  Model model;
  Graph& graph = model.subgraphs.emplace_back();
  Tensors t;
  for (const char* name : {"a", "b", "c", "d", "e", "state"}) t.push_back(graph.add_tensor(name, {}));
  graph.add_node({}, {t[3], t[5]}, {t[0]});
  graph.add_node({}, {t[5]}, {t[1]});
  graph.add_node({}, {}, {t[2]});
  Node* source = graph.add_node({}, {nullptr}, {t[3]});
  graph.add_node({}, {}, {t[4]});
  const auto order = [&] {
    const Model read = read_model(model_bytes(model));
    std::string text;
    for (const Node& node : read.main().nodes()) text += cat(node.output()->name, node.origin.node);
    return text;
  };
  CHECK(order() == "b1c2d3a0e4");
  t[5]->is_variable = true;
  CHECK(order() == "c2d3a0b1e4");
  Graph::set_input(source, 0, t[0]);
  CHECK_FAILS_WITH(order(), "cycle");
}

}  // namespace opfit::test
