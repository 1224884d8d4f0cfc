// The inner loops, built once per instruction set in simd/. Each works on one block that fits in
// cache. Everything above them (layouts, strategies, threads) is built once and knows no types.
#pragma once
#include "key_search.h"
#include "ops/links.h"
#include "types.h"

namespace fx {

// Consecutive runs of dense values: run k is elements bounds[k] .. bounds[k + 1] - 1 of `data`.
struct Runs {
  const char* data;
  const i64* bounds;
  i64 count;
  i64 position;  // of element 0
  i64 mask_gap;  // if not 0, a value counts only if the one this many bytes on is not zero
};

// Item i is at base + offsets[i] * scale.
struct Places {
  char* base;
  const i64* offsets;
  i64 scale, count;
};

// As Runs, for dense rows: run k is rows[bounds[k]] .. rows[bounds[k + 1] - 1].
struct RowRuns {
  const char* const* rows;
  const i64* bounds;
  i64 count, width;
  i64 position, step;  // row r is at position + r * step
  i64 mask_gap;
  i64 ahead;              // how many rows ahead to prefetch; `rows` has that many spare entries
  const double* factors;  // if not null, one per row; only where Reducer::scales
  char* held;             // kHeldBytes of room, aligned; without it, wide rows are read more slowly
  // With factors: the row numbers and weights that follow these, to be asked for meanwhile.
  struct Stream {
    const char* data;
    i64 stride;
  } next[2] = {};
  Places singles = {};  // in place of `rows`, if each is one value with a factor
};

// Rows of `width` dense values, each bound for a slot. Slots may be a caller's unchecked index.
struct Updates {
  const char* slots;
  bool long_slots;  // of 64 bits, not 32
  i64 extent;       // updating stops before the first slot that is negative or not below this
  const char* values;
  i64 count, width;
  i64 position;  // update i is at position + places[i], or position + i if places is null
  const u32* places;
  u8* marks;       // if not null, each slot's is set
  i64 prefetched;  // how many slots, from the first, may be read in order to prefetch their states
  bool* extreme;   // kept with the states: whether a variance has taken a tiny or huge value
};
constexpr i64 kSlotsAhead = 96;

struct Block {
  const char* data;
  i64 mask_gap;
};

// Rectangles of memory that will soon be needed. A loop that works in cache asks for a few of their
// lines at each turn, so that memory is never idle.
struct Lookahead {
  struct Rectangle {
    const char* first;
    i64 rows, stride, bytes;
  };
  static constexpr int kMost = 15;
  Rectangle listed[kMost];
  int count = 0, next = 0;
  const char *at = nullptr, *end = nullptr;  // what is left of the current row
  i64 pace = 0;                              // bytes to ask for at each turn
  Lookahead() {}                             // user-provided, so that the list is never zeroed

  // Returns the bytes that it adds, which are none if the list is full.
  FX_INLINE i64 add(const Rectangle& more) {
    if (count == kMost || more.rows <= 0) return 0;
    listed[count++] = more;
    return more.rows * (more.bytes + 64);
  }
};

// Tiles of rolling windows have a multiple of this many lanes on every instruction set.
constexpr int kRollLanes = 8;

// Windows of `size` rows that start at the first `rows` rows of a dense tile, in blocks of `block`.
struct RollingTile {
  Block leading, trailing;  // the rows where windows start, and those `size` further on
  i64 lanes, rows, block, size;
  i64 row, out_row;        // bytes from each row to the next
  Lookahead* ahead;        // with a turn for each kRollLanes of a row, each way
  i64 first_output, step;  // the windows that are wanted
  i64 position, unit;      // row r is at position (position + r) * unit
  i64 origin;              // the position that a window's first row has in it
  bool of_states, to_states;
  FinishOptions how;
  char* suffixes;  // room for block * kRollLanes states
  char* out;       // null to scan only the suffixes
  // For a block that is a piece of a window: what follows it, that with it, and the prefix so far.
  const char* suffix_in;
  char *suffix_out, *prefix;
};

// The windows that vectors along a line take side by side, on every instruction set.
constexpr int kLineLanes = 4;

// At least kLineLanes whole windows of dense doubles, of at least that size. Those of the `head`
// come before them and lack their first values, and those of the `tail` lack their last.
struct RollingLine {
  const char* values;
  char* results;
  i64 size, head, count, tail;
  FinishOptions how;
  char* held;  // room for `size` states, aligned
};

// A dense row of `width` lanes, each with a state of one double.
struct RollingRow {
  char* states;         // which become the earlier ones with the values taken in
  const char* earlier;  // null for none; they may be the same
  const char* values;   // null for a pad
  i64 width;
  // If there are results, each is first made of its suffix and its earlier state.
  const char* suffixes;
  char* results;
  i64 count;  // of the values in those windows
  FinishOptions how;
};

// Evenly spaced places, whose states or values a pass of a filter merges.
struct Taps {
  const char* data;
  i64 count, gap;
  i64 position;  // of the first, within the window
  i64 unit;      // what each further one adds to that
};

// One step of a filter, over `rows` dense rows. Each field of the states has an array of its own.
struct FilterPass {
  Taps taps, extra;
  char* to;
  i64 rows, columns;
  i64 from_row, to_row;  // bytes from each row to the next
  i64 field_gap;         // bytes from each field of a state to the next
  Lookahead* ahead;      // with a turn for each vector that it writes
  // For a pass that finishes.
  FinishOptions how;
  double count;       // of the values in each window, where Filter::needs_count
  double reciprocal;  // of the count, if multiplying by it is as good as dividing; or else 0
};

// Which columns of its taps a pass writes. Only states of one field have the last two.
enum class Stepping {
  all,
  halves,  // every other one
  pairs,   // one for each pair, which it merges; the taps are values, not states
};

// The passes that write one thing: states, or results of some kind.
struct Merger {
  void (*run[3])(const FilterPass&);  // by Stepping
  Kind result;
};

// The microkernels of one op and type for filters: rolling windows that merge shifted rows.
struct Filter {
  Kind input;
  i64 field_size, fields;
  i64 most_values;  // in a window, for which the states are exact
  i64 merge_cost;   // beside that of an addition
  bool idempotent, needs_count;
  i64 lanes;  // a row of fewer columns is read and written beyond its end
  void (*identity)(char* state);
  void (*take)(const FilterPass&);      // makes states from values, without the extra taps
  Merger merger;                        // writes states
  Merger (*finisher_for)(Kind wanted);  // writes results, of that kind if it can
};

// The filters of one op and type, the one with narrower lanes first; null where there are fewer.
struct Filters {
  const Filter* by_width[2];
  const Filter* general;  // for wide reducers: with the op's own states, whatever a window holds
};

// The most bytes of states, and the most columns, in one row of a RowRuns.
constexpr i64 kRowStateBytes = 32 << 10, kMaxRowWidth = 4096;
// A row of states in the form that the microkernel gives them, which for a variance has a fifth
// word, and a few vectors more.
constexpr i64 kHeldBytes = kRowStateBytes / 4 * 5 + (4 << 10);
// The size of the largest state, apart from those with a FixedPoint. The strategies take fewer of
// those at a time.
constexpr int kMaxStateBytes = 80;

// One op for one type of input. States are opaque to the callers.
struct Reducer {
  const char* name;
  Kind input, accumulator, result;
  bool wide;         // input and accumulator are of one type; only then may there be a mask
  bool associative;  // no order of values changes a bit
  bool long_runs;    // a run may be longer than rounding errors would allow
  bool takes_truth;  // its values are first cast to booleans
  bool paired;       // it takes a complex128: a value and its weight, or the halves of an integer
  bool positional, seeks, shows_empty, scales;
  i64 state_size;
  void (*clear)(char* states, i64 n);
  void (*reduce_runs)(const Runs&, char* states);     // overwrites a state per run
  void (*reduce_rows)(const RowRuns&, char* states);  // overwrites `width` states per run
  // For an op of pairs: the same for rows of float32 and of float64, whose factors are the second
  // numbers. Null for most.
  void (*reduce_rows_beside[2])(const RowRuns&, char* states);
  i64 (*update)(const Updates&, char* states);                        // returns how many it made
  void (*merge)(char* states, const char* others, i64 n, i64 shift);  // shift: of others' positions
  void (*include)(char* states, const char* accumulators, i64 n);
  // Returns whether any state is empty, where shows_empty; `empty` then flags each. It throws
  // NeedsSlowPass for an Estimate that cannot tell its result.
  bool (*finish)(const char* states, i64 n, const FinishOptions&, char* results, u8* empty);
  bool (*settled)(const char* state);  // whether no later value can change it; null for most ops
  // Includes `results` if asked to, and finishes into them, when they are of the input's type.
  // Null for the ops that can be empty.
  void (*finish_into)(const char* states, i64 n, const FinishOptions&, char* results, bool include);
  // The same for only the n places in `picks`.
  void (*finish_picked)(const char* states, const u32* picks, i64 n, const FinishOptions&,
                        char* results, bool include);
  // The same for only the states that differ from the identity, with `results` included. Null
  // unless the instruction set can store some lanes of a vector and leave the others.
  void (*finish_changed)(const char* states, i64 n, const FinishOptions&, char* results);
  // Flags the states that differ from the identity.
  void (*changed)(const char* states, i64 n, u8* flags);
  // -1 for a state that shows that it is empty; else its position, or 0 if it has none.
  void (*get_positions)(i64* to, const char* states, i64 n);
  // The reverse: -1 makes any state the identity.
  void (*set_positions)(char* states, const i64* positions, i64 n);
  bool (*has_lost)(const char* states, i64 n);  // whether any is not exact; null but for Estimates
  void (*roll)(const RollingTile&);             // null but for wide reducers of the rolling ops
  void (*clear_carries)(char* carries, i64 lanes);
  void (*roll_line)(const RollingLine&);  // null but for sums and extremes of doubles
  void (*roll_row)(const RollingRow&);    // the same, and null if they skip NaN
  Filters filters;

  bool is_large() const { return state_size > kMaxStateBytes; }
};

struct ReducerList {
  const Reducer* items;
  int count;
};
constexpr int kReducerLists = 10;

// What an index decodes to where its entry is to be skipped.
constexpr i64 kDropped = -0x7fffffffffffffff - 1;

// Items of a table, picked by a caller's unchecked index. Each line of the index has its own table.
struct Picks {
  const char* slots;
  i64 slot_size;  // they are read as unsigned
  i64 count, extent;
  // A slot is in range below this. For a narrow signed index it may be less than the extent, so
  // that negative slots, read as unsigned, are not in range.
  i64 limit;
  const char* table;
  i64 size;              // of an item; they are dense
  bool shared;           // the lines have the same slots; `slots` is where the first has got to
  i64 first_line, line;  // how many entries the first line has left, and each later one has
  enum Reads { cached, scattered, streamed } reads;  // streamed: most of each small table is picked
};

constexpr i64 kStreamedUnit = 16;

struct MoveMicrokernels {
  // Returns how many it copied: it stops at a slot that is not below the limit.
  i64 (*pick)(char* to, const Picks&);
  void (*copy)(char* to, i64 to_stride, const char* from, i64 from_stride, i64 n, i64 size);
  void (*take)(char* to, i64 to_stride, const Places& from, i64 size, bool prefetch);
  void (*put)(const Places& to, const char* from, i64 from_stride, i64 size, bool prefetch);
  // to[c * to_stride + r * size] = from[r * from_stride + c * size]
  void (*transpose)(char* to, i64 to_stride, const char* from, i64 from_stride, i64 rows,
                    i64 columns, i64 size);
  void (*swap)(char* data, i64 n, i64 size);
  // Copies one item of up to 8 bytes to the places whose flags are not zero.
  void (*fill_where)(char* to, const char* item, const char* flags, i64 n, i64 size);
  // As `take`, to dense items that go straight to memory, which saves reading their cache lines
  // first. `to` and `size` are multiples of kStreamedUnit.
  void (*stream)(char* to, const Places& from, i64 size);
  // Copies those of n dense items of 4 or 8 bytes whose flags are not zero, but at most `most`,
  // and returns how many. It may spoil the rest of the `most`.
  i64 (*compress)(char* to, i64 most, const char* from, const u8* flags, i64 n, i64 size);
};

// With one table, each count of a value that recurs would wait for the last. The 8 spare counts
// keep the tables out of each other's way in the store buffer.
constexpr int kByteTallies = 8, kByteTallyLength = 256 + 8;

struct IndexMicrokernels {
  // Copies an index, reading each entry once, and returns whether all are in 0 .. extent - 1.
  bool (*check64)(i64* to, const char* from, i64 n, i64 extent);
  bool (*check32)(i64* to, const char* from, i64 n, i64 extent);
  // Applies `bounds` in place, and returns whether all entries are then in range or kDropped.
  bool (*confine)(i64* index, i64 n, i64 extent, Bounds bounds, bool is_unsigned);
  // total[i] = total[i] * scale + part[i] * factor, or kDropped if `drops` and either is.
  void (*combine)(i64* total, i64 scale, const i64* part, i64 factor, i64 n, bool drops);
  // to[i] = slots[i] - base, or `spare` for kDropped.
  void (*narrow)(u32* to, const i64* slots, i64 n, i64 base, u32 spare);
  void (*ramp)(i64* to, i64 n, i64 first, i64 step);
  void (*addresses)(const char** to, const Places&);
  // Lists the bytes that are not zero, and returns how many. `to` needs 16 spare entries.
  i64 (*nonzero)(u32* to, const u8* flags, i64 n);
  i64 (*count_nonzero)(const u8* flags, i64 n);  // of fewer than 2^31
  // Counts how often each value of 1 or 2 bytes occurs. Bytes take turns among kByteTallies tables.
  void (*tally)(u32* counts, const char* values, i64 n, i64 size);
  // Counts how often each slot occurs. kDropped counts as the slot `spare`.
  void (*count)(i64* counts, const i64* slots, i64 n, i64 spare);
};

using Cast = void (*)(char* to, const char* from, i64 n);

struct ValueMicrokernels {
  Cast (*find_cast)(Kind to, Kind from);  // null from float to integer and from complex to real
  // to[i] = a[i] * b[i] in the accumulator's type. Both are of `kind`: float32 or an accumulator's.
  void (*multiply)(char* to, const char* a, const char* b, i64 n, Kind kind);
  // z[i] = a[i] + b[i] * 1j, in complex128. Both are of `kind`: float32 or float64.
  void (*pair)(char* z, const char* a, const char* b, i64 n, Kind kind);
  // z[i] = split_integer(x[i]), for int64 or uint64.
  void (*split)(char* z, const char* x, i64 n, Kind kind);
  // z[i] *= x[i], for complex z and real x.
  void (*scale)(char* z, const char* x, i64 n);
  void (*conjugate)(char* z, i64 n);
  // to[i] = exp(x[i] - peak) * factor in float64, given the results of the op "softmax".
  void (*softmax)(char* to, const char* x, const char* scales, i64 n);
};

constexpr i64 kDotsAhead = 12;

constexpr i64 kLinksAhead = 8;

// Tables of dense rows, all of float32 or all of float64.
struct LinkTables {
  Link what;
  Kind kind;
  double nan_as;  // what NaN is compared as
  char* out;
  const char *own, *others, *terms;
  i64 width;
  bool one_term;  // for `shares`: the first term stands for all
};

// Run k has the other rows partners[bounds[k]] .. partners[bounds[k + 1] - 1], and the own row
// slots[k]. The list has kLinksAhead spare entries.
struct LinkRuns {
  const i64 *partners, *bounds, *slots;
  i64 count;
  // For a single run that is taken in pieces: a row of sums to start from, and one to end in.
  const double* start;
  double* end;
};

// The rows that `multiply_rows` takes together. With two sums each, two vectors of `b`, a factor
// and a product, they fill 16 registers.
constexpr int kProductRows = 6;

struct ProductMicrokernels {
  void (*sum_links)(const LinkTables&, const LinkRuns&);
  // Row i of `to` gets (or gains) the sum over k of factors[i][k] * b[k], rounded once. The factors
  // are float64; `b` is dense, and like the rows float32 or float64.
  void (*combine_rows)(const Places& to, const char* factors, const char* b, i64 inner, i64 columns,
                       Kind kind, bool add);
  // The same for a larger inner size, where the factors and the sums have the type of the rows.
  void (*multiply_rows)(const Places& to, const char* factors, const char* b, i64 inner,
                        i64 columns, Kind kind, bool add);
  // sums[i] = the float64 dot product of rows a[i] and b[i], of float32 or float64. Both lists have
  // kDotsAhead spare entries, which are prefetched.
  void (*dot_rows)(double* sums, const char* const* a, const char* const* b, i64 rows, i64 length,
                   Kind kind);
};

struct OrderMicrokernels;  // in order/microkernels.h
struct ScanMicrokernels;   // in scan/microkernels.h

struct Microkernels {
  const char* isa;
  const MoveMicrokernels& move;
  const IndexMicrokernels& index;
  const ValueMicrokernels& value;
  const ProductMicrokernels& product;
  const KeyMicrokernels& key;
  const OrderMicrokernels& order;
  const ScanMicrokernels& scan;
  ReducerList (*reducers[kReducerLists])();
};

}  // namespace fx
