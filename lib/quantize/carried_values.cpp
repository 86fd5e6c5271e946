#include "quantize/carried_values.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "ir/real_values.hpp"
#include "ops/activation.hpp"
#include "ops/control/variables.hpp"
#include "quantize/disjoint_sets.hpp"
#include "quantize/edits.hpp"
#include "transforms/simplify/cleanup.hpp"

namespace opfit::quantizer {
namespace {

// A place where a carried value is read or written.
struct Place {
  enum class Kind : uint8_t { result, operand, input, output };  // of a node, or of a subgraph

  Kind kind;
  size_t subgraph;
  Node* node;
  size_t index;

  bool is_source() const { return kind == Kind::result || kind == Kind::input; }

  Tensor* tensor(const Model& model) const {
    const Graph& graph = model.subgraphs[subgraph];
    return kind == Kind::result    ? node->output(index)
           : kind == Kind::operand ? node->input(index)
           : kind == Kind::input   ? graph.inputs()[index]
                                   : graph.outputs()[index];
  }
};
using Places = std::vector<Place>;
using enum Place::Kind;

void add_loop(const Model& model, size_t subgraph, Node& loop, std::map<std::string, Places>& carriers) {
  const size_t body = loop.options[opt::body_subgraph_index], condition = loop.options[opt::cond_subgraph_index];
  for (size_t i = 0; i < loop.inputs().size() && i < model.subgraphs.at(body).outputs().size(); ++i) {
    Places& places = carriers[cat("loop ", body, " ", i)];
    if (places.empty())
      places = {{input, body, nullptr, i}, {output, body, nullptr, i}, {input, condition, nullptr, i}};
    places.insert(places.end(), {{operand, subgraph, &loop, i}, {result, subgraph, &loop, i}});
  }
}

// Carriers that hand their value straight to each other are one.
std::vector<Places> find_carriers(Model& model) {
  std::map<std::string, Places> named;
  bool has_unknown_handle = false;
  for (size_t subgraph = 0; subgraph < model.subgraphs.size(); ++subgraph)
    for (Node& node : model.subgraphs[subgraph].nodes()) {
      if (node.op == Op::WHILE) add_loop(model, subgraph, node, named);
      if (node.op != Op::READ_VARIABLE && node.op != Op::ASSIGN_VARIABLE) continue;
      has_unknown_handle |= ops::accessed_variable(node).empty();
      named[ops::accessed_variable(node)].push_back(node.op == Op::READ_VARIABLE
                                                        ? Place{result, subgraph, &node, 0}
                                                        : Place{operand, subgraph, &node, node.position(In::value)});
    }
  std::erase_if(named, [&](const auto& each) { return has_unknown_handle && !each.first.starts_with("loop "); });

  std::vector<Places> carriers;
  DisjointSets sets(named.size());
  std::unordered_map<const Tensor*, size_t> carrier_of;
  for (const auto& [name, places] : named) {
    for (const Place& place : places)
      if (const Tensor* x = place.tensor(model); !x->is_constant())
        sets.unite(carrier_of.try_emplace(x, carriers.size()).first->second, carriers.size());
    carriers.push_back(places);
  }
  for (size_t i = 0; i < carriers.size(); ++i)
    if (const size_t root = sets.find(i); root != i)
      std::ranges::move(std::exchange(carriers[i], {}), std::back_inserter(carriers[root]));
  return carriers;
}

Range range_of(const Type& type) {
  const auto [least, most] = ops::range_of(type.dtype);
  const auto real = [&](int64_t stored) {
    return type.quant.scale() * static_cast<float>(stored - type.quant.zero_point());
  };
  return {real(type.dtype == DType::INT16 ? -most : least), real(most)};
}

// One that covers all that is written. Nothing if an operator computes with the value in float.
std::optional<Type> integer_type_for(const Model& model, const Places& places) {
  const auto count_at = [&](const Tensor* x, auto holds) {
    return std::ranges::count_if(places, [&](const Place& place) { return place.tensor(model) == x && holds(place); });
  };
  std::vector<Type> written, read;
  Range range;
  for (const Place& place : places) {
    const Tensor* x = place.tensor(model);
    const Graph& graph = model.subgraphs[place.subgraph];
    if (x->dtype() != DType::FLOAT32 || (place.kind == output && x->is_constant()) ||
        (place.node == nullptr &&
         std::ranges::count(graph.outputs(), x) > count_at(x, [](const Place& own) { return own.kind == output; })))
      return std::nullopt;
    if (place.is_source()) {
      for (const Use& use : x->uses())
        if (use.node->op == Op::QUANTIZE)
          read.push_back(use.node->output()->type);
        else if (count_at(x, [&](const Place& own) { return own.kind == operand && own.node == use.node; }) == 0)
          return std::nullopt;
    } else if (x->is_plain_constant()) {
      for (const float value : real_values(x->value())) range.include({value, value});
    } else if (x->producer() != nullptr && x->producer()->op == Op::DEQUANTIZE &&
               x->producer()->input()->type.is_quantized()) {
      written.push_back(x->producer()->input()->type);
    } else if (count_at(x, std::mem_fn(&Place::is_source)) == 0 && !x->is_input()) {
      return std::nullopt;
    }
  }
  // What comes from a float input is known only by how it is read.
  written.insert(written.end(), read.begin(), read.end());
  if (written.empty() || !std::isfinite(range.width())) return std::nullopt;
  DType dtype = DType::INT8;
  for (const Type& type : written) {
    range.include(range_of(type));
    if (type.dtype == DType::INT16) dtype = type.dtype;
  }
  const auto covers = [&](const Type& type) {
    return type.dtype == dtype && range_of(type).low <= range.low && range_of(type).high >= range.high;
  };
  const auto widest = std::ranges::find_if(written, covers);
  return Type{dtype, {}, widest != written.end() ? widest->quant : quantization_for(range, dtype)};
}

bool is_taken(const Places& places, const Type& type, const Model& model, const targets::Destination& destination) {
  return std::ranges::all_of(places, [&](const Place& place) {
    if (place.node == nullptr || !destination.takes(*place.node)) return true;
    Tensor& x = *place.tensor(model);
    const Type before = std::exchange(x.type, type.with_shape(x.shape()));
    const bool is_fine = place.node->op == Op::WHILE || destination.takes(*place.node);
    x.type = before;
    return is_fine;
  });
}

// The clean-up then merges each new conversion with the one beside it.
void retype_place(PassContext& context, const Place& place, const Type& type) {
  Editor& editor = context.rewriter(place.subgraph).editor();
  Graph& graph = editor.graph();
  Tensor* x = place.tensor(context.model);
  if (x->dtype() != DType::FLOAT32) return;  // a loop's input that is its output too
  if (place.kind == operand && x->is_constant())
    return editor.set_input(place.node, place.index,
                            add_constant(editor, *x, converted(x->value(), type.dtype, type.quant)));
  Tensor* other = add_tensor_like(editor, *x, type.dtype, type.quant);
  if (place.kind == operand) {
    add_conversion(editor, x, other, *place.node, place.node);
    editor.set_input(place.node, place.index, other);
  } else if (place.kind == result) {
    editor.set_output(place.node, place.index, other);
    add_conversion(editor, other, x, *place.node, graph.next(place.node));
  } else {
    std::swap(x->type, other->type);
    editor.move_uses(x, other);
    Node* producer = x->producer();
    if (producer != nullptr)
      editor.set_output(producer, std::ranges::find(producer->outputs(), x) - producer->outputs().begin(), other);
    if (producer != nullptr)
      add_conversion(editor, other, x, *producer, graph.next(producer));
    else if (other->is_used())
      add_conversion(editor, x, other, graph.nodes().front(), &graph.nodes().front());
  }
}

}  // namespace

Ties ties_in(const Graph& graph, const std::vector<Feedback>& feedback) {
  Ties ties;
  for (const auto& [from, to] : feedback)
    ties.pairs.emplace_back(graph.inputs()[from]->id(), graph.outputs()[to]->id());
  std::map<std::string, size_t> first_ends;
  for (const Node& node : graph.nodes()) {
    if (node.op != Op::READ_VARIABLE && node.op != Op::ASSIGN_VARIABLE) continue;
    const size_t id = (node.op == Op::READ_VARIABLE ? node.output() : node.input(In::value))->id();
    if (!ops::accessed_variable(node).empty())
      ties.pairs.emplace_back(first_ends.try_emplace(ops::accessed_variable(node), id).first->second, id);
  }
  return ties;
}

void quantize_carried_values(PassContext& context, const targets::Destination& destination) {
  std::vector<std::pair<Places, Type>> chosen;
  for (Places& places : find_carriers(context.model))
    if (const auto type = integer_type_for(context.model, places);
        type && is_taken(places, *type, context.model, destination))
      chosen.emplace_back(std::move(places), *type);
  std::set<size_t> edited;
  for (const auto& [places, type] : chosen)
    for (const Place& place : places) {
      retype_place(context, place, type);
      edited.insert(place.subgraph);
    }
  for (const size_t subgraph : edited)
    transforms::clean_up(context.rewriter(subgraph), {.whole_graph = true, .optimizes = true});
}

}  // namespace opfit::quantizer
