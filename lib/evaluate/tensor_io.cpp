#include "evaluate/tensor_io.hpp"

#include <algorithm>
#include <set>

#include "base/files.hpp"
#include "format/foreign_files.hpp"
#include "format/image.hpp"
#include "format/model_paths.hpp"
#include "format/tensor_files.hpp"
#include "ir/real_values.hpp"

namespace opfit {
namespace {

std::string expectation(const Tensor& input) {
  return cat("input ", in_quotes(input.name), " expects ", input.dtype(), open_shape(&input));
}

// A raw file has no shape, but its size can settle one dynamic dimension.
Array raw_input(const Tensor& input, const Bytes& file, const std::string& path) {
  const std::string_view kind = foreign_file_kind(file, path);
  if (!kind.empty())
    fail(expectation(input), ", but the file looks like ", kind, ", not raw data; save the values as .npy or .npz");
  Type type = input.type;
  const Shape open = open_shape(&input);
  if (std::ranges::count(open, dynamic_dim) == 1) {
    Dim& size = type.shape[std::ranges::find(open, dynamic_dim) - open.begin()];
    size = 1;
    size = std::max<Dim>(1, static_cast<Dim>(file.size() / std::max<size_t>(1, type.byte_size())));
  }
  if (file.size() != type.byte_size())
    fail(expectation(input), ", which is ", type.byte_size(), " bytes; found a raw file of ", file.size());
  if (type.dtype == DType::BOOL)
    require(std::ranges::all_of(file.span(), [](std::byte b) { return b <= std::byte{1}; }), expectation(input),
            "; found bytes other than 0 and 1");
  return {type, file};
}

// Positions stand in where the names would clash, or would be no harmless names for files in a zip.
std::vector<std::string> output_keys(const EntryPoint& entry, const Tensors& tensors) {
  std::vector<std::string> names;
  std::vector<std::string> positions;
  for (const Tensor* output : tensors) {
    const std::string alias = entry.alias_of(output);
    names.push_back(alias.empty() ? output->name : alias);
    positions.push_back(cat(positions.size()));
  }
  const auto is_harmless = [](const std::string& name) {
    return !name.empty() && name.size() < 250 && name[0] != '/' && name.find("..") == std::string::npos &&
           name.find('\\') == std::string::npos && printable(name) == name;
  };
  const bool distinct = std::set(names.begin(), names.end()).size() == names.size();
  return distinct && std::ranges::all_of(names, is_harmless) ? names : positions;
}

}  // namespace

Array checked_input(const Tensor& input, Array array, bool quantizes) {
  if (quantizes && is_float(array.type.dtype) && input.type.is_real())
    array = converted(array, input.dtype(), input.quant());
  bool fits = array.type.dtype == input.dtype() && array.type.shape.rank() == input.rank();
  for (int axis = 0; fits && axis < input.rank(); ++axis)
    fits = input.is_dynamic(axis) || array.type.shape[axis] == input.shape()[axis];
  if (!fits) fail(expectation(input), ", found ", array.type);
  array.type.quant = input.quant();
  return array;
}

std::vector<Array> load_inputs(const EntryPoint& entry, const std::vector<std::string>& paths,
                               const Normalization& normalization, bool quantizes) {
  const Tensors& inputs = entry.graph->inputs();
  std::vector<std::optional<Array>> given(inputs.size());
  const auto give = [&](size_t index, Array array) {
    require(!given[index], "input ", in_quotes(inputs[index]->name), " is given twice");
    given[index] = checked_input(*inputs[index], std::move(array), quantizes);
  };
  const auto give_array = [&](size_t index, Array array) {
    const Tensor& input = *inputs[index];
    const bool is_pixels = is_normalized(*entry.graph, input, normalization) && array.type.shape.rank() == input.rank();
    give(index, is_pixels ? normalized_input(input, array, normalization) : std::move(array));
  };
  const auto take_file = [&](const Bytes& file, const std::string& path) {
    const TensorFileKind kind = tensor_file_kind(file);
    if (kind == TensorFileKind::npz) {
      for (NamedArray& member : read_npz(file)) give_array(entry.input_named(member.name), std::move(member.array));
      return;
    }
    const size_t next = std::ranges::find(given, std::optional<Array>()) - given.begin();
    require(next < inputs.size(), "the model has only ", count_of(inputs.size(), "input"));
    if (kind != TensorFileKind::npy && is_image(file) && takes_images(*inputs[next]))
      return give(next, photo_input(*inputs[next], {path}, normalization));
    Array array = kind == TensorFileKind::npy ? read_npy(file) : raw_input(*inputs[next], file, path);
    array.type.quant = {};
    give_array(next, std::move(array));
  };
  for (const std::string& path : paths) {
    const Bytes file = read_file(path);
    within([&] { return shown_path(path); }, [&] { take_file(file, path); });
  }

  std::vector<Array> arrays;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!given[i]) fail(expectation(*inputs[i]), ", but no input file has it");
    arrays.push_back(std::move(*given[i]));
  }
  return arrays;
}

void save_outputs(const EntryPoint& entry, const Tensors& tensors, const std::vector<Array>& outputs,
                  const std::string& path) {
  if (path.ends_with(".npy")) {
    require(outputs.size() == 1, printable(path), ": an .npy file holds one array, but the model has ",
            count_of(outputs.size(), "output"), "; use .npz");
    return write_file(path, write_npy(outputs[0]));
  }
  std::vector<NamedArray> members;
  for (const std::string& key : output_keys(entry, tensors)) members.push_back({key, outputs[members.size()]});
  write_file(path, write_npz(members));
}

std::vector<std::string> raw_output_paths(size_t outputs, const std::string& prefix) {
  std::vector<std::string> paths;
  for (size_t i = 0; i < outputs; ++i) paths.insert(paths.end(), {cat(prefix, i), cat(prefix, i, ".shape")});
  return paths;
}

void save_raw_outputs(const std::vector<Array>& outputs, const std::string& prefix) {
  const std::vector<std::string> paths = raw_output_paths(outputs.size(), prefix);
  std::deque<OutputFile> files;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string shape = outputs[i].type.shape.empty() ? "1" : join(outputs[i].type.shape, ",");
    files.emplace_back(paths[2 * i]).write({outputs[i].data});
    files.emplace_back(paths[2 * i + 1]).write({Bytes::of(std::vector(shape.begin(), shape.end()))});
  }
  for (OutputFile& file : files) file.commit();
}

}  // namespace opfit
