#include "transforms/interface/signatures.hpp"

#include "ir/copy.hpp"
#include "ir/entry_point.hpp"
#include "transforms/simplify/calls.hpp"

namespace opfit::transforms {

Model only_signature(const Model& model, const std::string& key) {
  const Signature* signature = EntryPoint::of(model, key).signature;
  Model part = signature != nullptr ? clone_with_one_signature(model, *signature) : clone(model);
  if (signature == nullptr) part.signatures.clear();
  if (signature != nullptr && signature->subgraph != 0)  // these describe the subgraph that was the first
    std::erase_if(part.metadata, [](const Metadata& entry) {
      return entry.name == "TFLITE_METADATA" || entry.name == "model_control_dependencies";
    });
  for (size_t i = 1; i < part.subgraphs.size(); ++i) part.subgraphs[i].is_callee = true;
  PassContext context(part, {});
  drop_unused_subgraphs(context);
  return part;
}

}  // namespace opfit::transforms
