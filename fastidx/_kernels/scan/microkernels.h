// The inner loops of scans, and of reductions over ranges that may overlap. They use an op's states
// with a 64-bit accumulator.
#pragma once
#include "../microkernels.h"

namespace fx {

struct ScanOptions {
  FinishOptions how;
  double decay;  // for the ops of ops/decaying.h
};

// A tile has a multiple of this many lanes, on every instruction set.
constexpr i64 kScanLanes = 16;

// A scan down the rows of a dense tile. Each word of the lanes' states has a row of its own.
struct ScanTile {
  Block values;
  char* results;  // null if only the states are wanted
  i64 rows, lanes;
  bool reverse;  // from the last row up
  char* states;
  i64 position, lane_gap;  // of the first row that is taken in; and what each further lane adds
  // Sums are taken from 0 and then added to the states, which stay as they are. The last result is
  // then exactly what the next stretch starts from, so that sums of positive values never fall.
  bool relative;
  ScanOptions options;
};

// A scan of dense values, with vectors along them. Only the last of a line's may end within a
// group.
constexpr i64 kScanGroup = 8;
struct ScanRun {
  const char* values;
  char* results;  // null if only the state is wanted
  i64 count;
  bool reverse;
  char* state;       // which takes the values in
  const char* base;  // the state that this is merged into for each result, as with `relative` above
  FinishOptions how;
};

// A scan of dense rows of `width` values, each with the states of its slot.
struct ScanEntries {
  Block values;
  char* results;  // as above
  const char*
      slots;  // int64, or null for slot 0; a row whose slot is not below `extent` is skipped
  i64 extent, count, width;
  bool reverse;
  char* states;
  const char* bases;  // if not null, the states that relative sums are added to
  i64 position;
  bool prefetch;
  ScanOptions options;
};

// Ranges of the rows of a dense tile, of which neither the starts nor the stops decrease.
struct RangeTile {
  Block values;  // of the place `first`
  i64 first;
  const i64 *starts, *stops;
  i64 count, longest;
  char* suffixes;  // room for a row of states for each place from a range's start to the last one's
  char* results;   // a row for each range; the arg ops give places
  u8* lacking;     // for each result: whether it has fewer values than `min_count`
  FinishOptions how;
};

// The scalar loops of one op and type. They are built once, for every instruction set.
struct Scanner {
  const char* name;
  Kind accumulator, result;
  i64 state_size;
  bool adds;  // it can be relative
  bool paired;
  bool seeks;  // its results are positions
  void (*clear)(char* states, i64 n);
  // to[i] = earlier[i] merged with later[i], in order; `to` may overlap either.
  void (*merge)(char* to, const char* earlier, const char* later, i64 n);
  // Returns whether it skipped a row. It is null for the ops that scans do not take.
  bool (*scan_entries)(const ScanEntries&);
  void (*reduce_ranges)(const RangeTile&);  // for a tile of one lane
};

// The vector loops of the same.
struct LaneScanner {
  void (*scan_tile)(const ScanTile&);
  void (*scan_run)(const ScanRun&);         // only for the ops that merge cheaply
  void (*reduce_ranges)(const RangeTile&);  // for kRollLanes lanes; null for the rarer ops
  // Only for "nanlast": scans n dense values, and returns the last result. `last` is the one before
  // them. Both are the bits of a value, and `to` may be `from`.
  u64 (*fill_gaps)(char* to, const char* from, i64 n, bool reverse, u64 last);
  u64 gap;  // a value that is missing
};

// The trailing windows of some places of a group, which go by the distances between their times.
struct Measure {
  i64* starts;
  const char* times;
  Kind kind;  // int64, uint64 or float64
  bool has_nat;
  u64 length;  // the bits of a double, or an unsigned number
  i64 group, begin, end;
};

struct ScanMicrokernels {
  const LaneScanner* (*scanners)();  // in the order of the Scanners
  bool (*measure)(const Measure&);   // returns false if a time decreases or is missing
};

}  // namespace fx
