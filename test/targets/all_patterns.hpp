#pragma once

#include "targets/release_lowerings.hpp"
#include "transforms/custom_ops/tensor_lists.hpp"
#include "transforms/patterns.hpp"
#include "transforms/simplify/calls.hpp"
#include "transforms/simplify/duplicates.hpp"
#include "transforms/simplify/for_quantization.hpp"
#include "transforms/simplify/transposes.hpp"
#include "transforms/state/state.hpp"
#include "transforms/workarounds/dynamic_range.hpp"

namespace opfit::test {

inline Patterns all_patterns() {
  Patterns all{&transforms::common_subexpression(), &transforms::sink_transpose(), &transforms::tensor_list_as_tensor(),
               &transforms::channel_scales_as_mul()};
  for (const Patterns& list :
       {transforms::custom_operator_patterns(), transforms::cleanup_patterns(), transforms::optimizing_patterns(),
        transforms::lowering_patterns(), transforms::inlining_patterns(), transforms::state_patterns(),
        transforms::preparing_patterns(), targets::release_lowerings()})
    all.insert(all.end(), list.begin(), list.end());
  return all;
}

}  // namespace opfit::test
