#include "transforms/metadata/control_dependencies.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "ops/operators.hpp"

// The entry is a series of varints: the version, the number of subgraphs, and for each its number of edges and their
// ends. The ends are signed, with the sign in the lowest bit.
namespace opfit::transforms {
namespace {

constexpr uint32_t control_dependencies_version = 1;

uint32_t take_varint(std::string_view& rest) {
  uint32_t value = 0;
  for (int shift = 0; shift < 32 && !rest.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(rest.front());
    rest.remove_prefix(1);
    value |= static_cast<uint32_t>(byte & 127) << shift;
    if (byte < 128) return value;
  }
  fail("a number does not end");
}

size_t take_position(std::string_view& rest) {
  const uint32_t value = take_varint(rest);
  require(value % 2 == 0, "a position is negative");
  return value / 2;
}

void put_varint(std::vector<uint8_t>& bytes, size_t value) {
  for (; value >= 128; value >>= 7) bytes.push_back(static_cast<uint8_t>(value | 128));
  bytes.push_back(static_cast<uint8_t>(value));
}

// For each original position, the present positions of what does that operator's work: itself, or its replacements.
std::map<size_t, std::vector<size_t>> positions_by_origin(const Graph& graph) {
  std::map<size_t, std::vector<size_t>> originals, replacements;
  size_t position = 0;
  for (const Node& node : graph.nodes())
    (node.origin.rewrite.empty() ? originals : replacements)[node.origin.node].push_back(position++);
  originals.merge(replacements);
  return originals;
}

class EdgeRenumbering {
 public:
  explicit EdgeRenumbering(const Graph& graph) : positions_(positions_by_origin(graph)) {}

  // All edges into `from` must have been carried already.
  void carry(size_t from, size_t to) {
    const std::optional<size_t> source = last_of(from);
    if (!source) return;
    if (const std::vector<size_t>* targets = ordered_positions(to)) return add(*source, targets->front());
    // What waited for a removed operator now waits for the last of those that it waited for, and that for the others.
    size_t& stand_in = stand_ins_.try_emplace(to, *source).first->second;
    add(std::min(stand_in, *source), std::max(stand_in, *source));
    stand_in = std::max(stand_in, *source);
  }

  // An edge that the present order contradicts is left out.
  void add(size_t from, size_t to) {
    if (from < to) edges_.emplace(from, to);
  }

  ControlEdges edges() const { return {edges_.begin(), edges_.end()}; }

 private:
  // Chains the replacements of one operator, so that an edge need only touch the first or the last.
  const std::vector<size_t>* ordered_positions(size_t original) {
    const auto found = positions_.find(original);
    if (found == positions_.end()) return nullptr;
    const std::vector<size_t>& positions = found->second;
    if (chained_.insert(original).second)
      for (size_t i = 1; i < positions.size(); ++i) add(positions[i - 1], positions[i]);
    return &positions;
  }

  std::optional<size_t> last_of(size_t original) {
    if (const std::vector<size_t>* positions = ordered_positions(original)) return positions->back();
    const auto found = stand_ins_.find(original);
    return found == stand_ins_.end() ? std::nullopt : std::optional(found->second);
  }

  std::map<size_t, std::vector<size_t>> positions_;
  std::map<size_t, size_t> stand_ins_;
  std::set<size_t> chained_;
  std::set<std::pair<size_t, size_t>> edges_;
};

}  // namespace

std::optional<std::vector<ControlEdges>> parse_control_dependencies(const Bytes& entry) {
  std::string_view rest = entry.text();
  std::vector<ControlEdges> subgraphs;
  try {
    if (take_varint(rest) != control_dependencies_version) return std::nullopt;
    for (uint32_t graphs = take_varint(rest); graphs > 0; --graphs) {
      ControlEdges& edges = subgraphs.emplace_back();
      for (uint32_t count = take_varint(rest); count > 0; --count) {
        const size_t from = take_position(rest);
        edges.emplace_back(from, take_position(rest));
      }
    }
  } catch (const Error&) {
    return std::nullopt;
  }
  if (!rest.empty()) return std::nullopt;
  return subgraphs;
}

Bytes serialize_control_dependencies(const std::vector<ControlEdges>& subgraphs) {
  std::vector<uint8_t> bytes;
  put_varint(bytes, control_dependencies_version);
  put_varint(bytes, subgraphs.size());
  for (const ControlEdges& edges : subgraphs) {
    put_varint(bytes, edges.size());
    for (const auto& [from, to] : edges) {
      put_varint(bytes, 2 * from);
      put_varint(bytes, 2 * to);
    }
  }
  return Bytes::of(std::move(bytes));
}

ControlEdges renumbered_edges(ControlEdges edges, const Graph& graph) {
  EdgeRenumbering renumbering(graph);
  std::ranges::sort(edges);
  for (const auto& [from, to] : edges) renumbering.carry(from, to);

  // The file may have left an order to the data flow, which a rewrite can cut. So keep all side effects in order, as
  // LiteRT does for a model without the entry.
  std::optional<size_t> last_effect;
  size_t position = 0;
  for (const Node& node : graph.nodes()) {
    if (ops::may_have_effects(node)) {
      if (last_effect) renumbering.add(*last_effect, position);
      last_effect = position;
    }
    ++position;
  }
  return renumbering.edges();
}

}  // namespace opfit::transforms
