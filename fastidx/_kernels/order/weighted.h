// Quantiles of values with weights.
#pragma once
#include "results.h"
#include "sorter.h"

namespace fx {

// Each thread needs its own.
class WeightedSelector {
 public:
  WeightedSelector(const Results& results, const Operand& weights)
      : results_(results), source_(weights) {}

  // Adds the result of one column of a slice.
  void pick(Entries, Columns, Picked&, const Workers&);

 private:
  const Results& results_;
  const Operand& source_;
  Sorter sorter_;
  i64 room_ = 0;
  Buffer<char> keys_;
  Buffer<u8> flags_;
  Buffer<double> weights_;
};

}  // namespace fx
