#include "transforms/patterns.hpp"

namespace opfit::transforms {

// WHILE(x)  ->  WHILE(copy of x)
DEFINE_PATTERN(copy_control_flow_inputs, "Copies each input of IF or WHILE that another operator also reads",
               .ops = {Op::IF, Op::WHILE}) {
  Tensors inputs = node.inputs();
  for (Tensor*& input : inputs) {
    if (input == nullptr || input->is_input() || input->uses().size() == 1) continue;
    if (input->is_plain_constant())
      input = b.constant(input->value());
    else if (input->rank() == 0)
      input = b.make(Op::SQUEEZE, {input});
    else if (is_deducible(open_shape(input)))
      input = b.reshape(input, open_shape(input), {});
    else
      input = b.make(Op::RESHAPE, {input, b.make(Op::SHAPE, {input}, {{opt::out_type, DType::INT32}}, DType::INT32)},
                     {}, Result::like(input).shaped(open_shape(input)));
  }
  if (inputs == node.inputs() || !has_known_input_ranks(node)) return no_match();
  std::vector<Result> results;
  for (const Tensor* output : node.outputs()) results.push_back(Result::like(output).shaped(open_shape(output)));
  return b.replace(b.make_all(node, inputs, results));
}

}  // namespace opfit::transforms
