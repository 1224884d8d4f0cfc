// The thresholds of numbering keys. Those that tests lower are in core/tuning.h.
#pragma once

#include "../core/tuning.h"

namespace fx {

// Tasks in a round of keys: enough to repay its barrier, but few keys miss twice within one.
constexpr i64 kKeyTasksPerThread = 16, kMostKeyTasks = 512;
// Keys get a place each if their range is at most this many times their number. That takes no more
// memory than a hash table.
constexpr i64 kDirectRatio = 8;
// Numbering a new key takes about as long as moving this many bytes.
constexpr i64 kNewKeyBytes = 64;
// From so many threads on, they number a round's new keys together: for a hash table, and for a
// place for each key. Two were timed, and are slower than one; these numbers are estimates.
constexpr int kHashedKeyThreads = 3, kDirectKeyThreads = 6;
// A column is split by hash, and needs no dictionary, if it has fewer rows than this for each key
// to come: for a hash table, for a place for each key, and for keys that have ascended so far.
constexpr double kRowsPerHashedKey = 8, kRowsPerDirectKey = 1.5, kRowsPerAscendingKey = 64;
// Keys that are to be sorted, and occur less than this often, are numbered by sorting all the rows.
constexpr double kSortedRepeats = 4;
// Short strings are cached while there are at most so many, with so many rows to come for each.
constexpr i64 kMostShortStrings = 384 << 10, kRowsPerShortString = 2;
// A table of fewer keys than this grows four times at once, and a larger one twice.
constexpr i64 kQuicklyGrownKeys = 512 << 10;

}  // namespace fx
