#include "transforms/simplify/duplicates.hpp"

#include <algorithm>
#include <unordered_map>

#include "ops/operators.hpp"

namespace opfit::transforms {
namespace {

// Keeps the time linear where many candidates share a hash.
constexpr size_t max_candidates = 8;

size_t mixed(size_t hash, size_t value) { return (hash ^ value) * 0x9e3779b97f4a7c15U + (hash >> 29); }

size_t hash_of(const Type& type) {
  size_t hash = mixed(static_cast<size_t>(type.dtype), std::hash<float>()(type.quant.scale()));
  for (const Dim size : type.shape) hash = mixed(hash, size);
  return hash;
}

// Large weights are hashed by their first and last bytes if `reads_any_size`, and otherwise by their address, so that
// they need not be read from disk.
size_t hash_of_constant(const Tensor& tensor, bool reads_any_size) {
  constexpr size_t sample = size_t{4} << 10;
  const std::string_view bytes = tensor.data.text();
  const std::hash<std::string_view> hash;
  if (bytes.size() <= sample) return mixed(hash_of(tensor.type), hash(bytes));
  if (!reads_any_size) return mixed(hash_of(tensor.type), std::hash<const void*>()(bytes.data()));
  return mixed(mixed(hash_of(tensor.type), hash(bytes.substr(0, sample))), hash(bytes.substr(bytes.size() - sample)));
}

bool is_same_constant(const Tensor* a, const Tensor* b) {
  return a->type == b->type && (a->data.data() == b->data.data() || a->data == b->data);
}

// onert misreads a constant that IF or WHILE shares with another operator.
bool is_control_flow(const Use& use) { return use.node->op == Op::IF || use.node->op == Op::WHILE; }

// A target can need an output, or an input of IF or WHILE, to be a copy that nothing else reads.
bool is_deliberate_copy(const Node& node) {
  return (node.op == Op::RESHAPE || node.op == Op::SQUEEZE) && node.outputs().size() == 1 &&
         (node.output()->is_exposed() || std::ranges::any_of(node.output()->uses(), is_control_flow));
}

size_t hash_of_node(const Node& node) {
  auto hash = static_cast<size_t>(node.op);
  for (const Tensor* input : node.inputs()) hash = mixed(hash, input != nullptr ? input->id() + 1 : 0);
  for (const Tensor* output : node.outputs()) hash = mixed(hash, hash_of(output->type));
  return hash;
}

bool is_same_node(const Node* a, const Node* b) {
  return a->op == b->op && a->options == b->options && a->inputs() == b->inputs() && !a->is_detached() &&
         std::ranges::equal(a->outputs(), b->outputs(), {}, &Tensor::type, &Tensor::type);
}

// The earlier item that is the same as this one. If there is none, remembers this one and gives null.
template <class T>
T* find_duplicate(std::vector<T*>& bucket, T* item, bool (*is_same)(const T*, const T*)) {
  for (T* earlier : bucket)
    if (is_same(earlier, item)) return earlier;
  if (bucket.size() < max_candidates) bucket.push_back(item);
  return nullptr;
}

}  // namespace

void share_equal_constants(Editor& editor, const CleanupScope& scope) {
  std::unordered_map<size_t, std::vector<Tensor*>> seen;
  for (Tensor& tensor : editor.graph().tensors()) {
    if (tensor.uses().empty() || !tensor.is_plain_constant() || tensor.is_exposed()) continue;
    if ((!scope.whole_graph && !editor.has_made(tensor)) || std::ranges::any_of(tensor.uses(), is_control_flow))
      continue;
    if (Tensor* duplicate = find_duplicate(seen[hash_of_constant(tensor, scope.optimizes || editor.has_made(tensor))],
                                           &tensor, is_same_constant)) {
      editor.move_uses(&tensor, duplicate);
      editor.sweep({&tensor});
    }
  }
}

void share_new_buffers(PassContext& context) {
  if (context.model.subgraphs.size() == 1) return;
  std::unordered_map<std::string_view, Bytes> known;
  for (size_t i = 0; i < context.model.subgraphs.size(); ++i)
    for (Tensor& tensor : context.model.subgraphs[i].tensors())
      if (context.was_edited(i) && context.rewriter(i).editor().has_made(tensor) && !tensor.is_retired() &&
          tensor.is_constant())
        tensor.data = known.try_emplace(tensor.data.text(), tensor.data).first->second;
}

size_t merge_equal_nodes(Rewriter& rewriter, const CleanupScope& scope) {
  Editor& editor = rewriter.editor();
  std::unordered_map<size_t, std::vector<Node*>> seen;
  size_t merged = 0;
  for (Node* node : node_list(editor.graph())) {
    if (!scope.covers(*node) || node->custom || ops::may_have_effects(*node)) continue;

    const Node* duplicate = find_duplicate(seen[hash_of_node(*node)], node, is_same_node);
    if (duplicate == nullptr || std::ranges::any_of(node->outputs(), &Tensor::is_exposed)) continue;
    if (scope.is_acceptable && (is_deliberate_copy(*node) || is_deliberate_copy(*duplicate))) continue;
    rewriter.record(common_subexpression(), *node, {});
    editor.remove(node);
    for (size_t i = 0; i < node->outputs().size(); ++i) editor.move_uses(node->output(i), duplicate->output(i));
    editor.sweep(node->outputs());
    ++merged;
  }
  return merged;
}

const Pattern& common_subexpression() {
  static const Pattern pattern{.name = "common-subexpression",
                               .summary = "Removes duplicate operators (common subexpression elimination)"};
  return pattern;
}

}  // namespace opfit::transforms
