// A list starts with a size of 1 on each dynamic axis of its elements. Setting an element is a SELECT_V2, which
// broadcasts the list to their true shape.
#include "transforms/custom_ops/tensor_lists.hpp"

#include <algorithm>
#include <unordered_map>

#include "ops/inference.hpp"
#include "ops/operators.hpp"
#include "rewrite/builder.hpp"
#include "transforms/patterns.hpp"
#include "transforms/shapes/propagation.hpp"

namespace opfit::transforms {
namespace {

constexpr int highest_list_rank = 5;  // that of SELECT_V2

bool is_list(const Tensor* tensor) { return tensor != nullptr && tensor->dtype() == DType::VARIANT; }

bool is_list_operator(const Node& node) { return node.op == Op::CUSTOM && node.custom->kind.starts_with("TensorList"); }

// The variant tensors that are versions of one list, and what their operators say about it.
struct ListFamily {
  Tensors tensors;
  std::vector<std::pair<size_t, Node*>> operators;  // with their subgraphs
  std::optional<DType> dtype;
  std::optional<Shape> element;  // with dynamic_dim
  std::optional<Dim> count;
  std::string obstacle;

  void note_elements(const Tensor* tensor, int leading_axes) {
    if (dtype.value_or(tensor->dtype()) != tensor->dtype()) obstacle = "its elements differ in type";
    dtype = tensor->dtype();
    // A converter that does not know a shape stores that of a scalar.
    if (!has_known_rank(*tensor) || tensor->rank() < leading_axes) return;
    const Shape whole = open_shape(tensor), shape(whole.begin() + leading_axes, whole.end());
    Shape merged = element.value_or(shape);
    for (int axis = 0; axis < std::min(merged.rank(), shape.rank()); ++axis) {
      if (std::min(merged[axis], shape[axis]) >= 0 && merged[axis] != shape[axis])
        obstacle = "its elements differ in shape";
      merged[axis] = std::max(merged[axis], shape[axis]);
    }
    if (merged.rank() != shape.rank()) obstacle = "its elements differ in rank";
    element = merged;
  }

  void note_count(Dim size) { count = count.value_or(size) == size && size >= 0 ? size : dynamic_dim; }

  void note(const Node& node) {
    ops::check_node(node);
    if (node.is_custom("TensorListReserve")) {
      note_count(node.input(In::count)->is_plain_constant() ? node.input(In::count)->value().integer() : dynamic_dim);
    } else if (node.is_custom("TensorListFromTensor")) {
      note_count(node.input()->rank() > 0 ? open_shape(node.input())[0] : dynamic_dim);
      note_elements(node.input(), 1);
    } else if (node.is_custom("TensorListSetItem")) {
      note_elements(node.input(In::value), 0);
    } else if (!node.is_custom("TensorListLength")) {
      note_elements(node.output(), node.is_custom("TensorListGetItem") ? 0 : 1);
    }
  }

  bool has(std::string_view kind) const {
    return std::ranges::any_of(operators, [&](const auto& entry) { return entry.second->is_custom(kind); });
  }

  // Empty if it can become a tensor.
  std::string why_not_dense() const {
    if (!obstacle.empty()) return obstacle;
    if (!element || !count) return "the shape of its elements is not known";
    if (element->rank() >= highest_list_rank) return cat("its elements have rank ", element->rank());
    if (bit_width(dtype.value_or(DType::VARIANT)) < 8) return "its elements are not numbers";
    const bool may_be_ragged =
        has("TensorListSetItem") && !has("TensorListStack") && std::ranges::count(*element, dynamic_dim) > 0;
    return may_be_ragged ? "its elements may differ in shape" : "";
  }

  Shape dense_shape() const { return element.value_or(Shape()).with_inserted(0, count.value_or(dynamic_dim)); }
};

class ListFinder {
 public:
  explicit ListFinder(PassContext& context) : context_(context) {
    std::deque<Graph>& graphs = context.model.subgraphs;
    for (const Graph& graph : graphs)
      for (const Node& node : graph.nodes()) link_operands(node);
    for (size_t i = 0; i < graphs.size(); ++i) {
      for (Tensor& tensor : graphs[i].tensors())
        if (is_list(&tensor)) note_tensor(&tensor, i);
      for (Node& node : graphs[i].nodes()) note_node(node, i);
    }
  }

  std::deque<ListFamily> families;

 private:
  const Tensor* root_of(const Tensor* tensor) {
    const Tensor* root = tensor;
    while (parents_.contains(root)) root = parents_[root];
    while (tensor != root) tensor = std::exchange(parents_[tensor], root);
    return root;
  }

  void link(std::span<Tensor* const> a, std::span<Tensor* const> b) {
    for (size_t i = 0; i < std::min(a.size(), b.size()); ++i)
      if (is_list(a[i]) && is_list(b[i]))
        if (const Tensor* one = root_of(a[i]), *other = root_of(b[i]); one != other) parents_[one] = other;
  }

  void link_operands(const Node& node) {
    if (node.is_custom("TensorListSetItem") || node.op == Op::WHILE) link(node.inputs(), node.outputs());
    if (!ops::passes_operands_to_callee(node) || node.inputs().empty()) return;
    for (const size_t index : ops::called_subgraphs(node))
      if (index < context_.model.subgraphs.size()) {
        link(std::span(node.inputs()).subspan(node.op == Op::IF ? 1 : 0), context_.model.subgraphs[index].inputs());
        link(node.outputs(), context_.model.subgraphs[index].outputs());
        called_.insert(index);
      }
  }

  ListFamily& family_of(const Tensor* tensor) {
    const auto [entry, is_new] = positions_.try_emplace(root_of(tensor), families.size());
    return is_new ? families.emplace_back() : families[entry->second];
  }

  void note_tensor(Tensor* tensor, size_t subgraph) {
    ListFamily& family = family_of(tensor);
    family.tensors.push_back(tensor);
    if (tensor->is_constant() || (!called_.contains(subgraph) && (tensor->is_input() || tensor->is_exposed())))
      family.obstacle = "it is stored in the model, or is an input or output";
  }

  void note_node(Node& node, size_t subgraph) {
    if (ops::passes_operands_to_callee(node)) return;
    const bool is_known = is_list_operator(node) && !context_.policy.keeps(node);
    ListFamily* own = nullptr;
    for (const Tensors* side : {&node.inputs(), &node.outputs()})
      for (const Tensor* tensor : *side) {
        if (!is_list(tensor)) continue;
        ListFamily& family = family_of(tensor);
        if (!is_known || (own != nullptr && own != &family)) family.obstacle = cat(node.label(), " uses it too");
        own = own != nullptr ? own : &family;
      }
    if (own == nullptr || !is_known) return;
    own->operators.emplace_back(subgraph, &node);
    within([&] { return node.label(); }, [&] { own->note(node); });
  }

  PassContext& context_;
  std::unordered_map<const Tensor*, const Tensor*> parents_;
  std::unordered_map<const Tensor*, size_t> positions_;
  std::unordered_set<size_t> called_;
};

Tensor* list_length(Builder& b, Tensor* list) {
  if (!list->is_dynamic(0)) return b.int32(list->shape()[0]);
  return b.gather(b.make(Op::SHAPE, {list}, {{opt::out_type, DType::INT32}}, DType::INT32), b.int32(0), 0);
}

Tensor* reserved_list(Builder& b, const Node& node) {
  const Tensor* list = node.output();
  Tensors sizes{b.reshape(b.cast(node.input(In::count), DType::INT32), {1})};
  if (list->rank() > 1) sizes.push_back(b.int32s(list->shape().without(0)));
  Tensor* shape = b.concatenate(sizes, 0);
  return b.make(Op::FILL, {shape, b.constant(Array::of_reals({list->dtype()}, {0}))}, {},
                Result(list->dtype()).shaped(open_shape(list)));
}

Tensor* list_with_item(Builder& b, const Node& node) {
  Tensor* list = node.input();
  const Result whole = Result(list->dtype()).shaped(open_shape(node.output()));
  Tensor* item = b.make(Op::EXPAND_DIMS, {node.input(In::value), b.int32(0)}, {},
                        whole.shaped(whole.signature.value_or(Shape()).with(0, 1)));
  const Dim count = open_shape(list)[0];
  if (count == 1) return item;
  Tensor* places = b.make(Op::RANGE, {b.int32(0), list_length(b, list), b.int32(1)}, {}, Result().shaped({count}));
  Tensor* is_chosen = b.make(Op::EQUAL, {places, node.input(In::indices)}, {}, Result(DType::BOOL).shaped({count}));
  return b.make(Op::SELECT_V2, {b.reshape(is_chosen, Shape(list->rank(), 1).with(0, count)), item, list}, {}, whole);
}

void make_dense(PassContext& context, const ListFamily& family) {
  const Shape shape = family.dense_shape();
  for (Tensor* tensor : family.tensors) {
    tensor->type = {family.dtype.value_or(DType::FLOAT32), shape};
    std::ranges::replace(tensor->type.shape, dynamic_dim, Dim{1});
    tensor->set_signature(tensor->shape() == shape ? Shape() : shape);
    tensor->has_rank = true;
    tensor->annotations = nullptr;
  }
  // From the last to the first, so that each operator still reads a tensor of the list's own shape.
  for (auto entry = family.operators.rbegin(); entry != family.operators.rend(); ++entry) {
    const auto [subgraph, node] = *entry;
    if (node->is_detached()) continue;
    const Outcome outcome = context.rewriter(subgraph).attempt(tensor_list_as_tensor(), *node).outcome;
    if (!outcome.applied) fail(node->label(), ": ", outcome.reason, "; leave it with --keep-custom ", node->op_name());
    context.rewriter(subgraph).editor().commit();
  }
}

// A list that is read in a loop can settle the shape of what the loop writes to another.
void resolve_static_lists_first(PassContext& context) {
  constexpr int max_rounds = 8;
  for (int round = 0; round < max_rounds; ++round) {
    bool has_resolved = false;
    for (const ListFinder finder(context); const ListFamily& family : finder.families) {
      if (family.operators.empty() || !family.why_not_dense().empty()) continue;
      if (std::ranges::count(family.dense_shape(), dynamic_dim) > 0) continue;
      make_dense(context, family);
      has_resolved = true;
    }
    if (!has_resolved) return;
    propagate_shapes(context, {});
  }
}

}  // namespace

void resolve_tensor_lists(PassContext& context, bool infers_shapes) {
  const auto has_lists = [](const Graph& graph) { return std::ranges::any_of(graph.nodes(), is_list_operator); };
  if (std::ranges::none_of(context.model.subgraphs, has_lists)) return;
  context.correct_stale_shapes();
  if (infers_shapes) resolve_static_lists_first(context);
  for (const ListFinder finder(context); const ListFamily& family : finder.families) {
    if (family.operators.empty()) continue;
    if (const std::string reason = family.why_not_dense(); !reason.empty())
      context.warn(*family.operators.front().second, cat("its list stays a TensorList: ", reason));
    else
      make_dense(context, family);
  }
  if (infers_shapes) propagate_shapes(context, {});
}

DEFINE_PATTERN(tensor_list_as_tensor,
               "Replaces a TensorList with a tensor, and its operators with FILL, GATHER and SELECT_V2",
               .ops = {Op::CUSTOM}) {
  if (node.is_custom("TensorListReserve")) return b.replace(reserved_list(b, node));
  if (node.is_custom("TensorListSetItem")) return b.replace(list_with_item(b, node));
  if (node.is_custom("TensorListLength")) return b.replace(list_length(b, node.input()));
  Tensor* x = node.input();
  const Result result = Result(x->dtype()).shaped(open_shape(node.output()));
  if (node.is_custom("TensorListGetItem") || node.is_custom("TensorListGather"))
    return b.replace(b.make(Op::GATHER, {x, node.input(In::indices)}, {}, result));
  if (!node.output()->is_exposed() || is_deducible(open_shape(x))) return b.replace(x);
  return b.replace(
      b.make(Op::RESHAPE, {x, b.make(Op::SHAPE, {x}, {{opt::out_type, DType::INT32}}, DType::INT32)}, {}, result));
}

}  // namespace opfit::transforms
