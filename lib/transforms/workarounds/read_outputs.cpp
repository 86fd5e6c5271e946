#include "transforms/workarounds/read_outputs.hpp"

#include <algorithm>

#include "transforms/engine.hpp"

namespace opfit::transforms {
namespace {

const Pattern output_copy{.name = "copy-read-output",
                          .summary = "An output that an operator also reads becomes a copy"};

void copy_output(Rewriter& rewriter, Tensor* output) {
  Editor& editor = rewriter.editor();
  Node* producer = output->producer();
  Tensor* inner = editor.add_tensor(output->name, "inner", output->type);
  inner->signature = output->signature;
  editor.move_uses(output, inner);
  editor.set_output(producer, std::ranges::find(producer->outputs(), output) - producer->outputs().begin(), inner);

  Operation copy{
      .op = Op::SQUEEZE, .options = Options("SqueezeOptions", {}), .origin = {producer->origin.node, output_copy.name}};
  Tensors inputs{inner};
  if (output->rank() > 0) {
    const Shape shape = open_shape(output);
    copy.op = Op::RESHAPE;
    copy.options = Options("ReshapeOptions", {{"new_shape", Integers(shape)}});
    inputs.push_back(Builder(editor, producer).int32s(shape));
  }
  Node* made = editor.add_node(std::move(copy), inputs, {output}, rewriter.graph().next(producer));
  rewriter.record(output_copy, *made, {made});
}

}  // namespace

bool is_read_output(const Tensor& tensor) {
  return tensor.is_exposed() && tensor.producer() != nullptr && !tensor.uses().empty();
}

bool copy_read_outputs(Rewriter& rewriter) {
  bool changed = false;
  for (Tensor* output : rewriter.graph().outputs()) {
    if (!is_read_output(*output) || !has_known_rank(*output) || !is_deducible(open_shape(output))) continue;
    copy_output(rewriter, output);
    changed = true;
  }
  rewriter.editor().commit();
  return changed;
}

}  // namespace opfit::transforms
