#include "targets/tflite_micro/offline_plan.hpp"

#include <algorithm>

#include "transforms/metadata/update.hpp"

namespace opfit::targets::micro {
namespace {

// The entry is a version, a subgraph index that is not read, a count, and that many offsets, all of 32 bits.
constexpr size_t header_words = 3;
constexpr int32_t unplanned = -1;

std::vector<const Tensor*> written_tensors(const Model& model) {
  std::vector<const Tensor*> tensors;
  for (const Graph& graph : model.subgraphs)
    for (const Tensor& tensor : graph.tensors())
      if (!tensor.is_retired()) tensors.push_back(&tensor);
  return tensors;
}

}  // namespace

TensorOffsets read_offline_plan(const Model& model) {
  const auto entry = std::ranges::find(model.metadata.rbegin(), model.metadata.rend(), transforms::offline_plan_entry,
                                       &Metadata::name);
  if (entry == model.metadata.rend()) return {};
  const auto word = [&](size_t index) { return load_integer(DType::INT32, entry->data.data(), index); };
  const std::vector<const Tensor*> tensors = written_tensors(model);
  require(entry->data.size() / sizeof(int32_t) >= header_words + tensors.size() &&
              word(header_words - 1) == std::ssize(tensors),
          "it does not list the model's ", count_of(tensors.size(), "tensor"));
  TensorOffsets offsets;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const int64_t offset = word(header_words + i);
    require(offset >= unplanned, "it puts ", in_quotes(tensors[i]->name), " at offset ", offset);
    if (offset != unplanned) offsets[tensors[i]] = offset;
  }
  return offsets;
}

void write_offline_plan(Model& model, const TensorOffsets& offsets) {
  std::erase_if(model.metadata, [](const Metadata& entry) { return entry.name == transforms::offline_plan_entry; });
  if (offsets.empty()) return;
  const std::vector<const Tensor*> tensors = written_tensors(model);
  std::vector<int32_t> words{0, 0, static_cast<int32_t>(tensors.size())};
  for (const Tensor* tensor : tensors)
    words.push_back(offsets.contains(tensor) ? static_cast<int32_t>(offsets.at(tensor)) : unplanned);
  model.metadata.push_back({std::string(transforms::offline_plan_entry), Bytes::of(std::move(words))});
}

}  // namespace opfit::targets::micro
