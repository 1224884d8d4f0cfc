// What the microkernels that make labels search in: the edges of bins, and tables of keys.
#pragma once
#include "types.h"

namespace fx {

struct BinSearch {
  Kind kind;  // of the edges and the values, which have 8 bytes
  const char *edges, *origin;
  i64 count;  // of the bins
  // Evenly spaced cells cover the finite edges. If the bins are even too, they are the cells.
  i64 cells;
  double scale;
  bool by_bits;   // the cells are even in the bits of positive doubles, and so in their logarithm
  double margin;  // of even bins: the furthest that any edge's place is from its number
  const i64* candidates;  // of other bins: for each cell, the first bin that reaches into it
  int depth;              // and the halvings that find any of them

  // How many cells x is from the origin. Even with rounding, this never falls as x rises.
  template <class T> FX_INLINE double place(T x) const { return distance(x) * scale; }
  template <class T> FX_INLINE double distance(T x) const {
    if (by_bits) return difference(bit_cast<i64>(x), *reinterpret_cast<const i64*>(origin));
    return difference(x, *reinterpret_cast<const T*>(origin));
  }
  template <class T> FX_INLINE i64 cell(T x) const {
    const double at = place(x), above = at > 0 ? at : 0, last = double(cells - 1);
    return i64(above < last ? above : last);
  }
};

// The word of NaT, and the one that stands for NaN: -0 has become 0 by then, so it is free.
constexpr u64 kNoKey = u64(1) << 63;
// How many keys ahead a large table's lines are asked for, to cover the latency of memory.
constexpr i64 kKeysAhead = 48;

// One cache line. It fills from the front, and when it is full, keys go to the next.
struct KeyBucket {
  u64 keys[4];
  i64 numbers[4];  // each key's code plus 1; 0 where there is none

  // Takes the first free place, if there is one. Other threads may claim places meanwhile, but none
  // may look for a key.
  FX_INLINE bool claim(u64 key, i64 number) {
    int used = 0;
    for (const i64& own : numbers) used += __atomic_load_n(&own, __ATOMIC_RELAXED) != 0;
    for (int i = used; i < 4; ++i) {
      if (__sync_bool_compare_and_swap(numbers + i, 0, number)) return keys[i] = key, true;
    }
    return false;
  }
};

// A string of up to kShortString characters, laid out as Arrow's view of one: its size in 32 bits,
// and then a byte for each character, padded with zeros. Any other string has a greater size.
constexpr i64 kShortString = 12;
struct ShortKey {
  u64 head, rest;
};
// A bucket has its `rest` as the key. The number is its `head`, with the code plus 1 in the bits
// that the size leaves free.
constexpr int kShortCodeShift = 4;
constexpr u64 kShortCodeBits = 0xfffffff0;

// Keys of 64 bits with their codes: hashed, or else at their distance from `low`.
struct KeyTable {
  KeyBucket* buckets;
  u32* direct;  // codes plus 1, with a 0 after the last
  u64 size, low, seed;
  int shift;
  bool large;  // beyond the L2 cache

  // The first bucket to search. It mixes twice: after one multiplication, evenly spaced keys would
  // still be evenly spaced, and some spacings would pile up in a few buckets.
  FX_INLINE u64 home(u64 key) const {
    const u64 mixed = (key ^ key >> 29 ^ seed) * 0x9e3779b97f4a7c15;
    return (mixed ^ mixed >> 32) * 0xd6e8feb86659fd93 >> shift;
  }
  FX_INLINE u64 home(const ShortKey& key) const {
    const u64 mixed = (key.rest ^ seed) * 0x9e3779b97f4a7c15;
    return (mixed ^ mixed >> 32 ^ key.head ^ key.head >> 29) * 0xd6e8feb86659fd93 >> shift;
  }
  FX_INLINE u64 after(u64 bucket) const { return (bucket + 1) & (size - 1); }
};

struct String {
  const char* data;
  i64 size;

  template <class T> FX_INLINE u64 at(i64 offset) const {
    T part;
    __builtin_memcpy(&part, data + offset, sizeof part);
    return part;
  }
  bool operator==(const String& other) const {
    return size == other.size && (size == 0 || __builtin_memcmp(data, other.data, size) == 0);
  }
};

struct KeyMicrokernels {
  // Writes each value's bin, or kDropped; returns whether any is that.
  bool (*bin)(i64* to, const char* values, i64 n, const BinSearch&);
  // Writes each key's code, or -1; returns whether any is that.
  bool (*look_up)(i64* to, const char* keys, i64 n, const KeyTable&);
  // The same for ShortKeys, each of which is looked for in one bucket only.
  bool (*look_up_short)(i64* to, const char* keys, i64 n, const KeyTable&);
  // Writes a ShortKey for each string. `character` is 0, unless all have one size beyond
  // kShortString and are padded with zeros: it is then the bytes of a character, 1 or 4.
  void (*shorten)(char* to, const String*, i64 n, int character);
  // Makes doubles into words that are equal if they are, with kNoKey for NaN. It may be in place.
  void (*unify_floats)(char* to, const char* from, i64 n);
  // A word for each string, which is the same on every instruction set.
  void (*fingerprint)(u64* to, const String*, i64 n, u64 seed);
  // Whether each string with a code is the one from bytes[starts[code]] to the next.
  bool (*verify)(const String*, const i64* codes, i64 n, const char* bytes, const i64* starts,
                 bool prefetch);
  // numbers = numbers * count + (digits - low), or kNoKey where either part is negative.
  void (*append_digit)(i64* numbers, const char* digits, i64 n, i64 low, i64 count);
};

}  // namespace fx
