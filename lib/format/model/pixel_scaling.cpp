#include "format/model/pixel_scaling.hpp"

#include <cmath>

#include "metadata_generated.h"

namespace opfit::format {
namespace {

std::vector<double> numbers_in(const flatbuffers::Vector<float>* stored) {
  return stored != nullptr ? std::vector<double>(stored->begin(), stored->end()) : std::vector<double>();
}

void read_steps(const fb::meta::Port& port, Tensor& input) {
  for (flatbuffers::uoffset_t i = 0; i < flatbuffers::VectorLength(port.steps()); ++i)
    if (const fb::meta::PixelScaling* stored = port.steps()->Get(i)->step_as_PixelScaling()) {
      const Normalization scaling{numbers_in(stored->mean()), numbers_in(stored->deviation())};
      if (std::ranges::all_of(scaling.mean, [](double value) { return std::isfinite(value); }) &&
          std::ranges::all_of(scaling.deviation, [](double value) { return std::isfinite(value) && value != 0; }))
        input.pixel_scaling = std::make_shared<Normalization>(scaling);
    }
}

}  // namespace

void read_pixel_scaling(Model& model) {
  const auto entry = std::ranges::find(model.metadata, "TFLITE_METADATA", &Metadata::name);
  if (entry == model.metadata.end() || entry->data.size() >= FLATBUFFERS_MAX_BUFFER_SIZE) return;
  const std::vector<std::byte> aligned(entry->data.span().begin(), entry->data.span().end());
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(aligned.data()), aligned.size());
  if (!fb::meta::VerifyDescriptionBuffer(verifier)) return;
  const auto* subgraphs = fb::meta::GetDescription(aligned.data())->subgraphs();
  if (flatbuffers::VectorLength(subgraphs) == 0) return;
  const auto* ports = subgraphs->Get(0)->inputs();
  const Tensors& inputs = model.subgraphs.front().inputs();
  for (flatbuffers::uoffset_t i = 0; i < std::min<size_t>(flatbuffers::VectorLength(ports), inputs.size()); ++i)
    read_steps(*ports->Get(i), *inputs[i]);
}

}  // namespace opfit::format
