#include "format/model/identify.hpp"

#include <algorithm>
#include <array>

namespace opfit::format {
namespace {

struct Lookalike {
  std::string_view start;
  std::string_view description;
};

constexpr std::array lookalikes{
    Lookalike{"version https://git-lfs", "a Git LFS pointer; fetch the model with 'git lfs pull'"},
    Lookalike{"PK\3\4",
              "a zip archive without a TFLite model, such as a .keras file or a PyTorch checkpoint; export it to ONNX"},
    Lookalike{"LITERTLM", "a .litertlm bundle without a TFLite model"},
    Lookalike{"\x89HDF", "an HDF5 file, such as a Keras model; export it to TFLite or ONNX first"},
    Lookalike{"\x1f\x8b", "compressed with gzip; unpack it first"},
    Lookalike{"\x93NUMPY", "a NumPy array"},
    Lookalike{"GGUF", "a GGUF model"},
    Lookalike{"<", "probably HTML or XML; was the download a web page?"},
    Lookalike{"{", "probably JSON"},
    Lookalike{"\x08", "probably a protobuf, such as a SavedModel; export it to TFLite or ONNX first"},
};

}  // namespace

FileFormat identify(const Bytes& file) {
  const std::string_view text = file.text();
  require(!text.empty(), "the file is empty");
  const std::string_view identifier = text.substr(std::min<size_t>(4, text.size()), 4);
  if (identifier == "TFL3") return FileFormat::tflite;
  if (identifier == "CIR0") return FileFormat::circle;

  constexpr std::string_view refusal = "not a TFLite, Circle or ONNX model: ";
  require(text.size() >= 8, refusal, "it has only ", count_of(text.size(), "byte"));
  if (identifier.starts_with("TFL") || identifier.starts_with("CIR"))
    fail("the identifier ", in_quotes(identifier), " is of another schema version than 'TFL3' and 'CIR0'");
  for (const Lookalike& lookalike : lookalikes)
    require(!text.starts_with(lookalike.start), refusal, "it is ", lookalike.description);
  fail(refusal, "its identifier is ", in_quotes(identifier), ", expected 'TFL3' or 'CIR0'");
}

}  // namespace opfit::format
