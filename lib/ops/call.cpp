#include "ops/call.hpp"

namespace opfit::ops {

std::vector<int64_t> Operand::integers() const {
  if (!is_integer(dtype())) fail("tensor ", in_quotes(tensor->name), " is ", dtype(), ", expected integers");
  std::vector<int64_t> values(size());
  for (size_t i = 0; i < values.size(); ++i) values[i] = load_integer(dtype(), bytes, i);
  return values;
}

int64_t Operand::integer() const {
  if (size() != 1) fail("tensor ", in_quotes(tensor->name), " has shape ", shape(), ", expected one element");
  return integers()[0];
}

const Operand& Call::in(size_t index) const {
  require(optional_in(index) != nullptr, "input ", index, " is missing");
  return *inputs[index];
}

Operand& Call::out(size_t index) const {
  require(index < outputs.size(), "output ", index, " is missing");
  return *outputs[index];
}

void require_rank(const Operand& operand, int rank, std::string_view role) {
  require(operand.rank() == rank, role, " has shape ", operand.shape(), ", expected rank ", rank);
}

void require_dtype(const Operand& operand, DType dtype, std::string_view role) {
  require(operand.dtype() == dtype, role, " is ", operand.dtype(), ", expected ", dtype);
}

}  // namespace opfit::ops
