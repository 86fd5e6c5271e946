#pragma once

#include "ir/model.hpp"

namespace opfit {

// A subgraph that users call, with the signature that names its inputs and outputs, if any does.
struct EntryPoint {
  size_t subgraph = 0;
  const Graph* graph = nullptr;
  const Signature* signature = nullptr;

  // With no key, the main subgraph. An unknown key is an Error that lists the known ones.
  static EntryPoint of(const Model& model, const std::string& signature_key = {});

  // The input with this tensor name, signature name or position ("0", "arr_0"), tried in that order.
  size_t input_named(std::string_view key) const;
  // The tensor with this name, signature name or index, tried in that order. The Error suggests the nearest names.
  Tensor* tensor_named(const std::string& key) const;
  // The signature's name for an input or output; empty if it has none.
  std::string alias_of(const Tensor* tensor) const;
};

// The main subgraph, then every other that an application can run.
std::vector<EntryPoint> entry_points(const Model& model);

// Whether a run can depend on earlier ones.
bool has_state(const Model& model);

// Whether the node reads or writes a variable of either kind.
bool keeps_state(const Node& node);

// Whether --input-shape has anything to fix.
inline bool has_dynamic_inputs(const Model& model) {
  return !std::ranges::all_of(model.main().inputs(), &Tensor::is_static);
}

// A clause to end a message about a dynamic shape; empty if the flag cannot help.
inline std::string_view input_shape_advice(const Model& model) {
  return has_dynamic_inputs(model) ? "; fix the inputs' shapes with --input-shape" : "";
}

inline constexpr std::string_view state_advice =
    "use --state ports to make the state inputs and outputs, or --state reset to start each run afresh";

}  // namespace opfit
