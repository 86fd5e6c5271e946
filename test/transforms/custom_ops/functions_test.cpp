#include <cmath>

#include "support/catch.hpp"
#include "support/rewrite_trial.hpp"
#include "transforms/patterns.hpp"

using namespace opfit;
using namespace opfit::test;

TEST_CASE("each of TensorFlow's functions keeps the error bound in the docs") {
  const std::vector<std::tuple<std::string_view, double, double>> domains{
      {"Acos", -1, 1},           {"Acosh", 1, 1e30},         {"Asin", -1, 1},
      {"Asinh", -1e30, 1e30},    {"Atan", -1e30, 1e30},      {"Atanh", -0.999999, 0.999999},
      {"Cosh", -89, 89},         {"Erf", -1e30, 1e30},       {"Erfc", -1e30, 1e30},
      {"Expm1", -1e30, 88},      {"Log1p", -0.999999, 1e30}, {"Reciprocal", 1e-30, 1e30},
      {"Selu", -1e30, 1e30},     {"Sinh", -89, 89},          {"Softplus", -1e30, 1e30},
      {"Softsign", -1e30, 1e30}, {"Tan", -100, 100}};
  for (const auto& [kind, least, most] : domains) {
    std::vector<double> points;
    for (int i = -3000; i <= 3000; ++i)
      for (const double point : {std::pow(10, i / 100.0), -std::pow(10, i / 100.0), i / 3000.0, i / 30.0})
        points.push_back(std::clamp(point, least, most));
    const Array x = Array::of_reals({DType::FLOAT32, {std::ssize(points)}}, points);
    RewriteTrial trial(1,
                       [&, name = kind](Sketch& s, Random&) { s.output(s.custom(name, {}, {s.input(x.type)}, {{}})); });
    REQUIRE(trial.apply(transforms::custom_operator_patterns()) == 1);
    const auto [want, got] = trial.run_both({x});
    const std::vector<double> exact = want[0].reals(), built = got[0].reals();
    size_t beyond = 0;
    for (size_t i = 0; i < exact.size(); ++i)
      beyond += std::fabs(built[i] - exact[i]) <= 1e-6 * std::max(1.0, std::fabs(exact[i])) ? 0 : 1;
    INFO(kind);
    CHECK(beyond == 0);
  }
}
