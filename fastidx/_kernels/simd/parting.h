// Moves chosen lanes to the front of a vector.
#pragma once
#include "vector.h"

namespace fx {
inline namespace FX_ISA {

#ifdef __AVX2__
// For each mask of N lanes, the 32-bit words of the lanes that are set, and then of the others.
template <int N> struct Partings {
  u8 words[1 << N][8] = {};
  constexpr Partings() {
    for (int mask = 0; mask < 1 << N; ++mask) {
      for (int turn = 0, next = 0; turn < 16; ++turn) {
        if ((mask >> turn % 8 * N / 8 & 1) == (turn < 8)) words[mask][next++] = u8(turn % 8);
      }
    }
  }
};
template <int N> constexpr Partings<N> kPartings{};

// Of 32 bytes in 4 or 8 lanes: those whose bits are set, and then the others.
template <class V> FX_INLINE V parted_by(V x, u32 bits) {
  const u8* const words = kPartings<Lanes<V>::count>.words[bits];
  return V(_mm256_permutevar8x32_epi32(__m256i(x),
                                       _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(read<i64>(words)))));
}
#endif

}  // namespace FX_ISA
}  // namespace fx
