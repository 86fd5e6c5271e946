#pragma once

#include <string>
#include <vector>

#include "driver/transform.hpp"

namespace opfit {

// Rules and patterns advise flags without knowing the command line. This drops the advice that cannot help, since the
// flag was given or has nothing to act on. Advice is a clause of its own, set off by a semicolon.
class AdviceFilter {
 public:
  AdviceFilter(const Model& model, const TransformOptions& options);

  std::string apply(std::string_view message) const;
  void apply(Transformation& done) const;

 private:
  std::vector<std::string_view> useless_;
};

}  // namespace opfit
