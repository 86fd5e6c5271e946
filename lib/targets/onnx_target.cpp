#include "targets/onnx_target.hpp"

#include "targets/rules.hpp"
#include "transforms/patterns.hpp"

namespace opfit::targets {

Rule onnx_rule(onnx::Dialect dialect) {
  return {.id = "onnx",
          .must = dialect.operators.empty() ? "it must have a mapping to ONNX"
                                            : "it must map to ONNX operators that the backend has",
          .violation = [dialect = std::move(dialect)](const Node& node) -> Finding {
            // Parsers want weights that are plain constants.
            const bool expands =
                node.op == Op::DEQUANTIZE && node.input()->is_constant() && node.input()->dtype() == DType::FLOAT16;
            return expands ? "it expands weights" : onnx::why_unsupported(node, dialect);
          }};
}

std::shared_ptr<const Target> onnx_target(int opset) {
  Target target{.name = "onnx", .product = "ONNX", .has_fallback = false};
  target.operators = onnx::mapped_operators();
  target.rules = {onnx_rule({opset})};
  return std::make_shared<Target>(std::move(target));
}

}  // namespace opfit::targets
