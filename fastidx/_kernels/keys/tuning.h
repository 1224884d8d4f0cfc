// The thresholds of numbering keys. Those that tests lower are in core/tuning.h.
#pragma once

#include "../core/tuning.h"

namespace fx {

// Tasks in a round of keys: enough to repay its barrier, but few keys miss twice within one.
constexpr i64 kKeyTasksPerThread = 16, kMostKeyTasks = 512;
// Keys get a place each if their range is at most this many times their number. That takes no more
// memory than a hash table.
constexpr i64 kDirectRatio = 8;
// Adding a key to a hash table on one thread takes as long as splitting this many keys does. A
// place for each key costs the second number.
constexpr double kHashedKeyCost = 8, kDirectKeyCost = 0.5;
// Keys that are to be sorted, and occur less than this often, are numbered by sorting all the rows.
constexpr double kSortedRepeats = 4;
// Short strings are cached while there are at most so many, with so many rows to come for each.
constexpr i64 kMostShortStrings = 384 << 10, kRowsPerShortString = 2;
// A table of fewer keys than this grows four times at once, and a larger one twice.
constexpr i64 kQuicklyGrownKeys = 512 << 10;

}  // namespace fx
