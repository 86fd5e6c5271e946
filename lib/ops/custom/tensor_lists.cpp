// TensorFlow's TensorList operators, for lists whose elements all have one shape.
//
// At run time a list is an array of bytes, of shape [count, the element's shape..., bytes in a number]. Until its first
// element is set, it has shape [count, 0].
#include <algorithm>

#include "ops/layout/copy_plan.hpp"

namespace opfit::ops {
namespace {

Shape shape_in_bytes(const Operand& tensor) {
  return tensor.shape().with_inserted(tensor.rank(), static_cast<Dim>(element_size(tensor.dtype())));
}

const Shape& list_shape(const Call& call) {
  require_dtype(call.in(), DType::VARIANT, "the list");
  require(call.in().rank() >= 2, "the list was not made by a TensorList operator");
  return call.in().shape();
}

void make_list(const Call& call, Planner& planner, const Shape& shape) {
  require_dtype(call.out(), DType::VARIANT, "the output");
  planner.resize(call.out(), shape);
}

void reserve_list(const Call& call, Planner& planner) { make_list(call, planner, {call.in(In::count).integer(), 0}); }

void list_from_tensor(const Call& call, Planner& planner) {
  require(call.in().rank() > 0, "the input is a scalar");
  make_list(call, planner, shape_in_bytes(call.in()));
  std::copy_n(call.in().bytes, call.out().size(), call.out().bytes);
}

void set_list_item(const Call& call, Planner& planner) {
  const Shape& before = list_shape(call);
  const Shape shape = shape_in_bytes(call.in(In::value)).with_inserted(0, before[0]);
  require(before.back() == 0 || before == shape, "the list's elements differ in shape");
  const Dim index = call.in(In::indices).integer(), width = shape.elements(1, shape.rank());
  require_index(index, shape[0]);
  make_list(call, planner, shape);
  std::fill_n(call.out().bytes, call.out().size(), std::byte{});
  std::copy_n(call.in().bytes, call.in().size(), call.out().bytes);
  std::copy_n(call.in(In::value).bytes, width, call.out().bytes + index * width);
}

// `leading` is the shape in which the picked elements are laid out.
void read_list_items(const Call& call, Planner& planner, Shape leading, const std::function<Dim(Dim)>& pick) {
  const Shape& list = list_shape(call);
  require(list.back() != 0, "no element of the list has been set");
  require(list.back() == static_cast<Dim>(element_size(call.out().dtype())), "the list holds another type");
  const Dim count = leading.elements(), width = list.elements(1, list.rank());
  leading.insert(leading.end(), list.begin() + 1, list.end() - 1);
  planner.resize(call.out(), leading);
  for (Dim i = 0; width > 0 && i < count; ++i) {
    require_index(pick(i), list[0]);
    std::copy_n(call.in().bytes + pick(i) * width, width, call.out().bytes + i * width);
  }
}

void get_list_items(const Call& call, Planner& planner) {
  read_list_items(call, planner, call.in(In::indices).shape(),
                  [indices = call.in(In::indices).integers()](Dim i) { return indices[i]; });
}

void stack_list(const Call& call, Planner& planner) {
  read_list_items(call, planner, {list_shape(call)[0]}, std::identity());
}

void count_list(const Call& call, Planner& planner) {
  require_dtype(call.out(), DType::INT32, "the output");
  planner.resize(call.out(), {});
  *call.out().data<int32_t>() = static_cast<int32_t>(list_shape(call)[0]);
}

template <void (*run)(const Call&, Planner&)>
Definition list_operator(std::string_view name, size_t inputs) {
  return {.custom_kind = name, .inputs = inputs, .prepare = [](const Call& call, Planner& planner) -> Step {
            return [&call, &planner] { run(call, planner); };
          }};
}

}  // namespace

Definition tensor_list_reserve() { return list_operator<reserve_list>("TensorListReserve", 2); }
Definition tensor_list_from_tensor() { return list_operator<list_from_tensor>("TensorListFromTensor", 2); }
Definition tensor_list_set_item() { return list_operator<set_list_item>("TensorListSetItem", 3); }
Definition tensor_list_get_item() { return list_operator<get_list_items>("TensorListGetItem", 3); }
Definition tensor_list_gather() { return list_operator<get_list_items>("TensorListGather", 3); }
Definition tensor_list_stack() { return list_operator<stack_list>("TensorListStack", 2); }
Definition tensor_list_length() { return list_operator<count_list>("TensorListLength", 1); }

}  // namespace opfit::ops
