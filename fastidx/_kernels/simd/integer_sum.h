// Sums of narrow integers in lanes only twice as wide, at the speed of memory.
#pragma once
#include "../ops/ops.h"
#include "vector.h"

namespace fx {
inline namespace FX_ISA {

template <class T>
constexpr bool is_narrow_integer = same<T, Bool> || (std::is_integral_v<T> && sizeof(T) < 8);

// Whether an op's state follows from the exact sum of values of type T, or from that and the exact
// sum of their squares.
template <class State, class T>
constexpr bool sums_narrow = (State::adds || State::adds_narrow) && is_narrow_integer<T>;
template <class State, class T>
constexpr bool squares_narrow = State::centred && std::is_integral_v<T> && sizeof(T) <= 2;

// A lane holds two elements, which are summed apart. Signed ones are first made unsigned by a bias.
template <class T, int Bytes = kVectorBytes> struct PairSums {
  using Lane = typename UnsignedOf<2 * sizeof(T)>::type;
  static constexpr int bits = 8 * sizeof(T), elements = Bytes / sizeof(T);
  using V = Pack<Lane, elements / 2>;
  static constexpr u64 bias = std::is_signed_v<T> ? 1ull << (bits - 1) : 0;
  static constexpr i64 capacity = 256;  // 16-bit lanes hold 257 bytes before they can overflow

  // `both` adds whole lanes and may wrap: the odd elements are taken out of it at the end.
  V both{}, odd{};

  FX_INLINE void add(const char* from) {
    V x;
    if constexpr (same<T, Bool>) x = bit_cast<V>(load<u8, elements, Bool>(from));
    else x = read<V>(from) ^ Lane(bias | bias << bits);
    both += x;
    odd += x >> bits;
  }
  FX_INLINE V even() const { return both - (odd << bits); }
};

// The lanes of `x`, added in pairs until they have 64 bits.
template <class V> FX_INLINE Vector<u64> add_pairs(V x) {
  using S = Scalar<V>;
  if constexpr (sizeof(S) == 8) {
    return x;
  } else {
    using Wide = typename UnsignedOf<2 * sizeof(S)>::type;
    const auto pairs = bit_cast<Vector<Wide>>(x);
    return add_pairs((pairs & Wide(S(-1))) + (pairs >> 8 * sizeof(S)));
  }
}

// The same for bytes, which one instruction does on x86.
#if defined(__AVX2__) && !defined(FX_VECTOR_BYTES)
constexpr bool kAddsGroupsOf8 = true;
#else
constexpr bool kAddsGroupsOf8 = false;
#endif
FX_INLINE Vector<u64> add_groups_of_8(Vector<u8> x) {
#if defined(__AVX512BW__)
  return Vector<u64>(_mm512_sad_epu8(__m512i(x), __m512i{}));
#elif defined(__AVX2__) && !defined(FX_VECTOR_BYTES)
  return Vector<u64>(_mm256_sad_epu8(__m256i(x), __m256i{}));
#else
  return add_pairs(x);
#endif
}

FX_INLINE i64 sum_of_lanes(Vector<u64> x) {
  return merge_lanes<Sum<u64>, u64, kLanes<u64>>(Sum<Vector<u64>>{{}, x}).total;
}

// The sum of a run of fewer than 2^31 elements.
template <class T> struct IntegerSum {
  using Sums = PairSums<T>;
  static constexpr i64 step = Sums::elements, capacity = Sums::capacity * step;
  static constexpr bool by_groups = sizeof(T) == 1 && kAddsGroupsOf8;
  using Byte = std::conditional_t<same<T, Bool>, Bool, u8>;
  Sums sums;
  Vector<u64> totals{};

  FX_INLINE void start() { *this = {}; }
  FX_INLINE void take(const char* from) {
    if constexpr (by_groups) totals += add_groups_of_8(load<u8, step, Byte>(from) ^ u8(Sums::bias));
    else sums.add(from);
  }
  // Must be called after every `capacity` elements.
  FX_INLINE void spill() {
    if constexpr (!by_groups) totals += add_pairs(sums.even()) + add_pairs(sums.odd);
    sums = {};
  }
  // Takes in the elements from i on.
  FX_INLINE Sum<i64> finish(const char* data, i64 i, i64 n) {
    constexpr i64 line = 64 / sizeof(T);
    do {
      const i64 end = least(n, (i / capacity + 1) * capacity);
      for (; i + line <= end; i += line) {
        prefetch<64>(data + i * sizeof(T) + kStreamAhead);
        FX_UNROLL for (i64 j = 0; j < line; j += step)
          take(data + (i + j) * sizeof(T));
      }
      for (; i + step <= end; i += step) take(data + i * sizeof(T));
      if (i < end) {
        const auto rest = read_rest(data, n * sizeof(T), (n - i) * sizeof(T));
        take(reinterpret_cast<const char*>(&rest)), i += step;
      }
      spill();
    } while (i < n);
    return {{}, sum_of_lanes(totals) - i64(Sums::bias) * i};
  }
};

// The sums of the products of neighbouring lanes, which may wrap.
FX_INLINE Vector<u32> multiply_pairs(Vector<i16> a, Vector<i16> b) {
#if defined(__AVX512BW__)
  return Vector<u32>(_mm512_madd_epi16(__m512i(a), __m512i(b)));
#elif defined(__AVX2__) && !defined(FX_VECTOR_BYTES)
  return Vector<u32>(_mm256_madd_epi16(__m256i(a), __m256i(b)));
#elif defined(__SSE2__) && !defined(FX_VECTOR_BYTES)
  return Vector<u32>(_mm_madd_epi16(__m128i(a), __m128i(b)));
#else
  const auto x = Vector<i32>(a), y = Vector<i32>(b);
  return Vector<u32>((x << 16 >> 16) * (y << 16 >> 16) + (x >> 16) * (y >> 16));
#endif
}

// The variance of a run of at most 2^16 integers of 8 or 16 bits, from exact sums.
template <class T> FX_INLINE Var<double> spread_of_narrow(const char* data, i64 n) {
  // Bytes are made unsigned, and 16 bits signed, by flipping their top bit.
  constexpr i64 offset = same<T, i8> ? 128 : same<T, u16> ? -32768 : 0, step = kLanes<T>;
  constexpr u16 flip = same<T, i8> ? 0x8080 : same<T, u16> ? 0x8000 : 0;
  const auto ones = one<Vector<i16>>();
  Vector<u32> sums{}, squares{}, high_squares{};
  i64 i = 0;
  for (; i < n; i += step) {
    prefetch<1>(data + i * sizeof(T) + kStreamAhead);
    const auto x =
        Vector<u16>(i + step <= n ? read<Vector<u8>>(data + i * sizeof(T))
                                  : read_rest(data, n * sizeof(T), (n - i) * sizeof(T))) ^
        flip;
    if constexpr (sizeof(T) == 1) {
      const auto even = Vector<i16>(x & 255), odd = Vector<i16>(x >> 8);
      sums += multiply_pairs(even + odd, ones);
      squares += multiply_pairs(even, even) + multiply_pairs(odd, odd);
    } else {  // `squares` wraps, and `high_squares` tells how often
      const auto pairs = multiply_pairs(Vector<i16>(x), Vector<i16>(x));
      sums += multiply_pairs(Vector<i16>(x), ones);
      squares += pairs, high_squares += pairs >> 16;
    }
  }
  const i64 zeros = i - n;  // that followed the last value
  const i64 first =
      sum_of_lanes(add_pairs(sums ^ 1u << 31)) - (i64(kLanes<u32>) << 31) - zeros * offset;
  const i64 second =
      sum_of_lanes((add_pairs(high_squares) << 16) + add_pairs(squares - (high_squares << 16))) -
      zeros * offset * offset;
  const i64 centre = displaced(i64(0), double(first) / double(n)), rest = first - centre * n;
  return Var<double>::of_moments(
      double(centre - offset),
      {{}, double(rest), double(second - centre * (first + rest)), double(n)});
}

}  // namespace FX_ISA
}  // namespace fx
