// A hash table of the cells that occur, so that a few updates of a huge array cost what they cost.
#pragma once
#include "../threads.cuh"

namespace fx {

// Finds or claims the place of a cell. `cells` has 2^bits places, which hold -1 while they are
// free, and one at least must stay free.
FX_INLINE i64 place_of(i64 cell, i64* cells, i64 bits) {
  const u64 free = ~0ull, last = (1ull << bits) - 1;
  for (u64 place = u64(cell) * 0x9e3779b97f4a7c15ull >> (64 - bits);; place = (place + 1) & last) {
    u64* const word = reinterpret_cast<u64*>(cells + place);
    u64 held = look_at(*word);
    if (held == free) held = atomicCAS(word, free, u64(cell));
    if (held == free || held == u64(cell)) return place;
  }
}

}  // namespace fx
