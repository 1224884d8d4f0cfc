// Groups entries by slot, stably.
#pragma once
#include "labels.h"

namespace fx {

// Succeeds if the slots ascend and none is dropped; costs next to nothing if they plainly do not.
bool group_ascending(const Labels&, const Part&, const Workers&, SortedLabels& result);

SortedLabels group_by_slot(const Labels&, const Part&, const Workers&);

// Whether the slots never fall and none is dropped. If so, all have been checked.
bool ascends(const Labels&, const Part&, const Workers&);
// The first entry of such a part whose slot is at least this one.
i64 first_entry_from(const Labels&, const Part&, i64 slot, Scratch&);
// Whether a sample of the slots ascends, with most of them repeated.
bool looks_like_runs(const Labels&, const Part&, const Workers&);

}  // namespace fx
