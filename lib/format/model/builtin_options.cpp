#include "format/model/builtin_options.hpp"

#include <bit>
#include <utility>

#include "format/model/dialect.hpp"

namespace opfit::format {
namespace {

using schema::OptionField;
using schema::Scalar;

// How Options holds a number that the file stores as T.
template <class T>
using Held = std::conditional_t<std::is_floating_point_v<T>, float, int64_t>;

template <class Visit>
auto with_stored_type(Scalar scalar, const Visit& visit) {
  switch (scalar) {
    case Scalar::int8:
      return visit(int8_t{});
    case Scalar::int32:
      return visit(int32_t{});
    case Scalar::uint32:
      return visit(uint32_t{});
    case Scalar::int64:
      return visit(int64_t{});
    case Scalar::float32:
      return visit(float{});
    default:
      return visit(uint8_t{});
  }
}

flatbuffers::voffset_t vtable_offset(size_t slot) { return flatbuffers::FieldIndexToOffset(slot); }

OptionValue read_option(Source& source, const flatbuffers::Table& table, size_t slot, const OptionField& field) {
  const auto at = vtable_offset(slot);
  if (field.scalar == Scalar::string) return source.text(table.GetPointer<const flatbuffers::String*>(at));
  if (field.scalar == Scalar::boolean && !field.is_vector) return int64_t{table.GetField<uint8_t>(at, 0) != 0};
  return with_stored_type(field.scalar, [&]<class T>(T) -> OptionValue {
    if (field.is_vector) return source.numbers<Held<T>>(table.GetPointer<const flatbuffers::Vector<T>*>(at));
    return Held<T>{table.GetField<T>(at, 0)};
  });
}

template <class T>
const T& option_as(const OptionValue& value, const OptionField& field) {
  require(std::holds_alternative<T>(value), "option ", field.name, " is of another type");
  return std::get<T>(value);
}

template <class T>
T narrow_option(Held<T> value, const OptionField& field) {
  if constexpr (std::is_integral_v<T>) require(std::in_range<T>(value), "option ", field.name, " cannot hold ", value);
  return static_cast<T>(value);
}

// Null for a scalar, and for a vector or string that is absent.
flatbuffers::Offset<void> write_indirect_option(flatbuffers::FlatBufferBuilder& builder, const OptionValue& value,
                                                const OptionField& field) {
  if (std::holds_alternative<std::monostate>(value)) return {};
  if (field.scalar == Scalar::string) return builder.CreateString(option_as<std::string>(value, field)).Union();
  if (!field.is_vector) return {};
  return with_stored_type(field.scalar, [&]<class T>(T) {
    std::vector<T> stored;
    for (const auto element : option_as<std::vector<Held<T>>>(value, field))
      stored.push_back(narrow_option<T>(element, field));
    return builder.CreateVector(stored).Union();
  });
}

void add_scalar_option(flatbuffers::FlatBufferBuilder& builder, size_t slot, const OptionValue& value,
                       const OptionField& field) {
  with_stored_type(field.scalar, [&]<class T>(T) {
    const T stored = narrow_option<T>(option_as<Held<T>>(value, field), field);
    if constexpr (std::is_floating_point_v<T>)  // compare bits, or -0 would equal the default
      builder.AddElement(vtable_offset(slot), std::bit_cast<uint32_t>(stored),
                         std::bit_cast<uint32_t>(static_cast<float>(field.default_real)));
    else
      builder.AddElement(vtable_offset(slot), stored, static_cast<T>(field.default_integer));
  });
}

}  // namespace

Options read_options(Source& source, schema::OptionUnion holder, uint8_t tag, const void* stored) {
  if (tag == 0) return {};
  const schema::OptionTable* table = schema::find_option_table(holder, tag);
  require(table != nullptr, "unknown options table ", tag, " in ",
          holder == schema::OptionUnion::first ? "builtin_options" : "builtin_options_2");
  if (stored == nullptr) return {};
  require_known_slots(stored, table->fields.size(), table->name);

  const auto& fields = *static_cast<const flatbuffers::Table*>(stored);
  Options options(*table);
  for (size_t slot = 0; slot < table->fields.size(); ++slot)
    if (fields.CheckField(vtable_offset(slot)))
      options.at_slot(slot) = read_option(source, fields, slot, table->fields[slot]);
  require_options(options, source.format());
  return options;
}

void require_subgraphs(const Options& options, size_t subgraph_count) {
  for (size_t slot = 0; slot < options.values().size(); ++slot) {
    const std::string_view name = options.table()->fields[slot].name;
    if (name.find("subgraph") == std::string_view::npos && name != "called_computations") continue;
    const auto indices = options.table()->fields[slot].is_vector ? options.get<std::vector<int64_t>>(name)
                                                                 : std::vector{options.get<int64_t>(name)};
    for (const int64_t index : indices)
      within([&] { return name; }, [&] { checked_index(index, subgraph_count, "subgraph"); });
  }
}

flatbuffers::Offset<void> write_options(flatbuffers::FlatBufferBuilder& builder, const Options& options) {
  const std::vector<OptionField>& fields = options.table()->fields;
  std::vector<flatbuffers::Offset<void>> indirect(fields.size());
  for (size_t slot = 0; slot < fields.size(); ++slot)
    indirect[slot] = write_indirect_option(builder, options.values()[slot], fields[slot]);

  const flatbuffers::uoffset_t start = builder.StartTable();
  for (size_t slot = 0; slot < fields.size(); ++slot) {
    if (fields[slot].is_vector || fields[slot].scalar == Scalar::string)
      builder.AddOffset(vtable_offset(slot), indirect[slot]);
    else
      add_scalar_option(builder, slot, options.values()[slot], fields[slot]);
  }
  return builder.EndTable(start);
}

}  // namespace opfit::format
