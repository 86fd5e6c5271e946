#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>

#include "kernels/cpu/isa.hpp"
#include "kernels/quantization/fixed_point.hpp"
#include "ops/call.hpp"

namespace opfit::kernels {
class ThreadPool;
struct BlockwiseWeights;
struct Epilogue;
struct Panels;
}  // namespace opfit::kernels

namespace opfit::ops {

// A prepared node, ready to run. Where shapes are static it allocates nothing.
using Step = std::function<void()>;
// Does a step's work for `count` items from `first` on.
using Part = std::function<void(size_t first, size_t count)>;

struct RunSettings {
  kernels::Isa isa = kernels::best_isa();
  kernels::Rounding rounding = kernels::Rounding::away_from_zero;
  int threads = 1;
  bool fuses = true;                      // fuses operators and overwrites tensors, which hides those from observers
  bool rounds_inputs = true;              // if not, dynamic-range operators multiply their float inputs as they are
  size_t memory_limit = size_t{8} << 30;  // for all the tensors of a model together
  size_t loop_limit = 1'000'000;          // for all the loop iterations and subgraph calls of one run together
  std::optional<double> work_limit;       // for one run, as work.hpp counts; without one, default_work_limit
};

// A subgraph that an operator can run.
class Subroutine {
 public:
  virtual ~Subroutine() = default;
  virtual const Graph& graph() const = 0;
  // The arguments are copied, and must not be the results of the previous call. Those stay valid until the next one.
  virtual std::span<const Operand* const> call(std::span<const Operand* const> arguments) = 0;
};

// State that persists between runs of a model, shared by all its subgraphs.
struct ModelState {
  struct Variable {
    std::optional<Type> type;  // none until it is assigned
    std::vector<std::byte> data;
  };
  std::vector<Variable> variables;                  // a RESOURCE tensor holds an int32 index into this
  std::map<std::string, int32_t> variable_indices;  // by name
  std::set<int64_t> subgraphs_called_once;
  // Packed weights, for all signatures and shapes. A key starts with the addresses of the constants in the model.
  using WeightKey = std::tuple<const void*, const void*, std::string>;
  std::map<WeightKey, std::shared_ptr<kernels::Panels>> panels;
  std::map<WeightKey, std::shared_ptr<const kernels::BlockwiseWeights>> blockwise_weights;
};

// What the runtime offers an operator. It outlives the step, which may keep a reference to it.
class Planner {
 public:
  virtual ~Planner() = default;

  virtual const RunSettings& settings() const = 0;
  virtual kernels::ThreadPool& threads() = 0;
  virtual ModelState& state() = 0;
  virtual Subroutine& subroutine(int64_t subgraph) = 0;

  // Scratch memory that only this step uses while it runs, aligned to 64 bytes.
  virtual const Operand& scratch(size_t bytes) = 0;
  // Counts memory that a kernel is about to allocate against the memory limit, for as long as the step lives.
  virtual void hold(size_t bytes) = 0;
  // For steps that visit their elements many times, other than in multiply-accumulates: the visits in one run.
  virtual void add_work(double visits) = 0;
  // For steps of operators that have no `infer`: sets an output's shape and allocates it.
  virtual void resize(Operand& output, const Shape& shape) = 0;
  // For an elementwise step that can also run on any range of its output, even in place.
  virtual void offer_parts(Part part) = 0;
  // For a step that will run the elementwise steps after it, on its output. The epilogue is set later, if at all.
  virtual const kernels::Epilogue& take_epilogue() = 0;
  // For profiles: the kernel that was chosen, and the multiply-accumulates in one run.
  virtual void describe(std::string kernel, int64_t macs = 0) = 0;

  kernels::Isa isa() const { return settings().isa; }
};

}  // namespace opfit::ops
