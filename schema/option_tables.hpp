#pragma once

#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

// A description of every options table, taken from the schema itself, so that options are read, written, compared and
// printed without code for each operator.
namespace opfit::schema {

enum class Scalar : uint8_t { boolean, int8, uint8, int32, uint32, int64, float32, string };

struct OptionField {
  std::string_view name;
  Scalar scalar = Scalar::int32;
  bool is_vector = false;
  int64_t default_integer = 0;
  double default_real = 0;
  std::vector<std::pair<int64_t, std::string_view>> enumerators;
};

// Which of an operator's two unions holds the table. The decoded options of custom operators are in neither.
enum class OptionUnion : uint8_t { none, first, second };

struct OptionTable {
  std::string_view name;
  OptionUnion holder = OptionUnion::none;
  uint8_t tag = 0;
  std::vector<OptionField> fields;  // by slot
};

// Both give null for a table that the schema lacks.
const OptionTable* find_option_table(std::string_view name);
const OptionTable* find_option_table(OptionUnion holder, uint8_t tag);

}  // namespace opfit::schema
