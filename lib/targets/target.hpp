#pragma once

#include <functional>
#include <map>
#include <optional>

#include "format/onnx/onnx.hpp"
#include "ir/model.hpp"
#include "rewrite/pass.hpp"
#include "rewrite/rewriter.hpp"
#include "targets/costs.hpp"

namespace opfit::targets {

// What a rule found on a node that breaks it, such as "it is 4x4". Nothing if the node follows the rule.
using Finding = std::optional<std::string>;

// What a backend does with a node that breaks a rule, if it does not leave the node to the CPU.
enum class FailureMode : uint8_t { none, wrong_results, fails_to_load };

// A sentence to append, such as ". Otherwise the model does not load"; empty for none.
std::string_view failure_note(FailureMode failure);

// One constraint of a backend. The same value is the check, the user's message and the row in the docs:
//   CONV_2D 'stem': the stride must be at most 3; it is 4x4 [conv-stride]
struct Rule {
  std::string id;
  std::vector<Op> ops;  // empty for every operator
  std::string must;
  std::string remedy;       // what the user can do that `convert` cannot, if anything
  std::string remedy_flag;  // the flag that the remedy advises, such as "input-shape"
  FailureMode failure = FailureMode::none;
  bool is_observed = false;  // on the backend itself, and not only read from its source
  // Called only for valid nodes of operators that the target has.
  std::function<Finding(const Node&)> violation;

  bool applies_to(Op op) const;
  Rule with_remedy(std::string text, std::string flag = {}) && {
    remedy_flag = std::move(flag);
    remedy = std::move(text);
    return std::move(*this);
  }
};

// A constraint on the model as a whole.
struct ModelRule {
  std::string id;
  std::string must;
  bool is_observed = false;
  std::function<Finding(const Model&)> violation;
};

// What an application must provide for a model, on a runtime that allocates nothing itself.
struct Footprint {
  size_t arena_bytes = 0;  // on a 64-bit host
  size_t arena_bytes_32 = 0;
  size_t persistent_bytes = 0;             // the part of the arena that is not tensors or scratch
  std::vector<size_t> live_bytes;          // by operator of the first subgraph
  std::string peak_tensors;                // the largest that are live at the peak, for messages
  std::vector<std::string> registrations;  // the resolver's methods, such as "AddConv2D"
};

// The most bytes that the device has.
struct Budgets {
  static constexpr size_t least = 0;  // as an arena: the least that can be reached

  std::optional<size_t> arena;
  std::optional<size_t> flash;
};

struct Target;

// What needs code about a backend. A target file names it, and the rules of it that apply. Any function may be null.
struct Backend {
  std::vector<Rule> rules;
  std::vector<ModelRule> model_rules;
  std::optional<FileFormat> reads = FileFormat::tflite;

  // Runs after the lowerings, to fix what breaks a rule on the whole model. True if it changed anything.
  bool (*workaround)(Rewriter&) = nullptr;
  // Whether the backend computes the node once, as it loads the model.
  bool (*folds_at_load)(const Node&) = nullptr;
  // For a node that fits: the call in the backend's own terms, such as "even_split3 axis=3".
  std::string (*call)(const Node&) = nullptr;
  // For a node that fits: anything more that the user must know.
  Finding (*note)(const Node&) = nullptr;
  // Whether the backend runs a node that breaks this rule, and computes it wrongly. For where Rule::failure is too
  // coarse.
  bool (*computes_wrongly)(const Node&, std::string_view rule) = nullptr;
  // For a runtime with one arena. `fit_arena` rewrites the graph to meet the target's budget, and `place_tensors`
  // writes a memory plan into the finished model.
  Footprint (*footprint)(const Model&) = nullptr;
  void (*fit_arena)(PassContext&, const Target&) = nullptr;
  void (*place_tensors)(Model&, const Target&) = nullptr;
  // Otherwise, how the user can find what memory the model needs.
  std::string_view memory_advice;
  // Whether no lowering could help the graph, which saves trying them all on every node.
  bool (*skips_legalization)(const Graph&) = nullptr;
};

// What a target file describes; docs/target-files.md gives the keys.
struct Target {
  std::string name;
  std::string product;  // as messages name it, such as "XNNPACK"
  std::string title;
  std::string provenance;  // where the rules come from, and what they were tried on
  std::string source;      // the file's text

  std::optional<FileFormat> reads;  // the only format that the backend loads, if that is known

  // Whether operators that do not fit run on the CPU instead. If not, one of them stops the whole model.
  bool has_fallback = true;
  // Whether the backend takes a dynamic batch to be the stored size.
  bool uses_stored_batch = false;
  FloatFormat float_format;
  Budgets budgets;
  Costs costs;

  // What may run on the CPU at the edge of a model that fits.
  struct Boundary {
    bool indices = true;        // a CAST or RESHAPE that gives indices the type and shape of an output
    bool quantization = false;  // a QUANTIZE of a float input, or a DEQUANTIZE to an output
  } boundary;

  std::vector<Op> operators;
  onnx::Dialect dialect;  // for a backend that reads ONNX
  std::map<Op, std::string> notes;
  std::vector<Rule> rules;
  std::vector<ModelRule> model_rules;
  Backend backend;

  Patterns preferred;  // tried before the other lowerings
  Patterns forbidden;
  Patterns always;  // tried on every node, even if it fits
  // A warning to give when a lowering is used.
  std::vector<std::pair<const Pattern*, std::string>> warnings;

  // Every lowering that the legaliser may use, in the order in which it tries them.
  Patterns lowerings() const;
};

// The operators and rules, in Markdown.
std::string manual_of(const Target& target);

}  // namespace opfit::targets
