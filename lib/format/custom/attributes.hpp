#pragma once

#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "base/bytes.hpp"
#include "ir/dtype.hpp"

namespace opfit::format {

// An attribute that is present, but of a kind that no decoder reads.
struct OtherAttribute {};

// monostate is an attribute that is missing.
using Attribute = std::variant<std::monostate, OtherAttribute, bool, int64_t, double, std::string, std::vector<int64_t>,
                               std::vector<double>, DType>;

// A custom operator's attributes by name, whatever their encoding. Reading one that is missing, damaged or of the wrong
// kind throws an Error that names it.
class Attributes {
 public:
  using Lookup = std::function<Attribute(std::string_view name)>;
  explicit Attributes(Lookup lookup) : lookup_(std::move(lookup)) {}

  bool has(std::string_view name) const;
  bool flag(std::string_view name, bool if_missing) const;
  double number(std::string_view name) const;  // from a real, an integer or a boolean
  std::string text(std::string_view name) const;
  std::vector<int64_t> integers(std::string_view name) const;
  std::vector<double> reals(std::string_view name) const;
  DType dtype(std::string_view name) const;

 private:
  Attribute find(std::string_view name) const;

  Lookup lookup_;
};

// The encodings. The operator's bytes must outlive the result.

// A FlexBuffer map, in which types have TFLite's numbers.
Attributes flexbuffer_attributes(const Bytes& options);
// A Flex operator's FlexBuffer vector of two strings: its name and a NodeDef protobuf.
Attributes node_def_attributes(const Bytes& options);

}  // namespace opfit::format
