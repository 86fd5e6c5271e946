#include "driver/transform.hpp"
#include "support/catch.hpp"
#include "support/message.hpp"
#include "support/rewrite_trial.hpp"
#include "support/single_op.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

using Layers = std::function<Tensor*(Sketch&, Tensor*, Model&)>;

Model model_on(const Shape& shape, const Layers& layers) {
  Model model;
  Sketch s(model);
  s.output(layers(s, s.input({DType::FLOAT32, shape}), model));
  return model;
}

// The output's shape with a batch of 3, after checking each sample against the original.
Shape shape_with_batch_of_3(const Shape& shape, const Layers& layers) {
  Model model = model_on(shape, layers);
  const Transformation done = transform(model, {.input_shapes = {{"", shape.with(0, 3)}}, .checks_invariants = true});
  CHECK(done.changed_batch);
  CHECK(join(done.warning_lines()).find("stored the old batch size") != std::string::npos);
  CHECK(verify(model_on(shape, layers), model, {.interface = {.resized = true}, .runs_samples_apart = true}).agrees());
  return open_shape(model.main().outputs()[0]);
}

std::string resized_or_error(const Shape& from, const Shape& to, const Layers& layers) {
  Model model = model_on(from, layers);
  const std::string message = message_of([&] { transform(model, {.input_shapes = {{"", to}}}); });
  return message == "(none)" ? cat(open_shape(model.main().outputs()[0])) : message;
}

Tensor* flattened(Sketch& s, Tensor* x, const Integers& shape) { return s.make(Op::RESHAPE, {x, s.int32s(shape)}); }

}  // namespace

TEST_CASE("a new batch reaches the sizes that operators store") {
  CHECK(shape_with_batch_of_3({1, 2, 4}, [](Sketch& s, Tensor* x, Model&) {
          return flattened(s, x, {1, -1});
        }) == Shape{3, 8});
  CHECK(shape_with_batch_of_3({2, 2, 4}, [](Sketch& s, Tensor* x, Model&) {
          return s.reshape(x, {4, 4});
        }) == Shape{6, 4});
  CHECK(shape_with_batch_of_3({1, 6}, [](Sketch& s, Tensor* x, Model&) { return s.slice(x, 1, 2, 3); }) == Shape{3, 3});
  CHECK(shape_with_batch_of_3({1, 2, 4}, [](Sketch& s, Tensor* x, Model&) {
          return s.concatenate({s.floats({1, 2, 3, 4}, {1, 1, 4}), x}, 1);
        }) == Shape{3, 3, 4});
  // Time first, with the batch inside a merged axis on the way.
  CHECK(shape_with_batch_of_3({1, 5, 4}, [](Sketch& s, Tensor* x, Model&) {
          Tensor* rows = s.make(Op::SOFTMAX, {s.reshape(s.transpose(x, {1, 0, 2}), {5, 4})}, {{opt::beta, 1.0}});
          return s.transpose(s.reshape(rows, {5, 1, 4}), {1, 0, 2});
        }) == Shape{3, 5, 4});
}

TEST_CASE("a new batch reaches a loop's body and its zero state") {
  CHECK(shape_with_batch_of_3({1, 2}, [](Sketch& s, Tensor* x, Model& model) {
          Sketch condition(model), body(model);
          Tensors variables;
          for (Sketch* graph : {&condition, &body}) {
            variables = {graph->input({DType::INT32}), graph->input({DType::FLOAT32, {1, 2}}),
                         graph->input({DType::FLOAT32, {1, 2}})};
            if (graph == &condition)
              graph->output(graph->make(Op::LESS, {variables[0], graph->int32(2)}, {}, DType::BOOL));
          }
          Tensor* sum = body.reshape(body.reshape(body.add(variables[1], variables[2]), {2}), {1, 2});
          body.output({body.add(variables[0], body.int32(1)), variables[1], sum});
          const Result rows = Result(DType::FLOAT32).shaped({1, 2});
          return s.make_all(Op::WHILE, {s.int32(0), x, s.floats({0, 0}, {1, 2})},
                            {{opt::cond_subgraph_index, 1}, {opt::body_subgraph_index, 2}},
                            {Result(DType::INT32).shaped({}), rows, rows})[2];
        }) == Shape{3, 2});
}

TEST_CASE("a new batch resizes an LSTM's state") {
  CHECK(shape_with_batch_of_3({1, 4, 2}, [](Sketch& s, Tensor* x, Model&) {
          Tensors inputs{x};
          for (int matrix = 0; matrix < 8; ++matrix)
            inputs.push_back(s.constant(Random(matrix).array({DType::FLOAT32, {2, 2}})));
          inputs.resize(12);
          inputs.resize(16, s.floats({0.5, -0.5}, {2}));
          inputs.resize(18);
          for (int state = 0; state < 2; ++state)
            inputs.emplace_back(s.constant({{DType::FLOAT32, {1, 2}}}))->is_variable = true;
          return s.make(Op::UNIDIRECTIONAL_SEQUENCE_LSTM, inputs, {{opt::fused_activation_function, Activation::TANH}});
        }) == Shape{3, 4, 2});
}

TEST_CASE("a batch that an operator would mix is refused, unless axis 0 may be something else") {
  const Layers total = [](Sketch& s, Tensor* x, Model&) { return s.make(Op::SUM, {x, s.int32s({0, 1})}); };
  CHECK(
      resized_or_error({1, 4}, {3, 4}, total).starts_with("SUM 'out0' would mix or drop the samples of a batch of 3"));
  CHECK(resized_or_error({5, 4}, {7, 4}, total) == "[]");
}

TEST_CASE("a global pooling follows a new image size, whether or not the batch is dynamic") {
  for (const Dim batch : {Dim{1}, dynamic_dim})
    CHECK(resized_or_error({batch, 4, 4, 2}, {1, 8, 8, 2}, [](Sketch& s, Tensor* x, Model&) {
            const Settings whole{{opt::padding, Padding::VALID},
                                 {opt::filter_height, 4},
                                 {opt::filter_width, 4},
                                 {opt::stride_h, 4},
                                 {opt::stride_w, 4}};
            return flattened(s, s.make(Op::AVERAGE_POOL_2D, {x}, whole), {-1, 2});
          }) == "[1,2]");
}

TEST_CASE("a slice of a dynamic axis is dynamic, even if its end is the stored size") {
  const Model model = model_on({dynamic_dim, 3}, [](Sketch& s, Tensor* x, Model&) {
    return s.make(Op::STRIDED_SLICE, {x, s.int32s({0}), s.int32s({1}), s.int32s({1})});
  });
  CHECK(open_shape(model.main().outputs()[0]) == Shape{dynamic_dim, 3});
}

TEST_CASE("a new image size is followed where the intent is clear, and refused where it is not") {
  CHECK(resized_or_error({1, 4, 4, 2}, {1, 6, 6, 2}, [](Sketch& s, Tensor* x, Model&) {
          return s.reshape(s.make(Op::RESIZE_BILINEAR, {x, s.int32s({8, 8})}), {1, 64, 2});
        }) == "[1,144,2]");
  CHECK(resized_or_error({1, 4, 4, 2}, {1, 8, 8, 2}, [](Sketch& s, Tensor* x, Model&) {
          return s.make(Op::FULLY_CONNECTED,
                        {flattened(s, x, {-1, 32}), s.floats(std::vector<float>(32), {1, 32}), nullptr});
        }).ends_with("its weights are for 32 values, but its input is now [1,128]"));
  CHECK(resized_or_error({1, 16}, {1, 20}, [](Sketch& s, Tensor* x, Model&) {
          return s.reshape(x, {1, 4, 4});
        }).ends_with("it is not clear what that becomes for the input [1,20]"));
}
