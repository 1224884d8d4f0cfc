// Sorting networks, with a slice or a window in each lane.
#pragma once
#include "results.h"

namespace fx {

// Each thread needs its own.
class Network {
 public:
  // For up to this many values in a lane.
  Network(const Results&, i64 most);

  // Lane i has key i of each tap. The taps can be read to the end of a row. `flags` has a tap for
  // each of those, or is null if every key is present.
  void pick(const char* const* taps, const u8* const* flags, i64 n, i64 lanes, Picked&,
            Upcoming = {});

 private:
  void prepare(i64 n, bool whole);

  const Results& results_;
  Buffer<char> rows_;
  // The comparators that sort `values_` rows, and those of them that lead to the wanted ranks.
  std::vector<Comparator> whole_, pruned_;
  i64 values_ = -1;
  std::vector<i64> ranks_;
};

}  // namespace fx
