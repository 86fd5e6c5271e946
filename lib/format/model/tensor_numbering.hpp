#pragma once

#include <unordered_map>

#include "ir/model.hpp"

namespace opfit::format {

// The indices and names that a graph's tensors have in a file.
class TensorNumbering {
 public:
  TensorNumbering(const Graph& graph, FileFormat format);

  // The tensors in order, except those that were removed from the graph.
  const std::vector<const Tensor*>& written() const { return written_; }

  // Returns -1 for null. Throws for a removed tensor.
  int32_t index_of(const Tensor* tensor) const;
  std::vector<int32_t> indices_of(const Tensors& tensors) const;

  const std::string& name_of(const Tensor& tensor) const;

 private:
  void make_names_unique();

  std::vector<const Tensor*> written_;
  std::vector<int32_t> indices_;
  std::unordered_map<const Tensor*, std::string> new_names_;
};

}  // namespace opfit::format
