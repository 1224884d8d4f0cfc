// The kernels, for the Cython boundary. The front end has checked shapes and types; the kernels
// check the values of indices, and throw BadIndex before they write anything.
#pragma once
#include <vector>

#include "core/memory.h"
#include "ops/quantiles.h"

namespace fx {

// Labels in order: those of group k are entries order[offsets[k]] .. order[offsets[k + 1] - 1],
// and go to slot unique[k], or in a reduction to slot k if there is no `unique`. Without `order`
// the entries are in order already.
struct Groups {
  i64 count = 0;
  const i64 *unique = nullptr, *offsets = nullptr, *order = nullptr;
};

struct SortedLabels {
  Groups groups;
  Buffer<i64> unique, offsets, order;

  // Copies out `unique` and `offsets`, and frees each at once, so that only one is held twice.
  void move_to(i64* unique, i64* offsets);
};

// How a call picks slots of an array. Its `axes` indexed axes, from `axis` on, are replaced by
// `entry_dims` axes to give `shape`, to which the values and the result of a gather broadcast.
struct Indexing {
  Shape shape;
  int axis = 0, axes = 0, entry_dims = 0;
  const Array* index = nullptr;  // may be null if there is a plan
  int terms = 0;                 // of `index`: one per indexed axis, or one for all, in C order
  bool along = false;            // the index broadcasts to all of `shape`, not only the entry axes
  Bounds bounds = Bounds::raise;
  Groups plan;

  i64 extent(const Array& array, int term) const {
    if (terms == axes) return array.shape[axis + term];
    i64 n = 1;
    for (int k = 0; k < axes; ++k) n *= array.shape[axis + k];
    return n;
  }
};

struct Input {
  Data values, weights;
  Array mask;
  bool conjugate = false;  // the values
};

class JointPass;

// A reduction can start from stored states and end in them. A stored state is a raw item: the state
// of the op's wide reducer, which follows from `op`, `domain` and `cast_to` alone, and then an
// int64 position. The position is -1 if no value has been taken in, whatever the state holds; else
// the one that an arg op, `first` or `last` has chosen, which a caller may renumber; else 0. An op
// that orders uint64 values needs an unsigned `cast_to`.
struct Reduction {
  int op = 0;
  Kind domain = Kind::float64;
  Kind cast_to = Kind::raw;  // the type that values are cast to first, if any
  int whole = 0;             // for Comoments, a bit for each side that is of 64-bit integers
  FinishOptions how;
  Array initial;  // takes part in every result
  Array fill;     // the result where there are no values, in the type of `out`

  // For `reduce`, `reduce_segments`, and `scatter` with OutMode::overwritten.
  bool to_states = false;  // `out` gets stored states, in every slot; `initial` is not used
  Array start;  // stored states of the shape of `out`, which they may be; they precede the values
  i64 first_position = 0;  // with stored states, it is added to the positions of the values

  bool dry_run = false;  // for an Estimate, in a `scatter` that keeps the old values: it writes
                         // nothing, and so only finds out whether there would be a NeedsSlowPass

  JointPass* joint = nullptr;  // if given, the kernel may leave its work to this pass

  bool stateful() const { return to_states || start.given; }
  // The kind that these values have once they are cast.
  Kind kind_after_cast(const Array& values) const {
    return cast_to == Kind::raw ? values.type.kind : cast_to;
  }
};

// `fresh`: nobody else sees `out`, so a bad index need not be found before the first write.
void gather(const Array& out, const Array& a, const Indexing&, const Array& fill, bool fresh);
// The rows of `a` where a mask over its first axes is true; `out` has room for as many as were.
void gather_masked(const Array& out, const Array& a, const Array& mask);
void assign(const Array& out, const Indexing&, const Data& values);
void scatter(const Array& out, const Indexing&, const Input&, const Reduction&, OutMode);
void scatter_atomic(const Array& out, const Indexing&, const Input&, const char* op, Kind domain);
// Bit k of `axes` says that axis k of `shape` is reduced; `out` has the other axes, or all.
void reduce(const Array& out, const Shape& shape, u64 axes, const Input&, const Reduction&);
void reduce_segments(const Array& out, const Shape& shape, int axis, const i64* offsets,
                     const Input&, const Reduction&);
// These do the same as `gather`, `scatter` and `reduce` if the call is small and its arrays are
// dense, too quickly to be worth releasing the GIL. Otherwise they write nothing and return false.
bool gather_small(const Array& out, const Array& a, const Indexing&);
bool scatter_small(const Array& out, const Indexing&, const Input&, const Reduction&, OutMode);
bool reduce_small(const Array& out, const Shape& shape, u64 axes, const Input&, const Reduction&);
i64 stored_state_size(const Reduction&);
// Merges each of `later` into its place in `states`. An op that chooses a value goes by the two
// positions, and takes that of `later` to be the later one if they are equal.
void merge_states(const Array& states, const Array& later, const Reduction&);
// Finishes each state into its place in `out`, as `scatter` does with a slot's.
void finish_states(const Array& out, const Array& states, const Reduction&, OutMode);
// out = exp(values - peak) * factor, where `scales` holds the results of the op "softmax".
void softmax(const Array& out, const Data& values, const Array& scales, const Indexing&);
// The same without a label for each entry. The entries are `entry_dims` axes from `axis` on, where
// `scales` has one axis, with group k in row k. Entries in no group get 0.
void softmax_groups(const Array& out, const Data& values, const Array& scales, int axis,
                    int entry_dims, const Groups&);

// Windows along one axis: window k takes the places k * step + j * dilation - before.
struct WindowSpec {
  int axis;
  i64 size, step, dilation, before;
  i64 own = 0;  // for a rank: the j of the place that a window is aligned with
};

// What the pads hold: nothing, or what NumPy's `pad` would put there.
enum class Border { none, edge, reflect, symmetric, wrap };

struct Windows {
  const WindowSpec* specs;
  int axes;
  Border border;
  double min_count;               // for the ops that count their values
  const u8* footprint = nullptr;  // if given, which places of a window take part, in C order
  const WindowSpec* begin() const { return specs; }
  const WindowSpec* end() const { return specs + axes; }
};

// Rolls along all the axes at once, unless the windows are too large for that. It then writes
// nothing and returns false.
bool roll_at_once(const Array& out, const Array& a, const Windows&, const Reduction&);

// Any windows can be rolled in a pass for each axis, which hands on the op's states as raw items.
struct RollingPass {
  bool of_states, to_states;
  i64 unit;          // what a place along this axis counts in an arg position
  double min_count;  // for the ops that count their values
};

// The weights of an Input are the second numbers of an op of pairs.
void roll(const Array& out, const Input&, const WindowSpec&, const RollingPass&, const Reduction&);
// Windows with a footprint, along any number of axes.
void roll_footprint(const Array& out, const Input&, const Windows&, const Reduction&);
// The bytes of the op's state with a 64-bit accumulator, as rolling passes hand it on.
i64 state_size(const Reduction&);
// Without a reduction the last window wins. Places that no window covers get `blank`.
// The weights, if given, broadcast to the windows.
void fold(const Array& out, const Array& windows, const Array& weights, const WindowSpec* specs,
          int count, const Reduction*, const Array& blank);
// out = a @ b, or out += a @ b. `b` is dense; `out` has dense, distinct rows of the same float
// type.
void thin_matmul(const Data& out, const Data& a, const Array& b, bool add);

// Stretches of a list of entries, which may overlap. Each has a result.
struct Ranges {
  // What an arg op counts from: the first entry, the range's start, or `before` places ahead of k.
  enum class Origin { axis, start, window };

  i64 count = 0;
  const i64* starts = nullptr;
  const i64* stops = nullptr;    // null where range k stops at k + 1
  const i64* order = nullptr;    // the list; null if that is all the entries, in order
  const i64* targets = nullptr;  // the slot of each result; null if that is k
  Origin origin = Origin::axis;
  i64 before = 0;

  i64 stop(i64 k) const { return stops ? stops[k] : k + 1; }
  // The place of the list that a window is aligned with.
  i64 own(i64 k) const { return !stops || origin == Origin::window ? k : starts[k] + before; }
};

// A result with fewer than `min_count` values gets the reduction's fill. `op` names the op.
void reduce_ranges(const Array& out, const Shape& shape, int axis, const Ranges&, const Input&,
                   const char* op, const Reduction&, i64 min_count);

// Windows of `size` places, from `before` places ahead of each, that end with their groups.
void count_windows(i64* starts, i64* stops, const Groups&, i64 size, i64 before);
// The start of each place's trailing window, which holds the places of its group that are less than
// `length` behind it in `on`. That is an int64, or a float64 if `on` has floats. Throws BadIndex if
// `on` decreases in a group, or holds NaN, or with `has_nat` NaT.
void measure_windows(i64* starts, const Groups&, const Array& on, const Array& length,
                     bool has_nat);

// An order statistic. The results have a first axis, with a place for each q.
struct OrderSpec {
  Statistic statistic;
  Interpolation method;
  const double* q;
  i64 quantiles;
  bool skips_nan, has_nat;
  i64 min_count;    // at least 1; with fewer values the result is the fill
  Array fill, nan;  // in the type of `out`
};

// The statistic of each range of the entries, or without ranges of them all. The entries are the
// axes in `entry_axes`, and `out` has those of `slot_axes` in their place. It may write `out`
// before it runs out of memory.
void order_slices(const Array& out, u64 slot_axes, const Shape& shape, u64 entry_axes,
                  const Ranges*, const Input&, const OrderSpec&);
void order_ranges(const Array& out, const Shape& shape, int axis, const Ranges&, const Input&,
                  const OrderSpec&);
void order_windows(const Array& out, const Input&, const Windows&, const OrderSpec&);

struct Ranking {
  Ties ties;
  bool descending, has_nat;
};
// Along an axis, within each of its groups if there are any. Places in no group are not written.
void rank(const Array& out, const Array& a, int axis, const Groups*, const Ranking&);

struct Top {
  i64 k;
  bool largest, has_nat;
};
// The axis of `out` has k places for each slot, and those of slots without a group are not written.
// Where there are fewer than k values, a place is the length of the axis.
void top_places(const Array& out, const Array& a, int axis, const Groups*, const Top&);
// top_places_by_table does the same for a single line, given its labels, and writes every slot. It
// may be called only if suits_top_table.
bool suits_top_table(i64 length, i64 groups, i64 k);
void top_places_by_table(const Array& out, const Array& a, int axis, const Array& labels,
                         i64 groups, const Top&);

// `labels` is as in Scan, below. It keeps a ring of n places for each of the `groups`.
void shift(const Array& out, const Array& a, int axis, i64 n, const Array& labels, i64 groups,
           const Array& fill);

struct Scan {
  int axis;
  const char* op;
  double decay;
  bool reverse;
  i64 min_count;  // 1 if the op has no result of its own for no values, or else 0
  // Labels of the axis, if given. They are below `slots`, and a negative one is none.
  Array labels;
  i64 slots = 1;
  // For a part of a longer axis: how many places come before it in the order of the scan, and how
  // many the whole has. The states are one for each line, in C order, and then for each slot.
  i64 position = 0, length = 0;
  char* states = nullptr;  // to start from, unless `position` is 0, and to end in
};

// `out` may be `a` itself, or not be given.
void scan(const Array& out, const Input&, const Scan&, const Reduction&);
i64 scan_state_size(const char* op, const Reduction&);

// The groups of a line of labels, if all are in range and they ascend. Otherwise there are none.
SortedLabels ascending_groups(const Array& labels, i64 extent);

// From here to sum_links, `sizes` is the array that the index points into; only its shape is read.

// `order` has room for a word for each entry. It gets their numbers, or else the bytes of their
// `values`; but where the labels ascend, the values are not copied and `groups.order` is null.
SortedLabels sort_labels(i64* order, const Array& sizes, const Indexing&, const Array& values);
// Copies numbers to an array of the same shape that lies apart, converting them if there is a Cast.
void copy_array(const Array& out, const Array& a);
// Copies the offsets of segments. Throws BadIndex unless they rise, from 0 to at most `length`.
void copy_offsets(i64* out, const Array& offsets, i64 length);
// Writes the slot of each entry to the dense `out`, -1 where dropped.
void resolve_index(i64* out, const Array& sizes, const Indexing&);
// The same for one small, dense array of indices that are all in range, as `gather_small` is for
// `gather`. If it returns false, it may have written to `out`.
bool resolve_small(i64* out, const Array& sizes, const Indexing&);
// Entry k links the row of `own` that the index names with the row partners[k] of the other tables,
// unless that is not below `others`.
void sum_links(const LinkTables&, const Array& sizes, const Indexing&, const i64* partners,
               i64 others);
// The flat position of the first entry that `bounds` does not allow, or -1.
i64 find_bad_index(const Array& index, i64 extent, Bounds);
// Writes the flat positions of the true entries, of which the caller has counted `capacity`.
void list_nonzero(i64* out, i64 capacity, const Array& mask);

}  // namespace fx
