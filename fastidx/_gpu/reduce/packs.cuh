// How the kernels of this folder load N neighbouring values at once: those of N lanes if `Across`,
// or else N entries of one lane.
#pragma once
#include "../sink.cuh"

namespace fx {

struct Packs {
  Offsets step;  // from one value of a pack to the next
  // For packs across lanes: the length of a row of lanes, whose operand `cell` counts along it, and
  // how many of them have one more entry than the others.
  i64 row_length, longer;

  // Moves the last pack of a row back if it would pass the end. Returns how many lanes it then
  // repeats.
  template <int N, bool Across> FX_INLINE int fit(Offsets& lane_at) const {
    if constexpr (!Across) return 0;
    const int repeated = int(most(lane_at[Operand::cell] + N - row_length, 0));
    lane_at.add(step, -repeated);
    return repeated;
  }
};

}  // namespace fx
