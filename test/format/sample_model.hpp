#pragma once

#include <numeric>

#include "format/model_file.hpp"
#include "format/zip_archive.hpp"
#include "support/argmax_pool.hpp"
#include "support/model_bytes.hpp"

namespace opfit::test {

inline Bytes text_bytes(std::string_view text) { return Bytes::of(std::vector<char>(text.begin(), text.end())); }

inline Bytes counting_bytes(size_t size) {
  std::vector<uint8_t> bytes(size);
  std::iota(bytes.begin(), bytes.end(), 1);
  return Bytes::of(std::move(bytes));
}

inline Tensor* add_annotated(Graph& graph, std::string name, Type type, Annotations notes, Bytes data = {}) {
  Tensor* tensor = graph.add_tensor(std::move(name), std::move(type), std::move(data));
  tensor->annotations = std::make_shared<const Annotations>(std::move(notes));
  return tensor;
}

inline Options sample_pool_options() {
  return {"ArgmaxPoolOptions",
          {{opt::padding, Padding::VALID},
           {opt::stride_w, 1},
           {opt::stride_h, 2},
           {opt::filter_width, 3},
           {opt::filter_height, 4},
           {opt::include_batch_in_index, true}}};
}

// y = ABS(x)
inline Model small_model() {
  Model model;
  Graph& graph = model.subgraphs.emplace_back();
  graph.add_input(graph.add_tensor("x", {DType::FLOAT32, {2}}));
  graph.add_output(graph.add_tensor("y", {DType::FLOAT32, {2}}));
  graph.add_node({.op = Op::ABS}, graph.inputs(), graph.outputs());
  return model;
}

inline void add_encoded_tensors(Graph& graph) {
  const Sparsity sparsity{
      {0, 1, 2}, {1}, {{false, 4}, {true, 0, {8, {0, 255}}, {16, {65535}}}, {true, 0, {32, {0, 70000}}, {8, {}}}}};
  add_annotated(graph, "sparse", {DType::FLOAT32, {4, 4}}, {.sparsity = sparsity}, counting_bytes(8));
  add_annotated(graph, "ranged", {DType::UINT8, {1}, Quantization::per_tensor(2, 3)}, {.min = {-1}, .max = {1}});
  add_annotated(graph, "vendor", {DType::INT8, {1}}, {.quantization_details = CustomQuantization{counting_bytes(5)}});
  add_annotated(graph, "list", {DType::VARIANT, {}}, {.variant_subtypes = {{{-1, 2}, DType::UINT4, true}}});
  Tensor* blocks = graph.add_tensor("blocks", {DType::UINT4, {2, 32}, {.axis = 1}}, counting_bytes(32));
  Tensor* scales = graph.add_tensor("scales", {DType::FLOAT16, {2, 1}}, counting_bytes(4));
  blocks->annotations =
      std::make_shared<const Annotations>(Annotations{.quantization_details = BlockQuantization{scales, nullptr, 32}});
  graph.add_tensor("words", {DType::STRING, {1}}, counting_bytes(13));
}

// Uses everything that both formats can hold. It is not meant to run.
inline Model rich_model() {
  Model model = small_model();
  model.description = "a sample";
  Graph& graph = model.subgraphs.emplace_back();
  graph.name = "second";
  graph.debug_metadata = 7;
  Tensor* image = graph.add_tensor("image", {DType::FLOAT32, {1, 4, 4, 1}});
  image->set_signature({-1, 4, 4, 1});
  image->has_rank = true;
  Tensor* weights = graph.add_tensor("weights", {DType::INT8, {3, 2}, {{0.5F, 2}, {-1, 1}, 1}}, counting_bytes(6));
  Tensor* shared = graph.add_tensor("shared", {DType::INT16, {3}}, weights->data);
  Tensor* state = graph.add_tensor("state", {DType::FLOAT32, {2}});
  state->is_variable = true;
  add_encoded_tensors(graph);
  const auto result = [&](std::string name, DType dtype = DType::FLOAT32) {
    return graph.add_tensor(std::move(name), {dtype, {1}});
  };

  graph.add_node({.op = Op::LSTM,
                  .options = {"LSTMOptions", {{opt::cell_clip, -0.0F}}},
                  .version = 3,
                  .intermediates = {result("gate")},
                  .mutating_inputs = {false, false, false, true},
                  .debug_metadata = 0},
                 {image, nullptr, weights, state}, {result("hidden")});
  graph.add_node({.op = Op::STABLEHLO_CASE,
                  .options = {"StablehloCaseOptions", {{opt::branch_subgraph_indices, std::vector<int64_t>{0, 1}}}}},
                 {shared}, {result("chosen")});
  for (const size_t size : {0, 3, 70000}) {
    const auto custom = std::make_shared<const CustomOperator>(CustomOperator{"Unknown", counting_bytes(size)});
    graph.add_node({.op = Op::CUSTOM, .custom = custom}, {}, {result(cat("custom", size))});
  }
  const Tensors pooled{result("values"), result("indices", DType::INT64)};
  graph.add_node({.op = Op::CUSTOM,
                  .options = sample_pool_options(),
                  .custom = encode_argmax_pool(sample_pool_options(), DType::FLOAT32, DType::INT64)},
                 {image}, pooled);
  graph.add_input(image);
  graph.add_output(pooled[1]);
  graph.add_output(pooled[0]);

  model.signatures = {{"serve", 1, {{"in", image}}, {{"z", pooled[1]}, {"a", state}}, "old tag"}};
  for (Tensor* port : {image, state}) Graph::expose(port);
  model.metadata = {{"min_runtime_version", text_bytes("2.1.0")}, {"nothing", {}}};
  model.unnamed_metadata = {text_bytes("old")};
  model.appended_zip = write_zip({{"labels.txt", text_bytes("cat\ndog\n")}, {"vocab.txt", text_bytes("a")}});
  return model;
}

}  // namespace opfit::test
