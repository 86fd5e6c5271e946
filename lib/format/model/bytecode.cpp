#include "format/model/bytecode.hpp"

#include <flatbuffers/flexbuffers.h>

#include <algorithm>
#include <bit>

#include "format/custom/flex_value.hpp"
#include "format/model/file_layout.hpp"

namespace opfit::format {
namespace {

constexpr const char* bytecode_offset_key = "bytecode_offset";
constexpr const char* bytecode_size_key = "bytecode_size";

BytecodeAddress address_of_range(const FileRange& range) { return {range.offset, range.data.size()}; }

// LiteRT stores the offset in 64 bits. A narrower field may not hold the new one, so such options are built afresh,
// unless they have keys that would be lost.
std::string with_wide_offset(const Bytes& options, BytecodeAddress address) {
  const FlexValue map = FlexValue::root(options.text());
  const std::optional<FlexValue> offset = map.find(bytecode_offset_key), name = map.find("name");
  const bool has_name = name && name->is_string();
  if ((offset && offset->storage().size() == sizeof(uint64_t)) || map.size() != (has_name ? 3 : 2))
    return std::string(options.text());
  flexbuffers::Builder builder;
  builder.ForceMinimumBitWidth(flexbuffers::BIT_WIDTH_64);
  builder.Map([&] {
    builder.UInt(bytecode_size_key, address.size);
    builder.UInt(bytecode_offset_key, 0);
    if (name && has_name) builder.String("name", std::string(name->text()));
  });
  builder.Finish();
  return {builder.GetBuffer().begin(), builder.GetBuffer().end()};
}

// The file does not say what alignment the NPU needs, so the bytecode keeps what it had, up to the largest page size.
uint64_t bytecode_alignment(uint64_t offset) { return uint64_t{1} << std::clamp(std::countr_zero(offset), 4, 16); }

}  // namespace

bool is_dispatch_op(const Node& node) {
  return node.op == Op::CUSTOM && node.custom && node.custom->name == "DISPATCH_OP";
}

std::optional<BytecodeAddress> bytecode_address(const Node& node) {
  if (!is_dispatch_op(node)) return std::nullopt;
  try {
    const FlexValue map = FlexValue::root(node.custom->options.text());
    if (!map.is_map()) return std::nullopt;
    const std::optional<FlexValue> offset = map.find(bytecode_offset_key), size = map.find(bytecode_size_key);
    if (!offset || !size || !offset->is_integer() || !size->is_integer()) return std::nullopt;
    return BytecodeAddress{static_cast<uint64_t>(offset->integer()), static_cast<uint64_t>(size->integer())};
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::vector<FileRange> read_bytecode(Source& source, const Model& model) {
  std::map<BytecodeAddress, Bytes> found;
  for (const Graph& graph : model.subgraphs)
    for (const Node& node : graph.nodes())
      if (const std::optional<BytecodeAddress> address = bytecode_address(node)) {
        const BytecodeAddress at = *address;
        source.charge(node.custom->options.size());  // each node is written with its own copy
        found[at] = within([&] { return cat("the bytecode of ", node.label()); },
                           [&] { return source.payload(nullptr, at.offset, at.size); });
      }
  std::vector<FileRange> ranges;
  for (const auto& [address, data] : found)
    if (!data.empty()) ranges.push_back({address.offset, data});
  return ranges;
}

Bytes BytecodeWriter::options_for(const Node& node) {
  const std::optional<BytecodeAddress> address = bytecode_address(node);
  if (!address || address->offset <= 1 || address->size == 0) return {};
  const auto range = std::ranges::lower_bound(model_.bytecode, *address, {}, address_of_range);
  require(range != model_.bytecode.end() && address_of_range(*range) == *address, "its bytecode is missing");

  const auto options = std::make_shared<std::string>(with_wide_offset(node.custom->options, *address));
  const std::optional<FlexValue> offset = FlexValue::root(*options).find(bytecode_offset_key);
  if (!offset) fail("its options have no ", bytecode_offset_key);
  const std::string_view field = offset->storage();
  fields_[&*range].push_back({options, static_cast<size_t>(field.data() - options->data()), field.size()});
  return {options, std::as_bytes(std::span(*options))};
}

void BytecodeWriter::append_to(std::vector<Bytes>& parts) {
  constexpr size_t max_padding = size_t{1} << 16;
  if (fields_.empty()) return;
  const Bytes zeros = Bytes::of(std::vector<uint8_t>(max_padding));
  uint64_t end = total_size(parts);
  for (const auto& [range, fields] : fields_) {
    const size_t padding = flatbuffers::PaddingBytes(end, bytecode_alignment(range->offset));
    if (padding > 0) parts.push_back(zeros.slice(0, padding));
    parts.push_back(range->data);
    const uint64_t offset = end + padding;
    end = offset + range->data.size();
    for (const OffsetField& field : fields) {
      // The field may be signed, so its top bit stays clear.
      require(offset >> (8 * field.width - 1) == 0,
              "the options of DISPATCH_OP cannot hold its bytecode's new offset, ", offset);
      std::memcpy(field.options->data() + field.position, &offset, field.width);
    }
  }
}

}  // namespace opfit::format
