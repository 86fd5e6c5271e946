#include "format/onnx/onnx.hpp"

#include "format/onnx/writer.hpp"
#include "format/zip_archive.hpp"

namespace opfit::onnx {
namespace {

using Properties = std::vector<std::pair<std::string, std::string>>;

std::string in_hex(std::string_view data) {
  std::string text;
  for (const unsigned char byte : data) text += {"0123456789abcdef"[byte / 16], "0123456789abcdef"[byte % 16]};
  return text;
}

// ONNX holds only UTF-8, and each key once.
void add_property(Properties& properties, const std::string& name, std::string_view data) {
  std::string letters(data);
  std::erase_if(letters, [](char letter) { return letter == '\n' || letter == '\r' || letter == '\t'; });
  const bool is_text = printable(letters) == letters;
  std::string key = cat(printable(name), is_text ? "" : ".hex");
  while (std::ranges::count(properties, key, &Properties::value_type::first) > 0) key += '_';
  properties.emplace_back(key, is_text ? std::string(data) : in_hex(data));
}

Properties properties_of(const Model& model) {
  Properties properties;
  for (const Metadata& entry : model.metadata)
    if (entry.name != "min_runtime_version") add_property(properties, entry.name, entry.data.text());
  if (!model.appended_zip.empty())
    for (const ZipEntry& file : read_zip(model.appended_zip)) add_property(properties, file.name, file.data.text());
  for (const Signature& signature : model.signatures)
    for (const auto* ports : {&signature.inputs, &signature.outputs})
      for (const SignaturePort& port : *ports)
        if (signature.subgraph == 0) add_property(properties, cat(port.tensor->name, ".signature_name"), port.name);
  for (const Tensors* ports : {&model.main().inputs(), &model.main().outputs()})
    for (const Tensor* port : *ports)
      if (port->type.is_quantized()) {
        add_property(properties, cat(port->name, ".scale"), cat(port->quant().scale()));
        add_property(properties, cat(port->name, ".zero_point"), cat(port->quant().zero_point()));
      }
  return properties;
}

}  // namespace

Files serialize(const Model& model, const Dialect& dialect, const std::string& weights_name, uint64_t inline_limit) {
  ModelProto file{dialect.opset, printable(model.description.value_or("")), properties_of(model)};
  Writer(&model, dialect).write_main(file);
  Files files{encode(file, weights_name, nullptr)};
  uint64_t size = 0;
  for (const Bytes& part : files.model) size += part.size();
  if (size > inline_limit) files.model = encode(file, weights_name, &files.weights);
  return files;
}

}  // namespace opfit::onnx
