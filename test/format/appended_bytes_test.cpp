#include <flatbuffers/flexbuffers.h>

#include "format/model/bytecode.hpp"
#include "sample_model.hpp"
#include "support/catch.hpp"
#include "tflite_generated.h"

namespace opfit::test {
namespace {

// With the narrowest fields that hold the numbers.
void add_addressing_node(Model& model, std::string name, uint64_t offset, uint64_t size) {
  flexbuffers::Builder map;
  map.Map([&] {
    map.UInt("bytecode_offset", offset);
    map.UInt("bytecode_size", size);
    map.String("name", "partition");
  });
  map.Finish();
  const CustomOperator custom{.name = std::move(name), .options = Bytes::of(map.GetBuffer())};
  model.main().add_node({.op = Op::CUSTOM, .custom = std::make_shared<CustomOperator>(custom)}, {}, {});
}

}  // namespace

TEST_CASE("DISPATCH_OP keeps its bytecode, shared and aligned as it was") {
  Model model = rich_model();
  model.bytecode = {{64, text_bytes("first")}, {4096, text_bytes("PK\3\4 second")}};
  for (const size_t i : {1, 0, 1})
    add_addressing_node(model, "DISPATCH_OP", model.bytecode[i].offset, model.bytecode[i].data.size());
  for (const uint64_t limit : {max_flatbuffer_size, uint64_t{0}}) {
    const Bytes file = model_bytes(model, FileFormat::tflite, limit);
    const Model read = read_model(file);
    REQUIRE(read.bytecode.size() == 2);
    for (const size_t i : {0, 1}) {
      CHECK(read.bytecode[i].data == model.bytecode[i].data);
      CHECK(read.bytecode[i].offset % model.bytecode[i].offset == 0);
    }
    CHECK(format::bytecode_address(read.main().nodes().back()) == format::BytecodeAddress{read.bytecode[1].offset, 11});
    CHECK(read.unknown_bytes.empty());
    CHECK(read.appended_zip == model.appended_zip);
    CHECK(model_bytes(read, FileFormat::tflite, limit) == file);
    CHECK_FAILS_WITH(read_model(file.slice(0, read.bytecode[1].offset + 4)), "the bytecode of DISPATCH_OP");
  }
}

TEST_CASE("unknown bytes after the model are kept, and padding is not") {
  Model model = small_model();
  const Bytes plain = model_bytes(model);
  CHECK(model_bytes(read_model(text_bytes(cat(plain.text(), std::string(99, '\0'))))) == plain);

  const std::string trailer = std::string(40, '\0') + "signed" + std::string(3, '\0');
  const Bytes zip = rich_model().appended_zip;
  const Model read = read_model(text_bytes(cat(plain.text(), trailer, zip.text())));
  const Bytes file = model_bytes(read);
  CHECK(file.text().find(trailer + "PK") != std::string_view::npos);
  CHECK(read_zip(file) == read_zip(zip));
  CHECK(model_bytes(read_model(file)) == file);
}

TEST_CASE("an unused table at the end of the flatbuffer is not unknown data") {
  flatbuffers::FlatBufferBuilder builder;
  fb::CreateOperatorCode(builder, 3);
  const std::vector codes{fb::CreateOperatorCode(builder, 4)};
  const std::vector subgraphs{fb::tflite::CreateSubGraph(builder)};
  builder.Finish(fb::tflite::CreateModelDirect(builder, 3, &codes, &subgraphs), "TFL3");
  const std::vector file(builder.GetBufferPointer(), builder.GetBufferPointer() + builder.GetSize());
  CHECK(read_model(Bytes::of(file)).unknown_bytes.empty());
}

TEST_CASE("unknown bytes that an operator may address are refused") {
  Model model = small_model();
  model.unknown_bytes = {{70000, text_bytes("code")}};
  add_addressing_node(model, "Other", 90000, 4);
  CHECK_NOTHROW(model_bytes(model));
  add_addressing_node(model, "Vendor", 70000, 4);
  CHECK_FAILS_WITH(model_bytes(model), "may hold the offset of data that follows the model");
}

}  // namespace opfit::test
