#include <webp/decode.h>
#include <webp/demux.h>

#include "base/error.hpp"
#include "format/image/decoders.hpp"

namespace opfit::format {

// To this decoder, a still photo is an animation of one frame. Of others, the first frame is taken.
StoredImage decode_webp(std::string_view file) {
  constexpr std::string_view damaged = "the WebP is cut short or damaged";
  const WebPData data{reinterpret_cast<const uint8_t*>(file.data()), file.size()};
  int width = 0, height = 0, time = 0;
  require(WebPGetInfo(data.bytes, data.size, &width, &height) != 0, damaged);
  StoredImage stored{blank_image(height, width)};

  const std::unique_ptr<WebPAnimDecoder, decltype(&WebPAnimDecoderDelete)> decoder(WebPAnimDecoderNew(&data, nullptr),
                                                                                   WebPAnimDecoderDelete);
  WebPAnimInfo canvas{};
  uint8_t* rgba = nullptr;
  require(decoder && WebPAnimDecoderGetInfo(decoder.get(), &canvas) != 0 && canvas.canvas_width == stored.image.width &&
              canvas.canvas_height == stored.image.height && WebPAnimDecoderGetNext(decoder.get(), &rgba, &time) != 0,
          damaged);
  for (size_t i = 0; i < stored.image.bytes.size() / 3; ++i) std::memcpy(&stored.image.bytes[3 * i], rgba + 4 * i, 3);

  WebPChunkIterator exif{};
  if (WebPDemuxGetChunk(WebPAnimDecoderGetDemuxer(decoder.get()), "EXIF", 1, &exif) != 0)
    stored.exif.assign(exif.chunk.bytes, exif.chunk.bytes + exif.chunk.size);
  WebPDemuxReleaseChunkIterator(&exif);
  return stored;
}

}  // namespace opfit::format
