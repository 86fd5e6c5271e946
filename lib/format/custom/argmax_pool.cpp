#include "format/custom/argmax_pool.hpp"

#include <utility>

namespace opfit {
namespace {

// Height and width.
std::pair<int64_t, int64_t> spatial_attribute(const format::Attributes& attributes, std::string_view name) {
  const Shape sizes(attributes.integers(name));
  require(sizes.rank() == 4, name, " has ", count_of(sizes.size(), "element"), ", expected 4");
  require(sizes[0] == 1 && sizes[3] == 1, name, " is ", sizes, ", expected [1,height,width,1]");
  for (const Dim size : sizes)
    require(size > 0 && std::in_range<int32_t>(size), name, " is ", sizes, ", expected positive 32-bit sizes");
  return {sizes[1], sizes[2]};
}

// Not every converter writes the types.
void check_type_attribute(const format::Attributes& attributes, std::string_view name, const Tensor& tensor) {
  if (attributes.has(name) && attributes.dtype(name) != tensor.dtype())
    fail(name, " is ", attributes.dtype(name), ", but tensor ", in_quotes(tensor.name), " is ", tensor.dtype());
}

}  // namespace

Options decode_argmax_pool(const format::Attributes& attributes, const Node& node) {
  const auto [filter_height, filter_width] = spatial_attribute(attributes, "ksize");
  const auto [stride_h, stride_w] = spatial_attribute(attributes, "strides");
  const std::string padding = attributes.text("padding");
  if (padding != "SAME" && padding != "VALID") fail("padding is ", in_quotes(padding), ", expected SAME or VALID");
  check_type_attribute(attributes, "T", *node.input(0));
  check_type_attribute(attributes, "T", *node.output(0));
  check_type_attribute(attributes, "Targmax", *node.output(1));
  return {"ArgmaxPoolOptions",
          {{opt::padding, padding == "SAME" ? Padding::SAME : Padding::VALID},
           {opt::stride_w, stride_w},
           {opt::stride_h, stride_h},
           {opt::filter_width, filter_width},
           {opt::filter_height, filter_height},
           {opt::include_batch_in_index, attributes.flag("include_batch_in_index", false)}}};
}

}  // namespace opfit
