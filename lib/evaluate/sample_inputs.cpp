#include "evaluate/sample_inputs.hpp"

#include <algorithm>
#include <array>
#include <random>
#include <set>

#include "ops/activation.hpp"
#include "ops/traits.hpp"

namespace opfit {
namespace {

// Above a 4K image, and little enough that a size damaged into billions is refused, not verified for minutes.
constexpr Dim most_sample_elements = Dim{1} << 25;

// The length of the table that the node looks this operand up in, if it is a look-up.
std::optional<Dim> table_length(const Node& node, size_t operand) {
  const auto shortest = [](const std::vector<Dim>& dims, Dim depth) {
    return *std::min_element(dims.begin(), dims.begin() + std::clamp<Dim>(depth, 1, std::ssize(dims)));
  };
  const Shape& indices = node.input(operand)->shape();
  const Dim depth = indices.empty() ? 1 : indices.back();
  if (node.op == Op::GATHER && operand == 1 && node.input()->rank() > 0)
    return node.input()->shape()[node.input()->shape().axis(node.options.integer("axis"))];
  if (node.op == Op::GATHER_ND && operand == 1 && node.input()->rank() > 0)
    return shortest(node.input()->shape(), depth);
  if (node.op == Op::EMBEDDING_LOOKUP && operand == 0 && node.input(1)->rank() > 0) return node.input(1)->shape()[0];
  if (node.op == Op::SCATTER_ND && operand == 0 && node.output()->rank() > 0)
    return shortest(node.output()->shape(), depth);
  return std::nullopt;
}

// By tensor id: the shortest table that its values index, directly or after being moved or cast.
std::vector<std::optional<Dim>> index_bounds(const Graph& graph) {
  std::vector<std::optional<Dim>> bounds(graph.tensors().size());
  const auto tighten = [](std::optional<Dim>& bound, std::optional<Dim> length) {
    if (length) bound = std::min(*length, bound.value_or(*length));
  };
  std::for_each(graph.nodes().rbegin(), graph.nodes().rend(), [&](const Node& node) {
    std::optional<Dim> passed_on;
    if (node.op == Op::CAST || ops::has_trait(node, ops::moves_values))
      for (const Tensor* output : node.outputs()) tighten(passed_on, bounds[output->id()]);
    for (const Tensor* value : ops::value_inputs(node)) tighten(bounds[value->id()], passed_on);
    for (size_t operand = 0; operand < node.inputs().size(); ++operand) {
      if (node.inputs()[operand] == nullptr) continue;
      std::optional<Dim>& bound = bounds[node.input(operand)->id()];
      tighten(bound, table_length(node, operand));
    }
  });
  return bounds;
}

class Sampler {
 public:
  explicit Sampler(Sample sample) : sample_(sample), engine_(static_cast<uint64_t>(sample) + 1) {}

  Array draw(const Tensor& input, const Type& type, std::optional<Dim> bound) {
    if (type.shape.elements() > most_sample_elements)
      fail("input ", in_quotes(input.name), " is ", type, ", over the limit of ", most_sample_elements,
           " elements for made-up inputs; give real ones with --input");
    std::vector<std::byte> data(type.byte_size());
    const DType stored = type.dtype == DType::COMPLEX64 ? DType::FLOAT32 : type.dtype;
    const size_t count = data.size() / element_size(stored);
    if (bound || !is_float(stored)) {
      const ops::Bounds<int64_t> range =
          bound ? ops::Bounds<int64_t>{0, std::max<Dim>(*bound - 1, 0)} : integer_range(type);
      for (size_t i = 0; i < count; ++i) store_integer(stored, data.data(), i, integer(range));
    } else {
      for (size_t i = 0; i < count; ++i) store_real(stored, data.data(), i, real());
    }
    return {type, Bytes::of(std::move(data))};
  }

 private:
  // The engine's output is the same everywhere; the standard distributions' is not.
  int64_t between(int64_t least, int64_t most) { return least + static_cast<int64_t>(engine_() % (most - least + 1)); }
  double unit() { return static_cast<double>(engine_() >> 11) * 0x1p-53; }

  // Wide integers are mostly positions and lengths, and overflow is not what a model is for.
  ops::Bounds<int64_t> integer_range(const Type& type) const {
    if (type.dtype == DType::BOOL) return {0, 1};
    const bool is_wide = bit_width(type.dtype) > 16;
    const ops::Bounds<int64_t> whole = is_wide ? ops::Bounds<int64_t>{0, 15} : ops::range_of(type.dtype);
    if (sample_ != Sample::negative) return whole;
    if (is_wide)
      return type.dtype == DType::INT32 || type.dtype == DType::INT64 ? ops::Bounds<int64_t>{-16, -1} : whole;
    return {whole.min, std::max(whole.min + 1, whole.clamp(type.quant.zero_point()) - 1)};
  }

  int64_t integer(ops::Bounds<int64_t> range) {
    if (sample_ == Sample::mild) return range.clamp(0);
    if (sample_ == Sample::ties) return range.clamp(range.min + between(0, 2));
    if (sample_ == Sample::extremes || sample_ == Sample::large) return between(0, 1) == 0 ? range.min : range.max;
    return between(range.min, range.max);
  }

  double real() {
    if (sample_ == Sample::random) return 2 * unit() - 1;
    if (sample_ == Sample::negative) return -0.01 - unit();
    if (sample_ == Sample::mild) return 0.01 + unit();
    if (sample_ == Sample::ties) return 0.5 * static_cast<double>(between(-1, 1));
    const double huge = sample_ == Sample::extremes ? 1e30 : 1e3;
    const std::array sizes{0.0, 1 / huge, huge, huge};
    const double size = sizes[between(0, 3)];
    return between(0, 1) == 0 ? -size : size;
  }

  Sample sample_;
  std::mt19937_64 engine_;
};

}  // namespace

void append_text(std::string& text, Sample sample) {
  constexpr std::array<std::string_view, 6> names{"random", "negative", "ties", "extremes", "large", "mild"};
  text += names.at(static_cast<size_t>(sample));
}

// A dynamic side of an image is stored as 1, which most networks cannot take.
Shape stretched_shape(const Tensor& input) {
  Shape shape = input.shape();
  for (int axis = 0; axis < input.rank(); ++axis)
    if (input.is_dynamic(axis) && shape[axis] == 1) shape[axis] = axis == 0 ? 2 : 32;
  return shape;
}

std::vector<Array> sample_inputs(const Graph& graph, Sample sample, bool stretch) {
  Sampler sampler(sample);
  std::vector<Array> arrays;
  const std::vector<std::optional<Dim>> bounds = index_bounds(graph);
  for (const Tensor* input : graph.inputs()) {
    const Type type = stretch ? input->type.with_shape(stretched_shape(*input)) : input->type;
    arrays.push_back(sampler.draw(*input, type, bounds[input->id()]));
  }
  return arrays;
}

}  // namespace opfit
