#include "transforms/tiling/estimate.hpp"

#include <algorithm>
#include <numeric>

#include "memory/liveness.hpp"
#include "ops/operators.hpp"
#include "ops/work.hpp"

namespace opfit::transforms {

using memory::Sharing;

// Writes the tiles as a schedule. Its ids are buffers.
class TileEstimator::Writer final : public TileWriter {
 public:
  Writer(const TileEstimator& graph, size_t end) : graph_(graph), end_(end), schedule_{graph.rules_.arena.alignment} {
    schedule_.steps.emplace_back();
  }

  size_t whole(Tensor* tensor) override {
    if (tensor->is_constant()) return omitted;
    if (const auto known = std::ranges::find(inputs_, tensor, &Input::first); known != inputs_.end())
      return known->second;
    const size_t buffer = inputs_.emplace_back(tensor, schedule_.add_buffer(tensor->type.byte_size())).second;
    input_bytes_ += memory::round_up(schedule_.bytes[buffer], schedule_.alignment);
    if (graph_.last_reads_[tensor->id()] >= end_) read_later_.push_back(buffer);
    return buffer;
  }

  size_t slice(const Piece& source, Span part) override {
    if (source.id == omitted) {
      added_bytes_ += static_cast<double>(graph_.rules_.tensor_record_bytes);
      return omitted;
    }
    const size_t row = schedule_.bytes[source.id] / source.span.size();
    return add(
        {{source.id}, {}, is_outermost(source) ? Sharing::view : Sharing::none, row * (part.begin - source.span.begin)},
        row * part.size(), graph_.slice_bytes_);
  }

  size_t join(std::span<const Piece> parts) override {
    memory::Step step{.sharing = is_outermost(parts[0]) ? Sharing::join : Sharing::none};
    size_t bytes = 0;
    for (const Piece& part : parts) bytes += schedule_.bytes[step.inputs.emplace_back(part.id)];
    return add(std::move(step), bytes, graph_.join_bytes_);
  }

  size_t pad(const Piece& source, const Shape& before, const Shape& after) override {
    if (source.id == omitted) return omitted;
    Shape shape = source.shape();
    for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] += before[axis] + after[axis];
    return add({{source.id}}, shape.elements() * element_size(source.tensor->dtype()), graph_.pad_bytes_);
  }

  std::vector<size_t> compute(const NodeAxis& axis, const std::vector<size_t>& inputs, Span part, bool) override {
    const Node& node = *axis.node;
    const NodeCosts& costs = graph_.costs_[node.output()->id()];
    const double share = static_cast<double>(part.size()) / static_cast<double>(axis.length);
    const bool cuts_weights = axis.input_axes.size() > 1 && axis.input_axes[1].has_value();
    macs_ += share * costs.macs;
    added_bytes_ += static_cast<double>(costs.records.fixed) +
                    (cuts_weights ? share : 1) * static_cast<double>(costs.records.for_channels);

    memory::Step step{.sharing = costs.sharing};
    std::ranges::remove_copy(inputs, std::back_inserter(step.inputs), omitted);
    if (step.inputs.empty()) step.sharing = Sharing::none;
    for (const Tensor* output : node.outputs())
      step.outputs.push_back(schedule_.add_buffer(output->type.byte_size() / axis.length * part.size()));
    std::vector<size_t> outputs = step.outputs;
    if (costs.scratch_bytes > 0)
      step.outputs.push_back(schedule_.add_buffer(costs.scratch_bytes / axis.length * part.size()));
    schedule_.steps.push_back(std::move(step));
    return outputs;
  }

  void finish(const Piece& result) override { read_later_.push_back(result.id); }

  TileEstimate result(size_t first, const Region& region) {
    for (const NodeAxis* axis : region) {
      const NodeCosts& costs = graph_.costs_[axis->node->output()->id()];
      added_bytes_ -= static_cast<double>(costs.records.fixed + costs.records.for_channels);
      macs_ -= costs.macs;
    }
    schedule_.steps.push_back({read_later_});
    return {graph_.bytes_before(first) - input_bytes_ + memory::analyze(schedule_).peak_bytes(),
            static_cast<size_t>(std::max(added_bytes_, 0.0)), macs_ < 1 ? 0 : macs_};
  }

 private:
  using Input = std::pair<const Tensor*, size_t>;

  static bool is_outermost(const Piece& piece) { return piece.tensor->shape().elements(0, piece.axis) == 1; }

  size_t add(memory::Step step, size_t bytes, size_t record_bytes) {
    added_bytes_ += static_cast<double>(record_bytes);
    step.outputs = {schedule_.add_buffer(bytes)};
    return schedule_.steps.emplace_back(std::move(step)).outputs[0];
  }

  const TileEstimator& graph_;
  size_t end_;
  memory::Schedule schedule_;
  std::vector<Input> inputs_;
  std::vector<size_t> read_later_;
  size_t input_bytes_ = 0;
  double added_bytes_ = 0;
  double macs_ = 0;
};

TileEstimator::TileEstimator(const Graph& graph, const TilingRules& rules)
    : rules_(rules),
      costs_(graph.tensors().size()),
      last_reads_(graph.tensors().size()),
      slice_bytes_(rules.record_bytes(Op::SLICE, nullptr).fixed +
                   rules.tensor_record_bytes / 2),  // many share constants
      join_bytes_(rules.record_bytes(Op::CONCATENATION, nullptr).fixed),
      pad_bytes_(rules.record_bytes(Op::PAD, nullptr).fixed) {
  size_t position = 0;
  for (const Node& node : graph.nodes()) {
    for (const Tensors* operands : {&node.inputs(), &node.outputs()})
      for (const Tensor* tensor : *operands)
        if (tensor != nullptr) last_reads_[tensor->id()] = tensor->is_exposed() ? SIZE_MAX : position;
    ++position;
    if (node.outputs().empty()) continue;
    const std::vector<size_t> scratch = rules.arena.scratch(node);
    // A tile of a SLICE or CONCATENATION lies otherwise than the whole.
    const Sharing sharing = rules.arena.shares(node) ? memory::sharing_of(node).sharing : Sharing::none;
    costs_[node.output()->id()] = {rules.record_bytes(node.op, &node), ops::cost_of(node).macs,
                                   std::reduce(scratch.begin(), scratch.end()),
                                   sharing == Sharing::in_place || ops::is_view(node) ? sharing : Sharing::none};
  }

  std::vector<size_t> freed(graph.nodes().size());
  size_t live = 0;
  const auto add = [&](const Tensors& tensors) {
    for (const Tensor* tensor : tensors) {
      const size_t bytes = memory::round_up(rules.arena.tensor_bytes(*tensor), rules.arena.alignment);
      live += bytes;
      if (last_reads_[tensor->id()] < freed.size()) freed[last_reads_[tensor->id()]] += bytes;
    }
  };
  add(graph.inputs());
  for (const Node& node : graph.nodes()) {
    bytes_before_.push_back(live);
    add(node.outputs());
    live -= freed[bytes_before_.size() - 1];
  }
  bytes_before_.push_back(live);
}

TileEstimate TileEstimator::estimate(size_t first, const Region& region, TileShape shape) const {
  Writer writer(*this, first + region.size());
  write_tiles(region, shape, rules_.limits, writer);
  return writer.result(first, region);
}

}  // namespace opfit::transforms
