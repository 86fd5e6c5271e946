#include "format/custom/flex_value.hpp"

#include <flatbuffers/flexbuffers.h>

#include <bit>
#include <cstring>

#include "base/error.hpp"

namespace opfit::format {
namespace {

constexpr std::string_view damaged_flexbuffer = "the options are not a valid FlexBuffer";

flexbuffers::Type flex_type(uint8_t type) { return static_cast<flexbuffers::Type>(type); }

}  // namespace

FlexValue::FlexValue(std::string_view buffer, size_t position, size_t width, uint8_t packed_type)
    : buffer_(buffer),
      position_(position),
      width_(width),
      target_width_(1U << (packed_type & 3)),
      type_(packed_type >> 2) {}

FlexValue FlexValue::root(std::string_view buffer) {
  require(buffer.size() >= 3, damaged_flexbuffer);
  const size_t width = static_cast<uint8_t>(buffer.back());
  require(width + 2 <= buffer.size(), damaged_flexbuffer);
  return {buffer, buffer.size() - 2 - width, width, static_cast<uint8_t>(buffer[buffer.size() - 2])};
}

// A negative position has wrapped around, so it fails the same check as one past the end.
uint64_t FlexValue::load(size_t position, size_t width) const {
  require(std::has_single_bit(width) && width <= 8 && position < buffer_.size() && width <= buffer_.size() - position,
          damaged_flexbuffer);
  uint64_t value = 0;
  std::memcpy(&value, buffer_.data() + position, width);
  return value;
}

size_t FlexValue::follow(size_t position, size_t width) const {
  const uint64_t distance = load(position, width);
  require(distance <= position, damaged_flexbuffer);
  return position - distance;
}

bool FlexValue::is_bool() const { return type_ == flexbuffers::FBT_BOOL; }
bool FlexValue::is_string() const { return type_ == flexbuffers::FBT_STRING; }
bool FlexValue::is_map() const { return type_ == flexbuffers::FBT_MAP; }

bool FlexValue::is_integer() const {
  using namespace flexbuffers;
  return type_ == FBT_INT || type_ == FBT_UINT || type_ == FBT_INDIRECT_INT || type_ == FBT_INDIRECT_UINT;
}

bool FlexValue::is_real() const { return type_ == flexbuffers::FBT_FLOAT || type_ == flexbuffers::FBT_INDIRECT_FLOAT; }

bool FlexValue::is_vector() const {
  return type_ == flexbuffers::FBT_VECTOR || flexbuffers::IsTypedVector(flex_type(type_)) ||
         flexbuffers::IsFixedTypedVector(flex_type(type_));
}

int64_t FlexValue::integer() const {
  const bool is_inline = flexbuffers::IsInline(flex_type(type_));
  const size_t width = is_inline ? width_ : target_width_;
  const uint64_t bits = load(is_inline ? position_ : target(), width);
  if (type_ != flexbuffers::FBT_INT && type_ != flexbuffers::FBT_INDIRECT_INT) return static_cast<int64_t>(bits);
  const size_t unused_bits = 64 - 8 * width;
  return static_cast<int64_t>(bits << unused_bits) >> unused_bits;
}

std::string_view FlexValue::storage() const {
  const bool is_inline = flexbuffers::IsInline(flex_type(type_));
  const size_t position = is_inline ? position_ : target(), width = is_inline ? width_ : target_width_;
  load(position, width);  // checks the bounds
  return buffer_.substr(position, width);
}

double FlexValue::real() const {
  const size_t width = type_ == flexbuffers::FBT_FLOAT ? width_ : target_width_;
  require(width >= sizeof(float), damaged_flexbuffer);
  const int64_t bits = integer();
  return width == sizeof(float) ? std::bit_cast<float>(static_cast<uint32_t>(bits)) : std::bit_cast<double>(bits);
}

std::string_view FlexValue::text() const { return buffer_.substr(target(), size()); }

size_t FlexValue::size() const {
  if (flexbuffers::IsFixedTypedVector(flex_type(type_))) {
    uint8_t length = 0;
    flexbuffers::ToFixedTypedVectorElementType(flex_type(type_), &length);
    return length;
  }
  const uint64_t length = load(target() - target_width_, target_width_);
  require(length <= buffer_.size() - target(), damaged_flexbuffer);
  return length;
}

FlexValue FlexValue::at(size_t index) const {
  using namespace flexbuffers;
  require(index < size(), damaged_flexbuffer);
  uint8_t packed_type = 0;
  if (uint8_t length = 0; IsFixedTypedVector(flex_type(type_)))
    packed_type = PackedType(BIT_WIDTH_8, ToFixedTypedVectorElementType(flex_type(type_), &length));
  else if (IsTypedVector(flex_type(type_)))
    packed_type = PackedType(BIT_WIDTH_8, ToTypedVectorElementType(flex_type(type_)));
  else  // each element's type follows the elements
    packed_type = load(target() + size() * target_width_ + index, 1);
  return {buffer_, target() + index * target_width_, target_width_, packed_type};
}

std::string_view FlexValue::key(size_t index) const {
  const size_t keys = follow(target() - 3 * target_width_, target_width_);
  const size_t key_width = load(target() - 2 * target_width_, target_width_);
  require(load(keys - key_width, key_width) == size(), damaged_flexbuffer);
  const std::string_view rest = buffer_.substr(follow(keys + index * key_width, key_width));
  const size_t end = rest.find('\0');
  require(end != std::string_view::npos, damaged_flexbuffer);
  return rest.substr(0, end);
}

std::optional<FlexValue> FlexValue::find(std::string_view name) const {
  for (size_t index = 0; index < size(); ++index)
    if (key(index) == name) return at(index);
  return std::nullopt;
}

}  // namespace opfit::format
