#pragma once

#include <functional>
#include <map>
#include <unordered_map>

#include "ir/model.hpp"
#include "rewrite/rewriter.hpp"

namespace opfit {

// Reports show the warnings that share a cause as one line.
struct Warning {
  std::string subject;  // the operator that it is about; empty if it is about the model
  std::string cause;
};

struct PassRecord {
  std::string_view name;
  size_t rewrites = 0;
  size_t operators = 0;  // in the model afterwards
  double milliseconds = 0;
};

// What the quantiser did.
struct QuantizationRecord {
  struct Exception {
    std::string label;
    DType precision = DType::FLOAT32;
    std::string reason;
  };
  // For a device that quantises a float layer itself: symmetric, for 8 bits.
  struct LayerScales {
    std::string name;
    float input = 0;
    float weights = 0;
  };

  std::string mode;
  size_t quantized = 0;   // operators
  bool is_mixed = false;  // some were given more precision for the sake of accuracy
  double low_share = 1;   // of the multiply-accumulates, in the mode's precision
  size_t samples = 0;
  size_t held_out = 0;  // 0 if there are too few samples; the error is then measured on all of them
  size_t skipped_files = 0;
  std::vector<Exception> exceptions;  // the operators that have more precision than the mode
  std::vector<LayerScales> float_layers;
};

// An input or output, as the application must now feed or read it.
struct RetypedPort {
  std::string name;
  bool is_input = false;
  Type type;
};

// An input that the application must feed with an output of the run before.
struct StatePort {
  std::string input;
  std::string output;
  Type type;
  std::string initial;       // the metadata entry that holds its first value; empty if that is zero
  bool is_original = false;  // the input model had it too
};

// The arena of the lowered model, before anything was done about it, and what that then cost.
struct ArenaRecord {
  size_t bytes_before = 0;
  std::vector<size_t> live_bytes_before;  // by operator
  double extra_macs = 0;                  // as shares of what they were
  double extra_values_written = 0;
};

struct Refusal {
  std::string message;
  bool is_too_new = false;  // for the release that was asked for
};

// What the passes did.
struct PassLog {
  std::vector<PassRecord> passes;
  std::vector<Rewrite> rewrites;
  std::vector<Warning> warnings;
  std::optional<QuantizationRecord> quantization;
  std::optional<ArenaRecord> arena;
  std::vector<RetypedPort> retyped_ports;
  std::vector<StatePort> state_ports;
  std::vector<std::pair<std::string, Shape>> fixed_inputs;  // those whose dynamic batch became the stored one
  std::vector<Refusal> refusals;                            // why the model cannot be made as it was asked for
  std::shared_ptr<const Model> before_channels_first;  // still has the inputs of the original, so it can be verified
  bool changed_sizes = false;                          // a fixed size of an input is now another
  bool changed_batch = false;                          // the model now computes a new number of independent samples
};

// Why no lowering made a node fit.
using Obstacles = std::unordered_map<const Node*, std::string>;

// What the passes of one conversion share.
class PassContext {
 public:
  PassContext(Model& converted, Policy allowed) : model(converted), policy(std::move(allowed)) {}

  // The way to edit a subgraph. Stale shapes are corrected before the first edit.
  Rewriter& rewriter(size_t subgraph);
  bool was_edited(size_t subgraph) const { return rewriters_.contains(subgraph); }
  bool was_edited_at_all() const { return !rewriters_.empty(); }

  // Removes the last subgraphs and empties others, so that the rest keep their numbers. The first must stay.
  void drop_subgraphs(const std::vector<bool>& is_dropped);

  // Replaces a subgraph with that of `edited`, which is a clone of the model.
  void take_graph(size_t subgraph, Model edited);

  // Corrects stale shapes now, unless that is done.
  void correct_stale_shapes();

  void warn(std::string cause) { log.warnings.push_back({"", std::move(cause)}); }
  void warn(const Node& node, std::string cause) { log.warnings.push_back({node.label(), std::move(cause)}); }

  Model& model;
  const Policy policy;
  PassLog log;
  Obstacles obstacles;
  bool checks_invariants = false;  // after each pass

 private:
  std::map<size_t, Rewriter> rewriters_;
  bool shapes_are_corrected_ = false;
  std::optional<bool> makes_infinities_;
};

// One named step of a conversion. It must leave a model that runs.
struct Pass {
  std::string_view name;
  std::function<void(PassContext&)> run;
};

// Runs the pass, and logs what it did and how long it took.
void run_pass(const Pass& pass, PassContext& context);

}  // namespace opfit
