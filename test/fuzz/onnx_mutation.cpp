#include <sstream>

#include "format/onnx/reader.hpp"
#include "fuzz/mutation.hpp"
#include "import/onnx_node.hpp"

namespace opfit::test {
namespace {

enum class Wire : uint8_t { varint = 0, fixed64 = 1, delimited = 2, fixed32 = 5 };

// A protocol buffer as a tree, so that a change keeps every length right.
struct Field {
  uint64_t tag = 0;
  Wire wire = Wire::delimited;
  uint64_t number = 0;
  std::string text;
  char kind = 0;  // of a message; its fields are then the children
  std::vector<Field> children;
};

// Model, Function, Graph, Node, Attribute, Tensor, Value, tYpe, tensor tYpe (y), Shape, and o for any other message.
char kind_of_field(char parent, uint64_t tag) {
  static const std::map<std::pair<char, uint64_t>, char> kinds{
      {{'M', 7}, 'G'},  {{'M', 8}, 'o'},  {{'M', 25}, 'F'}, {{'F', 7}, 'N'}, {{'G', 1}, 'N'}, {{'G', 5}, 'T'},
      {{'G', 11}, 'V'}, {{'G', 12}, 'V'}, {{'N', 5}, 'A'},  {{'A', 5}, 'T'}, {{'A', 6}, 'G'}, {{'T', 13}, 'o'},
      {{'V', 2}, 'Y'},  {{'Y', 1}, 'y'},  {{'y', 2}, 'S'},  {{'S', 1}, 'o'}};
  return kinds.contains({parent, tag}) ? kinds.at({parent, tag}) : '\0';
}

uint64_t take_varint(std::string_view& rest) {
  uint64_t value = 0;
  for (int shift = 0;; shift += 7) {
    require(!rest.empty() && shift < 64, "the file is damaged");
    const auto byte = static_cast<uint8_t>(rest.front());
    rest.remove_prefix(1);
    value |= uint64_t{byte & 127U} << shift;
    if (byte < 128) return value;
  }
}

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 128; value >>= 7) bytes += static_cast<char>(value | 128);
  return bytes + static_cast<char>(value);
}

void parse_fields(Field& message, std::string_view rest, int depth) {
  require(depth < 4 * onnx::max_nesting, "the file is nested too deeply");
  while (!rest.empty()) {
    const uint64_t key = take_varint(rest);
    Field& field = message.children.emplace_back(Field{key >> 3, static_cast<Wire>(key & 7)});
    if (field.wire == Wire::varint) {
      field.number = take_varint(rest);
      continue;
    }
    const uint64_t size = field.wire == Wire::delimited ? take_varint(rest) : field.wire == Wire::fixed32 ? 4 : 8;
    require(size <= rest.size(), "the file is cut short");
    field.text = rest.substr(0, size);
    rest.remove_prefix(size);
    if (field.wire == Wire::delimited) field.kind = kind_of_field(message.kind, field.tag);
    if (field.kind != 0) parse_fields(field, field.text, depth + 1);
  }
}

std::string encoded(const Field& message) {
  std::string bytes;
  for (const Field& field : message.children) {
    const std::string body = field.wire == Wire::varint ? varint(field.number)
                             : field.kind != 0          ? encoded(field)
                                                        : field.text;
    bytes += cat(varint(field.tag << 3 | static_cast<uint64_t>(field.wire)),
                 field.wire == Wire::delimited ? varint(body.size()) : "", body);
  }
  return bytes;
}

void list_fields(Field& message, std::vector<std::pair<Field*, size_t>>& places) {
  for (size_t i = 0; i < message.children.size(); ++i) {
    places.emplace_back(&message, i);
    list_fields(message.children[i], places);
  }
}

std::string any_imported_operator(Random& random) {
  std::vector<std::string> types;
  std::istringstream table(importer::import_table());
  for (std::string word; table >> word;)
    if (word.ends_with(',')) types.push_back(word.substr(0, word.size() - 1));
  return types[random.between(0, std::ssize(types) - 1)];
}

int64_t telling_number(Random& random) {
  return random.one_in(4) ? random.pick<int64_t>({INT64_MIN, INT64_MAX, INT32_MIN, INT32_MAX, int64_t{1} << 32, 65536})
                          : random.between(-3, 13);
}

// One element of raw data, which is most often an int64 or a float.
void change_element(std::string& data, Random& random) {
  const int64_t integer = telling_number(random);
  const auto real = random.pick<float>({0, -1, 0.5F, 3, 1e-40F, 3e38F, INFINITY, NAN});
  const size_t width = data.size() % 8 == 0 && !random.one_in(4) ? 8 : 4;
  require(data.size() >= width, "there is nothing to change");
  data.replace(width * random.between(0, static_cast<int64_t>(data.size() / width) - 1), width,
               width == 8 ? reinterpret_cast<const char*>(&integer) : reinterpret_cast<const char*>(&real), width);
}

}  // namespace

Bytes mutated_onnx(const Bytes& file, Random& random) {
  Field model{.kind = 'M'};
  parse_fields(model, file.text(), 0);
  std::vector<std::pair<Field*, size_t>> places;
  list_fields(model, places);
  require(!places.empty(), "there is nothing to change");
  const auto any_place = [&] { return places[random.between(0, std::ssize(places) - 1)]; };

  const auto [parent, position] = any_place();
  Field& field = parent->children[position];
  if (field.kind != 0 || random.one_in(8)) {
    const auto place = parent->children.begin() + static_cast<ptrdiff_t>(position);
    random.coin() ? parent->children.erase(place) : parent->children.insert(place, Field(field));
  } else if (field.wire == Wire::varint) {
    field.number = telling_number(random);
  } else if (parent->kind == 'N' && field.tag == 4) {
    field.text = any_imported_operator(random);
  } else if (field.wire != Wire::delimited || (parent->kind == 'T' && field.tag != 8)) {
    change_element(field.text, random);
  } else {  // another name of the same kind, which rewires a node or renames an attribute
    for (int attempt = 0; attempt < 32; ++attempt)
      if (const auto [other, index] = any_place();
          other->kind == parent->kind && other->children[index].tag == field.tag)
        field.text = other->children[index].text;
  }
  const std::string bytes = encoded(model);
  return Bytes::of(std::vector(bytes.begin(), bytes.end()));
}

}  // namespace opfit::test
