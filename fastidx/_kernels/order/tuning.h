// The thresholds of order statistics. Those that tests lower are in core/tuning.h.
#pragma once

#include "../core/tuning.h"

namespace fx {

// Long slices that lie side by side are read this many at a time, to use whole cache lines, as long
// as their copies take no more than this many bytes.
constexpr i64 kSliceStrip = 16, kSliceStripBytes = 4 << 20;
// A network needs at least this many slices side by side to beat a selection in each.
constexpr i64 kFewestNetworkLanes = 4;
// The values that a thread picks, for all quantiles together, before it writes their results.
constexpr i64 kPicks = 2048;
// Up to this many quantiles are selected sooner than 16-bit integers are counted, and bytes are
// counted for them only from this many times `counted_length` on.
constexpr i64 kFewQuantiles = 2, kFewQuantilesFactor = 16;
// A slice is copied after all if its brackets would hold more than this share of it.
constexpr double kMostBracketed = 0.25;
// Keys that a thread collects for a bracket at a time, so that threads seldom meet at its list.
constexpr i64 kBracketBatch = 512;
// A tile of windows spans this many of them, so that few values are sorted twice.
constexpr i64 kRankedWindows = 4;
// A lane of sorted windows spans this many of them, since it starts by filling one.
constexpr i64 kSortedWindows = 12;
// From this many values on, keeping a window sorted beats a network.
constexpr i64 kShortestSortedWindow = 10;
// The longest side of a window that goes by histograms: moving their band reads all its columns.
constexpr i64 kLongestCountedSide = 4096;
// A window of this many columns needs this many rows, or its histograms would outweigh its ranks.
constexpr i64 kManyCountedColumns = 256, kFewestCountedRows = 16;
// The search for the best few takes this many values as candidates before it has a limit. Each of
// its later steps is this many times as long as all before.
constexpr i64 kFirstCandidates = 32, kTopGrowth = 2;
// The best few of each group are kept in a table up to this k, if it has this many values for each
// of its places.
constexpr i64 kMostTabledTop = 16, kValuesPerTopPlace = 4;
// Ranks are found by counting if the keys' range is at most this. The first few keys show whether
// that can be so.
constexpr i64 kMostRankCounts = 1 << 16, kRankSample = 4;
// Shorter lines are sorted, whatever their range.
constexpr i64 kFewestCountedRanks = 32;
// Ranges are ranked together if they take each value this often; otherwise each is on its own.
constexpr i64 kRankedOverlap = 3;
// Very short groups are read in wider strips, of at least this many values.
constexpr i64 kFewestStripValues = 64;
// The set-up of a slice costs as much as this many of its values.
constexpr i64 kSliceSetUp = 16;
// A bracket may hold this many more of the sample's keys, which matters only for a small sample.
constexpr i64 kBracketSlack = 16;
// The most quantiles that are picked from sorted windows; more go by ranks or by a network.
constexpr i64 kMostSortedQuantiles = 8;
// A long slice is visited in pieces of keys that stay in the L1 cache beside the values to come.
constexpr i64 kVisitedBytes = 8 << 10;

}  // namespace fx
