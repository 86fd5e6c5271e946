#include <cctype>
#include <set>

#include "targets/tflite_micro/arena_plan.hpp"
#include "targets/tflite_micro/custom_kernels.hpp"
#include "targets/tflite_micro/tflite_micro.hpp"

namespace opfit::targets::micro {
namespace {

// "CONV_2D" gives "AddConv2D".
std::string registration_of(const Node& node) {
  static const std::map<Op, std::string_view> irregular{
      {Op::BATCH_MATMUL, "BatchMatMul"},
      {Op::CUMSUM, "CumSum"},
      {Op::PADV2, "PadV2"},
      {Op::UNIDIRECTIONAL_SEQUENCE_LSTM, "UnidirectionalSequenceLSTM"}};
  if (node.op == Op::CUSTOM) return custom_registration(node);
  if (irregular.contains(node.op)) return cat("Add", irregular.at(node.op));
  std::string name = "Add";
  char before = '_';
  for (const char letter : cat(node.op)) {
    if (letter != '_') name += std::isupper(before) != 0 ? static_cast<char>(std::tolower(letter)) : letter;
    before = letter;
  }
  return name;
}

std::string describe_peak(const memory::ModelSchedule& run, const memory::Liveness& liveness) {
  constexpr size_t shown = 4;
  const size_t step = std::ranges::max_element(liveness.live_bytes) - liveness.live_bytes.begin();
  // Of the tensors that share memory, the largest stands for all.
  std::map<size_t, std::pair<size_t, const Tensor*>> by_block;
  for (size_t i = 0; i < run.tensors.size(); ++i)
    if (const auto& [block, extent] = liveness.buffers[i];
        extent.first <= step && step <= extent.last && extent.bytes > by_block[block].first)
      by_block[block] = {extent.bytes, run.tensors[i]};
  std::vector<std::pair<size_t, const Tensor*>> live;
  for (const auto& [block, largest] : by_block)
    if (largest.second != nullptr) live.push_back(largest);
  std::ranges::stable_sort(live, std::greater(), [](const auto& each) { return each.first; });
  std::vector<std::string> parts;
  for (const auto& [bytes, tensor] : std::span(live).first(std::min(shown, live.size())))
    parts.push_back(cat(in_quotes(tensor->name), " (", tensor->type, ", ", bytes, " bytes)"));
  return cat(join(parts), live.size() > shown ? cat(" and ", live.size() - shown, " more") : "");
}

}  // namespace

Footprint footprint_of(const Model& model) {
  std::set<std::string> registrations;
  for (const Graph& graph : model.subgraphs)
    for (const Node& node : graph.nodes()) registrations.insert(registration_of(node));
  const TensorOffsets offline = read_offline_plan(model);
  memory::ArenaRules rules = sharing_rules();
  if (offline.empty()) rules.shares = nullptr;
  const memory::ModelSchedule run(model, rules);
  const memory::Liveness liveness = memory::analyze(run.schedule);
  const ArenaPlan plan = plan_arena(model, offline);
  return {.arena_bytes = plan.bytes(),
          .arena_bytes_32 = plan_arena(model, offline, Width::bits_32).bytes(),
          .persistent_bytes = plan.loading.persistent,
          .live_bytes = run.by_node(liveness.live_bytes),
          .peak_tensors = describe_peak(run, liveness),
          .registrations = {registrations.begin(), registrations.end()}};
}

}  // namespace opfit::targets::micro
