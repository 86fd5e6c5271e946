#include "transforms/workarounds/read_outputs.hpp"

#include <algorithm>

#include "ir/retype.hpp"
#include "rewrite/builder.hpp"
#include "rewrite/rewriter.hpp"

namespace opfit::transforms {
namespace {

const Pattern output_copy{.name = "copy-read-output", .summary = "Copies an output that an operator also reads"};

void copy_output(Rewriter& rewriter, Tensor* output) {
  Editor& editor = rewriter.editor();
  Operation copy{.op = Op::SQUEEZE, .options = Options("SqueezeOptions", {}), .origin = {.rewrite = output_copy.name}};
  Tensor* inner = editor.add_tensor(output->name, "inner", {});
  Tensors parameters;
  if (output->rank() > 0) {
    const Shape shape = open_shape(output);
    copy.op = Op::RESHAPE;
    copy.options = Options("ReshapeOptions", {{opt::new_shape, Integers(shape)}});
    parameters.push_back(Builder(editor, output->producer()).int32s(shape));
  }
  Node* made = retype(rewriter.graph(), output, output->type, inner, std::move(copy), parameters);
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
    if (output->dtype() == DType::RESOURCE) continue;
    copy_output(rewriter, output);
    changed = true;
  }
  rewriter.editor().commit();
  return changed;
}

}  // namespace opfit::transforms
