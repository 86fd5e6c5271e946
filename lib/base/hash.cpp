#include "base/hash.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <iomanip>
#include <sstream>

#include "base/descriptor.hpp"

namespace opfit {

std::string content_hash(const std::vector<Bytes>& parts) {
  constexpr size_t piece_size = size_t{1} << 24;
  XXH3_state_t state{};
  XXH3_128bits_reset(&state);
  for (const Bytes& part : parts)
    for (size_t first = 0; first < part.size(); first += piece_size) {
      const Bytes piece = part.slice(first, std::min(piece_size, part.size() - first));
      XXH3_128bits_update(&state, piece.data(), piece.size());
      release_pages(piece);
    }
  const XXH128_hash_t hash = XXH3_128bits_digest(&state);
  std::ostringstream text;
  text << std::hex << std::setfill('0') << std::setw(16) << hash.high64 << std::setw(16) << hash.low64;
  return text.str();
}

}  // namespace opfit
