// Bins between edges, which make an index of any array of numbers or times.
#pragma once
#include "memory.h"

namespace fx {

class Bins {
 public:
  // The `count` bins have count + 1 dense edges of `kind`: float64, int64 or uint64. All but the
  // last ascend. That one is the highest value with a bin. The edges are copied.
  Bins(const char* edges, i64 count, Kind kind);

  i64 count() const { return search_.count; }
  Kind kind() const { return search_.kind; }
  // Writes the bins of n dense values of that kind, or kDropped; returns whether any is that.
  bool find(i64* to, const char* values, i64 n) const;

 private:
  template <class T> void prepare();

  Buffer<i64> edges_, candidates_;
  BinSearch search_{};
};

}  // namespace fx
