#pragma once

#include <map>

#include "ir/model.hpp"
#include "ops/planner.hpp"
#include "runtime/observer.hpp"

namespace opfit::runtime {

using ops::RunSettings;

struct Context;
class Program;

// Runs one subgraph of a model, which must outlive it. Variables keep their values from run to run.
class Interpreter {
 public:
  // A model that needs anything the runtime lacks is an Error that lists all of it.
  Interpreter(const Model& model, const RunSettings& settings, size_t subgraph);
  explicit Interpreter(const Model& model, const RunSettings& settings = {})
      : Interpreter(model, settings, model.main_index()) {}
  ~Interpreter();

  // Switches to another subgraph, which shares the variables.
  void select(size_t subgraph);

  // Plans for the inputs' shapes if they are new. Inputs stay set through any number of runs.
  void set_inputs(const std::vector<Array>& inputs);
  void invoke(const Observer& observer = {});
  std::vector<Array> outputs() const;

  // All three in turn.
  std::vector<Array> run(const std::vector<Array>& inputs, const Observer& observer = {});

  // From now on each run's output is the next run's input, and the functions above leave both out. One that is updated
  // in place, as a KV cache is, is never copied. It is for the selected subgraph alone, and has the input's type.
  void feed_back(size_t output, size_t input, Array first_value);

  void observe_calls(CallObserver observer);
  size_t arena_size() const;

 private:
  struct Feedback {
    size_t output;
    Array value;  // It may be a view of the program's input.
  };

  std::map<size_t, Feedback> feedback_;  // by input
  std::unique_ptr<Context> context_;
  Program* program_ = nullptr;
};

// A copy of the operand's present contents.
Array snapshot(const ops::Operand& operand);

// The outputs of a node whose inputs are constants, or of one that reads only their shapes.
std::vector<Array> evaluate(const Node& node);

}  // namespace opfit::runtime
