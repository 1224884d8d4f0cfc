// Sorts one bucket of a partition by slot, and lists its groups.
#pragma once
#include "partition.h"

namespace fx {

struct Record {
  i64 slot, entry;
};

struct Bucket {
  const Partition<u64>& partition;
  i64 number, first_slot;
  i64 start, count;  // of its entries in `order`
  i64* order;
  i64 *unique, *offsets;  // room for its own groups
};

// Each thread needs its own.
class BucketSorter {
 public:
  // Returns the number of groups.
  i64 sort(const Bucket&, Scratch&);

 private:
  i64 by_counting(const Bucket&, Scratch&);
  i64 by_digits(const Bucket&, Scratch&);

  Buffer<u32> counts_;
  Buffer<Record> records_;
  i64 capacity_ = 0;  // of each half of `records_`
};

}  // namespace fx
