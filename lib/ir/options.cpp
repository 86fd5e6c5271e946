#include "ir/options.hpp"

#include <algorithm>
#include <stdexcept>

#include "base/error.hpp"

namespace opfit {
namespace {

const schema::OptionTable& table_named(std::string_view name) {
  const schema::OptionTable* table = schema::find_option_table(name);
  if (table == nullptr) throw std::logic_error(cat("the schema has no table ", name));
  return *table;
}

OptionValue default_of(const schema::OptionField& field) {
  if (field.is_vector || field.scalar == schema::Scalar::string) return {};
  if (field.scalar == schema::Scalar::float32) return static_cast<float>(field.default_real);
  return field.default_integer;
}

}  // namespace

Options::Options(const schema::OptionTable& table) : table_(&table) {
  values_.reserve(table.fields.size());
  for (const schema::OptionField& field : table.fields) values_.push_back(default_of(field));
}

Options::Options(std::string_view table, const Settings& settings) : Options(table_named(table)) {
  for (const Setting& setting : settings) {
    if (!has_field(setting.name)) throw std::logic_error(cat(table, " has no ", setting.name));
    set(setting);
  }
}

bool Options::has_field(std::string_view name) const {
  return table_ != nullptr && std::ranges::count(table_->fields, name, &schema::OptionField::name) > 0;
}

size_t Options::slot_of(std::string_view name) const {
  require(table_ != nullptr, "there are no options to hold ", name);
  const auto field = std::ranges::find(table_->fields, name, &schema::OptionField::name);
  require(field != table_->fields.end(), "its options are ", table_->name, ", which have no ", name);
  return field - table_->fields.begin();
}

template <class T>
T Options::get(std::string_view name) const {
  if (table_ == nullptr) return {};
  const OptionValue& value = values_[slot_of(name)];
  if (std::holds_alternative<std::monostate>(value)) return {};
  require(std::holds_alternative<T>(value), table_->name, ".", name, " is of another type");
  return std::get<T>(value);
}

template int64_t Options::get(std::string_view) const;
template float Options::get(std::string_view) const;
template std::string Options::get(std::string_view) const;
template std::vector<int64_t> Options::get(std::string_view) const;
template std::vector<float> Options::get(std::string_view) const;

Activation Options::activation() const {
  return has(opt::fused_activation_function) ? (*this)[opt::fused_activation_function] : Activation::NONE;
}

void Options::set(const Setting& setting) {
  OptionValue& value = values_[slot_of(setting.name)];
  require(value.index() == 0 || value.index() == setting.value.index(), setting.name, " is of another type");
  value = setting.value;
}

Options Options::with(const Settings& settings) const {
  Options changed = *this;
  for (const Setting& setting : settings) changed.set(setting);
  return changed;
}

}  // namespace opfit
