#pragma once

#include <functional>

#include "import/math.hpp"

// IF and WHILE. A branch or a body is a function that may use any value around it, and may be called more than once.
namespace opfit::importer {

// A branch, built in a scope of its own.
struct Branch {
  explicit Branch(const std::function<Values()>& build);

  Scope* scope;
  Values results;
};

Values if_else(const Value& condition, const Branch& taken, const Branch& other);

// What one iteration gives.
struct Iteration {
  Values state;
  Values outputs;  // each is stacked along a new first axis
  Value goes_on;   // if omitted, it does
};

struct Loop {
  std::optional<Size> count;  // the most iterations
  Value starts;               // if omitted, it does
  Values state;
  std::function<Iteration(const Value& index, const Values& state)> body;  // the index is an int32 scalar
  std::vector<bool> stacks_backwards;                                      // by output; by default none does
  bool allows_new_shapes = false;  // makes dynamic the axes that change, or that only the body knows
};

// These give the final state, and then the stacked outputs.
Values as_while(const Loop& loop);
Values unrolled(const Loop& loop);

// The slice of `x` along its first axis for an iteration.
Value slice_at(const Value& x, const Value& index, bool is_backwards);

}  // namespace opfit::importer
