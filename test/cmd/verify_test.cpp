#include "shell.hpp"
#include "support/catch.hpp"
#include "support/single_op.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

std::string save_offset_model(const Shell& shell, std::string_view name, int64_t offset) {
  const Array x = quantized(DType::INT8, {100}, 1, 0, Integers(100));
  return shell.save(name, SingleOp(Op::ADD).input(x).constant(quantized(DType::INT8, {}, 1, 0, {offset})).model());
}

}  // namespace

TEST_CASE("verify reports mismatches in steps, as text and as JSON") {
  const Shell shell;
  const std::string a = save_offset_model(shell, "a.tflite", 0);
  const std::string b = save_offset_model(shell, "b.tflite", 2);
  CHECK(shell.opfit({"verify", a, a}).status == 0);
  CHECK(shell.opfit({"verify", a, b, "--steps", "2"}).said("within tolerance, largest error 2 steps"));

  const Finished text = shell.opfit({"verify", a, b});
  CHECK(text.status == 4);
  CHECK(text.said("the first difference is in tensor 'out0', written by ADD, on random inputs"));

  const Finished json = shell.opfit({"verify", a, b, "--json"});
  CHECK(json.status == 4);
  for (const char* entry :
       {R"("agrees": false)", R"("largest_error": 2.0)", R"("unit": "steps")", R"("tensor": "out0")"})
    CHECK(json.said(entry));
}

TEST_CASE("verify tells a model that cannot run from one that differs") {
  const Shell shell;
  const std::string a = save_offset_model(shell, "a.tflite", 0);
  const std::string other = shell.save("other.tflite", SingleOp(Op::SKIP_GRAM).input(floats({}, {0})).model());
  const Finished failed = shell.opfit({"verify", a, other});
  CHECK(failed.status == 1);
  CHECK(failed.said("other.tflite: the runtime lacks: SKIP_GRAM"));
}
