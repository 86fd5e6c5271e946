#include <flatbuffers/flexbuffers.h>

#include <map>
#include <random>

#include "base/files.hpp"
#include "format/custom/decoders.hpp"
#include "sample_model.hpp"
#include "support/catch.hpp"

namespace opfit::test {
namespace {

struct DecodedPool {
  Options options;
  std::string fault;
};

DecodedPool decode_pool(const std::string& name, const Bytes& options) {
  Graph graph;
  Node* node = graph.add_node({.op = Op::CUSTOM}, {graph.add_tensor("x", {})},
                              {graph.add_tensor("y", {}), graph.add_tensor("i", {DType::INT64})});
  CustomOperator custom{name, options};
  format::decode_custom_operator(custom, *node);
  REQUIRE(custom.kind == "MaxPoolWithArgmax");
  REQUIRE(custom.fault.empty() == (node->options.table() != nullptr));
  return {node->options, custom.fault};
}

using Integers = std::vector<int64_t>;
using PoolAttributes = std::map<std::string, format::Attribute>;

Bytes as_flexbuffer(const PoolAttributes& attributes) {
  flexbuffers::Builder builder;
  builder.Map([&] {
    for (const auto& [name, value] : attributes) {
      const char* key = name.c_str();
      if (const auto* flag = std::get_if<bool>(&value)) builder.Bool(key, *flag);
      if (const auto* integer = std::get_if<int64_t>(&value)) builder.Int(key, *integer);
      if (const auto* dtype = std::get_if<DType>(&value)) builder.Int(key, static_cast<int>(*dtype));
      if (const auto* text = std::get_if<std::string>(&value)) builder.String(key, *text);
      if (const auto* list = std::get_if<Integers>(&value))
        builder.Vector(key, [&] { std::ranges::for_each(*list, [&](int64_t element) { builder.Int(element); }); });
    }
  });
  builder.Finish();
  return Bytes::of(builder.GetBuffer());
}

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 128; value >>= 7) bytes += static_cast<char>(value | 128);
  return bytes + static_cast<char>(value);
}

std::string nested(int field, const std::string& contents) {
  return varint(field * 8 + 2) + varint(contents.size()) + contents;
}

Bytes as_node_def(const PoolAttributes& attributes) {
  const std::map<DType, int> tensorflow_types{{DType::FLOAT32, 1}, {DType::INT32, 3}, {DType::INT64, 9}};
  std::string node = nested(2, "MaxPoolWithArgmax");
  for (const auto& [name, value] : attributes) {
    std::string encoded;
    if (const auto* flag = std::get_if<bool>(&value)) encoded = varint(5 * 8) + varint(*flag);
    if (const auto* integer = std::get_if<int64_t>(&value)) encoded = varint(3 * 8) + varint(*integer);
    if (const auto* dtype = std::get_if<DType>(&value)) encoded = varint(6 * 8) + varint(tensorflow_types.at(*dtype));
    if (const auto* text = std::get_if<std::string>(&value)) encoded = nested(2, *text);
    if (const auto* list = std::get_if<Integers>(&value)) {
      for (const int64_t element : *list) encoded += varint(element);
      encoded = nested(1, nested(3, encoded));
    }
    if (!encoded.empty()) node += nested(5, nested(2, encoded) + nested(1, name));
  }
  flexbuffers::Builder builder;
  builder.Vector([&] {
    builder.String("MaxPoolWithArgmax");
    builder.String(node);
  });
  builder.Finish();
  return Bytes::of(builder.GetBuffer());
}

PoolAttributes sound_attributes() {
  return {{"ksize", Integers{1, 4, 3, 1}},
          {"strides", Integers{1, 2, 1, 1}},
          {"padding", std::string("VALID")},
          {"include_batch_in_index", true},
          {"T", DType::FLOAT32},
          {"Targmax", DType::INT64}};
}

constexpr std::array pool_spellings{std::pair{"MaxPoolWithArgmax", &as_flexbuffer},
                                    std::pair{"FlexMaxPoolWithArgmax", &as_node_def}};

}  // namespace

TEST_CASE("MaxPoolWithArgmax is decoded from TensorFlow's files") {
  const auto options_in = [](std::string_view name) {
    const Model model = read_model(read_file(cat("test/data/cases/", name, "/model.tflite")));
    const Node& node = model.main().nodes().front();
    REQUIRE(node.is_custom("MaxPoolWithArgmax"));
    REQUIRE(node.custom->fault.empty());
    return node.options;
  };
  CHECK(options_in("mpa_3x1_window")[opt::filter_height] == 3);
  CHECK(options_in("mpa_3x1_window")[opt::filter_width] == 1);
  CHECK_FALSE(options_in("mpa_3x1_window")[opt::include_batch_in_index]);
  CHECK(options_in("mpa_batch_in_index")[opt::include_batch_in_index]);
  CHECK(options_in("mpa_flex")[opt::stride_h] == 2);
}

TEST_CASE("both encodings of MaxPoolWithArgmax give the same options and faults") {
  for (const auto& spelling : pool_spellings) {
    CAPTURE(spelling.first);
    const auto with = [&](const std::string& name, format::Attribute value) {
      PoolAttributes attributes = sound_attributes();
      attributes[name] = std::move(value);
      return decode_pool(spelling.first, spelling.second(attributes));
    };
    CHECK(with("unrelated", true).options == sample_pool_options());
    CHECK(with("T", {}).options == sample_pool_options());
    CHECK(with("ksize", Integers{1, 70000, 3, 1}).options[opt::filter_height] == 70000);
    CHECK(with("include_batch_in_index", {}).options ==
          sample_pool_options().with({{opt::include_batch_in_index, false}}));

    CHECK(with("ksize", {}).fault == "ksize is missing");
    CHECK(with("ksize", int64_t{2}).fault == "ksize is not a list of integers");
    CHECK(with("ksize", Integers{2, 2}).fault == "ksize has 2 elements, expected 4");
    CHECK(with("ksize", Integers{1, 2, 2, 2}).fault == "ksize is [1,2,2,2], expected [1,height,width,1]");
    for (const int64_t size : {int64_t{0}, int64_t{-2}, int64_t{1} << 31})
      CHECK(with("strides", Integers{1, size, 1, 1}).fault.starts_with("strides is"));
    CHECK(with("padding", std::string("FULL")).fault == "padding is 'FULL', expected SAME or VALID");
    CHECK(with("padding", true).fault == "padding is not a string");
    CHECK(with("include_batch_in_index", std::string("no")).fault == "include_batch_in_index is not a boolean");
    CHECK(with("T", DType::INT32).fault == "T is int32, but tensor 'x' is float32");
    CHECK(with("Targmax", DType::INT32).fault == "Targmax is int32, but tensor 'i' is int64");
    CHECK(with("Targmax", int64_t{99}).fault == "Targmax is not a known type");
    CHECK(decode_pool(spelling.first, {}).fault == "the options are not a valid FlexBuffer");
  }
}

TEST_CASE("damaged custom options give a fault or sound options") {
  std::mt19937 random(1);
  for (const auto& [name, encode] : pool_spellings) {
    const Bytes intact = encode(sound_attributes());
    for (int round = 0; round < 3000; ++round) {
      std::string options(intact.text().substr(round % 10 == 0 ? random() % intact.size() : 0));
      for (int hits = 1 + round % 3; hits > 0; --hits) options[random() % options.size()] = static_cast<char>(random());
      const DecodedPool decoded = decode_pool(name, text_bytes(options));
      if (decoded.fault.empty())
        for (const auto field : {opt::stride_w, opt::stride_h, opt::filter_width, opt::filter_height})
          REQUIRE(decoded.options[field] > 0);
    }
  }
}

}  // namespace opfit::test
