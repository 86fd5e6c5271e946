#include "evaluate/model_runner.hpp"

#include <algorithm>

namespace opfit {
namespace {

// `count` samples from `first` on. Past the end, they start again.
Array samples_of(const Array& batch, Dim first, Dim count) {
  const Dim all = batch.type.shape[0];
  const size_t size = batch.data.size() / all;
  std::vector<std::byte> data;
  for (Dim i = first; i < first + count; ++i)
    std::ranges::copy(batch.data.span().subspan(i % all * size, size), std::back_inserter(data));
  return {batch.type.with_shape(batch.type.shape.with(0, count)), Bytes::of(std::move(data))};
}

// Concatenates the pieces along the one axis on which they differ from `shape`, and cuts off what is left over.
Array joined(const std::vector<Array>& pieces, const Shape& shape) {
  const Array& first = pieces.front();
  const Shape& part = first.type.shape;
  if (part == shape || part.rank() != shape.rank() || part.elements() == 0) return first;
  const auto axis = static_cast<int>(std::ranges::mismatch(part, shape).in1 - part.begin());
  const Dim rows = part.elements(0, axis);
  const size_t run = first.data.size() / rows;
  const size_t row_size = std::min<size_t>(run / part[axis] * shape[axis], run * pieces.size());
  std::vector<std::byte> data;
  for (Dim row = 0; row < rows; ++row) {
    for (const Array& piece : pieces) {
      require(piece.type == first.type, "the samples give results of different shapes");
      std::ranges::copy(piece.data.span().subspan(row * run, run), std::back_inserter(data));
    }
    data.resize((row + 1) * row_size);
  }
  return {first.type.with_shape(part.with(axis, static_cast<Dim>(row_size / (run / part[axis])))),
          Bytes::of(std::move(data))};
}

}  // namespace

runtime::Interpreter& ModelRunner::interpreter(size_t piece, size_t subgraph) {
  while (interpreters_.size() <= piece) interpreters_.emplace_back(model_, settings_, subgraph);
  interpreters_[piece].select(subgraph);
  return interpreters_[piece];
}

std::vector<Array> ModelRunner::run(const EntryPoint& entry, const std::vector<Array>& inputs,
                                    const runtime::Observer& observer) {
  return interpreter(0, entry.subgraph).run(inputs, observer);
}

std::vector<Array> ModelRunner::run_in_pieces(const EntryPoint& entry, const std::vector<Array>& inputs,
                                              const std::vector<Shape>& shapes, const runtime::Observer& observer) {
  const Tensors& ports = entry.graph->inputs();
  const auto is_batched = [&](size_t i) {
    return ports[i]->rank() > 0 && ports[i]->shape()[0] > 0 && inputs[i].type.shape[0] != ports[i]->shape()[0];
  };
  Dim pieces = 1;
  for (size_t i = 0; i < ports.size(); ++i)
    if (is_batched(i)) pieces = ceil_div(inputs[i].type.shape[0], ports[i]->shape()[0]);

  std::vector<std::vector<Array>> results(shapes.size());
  const bool shares_interpreter = !has_state(model_);
  for (Dim piece = 0; piece < pieces; ++piece) {
    std::vector<Array> own = inputs;
    for (size_t i = 0; i < ports.size(); ++i)
      if (is_batched(i)) own[i] = samples_of(inputs[i], piece * ports[i]->shape()[0], ports[i]->shape()[0]);
    const std::vector<Array> outputs = interpreter(shares_interpreter ? 0 : piece, entry.subgraph).run(own, observer);
    for (size_t i = 0; i < results.size(); ++i) results[i].push_back(outputs.at(i));
  }
  std::vector<Array> whole;
  for (size_t i = 0; i < results.size(); ++i) whole.push_back(joined(results[i], shapes[i]));
  return whole;
}

}  // namespace opfit
