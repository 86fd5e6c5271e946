// Sequences and optionals exist only during the import. An optional is its element, or an omitted value.

#include "import/onnx_node.hpp"

namespace opfit::importer {
namespace {

constexpr Dim max_sequence_length = 4096;

Value new_sequence(Values items) {
  require(std::ssize(items) <= max_sequence_length, "its sequence has more than ", max_sequence_length, " tensors");
  require(std::ranges::all_of(items, [&](const Value& x) { return x.dtype() == items.front().dtype(); }),
          "its tensors differ in type");
  return Value::sequence_of(std::move(items));
}

// It may count from the end. If omitted, it is the last that is allowed.
Dim position_in(const Values& items, const Value& given, Dim last) {
  const Dim count = std::ssize(items), position = given ? given.integer() : last;
  require(position >= -count && position <= last && last >= 0, "position ", position, " is outside a sequence of ",
          count);
  return position < 0 ? position + count : position;
}

}  // namespace

DEFINE_IMPORT(SequenceEmpty) {
  node.ignore({"dtype"});
  return new_sequence({});
}

DEFINE_IMPORT(SequenceConstruct) { return new_sequence(node.inputs()); }

DEFINE_IMPORT(SequenceLength) { return scalar(static_cast<double>(node.input().items().size()), DType::INT64); }

DEFINE_IMPORT(SequenceAt) {
  const Value sequence = node.input(), position = node.input(1);
  const Values& items = sequence.items();
  if (position.is_constant()) return items[position_in(items, position, std::ssize(items) - 1)];
  require(std::ranges::all_of(items, [&](const Value& x) { return x.shape() == items.front().shape(); }),
          "its position is computed, and its tensors differ in shape");
  return gather(stack(items, 0), from_start(reshape(position, {}), std::ssize(items)), 0);
}

DEFINE_IMPORT(SequenceInsert) {
  Values items = node.input().items();
  items.insert(items.begin() + position_in(items, node.optional_input(2), std::ssize(items)), node.input(1));
  return new_sequence(std::move(items));
}

DEFINE_IMPORT(SequenceErase) {
  Values items = node.input().items();
  items.erase(items.begin() + position_in(items, node.optional_input(1), std::ssize(items) - 1));
  return new_sequence(std::move(items));
}

DEFINE_IMPORT(SplitToSequence) {
  const Value x = node.input(), given = node.optional_input(1);
  const int axis = x.axis(node.integer("axis", 0));
  const bool keeps_axis = node.flag("keepdims", true) || given;
  if (given && given.rank() > 0) return new_sequence(split(x, axis, given.integers()));
  const Dim length = given ? given.integer() : 1;
  require(length > 0 && x.dim(axis) / length <= max_sequence_length, "it splits ", x.dim(axis), " into parts of ",
          length);
  Integers lengths(x.dim(axis) / length, length);
  if (x.dim(axis) % length != 0) lengths.push_back(x.dim(axis) % length);
  Values parts = lengths.empty() ? Values() : split(x, axis, lengths);
  for (Value& part : parts) part = keeps_axis ? part : squeeze(part, {axis});
  return new_sequence(std::move(parts));
}

DEFINE_IMPORT(ConcatFromSequence) {
  return (node.flag("new_axis") ? stack : concat)(node.input().items(), node.integer("axis"));
}

DEFINE_IMPORT(SequenceMap) {
  const onnx::StoredGraph& body = node.graph("body");
  const Values inputs = node.inputs();
  const size_t count = node.input().items().size();
  std::vector<Values> mapped(body.outputs.size());
  for (size_t i = 0; i < count; ++i) {
    Values arguments;
    for (const Value& x : inputs) {
      require(!x.is_sequence() || x.items().size() == count, "its sequences differ in length");
      arguments.push_back(x.is_sequence() ? x.items()[i] : x);
    }
    const Values results = node.run(body, arguments);
    for (size_t k = 0; k < mapped.size(); ++k) mapped[k].push_back(results[k]);
  }
  Values sequences;
  for (Values& items : mapped) sequences.push_back(new_sequence(std::move(items)));
  return sequences;
}

DEFINE_IMPORT(Optional) {
  node.ignore({"type"});
  return node.optional_input(0);
}

DEFINE_IMPORT(OptionalHasElement) { return scalar(node.optional_input(0) ? 1 : 0, DType::BOOL); }
DEFINE_IMPORT(OptionalGetElement) { return node.input(); }

}  // namespace opfit::importer
