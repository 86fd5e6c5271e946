#include "transforms/tiling/tiling.hpp"

#include <map>

#include "ops/operators.hpp"
#include "rewrite/builder.hpp"
#include "transforms/builders/quantized.hpp"

namespace opfit::transforms {
namespace {

const Pattern in_tiles{.name = "tile", .summary = "Operators run on a few rows or channels at a time, to save memory"};

// Builds the tiles at the end of the graph. Every tensor takes arena, so equal parameters are one constant.
class GraphWriter final : public TileWriter {
 public:
  explicit GraphWriter(Editor& editor) : editor_(editor), b_(editor) {}

  size_t whole(Tensor* tensor) override { return tensor->id(); }

  size_t slice(const Piece& source, Span part) override {
    Tensor* x = tensor(source.id);
    const Dim begin = part.begin - source.span.begin;
    if (x->is_constant()) return b_.constant(sliced(x->value(), source.axis, begin, part.size()))->id();
    const Shape start = Shape(x->rank(), 0).with(source.axis, begin);
    return made(b_.make(Op::SLICE, {x, parameter(start), parameter(x->shape().with(source.axis, part.size()))}),
                source.tensor);
  }

  size_t join(std::span<const Piece> parts) override {
    Tensors inputs;
    for (const Piece& part : parts) inputs.push_back(tensor(part.id));
    return made(b_.concatenate(inputs, parts[0].axis), parts[0].tensor);
  }

  size_t pad(const Piece& source, const Shape& before, const Shape& after) override {
    Integers paddings;
    for (int axis = 0; axis < before.rank(); ++axis) paddings.insert(paddings.end(), {before[axis], after[axis]});
    return made(b_.make(Op::PAD, {tensor(source.id), parameter(paddings, {before.rank(), 2})}), source.tensor);
  }

  std::vector<size_t> compute(const NodeAxis& axis, const std::vector<size_t>& ids, Span part,
                              bool is_padded) override {
    const Node& node = *axis.node;
    Tensors inputs;
    for (const size_t id : ids) inputs.push_back(id == omitted ? nullptr : tensor(id));
    const Shape shape = node.output()->shape().with(axis.axis, part.size());
    Tensors outputs;
    if (ops::is_view(node)) {
      outputs = {b_.make(Op::RESHAPE, {inputs[0], parameter(shape)}, {{opt::new_shape, Integers(shape)}},
                         Result::like(node.output()))};
    } else {
      set_parameters(axis, part, inputs);
      outputs = b_.remake(node, inputs, is_padded ? Settings{{opt::padding, Padding::VALID}} : Settings{});
    }
    require(outputs[0]->shape() == shape, "a tile of ", node.label(), " has the shape ", outputs[0]->shape(),
            ", expected ", shape);
    origin_ = node.origin.node;
    std::vector<size_t> results;
    for (size_t i = 0; i < outputs.size(); ++i) results.push_back(made(outputs[i], node.output(i)));
    return results;
  }

  void finish(const Piece& result) override { results_.push_back(result); }

  void start(const Node& first) { origin_ = first.origin.node; }

  // Removes the region's nodes, whose results the tiles now write. Returns the new nodes.
  std::vector<Node*> replace(std::span<Node* const> region) {
    for (Node* node : region) editor_.remove(node);
    for (const Piece& result : std::exchange(results_, {})) {
      Tensor* last = tensor(result.id);
      Node* producer = last->producer();
      const size_t output = std::ranges::find(producer->outputs(), last) - producer->outputs().begin();
      editor_.set_output(producer, output, result.tensor);
      editor_.move_uses(last, result.tensor);
    }
    return std::exchange(made_, {});
  }

 private:
  Tensor* tensor(size_t id) { return &editor_.graph().tensors()[id]; }

  Tensor* parameter(const Integers& values) { return parameter(values, {std::ssize(values)}); }

  Tensor* parameter(const Integers& values, const Shape& shape) {
    Tensor*& known = parameters_[{values, shape}];
    return known != nullptr ? known : known = b_.int32s(values, shape);
  }

  // Restates, for the part, the operands that give positions along the axis.
  void set_parameters(const NodeAxis& axis, Span part, Tensors& inputs) {
    const Node& node = *axis.node;
    const auto set = [&](In name, size_t index, const Integers& entries) {
      Tensor*& operand = inputs[node.position(name)];
      Integers values = operand->value().integers();
      std::ranges::copy(entries, std::span(values).subspan(index).begin());
      operand = parameter(values, operand->shape());
    };
    if (node.find_position(In::shape))
      set(In::shape, axis.axis, {part.size()});
    else if (axis.kind == NodeAxis::Kind::upsampling)
      set(In::size, axis.axis - 1, {part.size()});
    for (const In name : ops::find_definition(node)->axes.per_axis) {
      const size_t own = axis.input_axes[node.position(In::data)].value_or(0);
      const Span needed = axis.needs(part), read = axis.reads(part, false);
      if (name == In::paddings) set(name, 2 * own, {read.begin - needed.begin, needed.end - read.end});
      if (name == In::begin) set(name, own, {0});
      if (name == In::size || name == In::end) set(name, own, {part.size()});
    }
  }

  size_t made(Tensor* result, const Tensor* original) {
    result->name.insert(0, short_stem(original->name));
    Node* node = result->producer();
    node->origin = {origin_, in_tiles.name};
    if (made_.empty() || made_.back() != node) made_.push_back(node);
    return result->id();
  }

  Editor& editor_;
  Builder b_;
  std::map<std::pair<Integers, Integers>, Tensor*> parameters_;
  std::vector<Node*> made_;
  std::vector<Piece> results_;
  size_t origin_ = 0;  // of the node that was computed last
};

}  // namespace

void apply_tiling(Rewriter& rewriter, const Tiling& tiling, const TileLimits& limits) {
  Graph& graph = rewriter.graph();
  Editor& editor = rewriter.editor();
  const std::vector<Node*> nodes = node_list(graph);
  GraphWriter writer(editor);
  size_t next = 0;
  for (const auto& [first, axes, shape] : tiling) {
    for (; next < first; ++next) graph.move_to_end(nodes[next]);
    std::vector<NodeAxis> own;
    for (const int axis : axes) own.push_back(tileable_axes(*nodes[next++]).at(axis).value());
    Region region;
    for (const NodeAxis& axis : own) region.push_back(&axis);
    writer.start(*nodes[first]);
    write_tiles(region, shape, limits, writer);
    rewriter.record(in_tiles, *nodes[first], writer.replace(std::span(nodes).subspan(first, axes.size())));
  }
  for (; next < nodes.size(); ++next) graph.move_to_end(nodes[next]);

  Tensors pieces;
  for (Tensor& tensor : graph.tensors())
    if (editor.has_made(tensor) && tensor.producer() != nullptr) pieces.push_back(&tensor);
  editor.sweep(std::move(pieces));  // rows that a SLICE discards
  editor.sweep_unattached();
  editor.commit();
}

}  // namespace opfit::transforms
