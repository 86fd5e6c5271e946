#include "targets/litert_kernels.hpp"

#include <algorithm>

#include "ops/operators.hpp"
#include "targets/rules.hpp"

namespace opfit::targets {
namespace {

// Our runtime moves elements of any type, and LiteRT's kernels only of some.
bool litert_lacks(Op op, DType dtype) {
  using enum fb::BuiltinOperator;
  const auto is_in = [&](std::initializer_list<DType> dtypes) { return std::ranges::count(dtypes, dtype) > 0; };
  const bool is_rare = is_in({DType::FLOAT64, DType::UINT16, DType::UINT64, DType::COMPLEX64});
  switch (op) {
    case CONCATENATION:
      return is_rare;
    case GATHER:
    case GATHER_ND:
    case PAD:
    case PADV2:
    case REVERSE_V2:
      return is_rare || dtype == DType::UINT32;
    case PACK:
      return is_rare || is_in({DType::FLOAT16, DType::BOOL});
    case UNPACK:
      return is_rare || is_in({DType::UINT32, DType::INT64});
    case SPLIT:
    case SPLIT_V:
      return is_rare || is_in({DType::FLOAT16, DType::UINT32, DType::BOOL});
    case DEPTH_TO_SPACE:
    case SPACE_TO_DEPTH:
      return is_rare || is_in({DType::FLOAT16, DType::INT16, DType::UINT32, DType::BOOL});
    default:
      return op == FLOOR_DIV && dtype == DType::INT64;
  }
}

Finding missing_kernel(const Node& node) {
  if (node.origin.rewrite.empty() || node.inputs().empty()) return std::nullopt;
  const DType dtype = data_of(node)->dtype();
  return finding_when(litert_lacks(node.op, dtype) || !ops::missing_support(node).empty(), "it is on ", dtype);
}

}  // namespace

Rule litert_kernel_rule() {
  return {.id = "litert-kernel",
          .must = "an operator that a rewrite makes must have a kernel for its types in LiteRT",
          .violation = missing_kernel};
}

}  // namespace opfit::targets
