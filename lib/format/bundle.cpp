#include "format/bundle.hpp"

#include <algorithm>
#include <cstring>

#include "base/error.hpp"
#include "base/files.hpp"
#include "format/model/appended_zip.hpp"
#include "litertlm_generated.h"

namespace opfit {
namespace {

constexpr size_t header_end_field = 24, header_start = 32, section_alignment = 16384;

bool is_tflite_file(const Bytes& file) { return file.size() >= 8 && file.text().substr(4, 4) == "TFL3"; }

const auto& sections_in(const std::vector<std::byte>& header) {
  return *fb::litertlm::GetHeader(header.data() + header_start)->contents()->sections();
}

}  // namespace

bool names_bundle(std::string_view path) {
  return lower_case(path).ends_with(".task") || lower_case(path).ends_with(".litertlm");
}

std::string Bundle::model_names() const {
  std::vector<std::string> names;
  for (const ZipEntry& model : models) names.push_back(in_quotes(model.name));
  return join(names);
}

void Bundle::read_sections(const Bytes& file) {
  constexpr std::string_view damaged = "the .litertlm file is truncated or damaged";
  require(file.size() > header_start, damaged);
  uint32_t version = 0;
  uint64_t end = 0;
  std::memcpy(&version, file.data() + 8, sizeof(version));
  std::memcpy(&end, file.data() + header_end_field, sizeof(end));
  require(version == 1, "the .litertlm file has major version ", version, ", expected 1");
  require(end > header_start && end <= std::min<uint64_t>(file.size(), INT32_MAX), damaged);
  header_ = file.slice(0, end);
  const std::vector<std::byte> aligned(header_.span().begin(), header_.span().end());
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(&aligned[header_start]), end - header_start);
  require(fb::litertlm::VerifyHeaderBuffer(verifier), damaged);
  const auto* contents = fb::litertlm::GetHeader(&aligned[header_start])->contents();
  require(contents != nullptr && contents->sections() != nullptr, damaged);
  size_t total = 0;
  for (const fb::litertlm::Section* section : sections_in(aligned)) {
    require(section->start() >= end && section->start() <= section->stop() && section->stop() <= file.size(), damaged);
    const Bytes data = file.slice(section->start(), section->stop() - section->start());
    require((total += data.size()) <= file.size(), damaged);
    parts_.push_back({cat("section_", parts_.size(), is_tflite_file(data) ? ".tflite" : ""), data});
  }
}

std::optional<Bundle> Bundle::read(const Bytes& file, int depth) {
  constexpr int max_depth = 4;
  constexpr size_t max_padding = 64;  // MediaPipe aligns the first file with zeros before the archive
  const std::string_view start = file.text().substr(0, max_padding);
  const size_t padding = std::min(start.find_first_not_of('\0'), start.size());
  Bundle bundle;
  if (start.starts_with("LITERTLM"))
    bundle.read_sections(file);
  else if (start.substr(padding).starts_with("PK\3\4") && depth < max_depth)
    bundle.parts_ =
        read_zip(padding == 0 ? file : format::detach_zip(file, 0).archive, depth == 0 ? default_zip_expansion : 0);
  for (const ZipEntry& part : bundle.parts_) {
    if (is_tflite_file(part.data)) bundle.models.push_back(part);
    const Bundle& inner =
        bundle.inner_.emplace_back(names_bundle(part.name) ? read(part.data, depth + 1).value_or(Bundle()) : Bundle());
    for (const auto& [name, data] : inner.models) bundle.models.push_back({cat(part.name, "/", name), data});
  }
  return bundle.models.empty() ? std::nullopt : std::optional(std::move(bundle));
}

std::vector<Bytes> Bundle::write_sections(const std::vector<ZipEntry>& parts) const {
  using fb::litertlm::Section;
  std::vector<std::byte> header(header_.span().begin(), header_.span().end());
  // All fields are found before any is changed, since in a hostile header they may overlap.
  std::vector<uint8_t*> fields;
  for (const Section* section : sections_in(header))
    for (const auto field : {Section::VT_START, Section::VT_STOP})
      fields.push_back(reinterpret_cast<flatbuffers::Table*>(const_cast<Section*>(section))->GetAddressOf(field));
  std::vector<Bytes> pieces(1);
  uint64_t position = header.size();
  for (size_t i = 0; i < parts.size(); ++i) {
    pieces.push_back(
        Bytes::of(std::vector<std::byte>((section_alignment - position % section_alignment) % section_alignment)));
    position += pieces.back().size();
    flatbuffers::WriteScalar(fields[2 * i], position);
    flatbuffers::WriteScalar(fields[2 * i + 1], position += parts[i].data.size());
    pieces.push_back(parts[i].data);
  }
  pieces.front() = Bytes::of(std::move(header));
  return pieces;
}

std::vector<Bytes> Bundle::write() const {
  std::vector<ZipEntry> parts = parts_;
  auto next = models.begin();
  for (size_t i = 0; i < parts.size(); ++i) {
    if (is_tflite_file(parts[i].data)) parts[i].data = next++->data;
    Bundle inner = inner_[i];
    for (ZipEntry& model : inner.models) model.data = next++->data;
    if (!inner.models.empty()) parts[i].data = joined(inner.write());
  }
  constexpr size_t file_alignment = 64;
  return header_.empty() ? std::vector{write_zip(parts, file_alignment)} : write_sections(parts);
}

}  // namespace opfit
