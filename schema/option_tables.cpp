#include "schema/option_tables.hpp"

#include <flatbuffers/reflection_generated.h>

#include <array>
#include <map>

#include "operator_bfbs_generated.h"

namespace opfit::schema {
namespace {

std::string_view without_namespace(const flatbuffers::String& name) {
  const std::string_view full = name.string_view();
  return full.substr(full.rfind('.') + 1);
}

Scalar scalar_of(reflection::BaseType type) {
  static const std::map<reflection::BaseType, Scalar> scalars{
      {reflection::Bool, Scalar::boolean},  {reflection::Byte, Scalar::int8},    {reflection::UByte, Scalar::uint8},
      {reflection::Int, Scalar::int32},     {reflection::UInt, Scalar::uint32},  {reflection::Long, Scalar::int64},
      {reflection::Float, Scalar::float32}, {reflection::String, Scalar::string}};
  return scalars.at(type);
}

OptionField describe_field(const reflection::Schema& schema, const reflection::Field& field) {
  const reflection::Type& type = *field.type();
  const bool is_vector = type.base_type() == reflection::Vector;
  OptionField described{.name = field.name()->string_view(),
                        .scalar = scalar_of(is_vector ? type.element() : type.base_type()),
                        .is_vector = is_vector,
                        .default_integer = field.default_integer(),
                        .default_real = field.default_real()};
  if (type.index() >= 0)
    for (const auto* value : *schema.enums()->Get(type.index())->values())
      described.enumerators.emplace_back(value->value(), value->name()->string_view());
  return described;
}

struct Catalogue {
  std::map<std::string_view, OptionTable> by_name;
  std::array<std::array<const OptionTable*, 256>, 3> by_tag{};

  Catalogue() {
    const reflection::Schema& schema = *reflection::GetSchema(fb::OperatorBinarySchema::data());
    for (const auto* object : *schema.objects()) {
      const std::string_view name = without_namespace(*object->name());
      if (!name.ends_with("Options")) continue;
      OptionTable& table = by_name[name];
      table.name = name;
      table.fields.resize(object->fields()->size());
      for (const auto* field : *object->fields()) table.fields[field->id()] = describe_field(schema, *field);
    }
    index(*schema.enums()->LookupByKey("opfit.fb.BuiltinOptions"), OptionUnion::first);
    index(*schema.enums()->LookupByKey("opfit.fb.BuiltinOptions2"), OptionUnion::second);
  }

  void index(const reflection::Enum& members, OptionUnion holder) {
    for (const auto* member : *members.values()) {
      if (member->value() == 0) continue;
      OptionTable& table = by_name.at(member->name()->string_view());
      table.holder = holder;
      table.tag = static_cast<uint8_t>(member->value());
      by_tag[static_cast<size_t>(holder)][table.tag] = &table;
    }
  }
};

const Catalogue& catalogue() {
  static const Catalogue instance;
  return instance;
}

}  // namespace

const OptionTable* find_option_table(std::string_view name) {
  const auto found = catalogue().by_name.find(name);
  return found == catalogue().by_name.end() ? nullptr : &found->second;
}

const OptionTable* find_option_table(OptionUnion holder, uint8_t tag) {
  return catalogue().by_tag[static_cast<size_t>(holder)][tag];
}

}  // namespace opfit::schema
