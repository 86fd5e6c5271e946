#include "targets/runtime_release.hpp"

#include "targets/fit.hpp"
#include "targets/passes.hpp"
#include "targets/rules.hpp"
#include "targets/target_file.hpp"
#include "transforms/metadata/operator_releases.hpp"
#include "transforms/metadata/runtime_version.hpp"
#include "transforms/patterns.hpp"

namespace opfit::targets {
namespace {

using transforms::release_numbers;

// Kernels gained these without a new version. They were seen to fail or be wrong in 2.14, and are avoided for any
// release.
constexpr std::string_view unversioned_gaps = R"toml(
format = 1
fallback = false
checks = ["depth-multiplier"]

[[rules]]
id = "runtime-types"
operators = [
  "BATCH_TO_SPACE_ND", "CONCATENATION", "DYNAMIC_UPDATE_SLICE", "FILL", "GATHER", "GATHER_ND", "MIRROR_PAD", "PAD",
  "PADV2", "REVERSE_V2", "SELECT", "SELECT_V2", "SLICE", "SPACE_TO_BATCH_ND", "SPLIT", "STRIDED_SLICE", "TILE", "TRANSPOSE",
]
not_result_types = ["float16", "float64", "complex64", "uint16", "uint32", "uint64"]

[[rules]]
id = "runtime-types"
operators = ["BATCH_TO_SPACE_ND", "MIRROR_PAD", "SPACE_TO_BATCH_ND"]
not_types = ["bool"]

[[rules]]
id = "runtime-types"
operators = ["DIV", "EMBEDDING_LOOKUP", "GELU", "GREATER", "LESS_EQUAL", "PRELU", "REDUCE_PROD", "SUM", "TILE"]
not_types = ["int16"]

[[rules]]
id = "runtime-types"
operators = ["DIV", "REDUCE_PROD"]
not_types = ["int8"]

[[rules]]
id = "runtime-types"
operators = ["DYNAMIC_UPDATE_SLICE", "FILL"]
not_result_types = ["uint8"]

[[rules]]
id = "runtime-types"
operators = ["EMBEDDING_LOOKUP"]
not_result_types = ["int32"]

[[rules]]
id = "runtime-types"
operators = ["SPLIT"]
not_types = ["int64"]

[[rules]]
id = "runtime-types"
operators = ["QUANTIZE"]
for_types = ["int8", "uint8"]
not_result_types = ["int16"]

[[rules]]
id = "runtime-types"
operators = ["BATCH_MATMUL"]
type_combinations = ["float32*float32", "int8*int8", "int16*int16"]

[[rules]]
id = "runtime-types"
operators = ["TRANSPOSE_CONV"]
for_types = ["float32"]
type_combinations = ["float32*float32"]

[[rules]]
id = "packed-weights"
operators = ["CONV_2D", "DEPTHWISE_CONV_2D", "EMBEDDING_LOOKUP", "FULLY_CONNECTED"]
not_tensor_types = ["int2", "int4"]

[[rules]]
id = "bias"
operators = ["DEPTHWISE_CONV_2D"]
inputs = 3

[[rules]]
id = "rank"
operators = ["MUL"]
for_types = ["int32", "uint32", "int64"]
max_rank = 4
)toml";

Finding newer_operator(const Node& node, const std::string& release) {
  if (node.op == Op::CUSTOM) return std::nullopt;
  const int version = std::max(node.version, ops::find_definition(node) != nullptr ? ops::version_for(node) : 1);
  const std::string_view first = transforms::first_release_with(node.op, version);
  if (first.empty()) return "no release of TensorFlow Lite declares it";
  return finding_when(release_numbers(first) > release_numbers(release), "version ", version, " came in ", first);
}

// FULLY_CONNECTED(float x, int8 weights by channel)  ->  CONV_2D, with each row as an image so that it keeps its own
// scale
rewrite::Outcome rewrite_dynamic_range_product(const Node& node, rewrite::Builder& b) {
  Tensor *x = node.input(), *weights = node.input(1), *bias = node.optional_input(2);
  if (x->dtype() != DType::FLOAT32 || weights->dtype() != DType::INT8 || !weights->is_plain_constant())
    return rewrite::no_match();
  const Dim units = weights->shape()[0], depth = weights->shape()[1];
  Tensor* filter = b.constant({weights->type.with_shape({units, 1, 1, depth}), weights->data});
  const Dim rows = has_known_shape(*x) ? x->shape().elements() / depth : dynamic_dim;
  if (bias == nullptr) bias = b.floats(std::vector<float>(units), {units});
  Tensor* y = b.make(Op::CONV_2D, {b.reshape(x, {rows, 1, 1, depth}), filter, bias},
                     {{"padding", Padding::VALID},
                      {"stride_h", 1},
                      {"stride_w", 1},
                      {"fused_activation_function", node.options.activation()}});
  return b.replace(b.reshape(y, open_shape(node.output())));
}

const rewrite::Pattern dynamic_range_as_conv{.name = "dynamic-range-as-conv",
                                             .summary = "Replaces a dynamic-range FULLY_CONNECTED with a 1x1 CONV_2D",
                                             .exactness = rewrite::Exactness::approximate,
                                             .effects = {.drops_input_rounding = true},
                                             .ops = {Op::FULLY_CONNECTED},
                                             .apply = rewrite_dynamic_range_product};

Target release_target(const std::string& release) {
  Target target = parse_target(unversioned_gaps, release);
  target.product = cat("TensorFlow Lite ", release);
  target.rules.push_back(
      {.id = "one-axis", .ops = {Op::REVERSE_V2}, .must = "there must be one axis", .violation = [](const Node& node) {
         return finding_when(node.input(1)->shape().elements() != 1, "the axes are ", node.input(1)->type);
       }});
  target.operators.assign(std::begin(fb::EnumValuesBuiltinOperator()), std::end(fb::EnumValuesBuiltinOperator()));
  target.rules.push_back({.id = "runtime-version",
                          .must = cat(target.product, " must have the operator"),
                          .violation = [release](const Node& node) { return newer_operator(node, release); }});
  target.preferred = {&transforms::lowest_version(), &dynamic_range_as_conv};
  return target;
}

}  // namespace

rewrite::Pass fit_runtime_release(const std::string& release) {
  return {"fit-runtime-version", [release](rewrite::PassContext& context) {
            const Target target = release_target(release);
            legalize(target).run(context);
            for (const Graph& graph : context.model.subgraphs)
              for (const Node& node : graph.nodes())
                for (const Violation& violation : violations_of(node, target))
                  if (violation.rule != "valid")
                    context.log.refusals.push_back(
                        cat(node.label(), " is too new for ", target.product, ": ",
                            violation.rule == "runtime-version" ? violation.found : cat(violation),
                            context.obstacles.contains(&node) ? cat(". Tried: ", context.obstacles[&node]) : ""));
          }};
}

}  // namespace opfit::targets
