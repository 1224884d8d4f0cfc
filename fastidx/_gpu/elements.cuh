// Loading and storing elements. A kernel is compiled either for an element type, or for `Dynamic`,
// which learns the type at run time and goes byte by byte, so it takes odd alignments and byte
// orders too. Both give the same bits.
#pragma once
#include "../_kernels/ops/convert.h"
#include "../_kernels/ops/kinds.h"
#include "threads.cuh"

namespace fx {

struct Dynamic {};

struct Type {
  i64 kind, size;
  i64 flip;  // a byte's place in memory is its place in the value XOR this
};

// An element in the forms from which every type is at most one rounding away.
struct Number {
  u64 whole;
  Complex<double> wide;
  float single;

  template <class T> static FX_INLINE Number of(T x) {
    Number number{0, convert<Complex<double>>(x), convert<Complex<float>>(x).re};
    if constexpr (kind_of<T> <= Kind::uint64) number.whole = convert<u64>(x);
    return number;
  }
  template <class T> FX_INLINE T as() const {
    if constexpr (same<T, Bool> || same<T, Complex<double>>) return convert<T>(wide);
    else if constexpr (kind_of<T> <= Kind::uint64) return T(whole);
    else if constexpr (same<T, float>) return single;
    else if constexpr (same<T, Complex<float>>) return {single, float(wide.im)};
    else return convert<T>(wide.re);
  }
};

// An element in the low bytes of a word.
template <class T> FX_INLINE T from_word(u64 low, u64 high) {
  if constexpr (sizeof(T) == 16) return bit_cast<T>(Word16{low, high});
  else return bit_cast<T>(Unsigned<T>(low));
}
template <class T> FX_INLINE Word16 to_word(T x) {
  if constexpr (sizeof(T) == 16) return bit_cast<Word16>(x);
  else return {bit_cast<Unsigned<T>>(x), 0};
}

FX_OUTLINE Number decode(Word16 word, int kind) {
#define FX_DECODE(name, T) \
  case Kind::name: return Number::of(from_word<T>(word.low, word.high));
  switch (Kind(kind)) {
    FX_KINDS(FX_DECODE)
    default: return {};
  }
}

FX_OUTLINE Word16 encode(Number number, int kind) {
#define FX_ENCODE(name, T) \
  case Kind::name: return to_word(number.as<T>());
  switch (Kind(kind)) {
    FX_KINDS(FX_ENCODE)
    default: return {};
  }
}

FX_OUTLINE Word16 read_bytes(const char* from, int size, int flip) {
  Word16 word{};
  FX_ROLLED for (int k = 0; k < size; ++k) {
    const u64 byte = u64(u8(from[k ^ flip])) << k % 8 * 8;
    if (k < 8) word.low |= byte;
    else word.high |= byte;
  }
  return word;
}

FX_OUTLINE void write_bytes(char* to, Word16 word, int size, int flip) {
  FX_ROLLED for (int k = 0; k < size; ++k) {
    to[k ^ flip] = char((k < 8 ? word.low : word.high) >> k % 8 * 8);
  }
}

// Reads an element of any type as an A, by way of the kind `cast_to` unless that is raw. Each use
// is one call, since their number decides how long a kernel for any type takes to compile.
template <class A>
FX_OUTLINE A read_as(const char* from, int kind, int size, int flip, int cast_to) {
  Number number = decode(read_bytes(from, size, flip), kind);
  if (Kind(cast_to) != Kind::raw) number = decode(encode(number, cast_to), cast_to);
  return number.as<A>();
}

// N elements in registers, from one wide load where their place allows it.
template <class T, int N> struct Pack {
  struct Items {
    T at[N];
  };
  using Bits = Word<sizeof(Items)>;
  Bits bits;

  static FX_INLINE bool is_wide(const char* from, i64 stride) {
    if constexpr (alignof(T) == sizeof(Bits)) return true;
    else return (N == 1 || stride == sizeof(T)) && reinterpret_cast<u64>(from) % sizeof(Bits) == 0;
  }
  FX_INLINE void load_wide(const char* from) { bits = *reinterpret_cast<const Bits*>(from); }
  // The elements from `count` on are not read, and hold anything.
  FX_INLINE void load(const char* from, i64 stride, int count) {
    if constexpr (N <= 4) {
      Items items;
      FX_UNROLL for (int i = 0; i < N; ++i) {
        items.at[i] = *reinterpret_cast<const T*>(from + (i < count ? i : 0) * stride);
      }
      bits = bit_cast<Bits>(items);
    } else {  // so many loads at once would take registers from the wide path too
      constexpr int kBits = 8 * sizeof(T);
      u64 low = 0, high = 0;
      _Pragma("unroll 4") for (int i = count - 1; i >= 0; --i) {
        high = high << kBits | low >> (64 - kBits);
        low = low << kBits | *reinterpret_cast<const Unsigned<T>*>(from + i * stride);
      }
      bits = from_word<Bits>(low, high);
    }
  }
  // Element i as an A, by way of the type CastTo unless that is void.
  template <class A, class CastTo = void>
  FX_INLINE A get(int i, const Type&, Kind = Kind::raw) const {
    const T x = bit_cast<Items>(bits).at[i];
    if constexpr (same<CastTo, void>) return convert<A>(x);
    else return convert<A>(convert<CastTo>(x));
  }
};

// Only notes where the elements are, and reads each when it is asked for.
template <int N> struct Pack<Dynamic, N> {
  const char* first;
  i64 gap;

  static FX_INLINE bool is_wide(const char*, i64) { return false; }
  FX_INLINE void load_wide(const char*) {}
  FX_INLINE void load(const char* from, i64 stride, int) { first = from, gap = stride; }
  template <class A, class = void>
  FX_INLINE A get(int i, const Type& type, Kind cast_to = Kind::raw) const {
    return read_as<A>(first + i * gap, type.kind, type.size, type.flip, int(cast_to));
  }
};

// Loads packs side by side, so that all their loads are in flight before the first is used.
template <class T, int N, int U>
FX_INLINE void load_packs(Pack<T, N> (&packs)[U], const char* const (&from)[U], i64 stride,
                          const int (&count)[U]) {
  bool wide = true;
  FX_UNROLL for (int u = 0; u < U; ++u) {
    wide &= Pack<T, N>::is_wide(from[u], stride) && (N == 1 || count[u] == N || count[u] == 0);
  }
  if (wide) {
    FX_UNROLL for (int u = 0; u < U; ++u)
      packs[u].load_wide(from[u]);
  } else {
    FX_UNROLL for (int u = 0; u < U; ++u)
      packs[u].load(from[u], stride, count[u]);
  }
}

// Loads dense packs at any address, each from the two aligned words around it. Returns false,
// having done nothing, if one of those may reach beyond the array's `begin` or `end`.
template <class T, int N, int U>
FX_INLINE bool load_shifted(Pack<T, N> (&packs)[U], const char* const (&from)[U], i64 stride,
                            const char* begin, const char* end) {
  using Bits = typename Pack<T, N>::Bits;
  constexpr int kBytes = sizeof(Bits), K = kBytes / 4;
  bool inside = stride == sizeof(T);
  FX_UNROLL for (const char* place : from)
    inside &= place - begin >= kBytes && end - place >= 2 * kBytes;
  if (!inside) return false;
  struct Both {
    Bits at[2];
  } loaded[U];
  FX_UNROLL for (int u = 0; u < U; ++u) {
    const Bits* const word =
        reinterpret_cast<const Bits*>(from[u] - reinterpret_cast<u64>(from[u]) % kBytes);
    loaded[u] = {{word[0], word[1]}};
  }
  FX_UNROLL for (int u = 0; u < U; ++u) {
    const u32 skipped = u32(reinterpret_cast<u64>(from[u]));
    auto words = bit_cast<Words<2 * K>>(loaded[u]);
    FX_UNROLL for (int by = K / 2; 4 * by >= int(alignof(T)) && by; by /= 2) {
      FX_UNROLL for (int k = 0; k < K + by; ++k)
        words.at[k] = skipped & 4 * by ? words.at[k + by] : words.at[k];
    }
    Words<K> own;
    FX_UNROLL for (int k = 0; k < K; ++k) {
      own.at[k] =
          alignof(T) < 4 ? __funnelshift_r(words.at[k], words.at[k + 1], 8 * skipped) : words.at[k];
    }
    packs[u].bits = bit_cast<Bits>(own);
  }
  return true;
}

// An array that a kernel writes, whose elements have the type T.
struct Target {
  char* data;
  Type type;

  template <class T, class A> FX_INLINE A load(i64 offset) const {
    Pack<T, 1> old;
    old.load(data + offset, 0, 1);
    return old.template get<A>(0, type);
  }
  template <class T, class A> FX_INLINE void store(i64 offset, A x) const {
    if constexpr (!same<T, Dynamic>) *reinterpret_cast<T*>(data + offset) = convert<T>(x);
    else write_bytes(data + offset, encode(Number::of(x), type.kind), type.size, type.flip);
  }
  // Stores the low bytes of a word as they are.
  template <class T> FX_INLINE void store_bytes(i64 offset, u64 low, u64 high) const {
    if constexpr (same<T, Dynamic>) write_bytes(data + offset, {low, high}, type.size, 0);
    else *reinterpret_cast<T*>(data + offset) = from_word<T>(low, high);
  }
  // Converts and stores an element that was loaded from an array of type `from`.
  template <class T, class From>
  FX_INLINE void store_from(i64 offset, const Pack<From, 1>& x, const Type& from) const {
    if constexpr (same<From, Dynamic>) {
      const Number number = decode(read_bytes(x.first, from.size, from.flip), from.kind);
      write_bytes(data + offset, encode(number, type.kind), type.size, type.flip);
    } else {
      store<T>(offset, bit_cast<From>(x.bits));
    }
  }
};

}  // namespace fx
