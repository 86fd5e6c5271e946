#pragma once

#include <string>
#include <vector>

#include "ir/graph.hpp"

namespace opfit {

class Builder;

// How closely the new nodes give the results of the old, from best to worst.
enum class Exactness : uint8_t { exact, finite_inputs, within_rounding, approximate };

void append_text(std::string& text, Exactness exactness);

// What a rewrite changes that its exactness does not tell. The summary and the verification go by it.
struct Effects {
  bool is_float_island = false;       // a quantised operator runs in float
  bool drops_input_rounding = false;  // dynamic-range operators no longer round their float inputs as they did
  bool needs_float = false;           // it finds indices by float arithmetic, which quantising would break
  bool is_for_speed = false;          // it makes nothing fit, and is tried only on what stays on the CPU
};

struct Outcome {
  bool applied = false;
  std::string reason;       // why not, for the user; empty if the pattern simply does not concern the node
  bool is_inexact = false;  // it would have applied without --exact
};

inline Outcome no_match() { return {}; }

template <class... Parts>
Outcome decline(const Parts&... parts) {
  return {.reason = cat(parts...)};
}

// A rewrite of one node. It builds the replacement and returns Builder::replace(); whatever it built before declining
// is taken back. The node has passed its definition's checks, if its shapes allow them.
struct Pattern {
  std::string_view name;
  std::string_view summary;  // for the docs and reports
  Exactness exactness = Exactness::exact;
  Effects effects;
  std::vector<Op> ops;  // those that it is offered; with no `custom_kind` either, all
  std::string_view custom_kind;
  bool harms_quantization = false;  // The simplifier skips it before a quantisation.
  Outcome (*apply)(const Node&, Builder&) = nullptr;

  bool is_universal() const { return ops.empty() && custom_kind.empty(); }
  bool concerns(const Node& node) const;
};

using Patterns = std::vector<const Pattern*>;

// Their names, summaries and exactness, as a Markdown table.
std::string table_of(const Patterns& patterns);

// Declines because a size is dynamic. The rewriter adds advice to the message where --input-shape can help.
struct DynamicShapeError : Error {
  using Error::Error;
};

}  // namespace opfit
