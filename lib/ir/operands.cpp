#include <algorithm>
#include <map>
#include <stdexcept>

#include "ir/graph.hpp"

namespace opfit {
namespace {

#define ROW(key, ...) {key, {__VA_ARGS__}},

std::span<const In> names_of(const Operation& operation) {
  static const auto by_code = [] {
    std::vector<std::vector<In>> table(static_cast<int>(Op::MAX) - static_cast<int>(Op::MIN) + 1);
    for (auto& [op, names] : std::map<Op, std::vector<In>>{OPFIT_BUILTIN_INPUTS(ROW)})
      table[static_cast<int>(op) - static_cast<int>(Op::MIN)] = std::move(names);
    return table;
  }();
  static const std::map<std::string_view, std::vector<In>> by_kind{OPFIT_CUSTOM_INPUTS(ROW)};
  const Op op = operation.op == Op::CUSTOM ? operation.custom->equivalent.value_or(Op::CUSTOM) : operation.op;
  if (op != Op::CUSTOM) return by_code.at(static_cast<int>(op) - static_cast<int>(Op::MIN));
  const auto found = by_kind.find(operation.custom->kind);
  return found == by_kind.end() ? std::span<const In>() : found->second;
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
