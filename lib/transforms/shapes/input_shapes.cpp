#include "transforms/shapes/input_shapes.hpp"

#include <charconv>

#include "ir/model.hpp"

namespace opfit {

InputShape InputShape::parse(std::string_view text) {
  const size_t equals = text.rfind('=');
  InputShape parsed{.input = std::string(equals == std::string_view::npos ? "" : text.substr(0, equals))};
  std::string_view rest = text.substr(equals + 1);
  for (bool more = !rest.empty(); more;) {
    const std::string_view digits = rest.substr(0, rest.find(','));
    int32_t size = 0;
    const auto [end, problem] = std::from_chars(digits.data(), digits.data() + digits.size(), size);
    if (problem != std::errc() || end != digits.data() + digits.size() || size < 1)
      fail(in_quotes(text), " is no shape: expected positive sizes, as in NAME=1,224,224,3");
    parsed.shape.push_back(size);
    more = digits.size() < rest.size();
    rest.remove_prefix(digits.size() + (more ? 1 : 0));
  }
  return parsed;
}

Tensor* input_for(const InputShape& given, const EntryPoint& entry) {
  const Tensors& inputs = entry.graph->inputs();
  require(!given.input.empty() || inputs.size() == 1, "the model has ", inputs.size(), " inputs, so the shape ",
          given.shape, " needs a name");
  Tensor* input = inputs[given.input.empty() ? 0 : entry.input_named(given.input)];
  if (input->rank() != given.shape.rank() && (input->rank() > 0 || input->has_rank))
    fail("input ", in_quotes(input->name), " has shape ", open_shape(input), ", so it cannot become ", given.shape);
  return input;
}

void resize_input(const InputShape& given, const EntryPoint& entry) {
  Tensor* input = input_for(given, entry);
  input->type.shape = given.shape;
  input->dim_names.clear();
}

}  // namespace opfit
