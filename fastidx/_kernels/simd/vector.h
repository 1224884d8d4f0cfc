// Vectors of the instruction set being built, on the compilers' own vector extension.
#pragma once
#if defined(__AVX2__)
#pragma GCC diagnostic push
#ifndef __clang__  // GCC 12 warns about the "undefined" vectors in its own AVX-512 header
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop
#elif defined(__SSE2__)
#include <emmintrin.h>  // a tenth as long to read
#endif

#include <type_traits>
#include <utility>

#include "../microkernels.h"
#include "../ops/convert.h"

#define FX_UNROLL _Pragma("GCC unroll 16")

namespace fx {
inline namespace FX_ISA {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "big-endian processors are not supported");

// FX_VECTOR_BYTES lets the code for wide vectors be tested on a processor that lacks them.
#if defined(FX_VECTOR_BYTES)
constexpr int kVectorBytes = FX_VECTOR_BYTES;
#elif defined(__AVX512F__)
constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif

template <class T, int N> struct PackOf {
  typedef T type __attribute__((vector_size(N * sizeof(T))));
};
template <class T> struct PackOf<T, 1> {
  using type = T;
};
template <class T, int N> struct PackOf<Complex<T>, N> {
  using type = Complex<typename PackOf<T, N>::type>;
};
template <class T> struct PackOf<Complex<T>, 1> {
  using type = Complex<T>;
};
// N lanes of T; a plain T if N is 1.
template <class T, int N> using Pack = typename PackOf<T, N>::type;
template <class T> constexpr int kLanes = kVectorBytes / sizeof(Real<T>);
template <class T> using Vector = Pack<T, kLanes<T>>;

template <class V> struct Lanes<V, std::void_t<decltype(std::declval<V&>()[0])>> {
  using Scalar = std::remove_reference_t<decltype(std::declval<V&>()[0])>;
  static constexpr int count = sizeof(V) / sizeof(Scalar);
  using Bits = Pack<Unsigned<Scalar>, count>;
  using Doubles = Pack<double, count>;
  static FX_INLINE V square_root(V x) {
    FX_UNROLL for (int i = 0; i < count; ++i)
      x[i] = __builtin_sqrt(x[i]);
    return x;
  }
  static FX_INLINE bool any(V mask) {
#ifdef __AVX512F__
    if constexpr (sizeof(V) == 64) return _mm512_movepi64_mask(__m512i(mask));
#endif
#ifdef __AVX2__
    if constexpr (sizeof(V) == 32) return _mm256_movemask_pd(__m256d(mask));
#endif
#ifdef __SSE2__
    if constexpr (sizeof(V) == 16) return _mm_movemask_pd(__m128d(mask));
#endif
    Scalar all = 0;
    FX_UNROLL for (int i = 0; i < count; ++i)
      all |= mask[i];
    return all;
  }
};

FX_INLINE constexpr i64 least(i64 a, i64 b) { return a < b ? a : b; }

// Every access goes through these two, so that no array needs to be aligned.
template <class T> FX_INLINE T read(const void* from) {
  T value;
  __builtin_memcpy(static_cast<void*>(&value), from, sizeof value);
  return value;
}
template <class T> FX_INLINE void write(void* to, const T& value) {
  __builtin_memcpy(to, &value, sizeof value);
}

#ifdef __AVX512F__
template <class To, class From> FX_INLINE __m512i extend_to_64_bytes(From x) {
  using S = Scalar<From>;
  constexpr bool sign = std::is_signed_v<S>;
  if constexpr (sizeof x == 32) {
    const auto y = __m256i(x);
    if constexpr (sizeof(S) == 1) return sign ? _mm512_cvtepi8_epi16(y) : _mm512_cvtepu8_epi16(y);
    else if constexpr (sizeof(S) == 2)
      return sign ? _mm512_cvtepi16_epi32(y) : _mm512_cvtepu16_epi32(y);
    else return sign ? _mm512_cvtepi32_epi64(y) : _mm512_cvtepu32_epi64(y);
  } else if constexpr (sizeof x == 16) {
    const auto y = __m128i(x);
    if constexpr (sizeof(S) == 1) return sign ? _mm512_cvtepi8_epi32(y) : _mm512_cvtepu8_epi32(y);
    else return sign ? _mm512_cvtepi16_epi64(y) : _mm512_cvtepu16_epi64(y);
  } else {
    const auto y = _mm_cvtsi64_si128(bit_cast<i64>(x));
    return sign ? _mm512_cvtepi8_epi64(y) : _mm512_cvtepu8_epi64(y);
  }
}
#endif

// Converts each lane. Compilers split several of these into halves or scalars when left alone.
template <class To, int N, class From> FX_INLINE Pack<To, N> widen(From x) {
  using Result = Pack<To, N>;
  using S = Scalar<From>;
  [[maybe_unused]] constexpr bool doubles = same<To, double> && same<S, float>;
  [[maybe_unused]] constexpr bool words = same<To, i64> && same<S, i32>;
  [[maybe_unused]] constexpr bool extends =
      std::is_integral_v<To> && std::is_integral_v<S> && sizeof(To) > sizeof(S);
  if constexpr (same<To, S>) return x;
#ifdef __AVX512F__
  else if constexpr (doubles && N == 8) return Result(_mm512_cvtps_pd(__m256(x)));
  else if constexpr (extends && sizeof(Result) == 64) return Result(extend_to_64_bytes<To>(x));
#endif
#ifdef __AVX2__
  else if constexpr (doubles && N == 4) return Result(_mm256_cvtps_pd(__m128(x)));
  else if constexpr (words && N == 4) return Result(_mm256_cvtepi32_epi64(__m128i(x)));
#endif
#ifdef __SSE2__
  else if constexpr (doubles && N == 2)
    return Result(_mm_cvtps_pd(__m128(_mm_cvtsi64_si128(bit_cast<i64>(x)))));
#endif
  else if constexpr (std::is_integral_v<S> && is_float<To> && sizeof(S) < 4)
    return widen<To, N>(widen<i32, N>(x));
  else if constexpr (std::is_integral_v<S> && sizeof(To) > sizeof(S)) {
    Result wide{};
    FX_UNROLL for (int i = 0; i < N; ++i)
      wide[i] = x[i];
    return wide;
  } else return __builtin_convertvector(x, Result);
}

// a + Sign * b, to the bit; as a product and a sum if `spare`. AMD's processors add and convert
// floats on the same two units, while their multipliers idle. It is assembly so that the compiler
// still may not fuse anything itself.
template <int Sign = 1, class V> FX_INLINE V add(V a, V b, [[maybe_unused]] bool spare) {
#if defined(__AVX2__) && !defined(FX_VECTOR_BYTES)
  if (spare) {
    if constexpr (same<Scalar<V>, float>)
      asm("vfmadd231ps %2, %1, %0" : "+v"(a) : "v"(splat<V>(Sign)), "v"(b));
    else asm("vfmadd231pd %2, %1, %0" : "+v"(a) : "v"(splat<V>(Sign)), "v"(b));
    return a;
  }
#endif
  return Sign > 0 ? a + b : a - b;
}

// Adds x to `sum`, which must be the greater in magnitude, and returns what was rounded off.
template <class V> FX_INLINE V add_leaving(V& sum, V x) {
  const V before = sum;
  sum += x;
  return add(add<-1>(before, sum, true), x, true);
}

template <int N> FX_INLINE Pack<float, N> load_halves(const char* from) {
#ifdef __AVX512F__
  if constexpr (N == 16) return Pack<float, N>(_mm512_cvtph_ps(read<__m256i>(from)));
#endif
#ifdef __F16C__
  if constexpr (N == 8) return Pack<float, N>(_mm256_cvtph_ps(read<__m128i>(from)));
  if constexpr (N == 4) return Pack<float, N>(_mm_cvtph_ps(_mm_cvtsi64_si128(read<i64>(from))));
#endif
  Pack<float, N> x;
  FX_UNROLL for (int i = 0; i < N; ++i)
    x[i] = to_float(read<Half>(from + 2 * i));
  return x;
}

// The lanes I, where those of `b` count on from those of `a`.
template <int... I, class V> FX_INLINE V shuffled(V a, V b) {
#if __has_builtin(__builtin_shufflevector)
  return __builtin_shufflevector(a, b, I...);
#else
  return __builtin_shuffle(a, b, Bits<V>{I...});
#endif
}

template <int First, class V, int... I>
FX_INLINE V every_other(V a, V b, std::integer_sequence<int, I...>) {
  return shuffled<(First + 2 * I)...>(a, b);
}

// N elements of type T, as N lanes of A.
template <class A, int N, class T> FX_INLINE Pack<A, N> load(const char* from) {
  if constexpr (N == 1) {
    return convert<A>(read<T>(from));
  } else if constexpr (is_complex<T>) {
    const auto a = load<Real<A>, N, Real<T>>(from),
               b = load<Real<A>, N, Real<T>>(from + N * sizeof(T) / 2);
    constexpr auto lanes = std::make_integer_sequence<int, N>();
    return {every_other<0>(a, b, lanes), every_other<1>(a, b, lanes)};
  } else if constexpr (same<T, Bool>) {
    const auto bytes = read<Pack<u8, N>>(from), ones = splat<Pack<u8, N>>(1);
    return widen<A, N>(bytes < ones ? bytes : ones);
  } else if constexpr (same<T, Half>) {
    return widen<A, N>(load_halves<N>(from));
  } else if constexpr (same<T, BFloat>) {
    return widen<A, N>(bit_cast<Pack<float, N>>(load<u32, N, u16>(from) << 16));
  } else {
    return widen<A, N>(read<Pack<T, N>>(from));
  }
}

// Part k of a vector of narrow lanes, as a whole vector of D.
template <class D, class V> FX_INLINE Vector<D> part_as(const V& x, int k) {
  using S = Scalar<V>;
  return load<D, kLanes<D>, S>(reinterpret_cast<const char*>(&x) + k * kLanes<D> * sizeof(S));
}

// Writes the N lanes of `packed`, a struct of vectors of S, as N structs of scalars.
template <class S, int N, class Packed> FX_INLINE void unpack(void* to, const Packed& packed) {
  constexpr int fields = sizeof(Packed) / (N * sizeof(S));
  if constexpr (fields == 1 || N == 1) {
    write(to, packed);
  } else {
    struct Fields {
      Pack<S, N> at[fields];
    };
    const auto all = bit_cast<Fields>(packed);
    FX_UNROLL for (int i = 0; i < N; ++i) {
      FX_UNROLL for (int f = 0; f < fields; ++f) {
        write<S>(static_cast<char*>(to) + (i * fields + f) * sizeof(S), all.at[f][i]);
      }
    }
  }
}

// The reverse of unpack.
template <class S, int N, class Packed> FX_INLINE Packed pack(const char* from) {
  constexpr int fields = sizeof(Packed) / (N * sizeof(S));
  if constexpr (fields == 1) return read<Packed>(from);
  S lanes[fields][N];
  FX_UNROLL for (int f = 0; f < fields; ++f) {
    FX_UNROLL for (int i = 0; i < N; ++i)
      lanes[f][i] = read<S>(from + (i * fields + f) * sizeof(S));
  }
  return read<Packed>(lanes);
}

template <class V> FX_INLINE V iota() {
  V v{};
  FX_UNROLL for (int i = 0; i < Lanes<V>::count; ++i)
    v[i] = Scalar<V>(i);
  return v;
}

// In each group of 2 * Bytes bytes, the lower half gets the upper. What the upper half gets is of
// no use.
template <int Bytes, class V, int... I>
FX_INLINE V moved_down(V v, std::integer_sequence<int, I...>) {
  const auto words = bit_cast<Pack<u64, sizeof...(I)>>(v);
  if constexpr (Bytes < 8) return bit_cast<V>(words >> 8 * Bytes);
  else return bit_cast<V>(shuffled<(I ^ Bytes / 8)...>(words, words));
}

// Merges the N lanes of a state by halves, in registers. S is the type of a lane.
template <class Single, class S, int N, int Half = N / 2, class State>
FX_INLINE Single merge_lanes(State state) {
  constexpr int count = sizeof(Single) / sizeof(S);
  struct Fields {
    Pack<S, N> at[count];
  };
  auto fields = bit_cast<Fields>(state);
  if constexpr (Half == 0) {
    S first[count];
    FX_UNROLL for (int f = 0; f < count; ++f)
      first[f] = fields.at[f][0];
    return read<Single>(first);
  } else {
    FX_UNROLL for (int f = 0; f < count; ++f)
      fields.at[f] = moved_down<Half * sizeof(S)>(
          fields.at[f], std::make_integer_sequence<int, N * sizeof(S) / 8>());
    state.merge(bit_cast<State>(fields));
    return merge_lanes<Single, S, N, Half / 2>(state);
  }
}

// The first lane in which a comparison holds, or the number of lanes.
template <class M> FX_INLINE int first_lane(M mask) {
  constexpr int N = Lanes<M>::count, size = sizeof(Scalar<M>);
#ifdef __AVX512BW__
  if constexpr (sizeof(M) == 64) return _tzcnt_u64(_mm512_movepi8_mask(__m512i(mask))) / size;
#endif
#ifdef __AVX2__
  if constexpr (sizeof(M) == 32) return _tzcnt_u32(_mm256_movemask_epi8(__m256i(mask))) / size;
#endif
  const auto words = bit_cast<Pack<u64, sizeof(M) / 8>>(mask);
  int first = N;
  FX_UNROLL for (int i = sizeof(M) / 8 - 1; i >= 0; --i)
    first = words[i] ? (8 * i + __builtin_ctzll(words[i]) / 8) / size : first;
  return first;
}

// A bit for each lane of 4 or 8 bytes in which a comparison holds.
template <class M> FX_INLINE u32 lane_bits(M mask) {
  [[maybe_unused]] constexpr bool wide = sizeof(Scalar<M>) == 8;
#ifdef __AVX512DQ__
  if constexpr (sizeof(M) == 64)
    return wide ? _mm512_movepi64_mask(__m512i(mask)) : _mm512_movepi32_mask(__m512i(mask));
#endif
#ifdef __AVX2__
  if constexpr (sizeof(M) == 32)
    return wide ? _mm256_movemask_pd(__m256d(mask)) : _mm256_movemask_ps(__m256(mask));
#endif
  u32 bits = 0;
  FX_UNROLL for (int i = 0; i < Lanes<M>::count; ++i)
    bits |= u32(mask[i] & 1) << i;
  return bits;
}

// The last `rest` of the `size` bytes of a run, which are fewer than a vector has, among zeros.
FX_INLINE Vector<u8> read_rest(const char* run, i64 size, i64 rest) {
#ifdef __AVX512BW__
  return Vector<u8>(_mm512_maskz_loadu_epi8(_bzhi_u64(~0ull, rest), run + size - rest));
#else
  Vector<u8> bytes{};
  if (size < kVectorBytes) return __builtin_memcpy(&bytes, run + size - rest, rest), bytes;
  return iota<Vector<i8>>() >= i8(kVectorBytes - rest) ? read<Vector<u8>>(run + size - kVectorBytes)
                                                       : bytes;
#endif
}

// The OR of all the 64-bit words of a vector.
template <class V> FX_INLINE u64 or_lanes(V v) {
  const auto words = bit_cast<Pack<u64, sizeof(V) / 8>>(v);
  u64 all = 0;
  FX_UNROLL for (unsigned i = 0; i < sizeof(V) / 8; ++i)
    all |= words[i];
  return all;
}

// The value that is checked must be the one that is used, even if another thread is changing the
// index. Once it has passed through here, the compiler cannot read it from memory again.
template <class V> FX_INLINE V pinned(V x) {
  if constexpr (std::is_integral_v<V>) asm("" : "+r"(x));
#if defined(__x86_64__) && !defined(FX_VECTOR_BYTES)
  else asm("" : "+v"(x));
#elif defined(__aarch64__)
  else asm("" : "+w"(x));
#else
  else asm("" : "+m"(x));
#endif
  return x;
}

// Returns loop(an unsigned integer of `size` bytes), or false if there is none.
template <class Loop> FX_INLINE bool by_word(i64 size, Loop loop) {
  switch (size) {
    case 1: return loop(u8{});
    case 2: return loop(u16{});
    case 4: return loop(u32{});
    case 8: return loop(u64{});
    default: return false;
  }
}

// Asks for the cache lines of `Bytes` bytes.
template <int Bytes> FX_INLINE void prefetch(const char* from) {
  FX_UNROLL for (int at = 0; at < Bytes; at += 64)
    prefetch_line(from + at);
}

// How far ahead a loop that streams through memory prefetches.
constexpr int kStreamAhead = 2048;

}  // namespace FX_ISA
}  // namespace fx
