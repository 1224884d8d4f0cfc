// Segments of scalars and of narrow rows. A block stages its tile in shared memory, with loads that
// run along the rows. Then a thread takes one column of a short segment, or its warp a long one.
#include "links.cuh"

namespace fx {

struct Columns {
  Divisor count;
  Offsets step;  // from one to the next
  i64 longest;   // the most entries of a segment that one thread takes
};

// A block has a tile, for one of the `outer` lanes and its columns. Shared memory has an `Item` for
// each element of the largest tile, and then with `Drops` a byte for each, which says if it is
// kept. An Item is what the op takes in, or the type of the values where that only needs
// converting.
template <class R, class F, class List, class Ends, class Item, bool Scalars, bool Drops>
FX_KERNEL reduce_narrow(FX_FIXED Axes outer, FX_FIXED Columns columns, FX_FIXED Segments segments,
                        FX_FIXED Listing listing, FX_FIXED Source source, FX_FIXED Ends ends) {
  using Op = typename R::Op;
  using State = Partial<Op>;
  using A = typename R::A;
  using T = typename F::T;
  // A tile has about 8 elements for each thread, so 9 in flight mostly take it in one round.
  constexpr int U = same<List, Dynamic> || F::weighted || sizeof(Item) > 8 ? F::in_flight : 9;
  const int width = Scalars ? 1 : int(columns.count.value);
  const auto row_of = [&](int k) { return Scalars ? k : int(columns.count.quotient(k)); };
  const u32 tile = blockIdx.x % u32(segments.tiles), lane_number = blockIdx.x / u32(segments.tiles);
  const Offsets outer_at = outer.locate(lane_number);
  const auto lane_of = [&](int column) {
    Offsets at = outer_at;
    return at.add(columns.step, column), at;
  };
  const Start start = segments.start(tile), stop = segments.start(tile + 1);
  const int count = int(stop.place - start.place), elements = count * width;
  Item* const staged = shared<Item>();
  u8* const is_kept = reinterpret_cast<u8*>(staged + 2 * segments.size * width);

  const Finder<F, List> finder{listing, source, start.place};
  const char* const origin = finder.origin(outer_at[Operand::values]);
  FX_ROLLED for (int first = threadIdx.x; first < elements; first += U * kBlock) {
    Batch<F, 1, U> batch(source);
    const char* values[U];
    i64 weights[U];
    bool kept[U];
    FX_UNROLL for (int u = 0; u < U; ++u) {
      const u32 k = first + u * kBlock < elements ? first + u * kBlock : elements - 1;
      const u32 row = row_of(k), column = k - row * width;
      const auto found = finder.find(row, lane_of(column));
      kept[u] = found.kept || !Drops,
      weights[u] = found.weights + lane_of(column)[Operand::weights];
      // Unless the way is general, a row is dense; and without a list, so is the tile.
      if constexpr (same<List, void>) values[u] = origin + u64(k) * sizeof(T);
      else if constexpr (same<List, Dynamic>)
        values[u] = origin + found.values + column * columns.step[Operand::values];
      else values[u] = origin + finder.offset(found.values) + u64(column) * sizeof(T);
    }
    FX_UNROLL for (int u = 0; u < U; ++u)
      batch.load(u, values[u], weights[u]);
    FX_UNROLL for (int u = 0; u < U; ++u) {
      const int k = first + u * kBlock;
      if (Drops && k < elements) is_kept[k] = kept[u];
      if (k >= elements || !kept[u]) continue;
      if constexpr (same<Item, A>) staged[k] = batch.template input<A, Op>(u);
      else staged[k] = bit_cast<Item>(batch.values[u].bits);
    }
  }
  __syncthreads();

  // Takes every `step`-th row of a column, from `from` up to `to`.
  const auto take = [&](State& state, int column, int from, int to, int step) {
    const int series = Op::centred ? kSeries * step : 1 << 30;
    FX_ROLLED for (; from < to; from += series) {
      const int end = to - from < series ? to : from + series;
      _Pragma("unroll (sizeof(Op) <= 16 ? 4 : 1)") for (int row = from; row < end; row += step) {
        if (Drops && !is_kept[row * width + column]) continue;
        feed<T>(state.op, convert<A>(staged[row * width + column]), Real<A>(start.place + row));
        state.taken = 1;
      }
      if constexpr (Op::centred) {
        if (end < to) state.op.recentre();
      }
    }
  };

  const int finished = int(stop.segment - start.segment);
  const int tasks = (finished + (segments.offsets[stop.segment] < stop.place)) * width;
  FX_ROLLED for (int task = threadIdx.x; task - lane() < tasks; task += kBlock) {
    const int segment = row_of(task), column = task - segment * width;
    const i64 number = start.segment + segment;
    int from = 0, to = 0;
    bool continued = false;
    i64 slot = -1;
    if (task < tasks) {
      const i64 begin = segments.offsets[number] - start.place;
      continued = begin < 0, from = continued ? 0 : int(begin), slot = segments.slot(number);
      to = segment < finished ? int(segments.offsets[number + 1] - start.place) : count;
    }
    State state{ends.template start<Op>(slot, lane_of(column)), 0};
    const bool is_long = to - from > int(columns.longest);
    if (!is_long) take(state, column, from, to, 1);
    FX_ROLLED for (u32 left = __ballot_sync(kWholeWarp, is_long); left; left &= left - 1) {
      const int owner = __ffs(left) - 1;
      State part{Ends::starts_empty ? Op::identity() : shuffle(state.op, owner), 0};
      take(part, Scalars ? 0 : shuffle(column, owner), shuffle(from, owner) + lane(),
           shuffle(to, owner), kWarp);
      FX_ROLLED for (int gap = 1; gap < kWarp; gap *= 2) part.merge(shuffle(part, lane() ^ gap));
      if (lane() == owner) state = part;
    }
    if (task >= tasks) continue;
    if (continued || segment == finished) {
      segments.partial<State>(tile, !continued, outer.size * width,
                              i64(lane_number) * width + column) = state;
    } else {
      finish<A>(ends, listing, slot, lane_of(column), state);
    }
  }
}

}  // namespace fx
