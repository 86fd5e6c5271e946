#pragma once

#include <string_view>

#include "format/custom/attributes.hpp"
#include "import/math.hpp"
#include "import/onnx_node.hpp"

namespace opfit::importer {

// A TensorFlow or MediaPipe operator in a TFLite file, as its expansion sees it.
class CustomNode {
 public:
  CustomNode(const Node& node, Values inputs, format::Attributes attributes)
      : node_(node), inputs_(std::move(inputs)), attributes_(std::move(attributes)) {}

  const Values& inputs() const { return inputs_; }
  Value input(size_t index = 0) const {
    require(index < inputs_.size(), "it has ", count_of(inputs_.size(), "input"));
    return inputs_[index];
  }
  // As the file declares it.
  const Tensor* output(size_t index = 0) const { return node_.output(index); }
  size_t output_count() const { return node_.outputs().size(); }
  int version() const { return node_.version; }

  // One that is missing and has no `usual` value is an Error.
  const format::Attributes& attributes() const { return attributes_; }
  double real(std::string_view name, std::optional<double> usual = {}) const {
    return usual && !attributes_.has(name) ? *usual : attributes_.number(name);
  }
  int64_t integer(std::string_view name, std::optional<double> usual = {}) const {
    const double value = real(name, usual);
    require(value >= INT32_MIN && value <= INT32_MAX, name, " is ", value);
    return static_cast<int64_t>(value);
  }
  bool flag(std::string_view name, bool usual = false) const { return attributes_.flag(name, usual); }

 private:
  const Node& node_;
  Values inputs_;
  format::Attributes attributes_;
};

// DEFINE_EXPANSION(OnesLike) { ... }, and a line in operators.def. Indices may be int32 whatever the file declares.
#define DEFINE_EXPANSION(name) Outputs expand_##name([[maybe_unused]] const CustomNode& node)

#define TENSORFLOW(name) DEFINE_EXPANSION(name);
#define ROUNDING(name) DEFINE_EXPANSION(name);
#define SAME_AS(name, other)
#define MEDIAPIPE(name) DEFINE_EXPANSION(name);
#include "import/expansions/operators.def"
#undef TENSORFLOW
#undef ROUNDING
#undef SAME_AS
#undef MEDIAPIPE

}  // namespace opfit::importer
