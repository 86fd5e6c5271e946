#include <algorithm>
#include <map>
#include <stdexcept>

#include "ir/graph.hpp"

namespace opfit {
namespace {

#define ROW(key, ...) {key, {__VA_ARGS__}},

template <class Key>
std::span<const In> names_in(const std::map<Key, std::vector<In>>& table, Key key) {
  const auto found = table.find(key);
  return found == table.end() ? std::span<const In>() : found->second;
}

std::span<const In> names_of(const Operation& operation) {
  static const std::map<Op, std::vector<In>> builtin{OPFIT_BUILTIN_INPUTS(ROW)};
  static const std::map<std::string_view, std::vector<In>> by_kind{OPFIT_CUSTOM_INPUTS(ROW)};
  if (operation.op != Op::CUSTOM) return names_in(builtin, operation.op);
  if (operation.custom->equivalent) return names_in(builtin, *operation.custom->equivalent);
  return names_in<std::string_view>(by_kind, operation.custom->kind);
}

#undef ROW

}  // namespace

void append_text(std::string& text, In name) { text += input_names.at(static_cast<size_t>(name)); }

std::optional<size_t> Operation::find_position(In name) const {
  const std::span<const In> names = names_of(*this);
  if (const auto found = std::ranges::find(names, name); found != names.end()) return found - names.begin();
  return name == In::data ? std::optional<size_t>(0) : std::nullopt;
}

size_t Operation::position(In name) const {
  if (const std::optional<size_t> found = find_position(name)) return *found;
  throw std::logic_error(cat(op, " has no input called ", name));
}

bool Use::is(In name) const { return node->find_position(name) == operand; }

Tensors Node::inputs_with(const std::vector<std::pair<In, Tensor*>>& changes) const {
  Tensors changed = inputs_;
  for (const auto& [name, tensor] : changes) {
    const size_t index = position(name);
    changed.resize(std::max(changed.size(), index + 1));
    changed[index] = tensor;
  }
  return changed;
}

}  // namespace opfit
