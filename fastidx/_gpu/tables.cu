// Deterministic scatter without a sort. Each cell of the result has a few integers, which only
// atomicAdd and atomicMax change. Those commute, so the order of the threads cannot show.
//
// A kind of cell starts as zero bytes, and takes in the state of each value once in each pass:
//   look()                             reads what `take` needs, so that several loads can overlap
//   take(pass, seen, op, peers, leads) every lane of a warp calls this; `peers` are the lanes that
//                                      have a value for this lane's cell, and one of them `leads`
//   partial()                          the state of all its values
#include "../_kernels/ops/fixed_point.h"
#include "hashing.cuh"
#include "index.cuh"
#include "keys.cuh"
#include "sink.cuh"

namespace fx {

// Integers that the lanes of a warp add up before one of them adds them to the cell.
template <int N> struct Addends {
  u64 at[N];

  FX_INLINE void merge(const Addends& other) {
    FX_UNROLL for (int k = 0; k < N; ++k)
      at[k] += other.at[k];
  }
  FX_INLINE void add_to(u64 (&words)[N], u32 peers, bool leads) {
    merge_peers(*this, peers);
    FX_UNROLL for (int k = 0; k < N; ++k) {
      if (leads && at[k]) atomicAdd(words + k, at[k]);
    }
  }
};

// Sums of doubles, in fixed point. The first pass finds the cell's greatest exponent, and the
// second adds 63 bits of each value from there down. So a value loses less than 2^-62 of the
// greatest. The halves of those bits have a word each, which 2^31 values cannot overflow.
template <class Op, class A> struct FloatSums {
  static constexpr int kPasses = 2, kParts = is_complex<A> ? 2 : 1, kSpareBits = 10;
  // A peak stands for the greatest exponent so far. It is 0 for no values, kMinusZero if all were
  // -0, kNotFinite if any was, and otherwise kFinite plus a position of fixed_point.h.
  static constexpr u32 kMinusZero = 1, kFinite = 2, kNotFinite = ~0u;
  u64 halves[kParts][2];  // with kNotFinite, how many values were +inf or NaN, and -inf or NaN
  u32 peaks[kParts], count;

  struct Seen {
    u32 peaks[kParts];
  };
  static FX_INLINE double& part(Op& op, int k) {
    if constexpr (Op::weighted) return k ? op.weight : op.total;
    else if constexpr (is_complex<A>) return k ? op.total.im : op.total.re;
    else return op.total;
  }
  static FX_INLINE u32 peak_of(double x) {
    if (!is_finite(x)) return kNotFinite;
    return bit_cast<u64>(x) == kSignBit ? kMinusZero : kFinite + u32(unpacked(x).position);
  }
  static FX_INLINE Addends<2> halves_of(double x, u32 peak) {
    if (peak == kNotFinite) return {{!(x < highest<double>()), !(x > lowest<double>())}};
    const auto parts = unpacked(magnitude(x));
    const u32 below = peak - kFinite - u32(parts.position);
    const u64 bits = below < 64 ? parts.mantissa << kSpareBits >> below : 0;
    const u64 low = u32(bits), high = bits >> 32;
    return {{x < 0 ? -low : low, x < 0 ? -high : high}};
  }
  static FX_INLINE double sum_of(i64 low, i64 high, u32 peak) {
    if (peak == kNotFinite) {
      return low && high ? not_a_number() : low ? highest<double>() : lowest<double>();
    }
    high += low >> 32;  // the sum is now high * 2^32 + u32(low), and two doubles can hold it
    const u64 rest = u64(high & 0xfffff) << 32 | u32(low);
    const auto sum = exact_sum(double(high >> 20) * 0x1p52, double(rest));
    if (sum.high == 0) return peak < kFinite ? -0.0 : 0.0;
    return scaled_and_rounded(sum, int(peak - kFinite) - kSpareBits + kLowestExponent, false);
  }

  FX_INLINE Seen look() const {
    Seen seen;
    FX_UNROLL for (int k = 0; k < kParts; ++k)
      seen.peaks[k] = look_at(peaks[k]);
    return seen;
  }
  FX_INLINE void take(int pass, Seen seen, Op op, u32 peers, bool leads) {
    FX_UNROLL for (int k = 0; k < kParts; ++k) {
      const double x = part(op, k);
      if (pass) halves_of(x, seen.peaks[k]).add_to(halves[k], peers, leads);
      else if (peers && peak_of(x) > seen.peaks[k]) atomicMax(peaks + k, peak_of(x));
    }
  }
  FX_INLINE Partial<Op> partial() const {
    Partial<Op> found{Op::identity(), peaks[0] != 0};
    FX_UNROLL for (int k = 0; k < kParts; ++k) {
      if (found.taken) part(found.op, k) = sum_of(halves[k][0], halves[k][1], peaks[k]);
    }
    return found;
  }
};

// Sums of integers, and counts.
template <class Op, class A> struct IntegerSums {
  static constexpr int kPasses = 1;
  u64 total[1];
  u32 count, taken;

  FX_INLINE u32 look() const { return Op::counts || look_at(taken); }
  FX_INLINE void take(int, u32 seen, Op op, u32 peers, bool leads) {
    if constexpr (!Op::integral) Addends<1>{{u64(op.total)}}.add_to(total, peers, leads);
    if (leads && !seen) atomicMax(&taken, 1u);
  }
  FX_INLINE Partial<Op> partial() const {
    Partial<Op> found{Op::identity(), count || taken};
    if constexpr (!Op::integral) found.op.total = A(total[0]);
    return found;
  }
};

// The first pass finds the best value, and for an op that has positions a second finds the first
// entry with that value.
template <class Op, class A> struct Extremes {
  static constexpr int kPasses = 1 + Op::positional;
  using Wide =
      typename Choose<is_float<A>, double, typename Choose<(A(-1) < A(1)), i64, u64>::type>::type;
  u64 key;  // greater for a better value
  u32 count;
  // With positions, the complement of the first. Without, 1 if there was a value whose key is 0,
  // which `key` alone cannot tell from no value.
  u32 mark;

  static FX_INLINE A& value(Op& op) {
    if constexpr (Op::positional) return op.value;
    else return op.best;
  }
  // An empty state holds the worst value, which tells in which direction the keys must run.
  static FX_INLINE u64 flip() {
    Op empty = Op::identity();
    return value(empty) == highest<A>() ? ~0ull : 0;
  }

  FX_INLINE u64 look() const { return look_at(key); }
  FX_INLINE void take(int pass, u64 seen, Op op, u32 peers, bool) {
    if (!peers) return;
    const Wide x = Op::positional ? value(op) + A(0) : value(op);  // -0 then ties with 0
    const u64 own = x == x ? key_of(x) ^ flip() : ~0ull;
    if (!pass && own > seen) atomicMax(&key, own);
    u32 wanted = own == 0;
    if constexpr (Op::positional) wanted = pass && own == seen ? ~u32(op.position) : 0;
    if (wanted && look_at(mark) < wanted) atomicMax(&mark, wanted);
  }
  FX_INLINE Partial<Op> partial() const {
    Partial<Op> found{Op::identity(), key || mark};
    if (found.taken) {
      value(found.op) = A(value_of<Wide>(key ^ flip()));
      if constexpr (Op::positional) found.op.position = ~mark;
    }
    return found;
  }
};

// There is a place for each cell, or with `named` a hash table of 2^bits places.
struct Table {
  char* places;
  i64* named;
  i64 bits;
};

// An element goes to the cell `cell + slot * unit`.
template <template <class, class> class CellOf, class R, class F, class I>
FX_KERNEL fill_table(FX_FIXED Axes elements, FX_FIXED Index index, FX_FIXED Source source, i64 unit,
                     FX_FIXED Table table, i64 pass) {
  using Op = typename R::Op;
  using Cell = CellOf<Op, typename R::A>;
  Cell* const cells = reinterpret_cast<Cell*>(table.places);
  FX_EACH_BATCH(start, elements) {
    const Entries<I> e(elements, index, start);
    const Batch<F, 1, kBatch> batch(source, e.at, e.count);
    i64 places[kBatch];
    decltype(cells->look()) seen[kBatch] = {};
    FX_UNROLL for (int u = 0; u < kBatch; ++u) {
      places[u] = e.slot[u] < 0 ? 0 : e.at[u][Operand::cell] + e.slot[u] * unit;
      if (e.slot[u] < 0) continue;
      if (table.named) places[u] = place_of(places[u], table.named, table.bits);
      seen[u] = cells[places[u]].look();
    }
    FX_UNROLL for (int u = 0; u < kBatch; ++u) {
      if (e.number(start, u) - lane() >= elements.size) break;
      Op op = Op::identity();
      bool present = e.slot[u] >= 0 && batch.has(u);
      if (present) batch.template give<typename R::A>(op, u, 0, e.at[u][Operand::position]);
      present = present && !is_empty(op);  // an op that has skipped a NaN is still empty
      u32 peers = u32(present) << lane();
      const bool adds = pass == Cell::kPasses - 1 && (Op::counts || !Op::idempotent);
      if (adds) peers = lanes_like_the_first(places[u], present) & -u32(present);
      const bool leads = present && !(peers & earlier_lanes());
      Cell& cell = cells[places[u]];
      cell.take(pass, seen[u], op, peers, leads);
      if (Op::counts && adds && leads) atomicAdd(&cell.count, u32(__popc(peers)));
    }
  }
}

// `cells` leads from a cell's number to its place in `out`.
template <template <class, class> class CellOf, class R, class To, int Bytes>
FX_KERNEL finish_table(FX_FIXED Axes cells, FX_FIXED Table table, FX_FIXED Sink sink) {
  using Op = typename R::Op;
  using Cell = CellOf<Op, typename R::A>;
  static_assert(sizeof(Cell) == Bytes, "the launch code expects another size of cell");
  const i64 places = table.named ? i64(1) << table.bits : cells.size;
  for (i64 k = thread_number(); k < places; k += thread_count()) {
    const i64 number = table.named ? table.named[k] : k;
    if (number < 0) continue;
    const Cell cell = reinterpret_cast<const Cell*>(table.places)[k];
    Partial<Op> partial = cell.partial();
    if constexpr (Op::counts) partial.op.n = cell.count;
    sink.store<To, typename R::A>(cells.locate(number)[Operand::out], partial);
  }
}

}  // namespace fx
