// The inner loops of order statistics. They work on keys: signed integers or doubles that are in
// the order of the values, and have the same bits wherever those are equal.
#pragma once
#include "../microkernels.h"

namespace fx {

// How the bits of a value become an integer key.
struct Coding {
  i64 bias;          // is added to an integer; it makes NaT the highest key
  i64 infinity;      // the bits of infinity, if the values are floats; or else 0
  bool has_missing;  // whether the values may be NaN or NaT
};

// What a flag says of its key. A key that is not present is the highest, so that it sorts last.
enum Flag : u8 { kPresent, kAbsent, kSpoils };

// Sorts two rows of a tile, lane by lane.
struct Comparator {
  u16 low, high;
};

// Calls visit(low, high) for each comparator of Batcher's merge exchange, which sorts n values.
template <class Visit> FX_INLINE constexpr void merge_exchange(int n, Visit visit) {
  int top = 1;
  while (2 * top < n) top *= 2;
  for (int p = top; p > 0; p /= 2) {
    for (int q = top, r = 0, d = p; d > 0; d = q - p, q /= 2, r = p) {
      for (int first = r; first + d < n; first += 2 * p) {
        for (int i = first; i < first + p && i + d < n; ++i) visit(i, i + d);
      }
    }
  }
}

// Lanes are worked on in rows of this many bytes, on every instruction set.
constexpr i64 kKeyRow = 64;

// `count_below` takes up to this many bytes of lanes at a time.
constexpr i64 kCountedBytes = 4 * kKeyRow;

// Windows that slide down the rows of a tile, one in each lane, and are kept sorted.
struct SortedWindows {
  char* sorted;  // a row for each of their values, and one more of the highest key
  i64 size;
  const char *leaving, *entering;  // the first is null while the windows fill
  i64 steps;
  i64 outputs;  // after each step, row ranks[k] goes to the next row from to[k] on
  const i64* ranks;
  char* const* to;
};

// Memory that a loop asks for as it goes, so that the steps after it need not wait.
struct Upcoming {
  const char *values = nullptr, *results = nullptr;
};

// How many keys are below a bracket's low end, up to that, up to its high end, and between the two.
struct Bracketed {
  i64 below, up_to_low, up_to_high, between;
};

// The loops for one type of key. A single key is passed as the low bytes of a word.
struct KeyLoops {
  i64 size;
  u64 highest, lowest;
  bool (*encode)(char* keys, const char* values, i64 n, const Coding&);  // true if any is missing
  void (*decode)(char* values, const char* keys, i64 n, const Coding&);
  // Flags NaN and NaT among the present keys as `missing`. Then makes every key that is not present
  // the highest.
  void (*hide)(char* keys, u8* flags, i64 n, Flag missing, const Coding&);
  void (*sort_rows)(char* rows, i64 row_bytes, const Comparator*, i64 count);
  // The lanes' medians of n taps, in whole rows. Returns false if it has no loop for that n.
  bool (*median)(char* to, const char* const* taps, i64 n, i64 bytes, Upcoming);
  void (*slide)(const SortedWindows&);

  // The rest are only for keys of 4 or 8 bytes. `first` and `second` have room for n keys, and
  // the second may be `keys` itself.
  // Finds the keys of some ascending ranks.
  void (*select)(u64* found, const i64* ranks, i64 count, const char* keys, i64 n, char* first,
                 char* second);
  void (*sort)(char* to, const char* keys, i64 n, char* first, char* second);  // `to` is either
  // One step of a sort: parts the keys, and returns how many are low. Those may all be equal.
  i64 (*split)(char* to, const char* keys, i64 n, bool& equal);
  // Lists the keys that are above a limit, or below it, and returns how many.
  i64 (*list_beyond)(u32* to, const char* keys, i64 n, u64 limit, bool above);
  // For each lane, how many of n taps are below its own key, and how many are not above it.
  void (*count_below)(u32* below, u32* up_to, const char* own, const char* const* taps, i64 n,
                      i64 lanes);
  // Adds to the counts, and lists the keys between the ends. `kept` has a spare row.
  void (*bracket)(Bracketed&, char* kept, const char* keys, i64 n, u64 low, u64 high);
};

// For keys of one byte: each column of a band of rows has a count for every key, of the
// column's keys up to that one.
constexpr i64 kByteKeys = 256;
struct HistogramLoops {
  i64 column_bytes;
  // Moves n columns down a row. `leaving` is null while they fill.
  void (*advance)(char* columns, const char* entering, const char* leaving, i64 n);
  // The key of one rank in each of n windows of `size` columns.
  void (*find)(char* to, const char* columns, i64 size, i64 n, i64 rank);
};

struct OrderMicrokernels {
  // The first counts a column in 8 bits and a window in 16, and the second in twice as many.
  HistogramLoops histograms, wide_histograms;
  KeyLoops integers[4], doubles;  // the former by the log of their size
  const KeyLoops& int64s() const { return integers[3]; }
  // With `rounds`, the results are int64, rounded half to even.
  void (*interpolate)(char* to, const char* low, const char* high, const double* shares, i64 n,
                      bool rounds);
};

}  // namespace fx
