// Arrays of stored states, in which a reduction can start and end. kernels.h defines the record.
#pragma once
#include "../kernels.h"
#include "operand.h"

namespace fx {

// The op's reducer with a 64-bit accumulator, whose states are the ones that leave a call.
const Reducer& wide_reducer(const Reduction&);

// How many of a wide reducer's states the scratch has room for.
inline i64 stored_block(const Reducer& wide) {
  return min(kStoredBlock, kStoredBlock * kMaxStateBytes / wide.state_size);
}

// At most stored_block() dense states of a wide reducer. Their positions are the ones that count:
// where one is -1 the state is empty, whatever it holds.
struct StateBlock {
  char* states;
  i64* positions;
  i64 count;
};

class StoredStates {
 public:
  StoredStates(const Array& records, const Matrix&, const Reducer& wide);

  explicit operator bool() const { return bool(records_); }
  // Both stage the records in scratch.values. Writing spoils the positions inside the states, and
  // throws NeedsSlowPass for an Estimate that has lost anything.
  void read(Entries, Columns, const StateBlock& to, Scratch&) const;
  void write(Entries, Columns, const StateBlock& from, Scratch&) const;

 private:
  Columns words(Columns c) const;

  const Reducer& r_;
  Operand records_;
};

// Merges `later`, which is spoiled, into `into`. Where one of two states is empty, the other keeps
// its bits. With `by_position`, the positions say which of the two came first.
void merge_blocks(const Reducer& wide, const StateBlock& into, const StateBlock& later,
                  bool by_position, Scratch&);

}  // namespace fx
