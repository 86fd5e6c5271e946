#include "transforms/tiling/tiles.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_map>

#include "ops/operators.hpp"

namespace opfit::transforms {
namespace {

using enum NodeAxis::Kind;

class Tiler {
 public:
  Tiler(const Region& region, TileShape shape, const TileLimits& limits, TileWriter& writer)
      : limits_(limits), writer_(writer), count_(shape.count), growth_(shape.growth) {
    std::unordered_map<const Tensor*, size_t> value_of;
    for (const NodeAxis* axis : region) {
      const Node& node = *axis->node;
      Stage& stage = stages_.emplace_back(Stage{axis, values_.size()});
      stage.overlaps = axis->has_implicit_padding() &&  // zeros would change a pooling
                       (!ops::is_layer(node) ||
                        (shape.recomputes && node.output()->shape().elements() < node.input()->shape().elements()));
      for (const Tensor* input : node.inputs()) {
        const auto found = value_of.find(input);
        stage.inputs.push_back(found != value_of.end() ? std::optional(found->second) : std::nullopt);
        if (found != value_of.end()) values_[found->second].readers.push_back(stages_.size() - 1);
      }
      for (Tensor* output : node.outputs()) {
        value_of[output] = values_.size();
        values_.push_back({output, stages_.size() - 1});
      }
    }
    for (Value& value : values_) {
      value.is_result =
          value.tensor->is_exposed() || value.readers.empty() || value.tensor->uses().size() > value.readers.size();
      if (value.is_result) set_result(stages_[value.producer], *value.tensor);
    }
  }

  void run() {
    // The results start late, so that the first tile, which fills all the windows, is no larger than the others.
    const double lag = lag_of_results();
    for (int tile = 1; tile <= count_; ++tile) {
      const std::vector<Dim> ends = ends_for(1 - (1 + lag) * share_after(tile));
      for (size_t i = 0; i < stages_.size(); ++i) {
        if (const Dim end = std::min(ends[i], stages_[i].axis->length); end > stages_[i].done) advance(stages_[i], end);
        for (const std::optional<size_t> input : stages_[i].inputs)
          if (input && values_[*input].readers.back() == i) carry_over(values_[*input], tile == count_);
      }
    }
    for (const Value& value : values_)
      if (value.is_result) writer_.finish(joined(value.pieces));
  }

 private:
  struct Stage {
    const NodeAxis* axis;
    size_t first_value;
    std::vector<std::optional<size_t>> inputs;  // values; nothing for what comes from outside the region
    bool overlaps = false;
    bool has_result = false;
    Dim granule = 1;  // its pieces end at multiples of this
    Dim done = 0;
  };

  struct Value {
    Tensor* tensor;
    size_t producer;
    std::vector<size_t> readers;
    bool is_result = false;
    std::optional<Piece> held;  // the latest rows, for the readers
    std::vector<Piece> pieces;  // of a result
  };

  // The tiles' sizes change linearly.
  double share_after(int tile) const {
    const auto size_of_first = [&](int tiles) {
      return tiles + (growth_ - 1) * tiles * (tiles - 1) / (2 * (count_ - 1));
    };
    return 1 - size_of_first(tile) / size_of_first(count_);
  }

  // Aligned pieces can be computed where the whole will lie.
  void set_result(Stage& stage, const Tensor& result) const {
    const Shape around = result.shape().around(stage.axis->axis);
    const auto alignment = static_cast<Dim>(limits_.alignment);
    const Dim rows = alignment / std::gcd(alignment, around[2] * static_cast<Dim>(element_size(result.dtype())));
    stage.has_result = true;
    if (around[0] == 1 && rows * count_ <= around[1]) stage.granule = std::max(stage.granule, rows);
  }

  // How far each stage must have come for the results to be done up to this share. It is negative before a start.
  std::vector<Dim> ends_for(double share) const {
    std::vector<Dim> ends(stages_.size(), INT32_MIN);
    for (size_t i = stages_.size(); i-- > 0;) {
      const Stage& stage = stages_[i];
      const NodeAxis& axis = *stage.axis;
      Dim& end = ends[i];
      if (stage.has_result) end = std::max<Dim>(end, std::llround(share * static_cast<double>(axis.length)));
      if (end > 0) end = whole_end(stage, end);
      const Span last_row{end - 1, end};
      const Dim needed = (end > 0 ? axis.reads(last_row, stage.overlaps) : axis.needs(last_row)).end;
      for (const std::optional<size_t> input : stage.inputs)
        if (input) ends[values_[*input].producer] = std::max(ends[values_[*input].producer], needed);
    }
    return ends;
  }

  static Dim whole_end(const Stage& stage, Dim end) {
    const NodeAxis& axis = *stage.axis;
    const Dim granule = axis.kind == upsampling ? std::lcm(stage.granule, axis.window.stride) : stage.granule;
    end = ceil_div(end, granule) * granule;
    if (axis.kind == shifting) {  // no piece may be all padding
      end = std::max(end, axis.window.pad_before + 1);
      if (end >= axis.window.pad_before + axis.window.input) end = axis.length;
    }
    return std::min(end, axis.length);
  }

  double lag_of_results() const {
    const std::vector<Dim> ends = ends_for(0);
    double lag = 0;
    for (size_t i = 0; i < ends.size(); ++i)
      lag = std::max(lag, static_cast<double>(ends[i]) / static_cast<double>(stages_[i].axis->length));
    return lag;
  }

  Piece part_of(const Piece& piece, Span part) {
    return part == piece.span ? piece : Piece{piece.tensor, piece.axis, part, writer_.slice(piece, part)};
  }

  Piece joined(std::span<const Piece> parts) {
    if (parts.size() == 1) return parts.front();
    if (parts.size() <= limits_.max_joined)
      return {parts[0].tensor, parts[0].axis, {parts[0].span.begin, parts.back().span.end}, writer_.join(parts)};
    std::vector<Piece> groups;
    for (size_t i = 0; i < parts.size(); i += limits_.max_joined)
      groups.push_back(joined(parts.subspan(i, std::min(limits_.max_joined, parts.size() - i))));
    return joined(groups);
  }

  size_t operand(const Stage& stage, size_t index, Span part) {
    const NodeAxis& node = *stage.axis;
    Tensor* tensor = node.node->inputs()[index];
    const std::optional<int> axis = node.input_axes[index];
    if (!axis) return tensor != nullptr ? writer_.whole(tensor) : TileWriter::omitted;

    const std::optional<size_t> value = stage.inputs[index];
    const Span read = node.reads(part, stage.overlaps);
    const std::optional<Piece> held = value ? values_[*value].held : std::nullopt;
    const Piece piece =
        part_of(held ? *held : Piece{tensor, *axis, {0, tensor->shape()[*axis]}, writer_.whole(tensor)}, read);
    if (!node.has_implicit_padding() || stage.overlaps) return piece.id;

    const auto& [rows, columns] = node.image_window;
    const Span needed = node.needs(part);
    const Shape before = Shape{0, rows.pad_before, columns.pad_before, 0}.with(*axis, read.begin - needed.begin);
    const Shape after = Shape{0, rows.pad_after, columns.pad_after, 0}.with(*axis, needed.end - read.end);
    return before == Shape(4, 0) && after == before ? piece.id : writer_.pad(piece, before, after);
  }

  void advance(Stage& stage, Dim end) {
    const NodeAxis& node = *stage.axis;
    const Span part{std::exchange(stage.done, end), end}, computed = node.computes(part, stage.overlaps);
    std::vector<size_t> inputs;
    for (size_t i = 0; i < stage.inputs.size(); ++i) inputs.push_back(operand(stage, i, part));
    const std::vector<size_t> outputs =
        writer_.compute(node, inputs, computed, node.has_implicit_padding() && !stage.overlaps);
    for (size_t i = 0; i < outputs.size(); ++i) {
      Value& value = values_[stage.first_value + i];
      const Piece piece = part_of({value.tensor, node.axis, computed, outputs[i]}, part);
      if (value.is_result) value.pieces.push_back(piece);
      if (!value.readers.empty()) value.held = value.held ? joined(std::array{*value.held, piece}) : piece;
    }
  }

  // Keeps only the rows that a reader will read again.
  void carry_over(Value& value, bool is_last_tile) {
    if (!value.held) return;
    const Piece held = *value.held;
    Span kept{held.span.end, held.span.end};
    for (const size_t reader : value.readers)
      if (const Stage& stage = stages_[reader]; stage.done < stage.axis->length && !is_last_tile)
        kept.begin = std::min(kept.begin, stage.axis->reads({stage.done, stage.done + 1}, stage.overlaps).begin);
    value.held = kept.size() > 0 ? std::optional(part_of(held, kept)) : std::nullopt;
  }

  const TileLimits& limits_;
  TileWriter& writer_;
  int count_;
  double growth_;
  std::vector<Stage> stages_;
  std::vector<Value> values_;
};

}  // namespace

void write_tiles(const Region& region, TileShape shape, const TileLimits& limits, TileWriter& writer) {
  Tiler(region, shape, limits, writer).run();
}

}  // namespace opfit::transforms
