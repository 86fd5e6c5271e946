#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace opfit::format {

// A value in a FlexBuffer, verified as it is read: anything out of bounds is an Error. FlatBuffers' own reader is not
// safe even after its verifier, which in version 2.0.8 passes unterminated keys, maps with more keys than values, and
// misaligned offsets.
class FlexValue {
 public:
  static FlexValue root(std::string_view buffer);

  bool is_bool() const;
  bool is_integer() const;
  bool is_real() const;
  bool is_string() const;
  bool is_vector() const;
  bool is_map() const;

  // Each of these is for the kinds that its comment names.
  int64_t integer() const;                                     // bool, integer
  double real() const;                                         // real
  std::string_view text() const;                               // string
  size_t size() const;                                         // string, vector, map
  FlexValue at(size_t index) const;                            // vector, map
  std::string_view key(size_t index) const;                    // map
  std::optional<FlexValue> find(std::string_view name) const;  // map
  std::string_view storage() const;                            // integer: the bytes that hold it

 private:
  FlexValue(std::string_view buffer, size_t position, size_t width, uint8_t packed_type);

  uint64_t load(size_t position, size_t width) const;
  size_t follow(size_t position, size_t width) const;
  size_t target() const { return follow(position_, width_); }

  std::string_view buffer_;
  size_t position_;      // of the value, or of the offset that leads to it
  size_t width_;         // of what lies there
  size_t target_width_;  // of the numbers that an offset leads to
  uint8_t type_;
};

}  // namespace opfit::format
