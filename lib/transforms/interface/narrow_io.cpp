#include "transforms/interface/narrow_io.hpp"

#include <algorithm>
#include <utility>

namespace opfit::transforms {
namespace {

const Pattern io_int32{.name = "io-int32", .summary = "An int64 input or output becomes int32"};

// The tensor becomes int32, and a new int64 one takes its place inside the graph.
void narrow(Rewriter& rewriter, Tensor* outer) {
  Editor& editor = rewriter.editor();
  Graph& graph = rewriter.graph();
  Tensor* inner = editor.add_tensor(outer->name, "int64", outer->type, std::exchange(outer->data, {}));
  inner->signature = outer->signature;
  editor.move_uses(outer, inner);
  outer->type.dtype = DType::INT32;

  Node* producer = outer->producer();
  if (producer != nullptr)
    editor.set_output(producer, std::ranges::find(producer->outputs(), outer) - producer->outputs().begin(), inner);
  const auto [from, to] = outer->is_input() ? std::pair(outer, inner) : std::pair(inner, outer);
  Node* first = graph.nodes().empty() ? nullptr : &graph.nodes().front();
  const Node* neighbour = producer != nullptr ? producer : inner->uses().empty() ? nullptr : inner->uses()[0].node;
  Node* cast = editor.add_node(
      {.op = Op::CAST,
       .options = Options("CastOptions", {{"in_data_type", from->dtype()}, {"out_data_type", to->dtype()}}),
       .origin = {neighbour != nullptr ? neighbour->origin.node : 0, io_int32.name}},
      {from}, {to}, producer != nullptr ? graph.next(producer) : first);
  rewriter.record(io_int32, *cast, {cast});
  editor.sweep({inner});
}

}  // namespace

void narrow_inputs_and_outputs(Rewriter& rewriter) {
  for (const Tensors& side : {rewriter.graph().inputs(), rewriter.graph().outputs()})
    for (Tensor* tensor : side)
      if (tensor->dtype() == DType::INT64) narrow(rewriter, tensor);
  rewriter.editor().commit();
}

}  // namespace opfit::transforms
