// Groups entries by slot, stably.
#pragma once
#include "labels.h"

namespace fx {

// Succeeds if the slots ascend and none is dropped; costs next to nothing if they plainly do not.
bool group_ascending(const Labels&, const Part&, const Crew&, SortedLabels& result);

SortedLabels group_by_slot(const Labels&, const Part&, const Crew&);

}  // namespace fx
