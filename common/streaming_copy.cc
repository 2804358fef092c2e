#include "common/streaming_copy.h"

#include <algorithm>
#include <cstring>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace feedbench {

// ThreadSanitizer cannot see how gRPC hands its slices over, and would look into every 16 bytes.
[[gnu::no_sanitize_thread]] void StreamingCopy(uint8_t* to, const uint8_t* from, size_t bytes) {
  size_t at = 0;
#ifdef __SSE2__
  // Memory sets the pace, so the narrow vectors that every x86-64 CPU has are enough.
  constexpr size_t kLineBytes = 64;
  at = std::min(bytes, -reinterpret_cast<uintptr_t>(to) % kLineBytes);
  std::memcpy(to, from, at);
  for (; at + kLineBytes <= bytes; at += kLineBytes) {
    const auto* in = reinterpret_cast<const __m128i*>(from + at);
    auto* out = reinterpret_cast<__m128i*>(to + at);
    for (size_t i = 0; i < kLineBytes / sizeof(__m128i); ++i) {
      _mm_stream_si128(out + i, _mm_loadu_si128(in + i));
    }
  }
  _mm_sfence();
#endif
  std::memcpy(to + at, from + at, bytes - at);
}

}  // namespace feedbench
