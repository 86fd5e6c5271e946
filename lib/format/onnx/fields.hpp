#pragma once

#include <protozero/pbf_message.hpp>

#include "base/bytes.hpp"
#include "base/error.hpp"

// Reading protocol buffers that may be damaged. Protozero checks bounds, but only asserts that a field has the wire
// type that it is read as.
namespace opfit::onnx {

template <class Tag>
class Fields {
 public:
  explicit Fields(const Bytes& message) : message_(message), reader_(message.text().data(), message.size()) {}

  // Calls `read` with each field's tag. A field that it does not read is skipped.
  template <class Read>
  void for_each(const Read& read) {
    try {
      while (reader_.next()) {
        is_read_ = false;
        read(reader_.tag());
        if (!is_read_) reader_.skip();
      }
    } catch (const protozero::exception&) {
      fail("the ONNX file is damaged or cut short");
    }
  }

  std::string_view text() {
    take(Wire::length_delimited);
    const protozero::data_view view = reader_.get_view();
    return {view.data(), view.size()};
  }
  Bytes bytes() {
    const std::string_view view = text();
    return message_.slice(view.data() - message_.text().data(), view.size());
  }
  int64_t integer() {
    take(Wire::varint);
    return reader_.get_int64();
  }

  // One element of a repeated field, or all if it is packed.
  void append_to(std::vector<int64_t>& values) {
    if (reader_.wire_type() == Wire::varint) return values.push_back(integer());
    take(Wire::length_delimited);
    for (const int64_t value : reader_.get_packed_int64()) values.push_back(value);
  }
  template <std::floating_point Real>
  void append_to(std::vector<Real>& values) {
    constexpr bool is_single = std::is_same_v<Real, float>;
    if (reader_.wire_type() != Wire::length_delimited) {
      take(is_single ? Wire::fixed32 : Wire::fixed64);
      return values.push_back(static_cast<Real>(is_single ? reader_.get_float() : reader_.get_double()));
    }
    const std::string_view packed = text();
    const size_t before = values.size();
    values.resize(before + packed.size() / sizeof(Real));
    std::copy_n(packed.data(), (values.size() - before) * sizeof(Real),
                reinterpret_cast<char*>(values.data() + before));
  }

 private:
  using Wire = protozero::pbf_wire_type;

  void take(Wire expected) {
    require(reader_.wire_type() == expected, "the ONNX file is damaged: field ", static_cast<uint32_t>(reader_.tag()),
            " has the wrong type");
    is_read_ = true;
  }

  Bytes message_;
  protozero::pbf_message<Tag> reader_;
  bool is_read_ = false;
};

// A key and its value.
std::pair<std::string_view, std::string_view> parse_pair(const Bytes& message);

}  // namespace opfit::onnx
