// The thresholds of scans. Those that tests lower are in core/tuning.h.
#pragma once

#include "../core/tuning.h"

namespace fx {

// Fewer lines than this would leave most lanes empty, however short they are.
constexpr i64 kFewestScanLines = 4;
// With fewer lines than this, the lanes of a scan are stretches of one line.
constexpr i64 kFewScanLines = 64;
// The widest strip of lines that lie side by side, and the values of a tile, for the L1 cache.
constexpr i64 kScanStrip = 1024, kScanTile = 2048;
// A thread takes this many bytes of a line at a time, so that no two clear the same huge page.
constexpr i64 kScanTaskBytes = kHugePage;
// A scan along a line sums it in parts of this many blocks, and then sums the parts. That rounds
// less than one long chain would.
constexpr i64 kScanPartBlocks = 4;
// Stripes of a scan by group. Each has this many entries for every group, to repay its table.
constexpr i64 kMostScanStripes = 64, kEntriesPerScanSlot = 64;
// Each thread takes this many stripes through both passes at a time, so that they are still in
// cache.
constexpr i64 kScanStripesAtOnce = 2;

}  // namespace fx
