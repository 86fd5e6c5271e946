#pragma once

#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include "codes_generated.h"
#include "option_fields_generated.h"
#include "schema/option_tables.hpp"

namespace opfit {

using Padding = fb::Padding;
using Activation = fb::ActivationFunctionType;

// Booleans and enumerations are integers. monostate is a vector or string that the file leaves out.
using OptionValue = std::variant<std::monostate, int64_t, float, std::string, std::vector<int64_t>, std::vector<float>>;

// A field and its value, as in {opt::axis, 1} or {opt::padding, Padding::SAME}.
struct Setting {
  template <std::integral T>
  Setting(opt::Field<T> field, std::integral auto given) : name(field.name), value(static_cast<int64_t>(given)) {}

  Setting(opt::Field<float> field, double given) : name(field.name), value(static_cast<float>(given)) {}

  template <class T>
  Setting(opt::Field<T> field, std::type_identity_t<T> given) requires(!std::is_arithmetic_v<T>) : name(field.name) {
    if constexpr (std::is_enum_v<T>)
      value = static_cast<int64_t>(given);
    else
      value = std::move(given);
  }

  std::string_view name;
  OptionValue value;
};

using Settings = std::vector<Setting>;

// The contents of one options table, read as options[opt::stride_h].
class Options {
 public:
  // No table at all. Every field then reads as zero, which is how LiteRT treats it.
  Options() = default;
  // Fields that are not set have the schema's defaults.
  explicit Options(const schema::OptionTable& table);
  // A table or a field that the schema lacks is a std::logic_error, so that no pattern takes it for a bad model.
  Options(std::string_view table, const Settings& settings);

  const schema::OptionTable* table() const { return table_; }
  template <class T>
  bool has(opt::Field<T> field) const {
    return has_field(field.name);
  }

  // Asking a table for a field that it lacks is an Error: the operator came with another operator's options.
  template <class T>
  T operator[](opt::Field<T> field) const {
    if constexpr (std::is_integral_v<T> || std::is_enum_v<T>)
      return static_cast<T>(get<int64_t>(field.name));
    else
      return get<T>(field.name);
  }

  // These fields as they are here, for another operator.
  template <class... T>
  Settings settings(opt::Field<T>... fields) const {
    return {Setting(fields, (*this)[fields])...};
  }

  // By a name that is known only at run time, as in a target file. T is one of OptionValue's types.
  bool has_field(std::string_view name) const;
  template <class T>
  T get(std::string_view name) const;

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

  const schema::OptionTable* table_ = nullptr;
  std::vector<OptionValue> values_;
};

}  // namespace opfit
