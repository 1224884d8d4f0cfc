// Checks and arithmetic on blocks of indices.
#include "integer_sum.h"
#include "tables.h"

namespace fx {
inline namespace FX_ISA {
namespace {

template <class T> bool check(i64* to, const char* from, i64 n, i64 extent) {
  constexpr int N = kLanes<i64>, step = 64 / sizeof(T);
  const u64 last = extent - 1;
  // The top bit of x | (last - x) is set if x is negative or too large.
  Vector<u64> outside{};
  u64 rest = 0;
  i64 i = 0;
  for (; i + step <= n; i += step) {
    prefetch<64>(from + i * sizeof(T) + kStreamAhead);
    FX_UNROLL for (int u = 0; u < step; u += N) {
      const auto x = Vector<u64>(pinned(load<i64, N, T>(from + (i + u) * sizeof(T))));
      outside |= x | (last - x);
      write(to + i + u, x);
    }
  }
  for (; i < n; ++i) {
    const u64 x = pinned(load<i64, 1, T>(from + i * sizeof(T)));
    rest |= x | (last - x);
    to[i] = x;
  }
  return (or_lanes(outside) | rest) >> 63 == 0;
}

bool confine(i64* index, i64 n, i64 extent, Bounds bounds, bool is_unsigned) {
  if (bounds == Bounds::drop) {
    for (i64 i = 0; i < n; ++i) index[i] = index[i] >= 0 && index[i] < extent ? index[i] : kDropped;
    return true;
  }
  if (bounds == Bounds::labels || extent == 0) return false;
  if (bounds == Bounds::clip) {
    const i64 below = is_unsigned ? extent - 1 : 0;  // a uint64 that looks negative is huge
    for (i64 i = 0; i < n; ++i) index[i] = index[i] < 0 ? below : least(index[i], extent - 1);
    return true;
  }
  // Most that are outside are within one turn of the axis, and need no division.
  const i64 turn = is_unsigned ? 0 : extent, back = bounds == Bounds::wrap ? extent : 0;
  u64 outside = 0;
  for (i64 i = 0; i < n; ++i) {
    index[i] += index[i] < 0 ? turn : index[i] < extent ? 0 : -back;
    outside |= index[i] | (u64(extent - 1) - index[i]);
  }
  if (outside >> 63 == 0) return true;
  if (bounds == Bounds::raise) return false;
  for (i64 i = 0; i < n; ++i) {
    if (u64(index[i]) < u64(extent)) continue;
    const i64 rest = is_unsigned ? i64(u64(index[i]) % extent) : index[i] % extent;
    index[i] = rest + (rest < 0 ? extent : 0);
  }
  return true;
}

void combine(i64* __restrict total, i64 scale, const i64* __restrict part, i64 factor, i64 n,
             bool drops) {
  const auto sum = [=](i64 i) { return i64(u64(total[i]) * scale + u64(part[i]) * factor); };
  if (drops) {
    for (i64 i = 0; i < n; ++i)
      total[i] = either(total[i] == kDropped, part[i] == kDropped) ? kDropped : sum(i);
  } else if (factor != 1) {
    for (i64 i = 0; i < n; ++i) total[i] = sum(i);
  } else if (scale != 1) {
    for (i64 i = 0; i < n; ++i) total[i] = total[i] * scale + part[i];
  } else {
    for (i64 i = 0; i < n; ++i) total[i] += part[i];
  }
}

void narrow(u32* __restrict to, const i64* __restrict slots, i64 n, i64 base, u32 spare) {
  for (i64 i = 0; i < n; ++i) to[i] = slots[i] == kDropped ? spare : u32(slots[i]) - u32(base);
}

void ramp(i64* to, i64 n, i64 first, i64 step) {
  u64 value = first;
  for (i64 i = 0; i < n; ++i, value += step) to[i] = value;
}

void addresses(const char** __restrict to, const Places& places) {
  const Places in = places;
  i64 i = 0;
  for (; i + 8 <= in.count; i += 8) {
    prefetch<1>(reinterpret_cast<const char*>(in.offsets + i) + kStreamAhead);
    FX_UNROLL for (int k = 0; k < 8; ++k)
      to[i + k] = in.base + in.offsets[i + k] * in.scale;
  }
  for (; i < in.count; ++i) to[i] = in.base + in.offsets[i] * in.scale;
}

// For each byte, the positions of its set bits.
struct BitPositions {
  u8 at[256][8]{};
  constexpr BitPositions() {
    for (int byte = 0; byte < 256; ++byte) {
      for (int bit = 0, found = 0; bit < 8; ++bit) {
        if (byte >> bit & 1) at[byte][found++] = u8(bit);
      }
    }
  }
};

i64 nonzero(u32* to, const u8* flags, i64 n) {
  static constexpr BitPositions positions;
  constexpr u64 ones = 0x0101010101010101;
  i64 count = 0, i = 0;
#ifdef __AVX512BW__
  for (auto places = iota<Vector<u32>>(); i + 64 <= n; i += 64) {
    const __m512i bytes = read<__m512i>(flags + i);
    u64 set = _mm512_test_epi8_mask(bytes, bytes);
    FX_UNROLL for (int k = 0; k < 4; ++k, set >>= 16, places += 16) {
      write(to + count, _mm512_mask_compress_epi32(__m512i(places), u16(set), __m512i(places)));
      count += __builtin_popcount(u16(set));
    }
  }
#endif
  for (; i + 8 <= n; i += 8) {
    const u64 word = pinned(read<u64>(flags + i));
    const u64 set = (word | ((word & ones * 127) + ones * 127)) >> 7 & ones;
    const char* found = reinterpret_cast<const char*>(positions.at[set * 0x0102040810204080 >> 56]);
    write(to + count, load<u32, 4, u8>(found) + u32(i));
    write(to + count + 4, load<u32, 4, u8>(found + 4) + u32(i));
    count += set * ones >> 56;
  }
  for (; i < n; ++i) {
    to[count] = u32(i);
    count += flags[i] != 0;
  }
  return count;
}

i64 count_nonzero(const u8* flags, i64 n) {
  return IntegerSum<Bool>().finish(reinterpret_cast<const char*>(flags), 0, n).total;
}

void tally(u32* counts, const char* values, i64 n, i64 size) {
  const i64 each = 8 / size;
  i64 i = 0;
  for (; i + each <= n; i += each) {
    prefetch<1>(values + i * size + kStreamAhead);
    if (size == 1) {
      FX_UNROLL for (int k = 0; k < kByteTallies; ++k)
        ++counts[k * kByteTallyLength + read<u8>(values + i + k)];
    } else {
      FX_UNROLL for (int k = 0; k < 4; ++k)
        ++counts[read<u16>(values + 2 * (i + k))];
    }
  }
  for (; i < n; ++i) ++counts[size == 1 ? read<u8>(values + i) : read<u16>(values + 2 * i)];
}

void count(i64* counts, const i64* slots, i64 n, i64 spare) {
  const auto slot = [=](i64 i) { return u64(slots[i]) < u64(spare) ? slots[i] : spare; };
  i64 i = 0;
  for (; i + 4 <= n; i += 4) {  // the slots are read first, so that none waits for a count's store
    const i64 a = slot(i), b = slot(i + 1), c = slot(i + 2), d = slot(i + 3);
    ++counts[a], ++counts[b], ++counts[c], ++counts[d];
  }
  for (; i < n; ++i) ++counts[slot(i)];
}

}  // namespace

const IndexMicrokernels index_microkernels = {check<i64>,    check<i32>, confine,   combine,
                                              narrow,        ramp,       addresses, nonzero,
                                              count_nonzero, tally,      count};

}  // namespace FX_ISA
}  // namespace fx
