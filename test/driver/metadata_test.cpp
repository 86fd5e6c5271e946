#include "driver/transform.hpp"
#include "support/catch.hpp"
#include "support/model_bytes.hpp"
#include "support/sketch.hpp"
#include "transforms/metadata/control_dependencies.hpp"

using namespace opfit;
using namespace opfit::test;
using transforms::ControlEdges;

namespace {

Metadata metadata_entry(std::string name, std::string_view text = "data") {
  return {std::move(name), Bytes::of(std::vector(text.begin(), text.end()))};
}

// ABS, a NEG that nothing reads if `has_dead_node`, and GELU; as read from a file.
Model model_with_metadata(std::vector<Metadata> entries, bool has_dead_node = false) {
  Model model;
  Sketch sketch(model);
  Tensor* x = sketch.make(Op::ABS, {sketch.input({DType::FLOAT32, {dynamic_dim, 4}})});
  if (has_dead_node) sketch.make(Op::NEG, {x});
  sketch.output(sketch.make(Op::GELU, {x}));
  model.metadata = std::move(entries);
  return read_model(model_bytes(model));
}

std::string entry_names(const Model& model) {
  std::vector<std::string> names;
  for (const Metadata& entry : model.metadata) names.push_back(entry.name);
  return join(names, " ");
}

TransformOptions with_batch(int size) { return {.input_shapes = {InputShape::parse(cat(size, ",4"))}}; }

}  // namespace

TEST_CASE("metadata is dropped only when what it describes has changed") {
  const std::vector entries{metadata_entry("OfflineMemoryAllocation"), metadata_entry("ONE_op_table"),
                            metadata_entry("TFLITE_METADATA"), metadata_entry("mine")};
  Model model = model_with_metadata(entries);
  CHECK(transform(model, {}).warnings.empty());
  CHECK(transform(model, with_batch(1)).warnings.empty());
  CHECK(model.metadata.size() == 4);

  const Transformation resized = transform(model, with_batch(3));
  CHECK(entry_names(model) == "ONE_op_table TFLITE_METADATA mine opfit_changes");
  REQUIRE(resized.warnings.size() == 2);
  CHECK(resized.warnings[0].cause.starts_with("the metadata entry 'OfflineMemoryAllocation' was dropped"));
  CHECK(resized.warnings[1].cause.starts_with("the unknown metadata entry 'mine' is kept"));

  Model pruned = model_with_metadata(entries, true);
  transform(pruned, with_batch(1));
  CHECK(entry_names(pruned) == "TFLITE_METADATA mine");
}

TEST_CASE("metadata that refers to buffers by position is refused") {
  Model model = model_with_metadata({metadata_entry("COMPRESSION_METADATA")});
  CHECK_FAILS_WITH(transform(model, {}), "refers to buffers by position");
}

TEST_CASE("min_runtime_version is raised, and never lowered") {
  const auto updated = [](std::string_view stated) {
    Model model = model_with_metadata({metadata_entry("min_runtime_version", stated)});
    transform(model, {});
    return std::string(model.metadata.at(0).data.text());
  };
  CHECK(updated("1.14.0") == "2.8.0" + std::string(11, '\0'));
  CHECK(updated("2.10.0") == "2.10.0");
  CHECK(updated("nightly") == "nightly");
}

TEST_CASE("control dependencies pass over a removed operator") {
  const Bytes stored = transforms::serialize_control_dependencies({{{0, 1}, {1, 2}}});
  CHECK(stored == Bytes::of(std::vector<uint8_t>{1, 1, 2, 0, 2, 2, 4}));
  Model model = model_with_metadata({{"model_control_dependencies", stored}}, true);
  for (int round = 0; round < 2; ++round) {
    CHECK(transform(model, with_batch(1)).warnings.empty());
    CHECK(transforms::parse_control_dependencies(model.metadata.at(0).data) == std::vector(1, ControlEdges{{0, 1}}));
  }

  Model damaged = model_with_metadata({{"model_control_dependencies", stored.slice(0, 4)}}, true);
  CHECK(transform(damaged, with_batch(1)).warnings.size() == 1);
  CHECK(damaged.metadata.empty());
}

TEST_CASE("control dependencies cover every replacement, keep side effects in order, and form no cycle") {
  Graph graph;
  graph.add_node({.op = Op::READ_VARIABLE, .origin = {0}}, {}, {});
  graph.add_node({.op = Op::ABS, .origin = {1, "split"}}, {}, {});
  graph.add_node({.op = Op::NEG, .origin = {1, "split"}}, {}, {});
  graph.add_node({.op = Op::ABS, .origin = {3}}, {}, {});
  graph.add_node({.op = Op::ABS, .origin = {2}}, {}, {});
  graph.add_node({.op = Op::ASSIGN_VARIABLE, .origin = {4}}, {}, {});
  CHECK(transforms::renumbered_edges({{0, 1}, {1, 2}, {2, 3}}, graph) == ControlEdges{{0, 1}, {0, 5}, {1, 2}, {2, 4}});
}
