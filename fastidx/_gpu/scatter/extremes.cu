// Extremes and their positions by index, without a sort. Each cell of the result has two integers,
// which start as 0 and which only atomicMax changes, so the order of the threads cannot show.
#include "../keys.cuh"
#include "../sink.cuh"
#include "elements.cuh"
#include "hashing.cuh"

namespace fx {

// The first pass finds the best value, and for an op that has positions a second finds the first
// entry with that value.
template <class Op, class A> struct Extremes {
  using Wide =
      typename Choose<is_float<A>, double, typename Choose<(A(-1) < A(1)), i64, u64>::type>::type;
  u64 key;  // greater for a better value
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

  // `seen` is what `key` held a moment ago.
  FX_INLINE void take(int pass, u64 seen, Op op) {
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

template <class R, class F, class I>
FX_KERNEL fill_table(FX_FIXED Scatter work, FX_FIXED Table table, i64 pass) {
  using Op = typename R::Op;
  auto* const cells = reinterpret_cast<Extremes<Op, typename R::A>*>(table.places);
  FX_EACH_BATCH(start, work.axes) {
    const Entries<I> e(work.axes, work.index, start);
    const Batch<F, 1, kBatch> batch(work.source, e.at, e.count);
    i64 places[kBatch];
    u64 seen[kBatch] = {};
    FX_UNROLL for (int u = 0; u < kBatch; ++u) {
      if (e.slot[u] < 0) continue;
      places[u] = e.at[u][Operand::cell] + e.slot[u] * work.unit;
      if (table.named) places[u] = place_of(places[u], table.named, table.bits);
      seen[u] = look_at(cells[places[u]].key);
    }
    FX_UNROLL for (int u = 0; u < kBatch; ++u) {
      if (e.slot[u] < 0 || !batch.has(u)) continue;
      Op op = Op::identity();
      batch.template give<typename R::A>(op, u, 0, e.at[u][Operand::position]);
      if (!is_empty(op)) cells[places[u]].take(pass, seen[u], op);  // it has not skipped a NaN
    }
  }
}

// `cells` leads from a cell's number to its place in `out`.
template <class R, class To, int Bytes>
FX_KERNEL finish_table(FX_FIXED Axes cells, FX_FIXED Table table, FX_FIXED Sink sink) {
  using Op = typename R::Op;
  using Cell = Extremes<Op, typename R::A>;
  static_assert(sizeof(Cell) == Bytes, "the launch code expects another size of cell");
  const i64 places = table.named ? i64(1) << table.bits : cells.size;
  for (i64 k = thread_number(); k < places; k += thread_count()) {
    const i64 number = table.named ? table.named[k] : k;
    if (number < 0) continue;
    const Cell cell = reinterpret_cast<const Cell*>(table.places)[k];
    Partial<Op> partial = cell.partial();
    if constexpr (Op::counts) partial.op.n = partial.taken;  // it only tells whether there were any
    sink.store<To, typename R::A>(cells.locate(number)[Operand::out], partial);
  }
}

}  // namespace fx
