// Groups entries by slot, stably.
#pragma once
#include "labels.h"

namespace fx {

// Succeeds if the slots ascend and none is dropped; costs next to nothing if they plainly do not.
bool group_ascending(const Labels&, const Part&, const Workers&, SortedLabels& result);

// Where a sort puts its order, and what it lists there.
struct Listing {
  i64* room = nullptr;              // a word for each entry; null for a buffer of the result's
  const Operand* values = nullptr;  // of one column, up to a word each; null for entries' numbers
};

SortedLabels group_by_slot(const Labels&, const Part&, const Workers&, Listing = {});

// Whether the slots never fall and none is dropped. If so, all have been checked.
bool ascends(const Labels&, const Part&, const Workers&);
// The first entry of such a part whose slot is at least this one.
i64 first_entry_from(const Labels&, const Part&, i64 slot, Scratch&);
// Whether a sample of the slots ascends, in runs of at least this mean length.
bool looks_like_runs(const Labels&, const Part&, i64 length, const Workers&);

}  // namespace fx
