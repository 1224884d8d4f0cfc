// Ranks of keys from a narrow range, which are counted instead of sorted.
#pragma once
#include "../kernels.h"
#include "sorter.h"

namespace fx {

// The rank of the first of `equal` values that are tied, after so many values and distinct values.
inline double rank_of_tie(Ties ties, i64 values, i64 distinct, i64 equal) {
  if (ties == Ties::dense) return double(distinct + 1);
  if (ties == Ties::average) return double(2 * values + equal + 1) / 2;
  return double(values + (ties == Ties::max ? equal : 1));
}

// Ranks n signed integers of `size` bytes, and returns true; or returns false if their range is too
// wide. Without `flags`, all are present. With `workers`, all of those help.
bool rank_by_counting(const char* keys, i64 size, const u8* flags, i64 n, const Ranking&,
                      double* ranks, const Workers* workers, std::vector<double>& tables);

}  // namespace fx
