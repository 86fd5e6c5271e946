#include "memory/liveness.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace opfit::memory {
namespace {

constexpr size_t none = SIZE_MAX;

// A buffer lies inside at most one other, its host. Within such a tree every byte holds one value at a time.
class Analysis {
 public:
  explicit Analysis(const Schedule& schedule) : schedule_(schedule), buffers_(schedule.bytes.size()) {
    for (size_t i = 0; i < buffers_.size(); ++i) buffers_[i].extent.bytes = schedule.bytes[i];
    for (size_t at = 0; at < schedule.steps.size(); ++at) note_uses(schedule.steps[at], at);
    for (size_t at = 0; at < schedule.steps.size(); ++at) share(schedule.steps[at], at);
  }

  Liveness result() {
    Liveness liveness{.live_bytes = std::vector<size_t>(schedule_.steps.size() + 1)};
    std::vector<size_t> block_of(buffers_.size(), none);
    liveness.buffers.reserve(buffers_.size());
    for (size_t i = 0; i < buffers_.size(); ++i) {
      const size_t root = root_of(i);
      if (block_of[root] == none) {
        block_of[root] = liveness.blocks.size();
        liveness.blocks.emplace_back();
      }
      Extent extent = buffers_[i].extent;
      extent.bytes = round_up(extent.offset + extent.bytes, schedule_.alignment);
      extent.offset -= extent.offset % schedule_.alignment;
      extent.bytes -= extent.offset;
      liveness.blocks[block_of[root]].extents.push_back(extent);
      if (i < schedule_.bytes.size()) liveness.buffers.push_back({block_of[root], extent});
    }
    for (Block& block : liveness.blocks) {
      if (block.extents.size() > 1) block.extents = disjoint(block.extents);
      for (const Extent& extent : block.extents) {
        liveness.live_bytes[extent.first] += extent.bytes;
        if (extent.last < schedule_.steps.size()) liveness.live_bytes[extent.last + 1] -= extent.bytes;
      }
    }
    liveness.live_bytes.pop_back();
    std::partial_sum(liveness.live_bytes.begin(), liveness.live_bytes.end(), liveness.live_bytes.begin());
    return liveness;
  }

 private:
  struct Buffer {
    Extent extent;  // the offset is in the host. A view of the buffer does not count as a use
    size_t host = none;
    size_t last_named = 0;  // by any step; for a root, any buffer of its tree
    bool is_named = false;
    bool is_joined = false;
    bool is_excerpt = false;  // a view of a part
  };

  void note_uses(const Step& step, size_t at) {
    for (const std::vector<size_t>* operands : {&step.inputs, &step.outputs})
      for (const size_t i : *operands) {
        Buffer& buffer = buffers_[i];
        if (!buffer.is_named && operands == &step.outputs) buffer.extent.first = at;
        if (step.sharing != Sharing::view || operands == &step.outputs || i != step.inputs[0]) buffer.extent.last = at;
        buffer.is_named = true;
        buffer.last_named = at;
        buffer.is_joined |= step.sharing == Sharing::join && operands == &step.inputs;
      }
  }

  void share(const Step& step, size_t at) {
    if (step.sharing == Sharing::view) share_view(step, at);
    if (step.sharing == Sharing::join) share_parts(step, at);
    if (step.sharing == Sharing::in_place) share_in_place(step, at);
  }

  // An excerpt that is joined to something else is copied, so that it does not pin its source in place meanwhile.
  void share_view(const Step& step, size_t at) {
    const size_t source = step.inputs[0], view = step.outputs[0], born = buffers_[source].extent.first;
    buffers_[view].is_excerpt = schedule_.bytes[view] < schedule_.bytes[source];
    if (step.offset % schedule_.alignment == 0 && !(buffers_[view].is_excerpt && buffers_[view].is_joined)) {
      buffers_[view].extent.first = born;
      put(view, source, step.offset);
    } else {
      buffers_.push_back({{step.offset, schedule_.bytes[view], born, at}, source});
    }
  }

  void share_parts(const Step& step, size_t at) {
    size_t offset = 0;
    for (const size_t i : step.inputs) {
      const Buffer& part = buffers_[i];
      const bool is_carried_over = part.is_excerpt && offset == 0;  // it is small and waits long, so it fills a gap
      if (part.host == none && !is_carried_over && part.last_named == at && offset % schedule_.alignment == 0)
        put(i, step.outputs[0], offset);
      offset += schedule_.bytes[i];
    }
  }

  void share_in_place(const Step& step, size_t at) {
    const size_t output = step.outputs[0], bytes = schedule_.bytes[output];
    for (const size_t input : step.inputs) {
      const size_t root = root_of(input);
      const auto is_other_part = [&](size_t i) { return root_of(i) == root && schedule_.bytes[i] != bytes; };
      if (schedule_.bytes[root] == bytes && buffers_[root].last_named == at &&
          std::ranges::none_of(step.inputs, is_other_part))
        return put(root, output, 0);
    }
  }

  void put(size_t guest, size_t host, size_t offset) {
    buffers_[guest].host = host;
    buffers_[guest].extent.offset = offset;
    size_t& last = buffers_[root_of(host)].last_named;
    last = std::max(last, buffers_[guest].last_named);
  }

  // Makes the root the buffer's own host.
  size_t root_of(size_t i) {
    size_t root = i, offset = 0;
    for (; buffers_[root].host != none; root = buffers_[root].host) offset += buffers_[root].extent.offset;
    while (i != root) {
      offset -= std::exchange(buffers_[i].extent.offset, offset);
      i = std::exchange(buffers_[i].host, root);
    }
    return root;
  }

  // Each byte is live from the first use of any buffer that holds it to the last.
  static std::vector<Extent> disjoint(const std::vector<Extent>& extents) {
    std::vector<size_t> edges;
    for (const Extent& extent : extents) edges.insert(edges.end(), {extent.offset, extent.offset + extent.bytes});
    std::ranges::sort(edges);
    edges.erase(std::unique(edges.begin(), edges.end()), edges.end());
    std::vector<Extent> parts;
    for (size_t i = 0; i + 1 < edges.size(); ++i) parts.push_back({edges[i], edges[i + 1] - edges[i], none, 0});
    for (const Extent& extent : extents)
      for (auto part = std::ranges::lower_bound(parts, extent.offset, {}, &Extent::offset);
           part != parts.end() && part->offset < extent.offset + extent.bytes; ++part) {
        part->first = std::min(part->first, extent.first);
        part->last = std::max(part->last, extent.last);
      }
    return parts;
  }

  const Schedule& schedule_;
  std::vector<Buffer> buffers_;  // followed by the parts that are read to copy a view
};

}  // namespace

size_t Liveness::peak_bytes() const { return live_bytes.empty() ? 0 : std::ranges::max(live_bytes); }

Liveness analyze(const Schedule& schedule) { return Analysis(schedule).result(); }

}  // namespace opfit::memory
