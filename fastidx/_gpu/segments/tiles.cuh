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
  // The entry at each place: u32 or, with `long_order`, i64. Null if each entry is its own place.
  const void* order;
  i64 long_order;
  // For a kernel that is compiled for a `List` other than Dynamic, the values of place k are in row
  // `rows[k]`, or in row k if that type is void. A negative row is dropped. The weights have the
  // same row if `weights_follow`, and otherwise that of the entry.
  const void* rows;
  i64 value_stride;  // from 0 to 2^31
  i64 weight_stride, weights_follow;
  Axes entries;

  FX_INLINE i64 entry(i64 place) const {
    if (!order) return place;
    return long_order ? static_cast<const i64*>(order)[place]
                      : static_cast<const u32*>(order)[place];
  }
};

// Finds the values and weights of a tile's places, which count from `first`.
template <class F, class List> struct Finder {
  static constexpr bool is_general = same<List, Dynamic>;
  // A key is a row where that has 32 bits, and otherwise an offset. Unlike a pointer, either can be
  // shuffled and still lead to memory that is known to be global.
  using Key = typename Choose<same<List, void> || same<List, i32>, u32, i64>::type;
  struct Found {
    Key values;
    i64 weights;
    bool kept;  // a dropped place leads to row 0, which can be read
  };
  const Listing& listing;
  const Source& source;
  i64 first;

  // Only the general way depends on the lane, whose own offsets are left out of what it finds.
  FX_INLINE Found find(u32 k, Offsets at = {}) const {
    if constexpr (is_general) {
      const Data &x = source.values, &w = source.weights;
      u32 kept = 1;
      at.of[int(Operand::values)] = at.of[int(Operand::weights)] = 0;
      at = listing.entries.locate(listing.entry(first + k), at);
      const i64 values =
          x.find<F::sparse>(at[Operand::values], at[Operand::value_rows], kept) - x.data;
      if (F::sparse && source.mask && !source.mask[at[Operand::mask]]) kept = 0;
      if constexpr (!F::weighted) return {values, 0, kept != 0};
      const i64 weights =
          w.find<F::sparse>(at[Operand::weights], at[Operand::weight_rows], kept) - w.data;
      return {values, weights, kept != 0};
    } else if constexpr (same<List, void>) {
      return {k, F::weighted ? (first + k) * listing.weight_stride : 0, true};
    } else {
      const List listed = (static_cast<const List*>(listing.rows) + first)[k];
      const List row = F::sparse && listed < 0 ? 0 : listed;
      const i64 of_weights = !F::weighted             ? 0
                             : listing.weights_follow ? row
                                                      : listing.entry(first + k);
      return {Key(same<List, i32> ? row : row * listing.value_stride),
              of_weights * listing.weight_stride, row == listed};
    }
  }
  // What the keys of a lane count from.
  FX_INLINE const char* origin(i64 lane_offset) const {
    return source.values.data + lane_offset + (same<List, void> ? first * listing.value_stride : 0);
  }
  FX_INLINE i64 offset(Key key) const {
    if constexpr (same<Key, u32>) return u64(key) * u32(listing.value_stride);
    else return key;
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
