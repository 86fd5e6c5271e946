#include <random>

#include "base/files.hpp"
#include "sample_model.hpp"
#include "support/catch.hpp"
#include "tflite_generated.h"

namespace opfit::test {
namespace {

namespace tfl = fb::tflite;

// Overwrites a scalar field that is present.
template <class T>
void patch_field(const void* table, flatbuffers::voffset_t field, T value) {
  REQUIRE(const_cast<flatbuffers::Table*>(static_cast<const flatbuffers::Table*>(table))->SetField(field, value));
}

void patch_first(const flatbuffers::Vector<int32_t>* vector, int32_t value) {
  const_cast<flatbuffers::Vector<int32_t>*>(vector)->Mutate(0, value);
}

Bytes file_of_tensors(flatbuffers::FlatBufferBuilder& builder,
                      const std::vector<flatbuffers::Offset<tfl::Tensor>>& tensors) {
  const std::vector subgraphs{tfl::CreateSubGraphDirect(builder, &tensors)};
  tfl::FinishModelBuffer(builder, tfl::CreateModelDirect(builder, 3, nullptr, &subgraphs));
  return Bytes::of(std::vector(builder.GetBufferPointer(), builder.GetBufferPointer() + builder.GetSize()));
}

}  // namespace

TEST_CASE("the error for a file that is not a model says what it is") {
  CHECK_FAILS_WITH(read_model({}), "empty");
  CHECK_FAILS_WITH(read_model(text_bytes("abc")), "only 3 bytes");
  CHECK_FAILS_WITH(read_model(text_bytes("version https://git-lfs.github.com/spec/v1")), "Git LFS");
  CHECK_FAILS_WITH(read_model(write_zip({{"model.tflite", counting_bytes(4)}})), "zip archive");
  CHECK_FAILS_WITH(read_model(text_bytes("\x89HDF\r\n\x1a\n")), "Keras");
  CHECK_FAILS_WITH(read_model(text_bytes("\x08\x07\x12\x07pytorch")), "ONNX");
  CHECK_FAILS_WITH(read_model(text_bytes("....TFL4....")), "another schema version");
  CHECK_FAILS_WITH(read_model(text_bytes("....M001....")), "its identifier is 'M001'");
  CHECK_FAILS_WITH(read_model(model_bytes(small_model()).slice(0, 100)), "truncated");
}

TEST_CASE("each index and enumeration in a file is checked") {
  const Bytes file = model_bytes(rich_model(), FileFormat::tflite, 0);
  const tfl::Model* root = tfl::GetModel(file.data());
  const tfl::SubGraph* graph = root->subgraphs()->Get(1);
  const tfl::Tensor* weights = graph->tensors()->Get(1);
  const fb::Operator* lstm = graph->operators()->Get(0);
  const fb::Operator* branch = graph->operators()->Get(1);
  const fb::SignatureDef* signature = root->signature_defs()->Get(0);

  const std::string original(file.text());
  const auto refused = [&](const std::string& message) {
    CHECK_FAILS_WITH(read_model(file), message);
    std::memcpy(const_cast<std::byte*>(file.data()), original.data(), original.size());
  };
  patch_field(root, tfl::Model::VT_VERSION, 4);
  refused("version is 4");
  patch_field(lstm, fb::Operator::VT_OPCODE_INDEX, 99);
  refused("subgraph 1: operator 0: operator code index 99");
  patch_field(root->operator_codes()->Get(branch->opcode_index()), fb::OperatorCode::VT_BUILTIN_CODE, 999);
  refused("unknown operator code 999");
  patch_field<uint8_t>(lstm, fb::Operator::VT_BUILTIN_OPTIONS_TYPE, 200);
  refused("unknown options table 200");
  patch_first(lstm->inputs(), -2);
  refused("inputs: tensor index -2");
  patch_first(lstm->outputs(), -1);
  refused("outputs: tensor index -1");
  patch_first(lstm->intermediates(), 99);
  refused("intermediates: tensor index 99");
  patch_first(graph->outputs(), 99);
  refused("subgraph 1: outputs: tensor index 99");
  patch_first(branch->outputs(), lstm->outputs()->Get(0));
  refused("'hidden' is written twice");
  patch_first(branch->outputs(), 0);
  refused("'image' is written twice");
  patch_first(branch->builtin_options_2_as_StablehloCaseOptions()->branch_subgraph_indices(), 2);
  refused("branch_subgraph_indices: subgraph index 2");
  patch_field(weights, tfl::Tensor::VT_BUFFER, 99);
  refused("tensor 1 'weights': buffer index 99");
  patch_field<int8_t>(weights, tfl::Tensor::VT_TYPE, -1);
  refused("unknown tensor type -1");
  patch_first(weights->shape(), -3);
  refused("negative dimension");
  patch_first(weights->shape(), 4);
  refused("its data has 6 bytes, but int8[4,2] takes 8");
  patch_field(weights->quantization(), tfl::QuantizationParameters::VT_QUANTIZED_DIMENSION, 2);
  refused("along axis 2");
  patch_field(weights->quantization(), tfl::QuantizationParameters::VT_QUANTIZED_DIMENSION, 0);
  refused("2 scales on axis 0");
  patch_field(graph->tensors()->Get(8)->quantization()->details(), fb::BlockwiseQuantization::VT_SCALES, 99);
  refused("'blocks': tensor index 99");
  const auto* buffers = reinterpret_cast<const flatbuffers::Vector<flatbuffers::Offset<fb::Buffer>>*>(root->buffers());
  patch_field(buffers->Get(weights->buffer()), fb::Buffer::VT_SIZE, ~uint64_t{0});
  refused("beyond the end of the file");
  patch_field(signature, fb::SignatureDef::VT_SUBGRAPH_INDEX, 2);
  refused("signature 0: subgraph index 2");
  patch_field(signature->outputs()->Get(0), fb::TensorMap::VT_TENSOR_INDEX, 99);
  refused("output 0: tensor index 99");
  patch_field(root->metadata()->Get(0), fb::Metadata::VT_BUFFER, 99);
  refused("metadata entry 0: buffer index 99");
  CHECK_NOTHROW(read_model(file));
}

TEST_CASE("an option's unknown value is refused") {
  Model model = small_model();
  model.main().add_node({.options = {"AddOptions", {{opt::fused_activation_function, Activation::RELU}}}}, {}, {});
  const Bytes file = model_bytes(model);
  const void* options = tfl::GetModel(file.data())->subgraphs()->Get(0)->operators()->Get(1)->builtin_options();
  patch_field<int8_t>(options, fb::AddOptions::VT_FUSED_ACTIVATION_FUNCTION, 9);
  CHECK_FAILS_WITH(read_model(file), "fused_activation_function has the unknown value 9");
}

TEST_CASE("a field from a newer schema is not dropped") {
  flatbuffers::FlatBufferBuilder builder;
  const auto start = builder.StartTable();
  builder.AddElement<int32_t>(flatbuffers::FieldIndexToOffset(11), 1, 0);
  CHECK_FAILS_WITH(read_model(file_of_tensors(builder, {builder.EndTable(start)})), "Tensor has a field in slot 11");
}

TEST_CASE("a small file cannot unfold into a huge model") {
  flatbuffers::FlatBufferBuilder builder;
  const auto tensor = tfl::CreateTensor(builder, 0, DType::FLOAT32, 0, builder.CreateString(std::string(40000, 'x')));
  CHECK_FAILS_WITH(read_model(file_of_tensors(builder, std::vector(1000, tensor))), "reuses its own bytes");
}

TEST_CASE("a model is read from any address") {
  const Bytes file = model_bytes(rich_model());
  CHECK(model_bytes(read_model(text_bytes(cat("x", file.text())).slice(1, file.size()))) == file);
}

TEST_CASE("a damaged file is an error, or a model that can be written and read again") {
  std::mt19937 random(1);
  Model sample = rich_model();
  for (Node& node : sample.subgraphs[1].nodes())  // so that most damage hits structure
    if (node.custom && node.custom->options.size() > 1000) node.custom = std::make_shared<const CustomOperator>();
  for (const Bytes& intact : {model_bytes(sample), model_bytes(sample, FileFormat::circle, 0),
                              read_file("test/data/cases/mpa_flex/model.tflite")}) {
    int refusals = 0;
    constexpr int rounds = 1500;
    for (int round = 0; round < rounds; ++round) {
      std::string file(intact.text());
      if (round % 10 == 0) file.resize(1 + random() % file.size());
      for (int hits = 1 + round % 3; hits > 0; --hits) file[random() % file.size()] = static_cast<char>(random());
      std::optional<Model> model;
      try {
        model = read_model(text_bytes(file));
      } catch (const Error&) {
        ++refusals;
        continue;
      }
      CAPTURE(round);
      const Bytes written = model_bytes(*model, model->source_format);
      REQUIRE(model_bytes(read_model(written), model->source_format) == written);
    }
    CHECK(refusals > rounds / 4);
    CHECK(refusals < rounds);
  }
}

}  // namespace opfit::test
