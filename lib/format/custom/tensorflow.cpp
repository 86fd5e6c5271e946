#include "format/custom/tensorflow.hpp"

namespace opfit {
namespace {

Options product_options(const format::Attributes& attributes, std::string_view left, std::string_view right) {
  return {"MatrixProductOptions",
          {{opt::adj_x, attributes.flag(left, false)}, {opt::adj_y, attributes.flag(right, false)}}};
}

}  // namespace

Options decode_add_v2(const format::Attributes& /*attributes*/, const Node& /*node*/) { return {}; }

Options decode_batch_matmul_v2(const format::Attributes& attributes, const Node& /*node*/) {
  return product_options(attributes, "adj_x", "adj_y");
}

Options decode_matmul(const format::Attributes& attributes, const Node& /*node*/) {
  return product_options(attributes, "transpose_a", "transpose_b");
}

Options decode_split_v(const format::Attributes& attributes, const Node& node) {
  const size_t parts = node.outputs().size();
  const double declared = attributes.number("num_split");
  require(declared == static_cast<double>(parts), "num_split is ", declared, ", but it has ",
          count_of(parts, "output"));
  return {"SplitBySizesOptions", {{opt::num_splits, parts}}};
}

}  // namespace opfit
