// What opfit.hpp declared in the first release. If this stops compiling, so do users' programs.
#include <opfit/opfit.hpp>

#include <type_traits>

#include "support/catch.hpp"

namespace released = opfit::api;

TEST_CASE("the released header keeps its functions, and its fields in their order") {
  using released::Model;
  using Names = std::vector<std::string>;
  using Values = std::vector<released::Tensor>;
  static_assert(std::is_base_of_v<std::runtime_error, released::Error>);
  static_assert(std::is_nothrow_move_constructible_v<Model> && std::is_nothrow_move_assignable_v<Model>);
  static_assert(std::is_same_v<decltype(&Model::load), Model (*)(const std::string&)>);
  static_assert(std::is_same_v<decltype(std::declval<Model&>().convert()), Names>);
  static_assert(std::is_same_v<decltype(std::declval<Model&>().convert(released::ConvertOptions())), Names>);
  static_assert(std::is_same_v<decltype(&Model::check), released::Fit (Model::*)(const std::string&)>);
  static_assert(std::is_same_v<decltype(&Model::save), void (Model::*)(const std::string&) const>);
  static_assert(std::is_same_v<decltype(&Model::inputs), Values (Model::*)() const>);
  static_assert(std::is_same_v<decltype(&Model::run), Values (Model::*)(const Values&)>);

  const released::ConvertOptions options{"mlu", true, false, {{"x", {1, 2}}}, {"Kept"}};
  CHECK((options.target == "mlu" && options.exact && !options.io_int32));
  CHECK((options.input_shapes.at("x").size() == 2 && options.keep_custom == Names{"Kept"}));
  const released::Fit fit{3, 2, 1, {"problem"}};
  CHECK((fit.operators == 3 && fit.on_backend == 2 && fit.partitions == 1 && fit.problems.size() == 1));
  const released::Tensor tensor{"x", "int8", {1}, {std::byte{7}}};
  CHECK((tensor.name == "x" && tensor.type == "int8" && tensor.shape.size() == 1 && tensor.data[0] == std::byte{7}));
}
