// --rounding float16, and the verdict that --verify adds for a target that computes in it.
#include <cmath>

#include "format/tensor_files.hpp"
#include "shell.hpp"
#include "support/catch.hpp"
#include "support/sketch.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

// A model of a [1, 4] input, and a file of values for it.
struct Float16Case {
  Float16Case(const std::function<Tensor*(Sketch&, Tensor*)>& graph, const std::vector<float>& values) {
    Model built;
    Sketch s(built);
    s.output(graph(s, s.input({DType::FLOAT32, {1, 4}})));
    model = shell.save("in.tflite", built);
    input = shell.save("x.npy", write_npy(Array::of(Shape{std::ssize(values) / 4, 4}, values)).text());
  }

  Finished verified_for(const std::string& target) const {
    return shell.opfit({"convert", model, shell.path("out.tflite"), "--target", target, "--verify", "--input", input});
  }

  Shell shell;
  std::string model;
  std::string input;
};

Tensor* root_of_squares(Sketch& s, Tensor* x) {
  return s.make(Op::SQRT, {s.make(Op::SQUARED_DIFFERENCE, {x, s.scalar(1)})});
}

}  // namespace

TEST_CASE("--rounding float16 rounds inputs, constants and results") {
  const Float16Case sum(
      [](Sketch& s, Tensor* x) {
        return s.add(x, s.floats({0, 2049, 1, 60000}, {4}));
      },
      {2049, 0, 2048, 60000});
  const std::string out = sum.shell.path("y.npy");
  REQUIRE(sum.shell.opfit({"run", sum.model, "--input", sum.input, "--output", out, "--rounding", "float16"}).status ==
          0);
  CHECK(sum.shell.contents("y.npy") ==
        write_npy(Array::of(Shape{1, 4}, std::vector<float>{2048, 2048, 2048, INFINITY})).text());
}

TEST_CASE("compare --rounding float16 keeps the reference in float32") {
  const Float16Case roots(root_of_squares, {0.1F, 0.2F, 0.3F, 7});
  const auto compared = [&](const std::string& rounding) {
    return roots.shell
        .opfit({"compare", roots.model, roots.model, "--input", roots.input, "--json", "--rounding", rounding})
        .out;
  };
  CHECK(compared("float16") == compared("away-from-zero,float16"));
  CHECK(compared("float16") != compared("float16,float16"));
}

TEST_CASE("--target gpu --verify names the first layer that overflows float16, and writes nothing") {
  const Float16Case roots(root_of_squares, {1, 2, 3, 250, 1, 2, 3, 301});
  const Finished refused = roots.verified_for("gpu");
  CHECK(refused.status == 4);
  CHECK(refused.said("In float16, which the target computes in, SQUARED_DIFFERENCE"));
  CHECK(refused.said("it reaches 90000"));
  CHECK(roots.shell.listing() == "in.tflite x.npy");

  const std::string wide = roots.shell.save("wide.toml", "format = 1\nextends = 'gpu'\nfloats = 'float32'\n");
  CHECK(roots.verified_for(wide).status == 0);
  const Finished generated =
      roots.shell.opfit({"convert", roots.model, roots.shell.path("out.tflite"), "--target", "gpu", "--verify"});
  CHECK(generated.status == 0);
  CHECK(generated.said("give real inputs (--input) to check for overflow"));
  CHECK(Float16Case(root_of_squares, {1, 2, 3, 250}).verified_for("gpu").said("In float16, "));
}

TEST_CASE("an infinite mask is no fault in float16, but one that makes a NaN is, and so is an underflow") {
  const auto softmax = [](Sketch& s, Tensor* x) { return s.make(Op::SOFTMAX, {x}, {{opt::beta, 1.0}}); };
  const Float16Case added(
      [&](Sketch& s, Tensor* x) {
        return softmax(s, s.add(x, s.floats({0, 0, -1e9, 0}, {4})));
      },
      {1, 2, 3, 4});
  CHECK(added.verified_for("gpu").status == 0);

  const Float16Case multiplied([&](Sketch& s, Tensor* x) { return softmax(s, s.mul(x, s.scalar(-1e9))); },
                               {0, 0, 1, 0});
  const Finished with_nan = multiplied.verified_for("gpu");
  CHECK(with_nan.status == 4);
  CHECK(with_nan.said("a constant beyond 65,504"));

  const Float16Case faint([](Sketch& s, Tensor* x) { return s.make(Op::SQRT, {s.make(Op::SQUARE, {x})}); },
                          {1e-4, 1e-4, 0, 0});
  CHECK(faint.verified_for("gpu").said("underflows"));
}
