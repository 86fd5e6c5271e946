#include "evaluate/expected_results.hpp"

#include "base/files.hpp"
#include "format/model_paths.hpp"
#include "format/tensor_files.hpp"
#include "ir/real_values.hpp"
#include "runtime/interpreter.hpp"

namespace opfit {
namespace {

size_t output_named(const EntryPoint& entry, const std::string& key, size_t position) {
  const Tensors& outputs = entry.graph->outputs();
  std::vector<std::string> known;
  for (size_t i = 0; i < outputs.size(); ++i)
    if (!key.empty() && (outputs[i]->name == key || entry.alias_of(outputs[i]) == key)) return i;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (key.empty() ? i == position : key == cat(i) || key == cat("arr_", i)) return i;
    known.push_back(cat(i, " ", in_quotes(outputs[i]->name)));
  }
  fail("--expected has ", in_quotes(key), ", but the outputs are ", join(known));
}

// The same values in another type of the same kind, as --input-type, --output-type and --io-int32 call for.
Array in_type_of(const Array& array, const Type& type) {
  const auto is_index = [](const Type& own) { return own.dtype == DType::INT32 || own.dtype == DType::INT64; };
  const auto is_real = [](const Type& own) { return own.is_real() || is_float(own.dtype); };
  if (array.type.dtype == type.dtype && array.type.quant == type.quant) return array;
  if (is_index(array.type) && is_index(type))
    return Array::of_integers({type.dtype, array.type.shape}, array.integers());
  return is_real(array.type) && is_real(type) ? converted(array, type.dtype, type.quant) : array;
}

// One sample's part. An array of another size stays whole, so that the comparison shows its shape.
Array expected_for_sample(const Array& all, size_t sample, size_t samples, const Shape& shape) {
  const Type type = all.type.with_shape(shape);
  if (samples == 1 || all.data.size() != samples * type.byte_size()) return all;
  return {type, all.data.slice(sample * type.byte_size(), type.byte_size())};
}

void compare_with_expected(const Array& expected, const Array& result, const VerifyOptions& options,
                           OutputVerdict& verdict) {
  const Array found = in_type_of(result, expected.type);
  if (!options.min_snr || found.type.shape != expected.type.shape || found.type.dtype != expected.type.dtype) {
    // An output that was made 8-bit can only be as near as its own steps.
    const bool was_quantized = result.type.is_quantized() && is_float(expected.type.dtype) && !options.min_snr;
    return verdict.difference.accumulate(was_quantized
                                             ? compare(in_type_of(expected, result.type), result, options.tolerance)
                                             : compare(expected, found, options.tolerance));
  }
  ErrorSums& error = verdict.error ? *verdict.error : verdict.error.emplace();
  error.add(expected, found);
  verdict.difference.elements = error.count;
  verdict.difference.largest_error = error.largest;
  verdict.floor = *options.min_snr;
}

}  // namespace

std::vector<NamedArray> read_arrays(const std::string& path) {
  const Bytes file = read_file(path);
  return within([&] { return shown_path(path); },
                [&] {
                  const TensorFileKind kind = tensor_file_kind(file);
                  require(kind != TensorFileKind::raw, "it is not an .npy or an .npz");
                  return kind == TensorFileKind::npz ? read_npz(file) : std::vector<NamedArray>{{"", read_npy(file)}};
                });
}

Verification verify_expected(const Model& original, const Model& found, const SampleSet& samples,
                             const std::vector<NamedArray>& expected, const VerifyOptions& options) {
  require(!expected.empty(), "--expected has no arrays");
  const EntryPoint entry = EntryPoint::of(original);
  const Tensors& outputs = entry.graph->outputs();
  std::map<size_t, Array> wanted;
  for (const auto& [key, array] : expected) {
    const size_t position = output_named(entry, key, wanted.size());
    const auto [given, is_new] = wanted.try_emplace(position, array);
    require(is_new, "--expected has output ", in_quotes(outputs[position]->name), " twice");
    if (array.type.dtype == outputs[position]->dtype()) given->second.type.quant = outputs[position]->quant();
  }

  Verification result{.inputs = {"expected"}, .is_approximate = options.min_snr.has_value()};
  const bool has_reals = std::ranges::any_of(wanted, [](const auto& own) { return own.second.type.is_real(); });
  for (size_t i = 0; i < outputs.size(); ++i)
    if (wanted.contains(i))
      result.outputs.push_back({.subgraph = entry.subgraph,
                                .name = outputs[i]->name,
                                .given_samples = samples.count,
                                .counts = wanted[i].type.is_real() || !has_reals});
    else
      result.notes.push_back(cat("--expected has nothing for output ", in_quotes(outputs[i]->name)));

  runtime::Interpreter interpreter(found, options.settings, found.main_index());
  for (size_t sample = 0; sample < samples.count; ++sample) {
    std::vector<Array> inputs = samples.at(sample);
    for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = in_type_of(inputs[i], found.main().inputs().at(i)->type);
    const std::vector<Array> results = interpreter.run(inputs);
    auto verdict = result.outputs.begin();
    for (const auto& [position, all] : wanted)
      compare_with_expected(expected_for_sample(all, sample, samples.count, results.at(position).type.shape),
                            results[position], options, *verdict++);
  }
  return result;
}

}  // namespace opfit
