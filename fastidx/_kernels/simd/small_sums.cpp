// The op "smallsum": a sum of 64-bit integers that throws NeedsSlowPass if one of them does not fit
// in 32 bits. Fewer than 2^31 of those cannot overflow, so the caller needs no other look at the
// values.
#include "reduce_rows.h"
#include "tables.h"

namespace fx {
inline namespace FX_ISA {
namespace {

// With `Bias` added, a value that fits has its upper half clear.
template <u64 Bias> struct SmallSums {
  template <class V> struct Watched : OpDefaults {
    static constexpr bool associative = true;
    V total, seen;
    static FX_INLINE Watched identity() { return {{}, V{}, V{}}; }
    template <class M> FX_INLINE void update(V x, V, M keep) {
      x = where(keep, x, V{});
      total += x, seen |= x + Bias;
    }
    FX_INLINE void merge(const Watched& other) { total += other.total, seen |= other.seen; }
  };

  template <int N> struct Columns : OpColumns<Watched, u64, u64, N> {
    FX_INLINE bool emit(char* states, i64) const {
      write(states, this->state.total);
      if constexpr (N == 1) return this->state.seen >> 32;
      else return or_lanes(this->state.seen) >> 32;
    }
  };

  static inline Reducer plain;  // the op "sum"

  static void runs(const Runs& given, char* states) {
    const Runs in = given;
    u64 seen = 0;
    for (i64 k = 0; k < in.count; ++k) {
      const char* data = in.data + in.bounds[k] * 8;
      const i64 n = in.bounds[k + 1] - in.bounds[k];
      const auto found = n < kShortRun ? reduce_short<Watched, u64, u64>(data, n, 0, in.mask_gap)
                         : n < kStreamedRun || in.mask_gap
                             ? reduce_long<Watched, u64, u64>(data, n, 0, in.mask_gap)
                             : as_streams(data, n);
      write(states + k * 8, found.total), seen |= found.seen;
    }
    if (seen >> 32) throw NeedsSlowPass{};
  }

  static constexpr i64 kStreamedRun = 2048;
  static Watched<u64> as_streams(const char* data, i64 n) {
    constexpr int N = kLanes<u64>, turn = 16;
    const i64 each = n / (kStreams * turn) * turn, done = each * kStreams;
    auto all = Watched<Vector<u64>>::identity();
    for (i64 i = 0; i < each; i += turn) {
      FX_UNROLL for (int s = 0; s < kStreams; ++s) {
        FX_UNROLL for (int j = 0; j < turn; j += N)
          all.update(read<Vector<u64>>(data + (s * each + i + j) * 8), Vector<u64>{}, Always{});
      }
    }
    return reduce_in_order<Watched, u64, u64>(merge_lanes<Watched<u64>, u64, N>(all), data, done, n,
                                              0, 0);
  }

  static void rows(const RowRuns& given, char* states) {
    constexpr int N = kLanes<u64>, M = least(N, 4);
    RowRuns in = given;
    if (in.width > kWidest) in.held = nullptr;  // which has no room for both fields of so many
    const bool large = in.width >= N   ? reduce_rows_by<Columns<N>, 4, 8, 8, kWidest>(in, states)
                       : in.width >= M ? reduce_rows_by<Columns<M>, 2, 8, 8, N>(in, states)
                                       : reduce_rows_by<Columns<1>, 4, 8, 8, N>(in, states);
    if (large) throw NeedsSlowPass{};
  }
  static constexpr i64 kWidest = kRowStateBytes / 16;

  // Vectors look through the values in pieces that the updates have just brought into cache.
  static i64 update(const Updates& in, char* states) {
    const i64 row = in.width * 8, each = (4 * kStreamAhead + row - 1) / row;
    Updates piece = in;
    for (i64 at = 0; at < in.count; at += each) {
      piece.slots = in.slots + at * (in.long_slots ? 8 : 4), piece.values = in.values + at * row;
      piece.count = least(each, in.count - at), piece.prefetched = in.prefetched - at;
      const i64 done = plain.update(piece, states);
      u64 seen = 0;
      for (i64 i = 0; i < done * in.width; ++i) seen |= read<u64>(piece.values + i * 8) + Bias;
      if (seen >> 32) throw NeedsSlowPass{};
      if (done < piece.count) return at + done;
    }
    return in.count;
  }

  static Reducer reducer(Kind input) {
    const ReducerList list = reducer_list<0>();
    for (int i = list.count - 1; i >= 0; --i) {
      if (list.items[i].input == Kind::uint64) plain = list.items[i];  // "sum" comes first
    }
    Reducer r = plain;
    r.name = "smallsum", r.input = input;
    r.reduce_runs = runs, r.reduce_rows = rows, r.update = update;
    return r;
  }
};

}  // namespace

ReducerList small_sums() {
  static const Reducer items[] = {SmallSums<1u << 31>::reducer(Kind::int64),
                                  SmallSums<0>::reducer(Kind::uint64)};
  return {items, 2};
}

}  // namespace FX_ISA
}  // namespace fx
