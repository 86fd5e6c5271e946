#pragma once

#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include "codes_generated.h"
#include "schema/option_tables.hpp"

namespace opfit {

using Padding = fb::Padding;
using Activation = fb::ActivationFunctionType;

// Booleans and enumerations are integers. monostate is a vector or string that the file leaves out.
using OptionValue = std::variant<std::monostate, int64_t, float, std::string, std::vector<int64_t>, std::vector<float>>;

// A field and its value, as in {"axis", 1} or {"padding", Padding::SAME}.
struct Setting {
  template <class T>
  Setting(std::string_view field, T given) : name(field) {
    if constexpr (std::is_integral_v<T> || std::is_enum_v<T>)
      value = static_cast<int64_t>(given);
    else if constexpr (std::is_floating_point_v<T>)
      value = static_cast<float>(given);
    else
      value = OptionValue(std::move(given));
  }

  std::string_view name;
  OptionValue value;
};
using Settings = std::vector<Setting>;

// The contents of one options table. Fields go by their names in schema/options.fbs.
class Options {
 public:
  // No table at all. Every field then reads as zero, which is how LiteRT treats it.
  Options() = default;
  // Fields that are not set have the schema's defaults.
  explicit Options(const schema::OptionTable& table);
  Options(std::string_view table, const Settings& settings);

  const schema::OptionTable* table() const { return table_; }
  bool has(std::string_view name) const;

  // Asking a table for a field that it lacks is an Error: the operator came with another operator's options.
  int64_t integer(std::string_view name) const;
  float real(std::string_view name) const;
  bool flag(std::string_view name) const { return integer(name) != 0; }
  template <class Enum>
  Enum choice(std::string_view name) const {
    return static_cast<Enum>(integer(name));
  }
  std::vector<int64_t> integers(std::string_view name) const;
  std::vector<float> reals(std::string_view name) const;
  std::string text(std::string_view name) const;

  // NONE for operators that have no fused activation.
  Activation activation() const;

  void set(const Setting& setting);
  Options with(const Settings& settings) const;

  // One for each of table()->fields.
  const std::vector<OptionValue>& values() const { return values_; }
  OptionValue& at_slot(size_t slot) { return values_.at(slot); }

  bool operator==(const Options&) const = default;

 private:
  size_t slot_of(std::string_view name) const;
  template <class T>
  T get(std::string_view name) const;

  const schema::OptionTable* table_ = nullptr;
  std::vector<OptionValue> values_;
};

}  // namespace opfit
