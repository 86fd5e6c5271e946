#include "transforms/interface/channels_first.hpp"

#include "ir/copy.hpp"
#include "ops/channels_first.hpp"
#include "rewrite/builder.hpp"
#include "transforms/interface/channels_last.hpp"
#include "transforms/simplify/transposes.hpp"

namespace opfit::transforms {
namespace {

Outcome rewrite_channels_first(const Node& node, Builder& b) {
  const ops::Definition* definition = ops::channels_first_definition(node.op);
  if (definition == nullptr || !has_known_rank(*node.output())) return no_match();
  Tensors inputs = node.inputs();
  Tensor*& image = inputs.at(node.position(In::data));
  image = b.transpose(image, {0, 3, 1, 2});
  const CustomOperator custom{
      .name = node.op_name(), .kind = std::string(ops::channels_first_kind), .equivalent = node.op};
  const Shape shape = open_shape(node.output());
  const Tensors results =
      b.make_all({.op = Op::CUSTOM, .options = node.options, .custom = std::make_shared<CustomOperator>(custom)},
                 inputs, {Result::like(node.output()).shaped({shape[0], shape[3], shape[1], shape[2]})});
  return b.replace(b.transpose(results[0], {0, 2, 3, 1}));
}

const Pattern channels_first{
    .name = "channels-first", .summary = "Runs an image operator channels first", .apply = rewrite_channels_first};

// Without the other optimisations, which could undo a lowering.
void cancel_transposes(Rewriter& rewriter) {
  constexpr int max_rounds = 8;
  const CleanupScope scope{.whole_graph = true};
  clean_up(rewriter, scope);
  for (int round = 0; round < max_rounds && sink_transposes(rewriter, scope); ++round) clean_up(rewriter, scope);
}

}  // namespace

void compute_channels_first(PassContext& context) {
  PassContext unreported(context.model, {});
  for (size_t i = 0; i < context.model.subgraphs.size(); ++i) {
    Rewriter& rewriter = unreported.rewriter(i);
    for (Node* node : node_list(rewriter.graph())) rewriter.attempt(channels_first, *node);
    cancel_transposes(rewriter);
  }
}

void take_channels_first(PassContext& context) {
  context.log.before_channels_first = std::make_shared<Model>(clone(context.model));
  PassContext unreported(context.model, {});
  Rewriter& rewriter = unreported.rewriter(0);
  for (Tensor* port : context.model.main().inputs()) {
    if (port->rank() != 4 || port->is_state_port) continue;
    set_port_layout(rewriter.graph(), port, ImageLayout::nchw);
    context.log.retyped_ports.push_back({port->name, true, port->type.with_shape(open_shape(port))});
  }
  cancel_transposes(rewriter);
}

}  // namespace opfit::transforms
