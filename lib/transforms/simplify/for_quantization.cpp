#include "transforms/simplify/for_quantization.hpp"

#include "ops/window.hpp"
#include "transforms/patterns.hpp"
#include "transforms/simplify/duplicates.hpp"
#include "transforms/simplify/matching.hpp"

namespace opfit::transforms {
namespace {

// A pooling must keep its input's scale, whereas MEAN may have a finer one.
DEFINE_PATTERN(global_pool_as_mean, "Replaces an average pooling of the whole image with MEAN",
               .ops = {Op::AVERAGE_POOL_2D}) {
  const Tensor* x = node.input();
  if (!has_known_shape(*x) || node.options.activation() != Activation::NONE) return no_match();
  const ops::Window window = ops::Window::of_pool(x->shape(), node.options);
  if (window.is_padded() || window.rows.size != window.rows.input || window.columns.size != window.columns.input)
    return no_match();
  return b.replace(b.make(Op::MEAN, {node.input(), b.int32s({1, 2})}, {{opt::keep_dims, true}}));
}

// Unlike MUL's constant, a filter can have a scale for each channel, and a following ADD folds into its bias.
DEFINE_PATTERN(scale_as_depthwise, "Replaces MUL by a constant for each channel with a 1x1 DEPTHWISE_CONV_2D",
               .exactness = Exactness::finite_inputs, .ops = {Op::MUL}) {
  const size_t stored = is_float_constant(node.input(In::lhs)) ? 0 : 1;
  Tensor *x = node.input(1 - stored), *factors = node.input(stored);
  if (!is_float_constant(factors) || x->rank() != 4 || x->is_dynamic(3) || factors->rank() == 0) return no_match();
  const Dim channels = x->shape()[3];
  if (channels == 1 || factors->shape().elements() != channels || factors->shape().back() != channels)
    return no_match();
  const Tensors inputs{x, b.reshape(factors, {1, 1, 1, channels}), b.floats(std::vector<float>(channels), {channels})};
  return replace_if_same_rank(node, b,
                              b.make(Op::DEPTHWISE_CONV_2D, inputs,
                                     {{opt::padding, Padding::VALID},
                                      {opt::stride_h, 1},
                                      {opt::stride_w, 1},
                                      {opt::depth_multiplier, 1},
                                      {opt::fused_activation_function, node.options.activation()}}));
}

void apply_to_float_nodes(Rewriter& rewriter, const Patterns& patterns) {
  for (Node* node : node_list(rewriter.graph())) {
    if (node->is_detached() || node->outputs().empty() || node->output()->dtype() != DType::FLOAT32) continue;
    if (node->op != Op::SQUARED_DIFFERENCE) rewriter.attempt(patterns, *node);
    rewriter.editor().commit();
  }
  clean_up(rewriter, {.whole_graph = true, .optimizes = true, .precedes_quantization = true});
}

}  // namespace

const Patterns& preparing_patterns() {
  static const Patterns patterns{&global_pool_as_mean(), &scale_as_depthwise()};
  return patterns;
}

void prepare_for_quantization(PassContext& context, bool quantizes_activations) {
  for (size_t i = 0; i < context.model.subgraphs.size(); ++i)
    apply_to_float_nodes(context.rewriter(i), {&expand_weights(), &dequantize_weights()});
  share_new_buffers(context);
  if (!quantizes_activations) return;
  apply_to_float_nodes(context.rewriter(context.model.main_index()),
                       {&neg_as_mul(), &div_as_mul(), &square_as_mul(), &add_n_as_adds(), &pow_as_products()});
  apply_to_float_nodes(context.rewriter(context.model.main_index()), preparing_patterns());
}

}  // namespace opfit::transforms
