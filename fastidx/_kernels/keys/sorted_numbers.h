// Numbering keys in ascending order. The words are the bits of int64, uint64 or float64.
#pragma once
#include "codes.h"

namespace fx {

// Writes n distinct words in ascending order, and changes the codes, which are their places, to
// match.
void sort_distinct(u64* to, const u64* words, i64 n, Kind, const Codes&, i64 rows);

struct SortedNumbers {
  Buffer<u64> words;
  i64 size = 0;
};

// Sorts all the rows. For a column with few repeats, that is faster than finding the distinct words
// and sorting those. `codes` holds the word of each row, and gets its code.
SortedNumbers number_by_sorting(Codes& codes, i64 rows, Kind);

}  // namespace fx
