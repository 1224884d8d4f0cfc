// Segments, cut into tiles of equal work, so that every thread has the same number of loads in
// flight however long the segments are. The cuts follow from the shapes and the offsets alone.
//
// Think of one list in which each segment's entries are followed by its end. Tile t starts at item
// t * size; or earlier, at the start of that item's segment, if that has at most `size` entries. So
// only a longer segment is cut. Its tiles leave their states in `partials`, and join.cu merges
// those.
#pragma once
#include "../sink.cuh"

namespace fx {

struct Start {
  i64 segment, place;
};

struct Segments {
  i64 count;
  const i64* offsets;
  const i64* unique;  // the slot of each, negative to skip it; null if they are the slots in order
  i64 tiles, size;
  const Start* starts;  // of each tile, and of one more; null if there is only one tile
  // Two rows of lanes for each tile: for the segment that it starts within, and for one that starts
  // within it and goes on.
  void* partials;

  FX_INLINE i64 item(i64 segment) const { return offsets[segment] - offsets[0] + segment; }
  FX_INLINE Start start(i64 tile) const {
    return starts ? starts[tile] : Start{tile * count, offsets[tile * count]};
  }
  FX_INLINE i64 slot(i64 segment) const { return unique ? unique[segment] : segment; }
  template <class State> FX_INLINE State& partial(i64 tile, bool begins, i64 lanes, i64 own) const {
    return static_cast<State*>(partials)[(2 * tile + begins) * lanes + own];
  }
};

// The offsets count places in a listing of the entries.
struct Listing {
  const void*
      order;  // the entry at each place: u32 or, with `long_order`, i64; null if it is the place
  i64 long_order;
  // For a kernel that is compiled for a `List` other than Dynamic, the values of place k are in row
  // `rows[k]`, or in row k if that type is void. A negative row is dropped. The weights have the
  // same row if `weights_follow`, and otherwise that of the entry.
  const void* rows;
  i64 value_stride, weight_stride, weights_follow;
  Axes entries;

  FX_INLINE i64 entry(i64 place) const {
    if (!order) return place;
    return long_order ? static_cast<const i64*>(order)[place]
                      : static_cast<const u32*>(order)[place];
  }

  // The offsets of a place's values and weights, for the lane at `at`. Returns false if it is
  // dropped.
  template <class F, class List>
  FX_INLINE bool find(const Source& source, i64 place, Offsets at, i64& values,
                      i64& weights) const {
    if constexpr (same<List, Dynamic>) {
      const Data &x = source.values, &w = source.weights;
      u32 kept = 1;
      at = entries.locate(entry(place), at);
      values = x.find<F::sparse>(at[Operand::values], at[Operand::value_rows], kept) - x.data;
      weights =
          F::weighted
              ? w.find<F::sparse>(at[Operand::weights], at[Operand::weight_rows], kept) - w.data
              : 0;
      return kept;
    } else {
      i64 row = place;
      if constexpr (!same<List, void>) row = static_cast<const List*>(rows)[place];
      values = at[Operand::values] + row * value_stride;
      weights = F::weighted
                    ? at[Operand::weights] + (weights_follow ? row : entry(place)) * weight_stride
                    : 0;
      return !F::sparse || row >= 0;
    }
  }
};

// Where the states of a reduction start and end. links.cuh has another such type.
template <class To> struct Reducing {
  static constexpr bool starts_empty = true;
  Axes slots;
  Sink sink;

  template <class Op> FX_INLINE Op start(i64, const Offsets&) const { return Op::identity(); }
  template <class A, class Op>
  FX_INLINE void store(i64 slot, const Offsets& lane_at, const Partial<Op>& state) const {
    sink.store<To, A>(slots.locate(slot, lane_at)[Operand::out], state);
  }
};

// While a segment is reduced its positions are places, which are in the order of the entries.
template <class A, class Ends, class Op>
FX_INLINE void finish(const Ends& ends, const Listing& listing, i64 slot, const Offsets& lane_at,
                      Partial<Op> state) {
  if (slot < 0) return;
  if constexpr (Op::positional) {
    if (!state.op.empty()) state.op.position = Real<A>(listing.entry(i64(state.op.position)));
  }
  ends.template store<A>(slot, lane_at, state);
}

// A variance moves its centre after this many values in a row.
constexpr int kSeries = kWarp;

}  // namespace fx
