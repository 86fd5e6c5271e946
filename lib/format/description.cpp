#include "format/description.hpp"

#include <algorithm>
#include <cmath>
#include <sstream>

#include "format/zip_archive.hpp"

namespace opfit {

constexpr std::string_view description_entry = "TFLITE_METADATA";

std::unique_ptr<meta::DescriptionT> read_description(const Model& model) {
  const auto entry = std::ranges::find(model.metadata, description_entry, &Metadata::name);
  if (entry == model.metadata.end() || entry->data.size() >= FLATBUFFERS_MAX_BUFFER_SIZE) return nullptr;
  const std::vector<std::byte> aligned(entry->data.span().begin(), entry->data.span().end());
  // Tables may share a string, which each would get a copy of.
  constexpr size_t max_depth = 16, max_unpacked_bytes = size_t{1} << 32;
  const size_t max_tables = std::min<size_t>(max_unpacked_bytes / (aligned.size() + 1), 100'000);
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(aligned.data()), aligned.size(), max_depth,
                                 max_tables);
  if (!verifier.VerifyBuffer<meta::Description>(nullptr)) return nullptr;
  std::unique_ptr<meta::DescriptionT> description = meta::UnPackDescription(aligned.data());
  return description->subgraphs.empty() ? nullptr : std::move(description);
}

void write_description(Model& model, const meta::DescriptionT& description) {
  flatbuffers::FlatBufferBuilder builder;
  meta::FinishDescriptionBuffer(builder, meta::Description::Pack(builder, &description));
  drop_description(model);
  model.metadata.push_back(
      {std::string(description_entry),
       Bytes::of(std::vector(builder.GetBufferPointer(), builder.GetBufferPointer() + builder.GetSize()))});
}

bool drop_description(Model& model) {
  return std::erase_if(model.metadata, [](const Metadata& entry) { return entry.name == description_entry; }) > 0;
}

meta::PixelScalingT* pixel_scaling_of(const meta::PortT& port) {
  for (const auto& step : port.steps)
    if (meta::PixelScalingT* scaling = step->step.AsPixelScaling()) return scaling;
  return nullptr;
}

void read_pixel_scaling(Model& model) {
  const auto description = read_description(model);
  if (!description) return;
  const auto& ports = description->subgraphs.front()->inputs;
  const Tensors& inputs = model.subgraphs.front().inputs();
  for (size_t i = 0; i < std::min(ports.size(), inputs.size()); ++i)
    if (const meta::PixelScalingT* stored = pixel_scaling_of(*ports[i]);
        stored != nullptr && std::ranges::all_of(stored->mean, [](float value) { return std::isfinite(value); }) &&
        std::ranges::all_of(stored->deviation, [](float value) { return std::isnormal(value); }))
      inputs[i]->pixel_scaling = std::make_shared<Normalization>(Normalization{
          {stored->mean.begin(), stored->mean.end()}, {stored->deviation.begin(), stored->deviation.end()}});
}

std::vector<std::string> label_lines(std::string_view text) {
  std::istringstream stream{std::string(text.substr(text.starts_with("\xef\xbb\xbf") ? 3 : 0))};
  std::vector<std::string> lines;
  for (std::string line; std::getline(stream, line);) lines.push_back(line.substr(0, line.find_last_not_of('\r') + 1));
  while (!lines.empty() && lines.back().empty()) lines.pop_back();
  return lines;
}

std::vector<std::vector<std::string>> class_labels(const Model& model) {
  std::vector<std::vector<std::string>> labels(model.subgraphs.front().outputs().size());
  const auto description = read_description(model);
  if (!description || model.appended_zip.empty()) return labels;
  const std::vector<ZipEntry> files = read_zip(model.appended_zip);
  const auto& ports = description->subgraphs.front()->outputs;
  for (size_t i = 0; i < std::min(ports.size(), labels.size()); ++i)
    for (const auto& file : ports[i]->files)
      if (const auto found = std::ranges::find(files, file->name, &ZipEntry::name);
          file->role == meta::FileRole::class_labels && found != files.end() && labels[i].empty())
        labels[i] = label_lines(found->data.text());
  return labels;
}

}  // namespace opfit
