#include "driver/bundles.hpp"

#include <algorithm>

#include "base/files.hpp"
#include "format/model_paths.hpp"

namespace opfit {

Conversion convert_bundle(const ModelFile& input, Bundle bundle, const std::optional<std::string>& output,
                          const ConvertOptions& options) {
  for (const std::string& name : options.only)
    require(std::ranges::count(bundle.models, name, &ZipEntry::name) > 0, shown_path(input.name), " has no model ",
            in_quotes(name), "; it has ", bundle.model_names());
  ConvertOptions inner = options;
  inner.only.clear();
  inner.before_commit = nullptr;
  inner.transform.max_flash.reset();

  Conversion whole{input.name, output.value_or("")};
  for (auto& [name, data] : bundle.models) {
    if (!options.only.empty() && std::ranges::count(options.only, name) == 0) continue;
    try {
      whole.parts.push_back(convert_model({cat(input.name, "/", name), data}, std::nullopt, inner));
    } catch (const Error& error) {
      fail(error.what(), bundle.models.size() > 1 ? ". To leave this model as it is, name the others with --only" : "");
    }
    Conversion& part = whole.parts.back();
    part.output = cat(whole.output, "/", name);
    data = std::exchange(part.model, {});
    whole.transformation.operators_before += part.transformation.operators_before;
    whole.transformation.operators_after += part.transformation.operators_after;
    whole.status = part.status;
    if (whole.status != Status::done) return whole;
  }
  whole.input_bytes = input.bytes.size();
  write_whole(whole, input, bundle.write(), output, options);
  return whole;
}

}  // namespace opfit
