// The thresholds of rolling windows. Those that tests lower are in core/tuning.h.
#pragma once

#include "../core/tuning.h"

namespace fx {

// Windows with so many values each, which start so many values apart, are reduced one by one if
// each value is then read about once, and there are enough to repay a window's own cost. The other
// ways cost more for long windows, so those may be read a few times.
inline bool is_worth_reducing(double values, double apart) {
  const double reads = values < 16 ? 0.25 : values < 256 ? 1.25 : values < 1024 ? 2 : 4;
  return values <= reads * apart;
}
// A filter merges up to this many taps for each place that it advances; more take several passes.
constexpr i64 kDirectTaps = 5;
// Storing a row of states and loading it again costs about as much as this many taps.
constexpr double kPassTaps = 1.5;
// A tile spans this many times the overlap of its windows with the next tile's, if it can.
constexpr i64 kTileOverlaps = 6;
// Tiles that overlap along an outer axis are tall, and fit the L2 cache. None exceeds the second.
inline i64 tall_tile_bytes() { return 3 * tuning.filter_tile; }
constexpr i64 kLargestFilterTile = 1 << 20;
// The least bytes of a tile's row, and of the dense run that windows with a step are taken from.
constexpr i64 kFilterRowBytes = 256, kSteppedRunBytes = 32;
// The longest block whose suffixes are all held at once; longer ones are scanned in pieces.
constexpr i64 kHeldRows = 512;
// With fewer lines than this, a tile's lanes are spans of one line, so that few are left empty.
constexpr i64 kFewLines = 32;
// Lanes to cut a call into, enough to share among many threads; more where tiles are wide.
constexpr i64 kLanesWanted = 1024, kDenseLanesWanted = 4096;
// Wide tiles go side by side down a band of rows. In a band of this many rows, or windows, the
// pages that the system has cleared for the first are still in cache for the last.
inline i64 band_rows(i64 size) { return max(512, mul_sat(size, 10)); }
// A span shorter than this does not repay the set-up of its tile.
constexpr i64 kShortestSpan = 64;
// Lanes of a tile where neighbouring lines are neighbours in memory, or are shorter than a span.
// Longer pieces of a row are read faster, so it has twice as many while a window of them fits.
constexpr i64 kWideTile = 64;
// Values of a wide tile and rows of a narrow one, with which it and its results stay in cache.
constexpr i64 kWideTileValues = 8192, kNarrowTileRows = 256;
// Rows a multiple of this apart would push each other out of the cache, so they are staged.
constexpr i64 kClashingStride = 2048;
// A lane of rolling windows spans this many window sizes, to repay its overlap with the next. For
// windows beyond the second number, that would leave too few lanes.
constexpr i64 kSpanSizes = 4, kSmallWindow = 64;
// The span of a short line's lanes: with the first, a tile and its results fit the L1 cache, and
// with the second, a tile fits a staging buffer.
constexpr i64 kShortSpan = 128, kLongestShortSpan = 1000;
// Short lines are taken one by one if each has this many windows for every other line. Each has a
// set-up of its own, and many lines fill the lanes of a tile by themselves.
constexpr i64 kWindowsPerLine = 6;
// Up to this length, a single line with pads is taken that way rather than by a filter.
constexpr i64 kShortPaddedLine = 3000;
// A piece of a line has `line_windows` for each so many places that it shares with the next.
constexpr i64 kLineOverlap = 128;
// A filter is faster than that below this size of window, or the second if its values are narrower
// than doubles; and for unpadded lines of fewer windows than the third.
constexpr i64 kFilterWindow = 12, kNarrowFilterWindow = 96, kFilterLine = 128;
// Many lines with fewer windows than this are faster side by side.
constexpr i64 kShortestRolledLine = 64;
// The most lanes of a row that is rolled whole: a prefix of that length stays in the L1 cache.
// A strip of a longer row is a stream only if it has this many times `rolled_row`.
constexpr i64 kLongestRolledRow = 2048, kShortestStrip = 4;
// A tile of a footprint spans this many windows along an axis, to repay its overlap.
constexpr i64 kFootprintWindows = 4;

}  // namespace fx
