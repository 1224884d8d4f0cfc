// Scans in one pass over memory, with the same bits on every run and card.
#include "../../_kernels/ops/decaying.h"
#include "../lines.cuh"

namespace fx {

struct Scanning {
  double factor;  // by which a decaying op ages at each place
  i64 min_count;

  template <class T, class Op, class A>
  FX_INLINE void take(Op& op, A x, i64 place, bool kept = true) const {
    if constexpr (Op::decays) op.update(x, Real<A>(factor), kept);
    else if (kept) feed<T>(op, x, Real<A>(place));
  }
  template <class Op> FX_INLINE bool lacks_values(const Op& op) const {
    if constexpr (Op::skips_nan) return op.n < min_count;
    else if constexpr (Op::positional) return op.empty();
    else return false;
  }
};

// The state of a stretch of runs since the last start of a line, and whether one starts within it.
template <class Op> struct Carry {
  Op op;
  u32 restarts;

  static FX_INLINE Carry nothing() { return {Op::identity(), 0}; }
  FX_INLINE Carry then(const Carry& later) const {
    Carry both = {op, restarts | later.restarts};
    both.op.merge(later.op);
    if (later.restarts) both.op = later.op;
    return both;
  }
  // Takes in the earlier lanes of the same column, of which there is one in every `Width`.
  template <int Width> FX_INLINE Carry through_lane() const {
    Carry own = *this;
    _Pragma("unroll (sizeof(Op) <= 16 ? 5 : 1)") for (int gap = Width; gap < kWarp; gap *= 2) {
      const Carry earlier = shuffle(own, (lane() - gap) & (kWarp - 1));
      if (lane() >= gap) own = earlier.then(own);
    }
    return own;
  }
};

// What the tiles tell later ones. Each publishes its total. The last of every 2^bits also publishes
// their total, and so on upwards. So a tile's start is a fixed tree of a few totals from each
// level, however far the others have come.
//
// Each 32 bits of a total share a word with a tag, which is 0 until it is written. So a reader
// needs no fence. Tiles are handed out in the order in which blocks start, so none waits for a
// later one.
struct Chain {
  u64* words;  // they start as 0: a count of the blocks that have started, and then the totals
  i64 tiles, levels, bits;

  template <class Op> static constexpr int kWords = sizeof(Op) / 4;
  template <class Op, int Width> FX_INLINE u64* total(int level, u32 node, int column) const {
    i64 before = node;
    for (int below = 0; below < level; ++below) before += tiles >> below * bits;
    return words + 1 + (before * Width + column) * kWords<Op>;
  }
  template <class Op> static FX_INLINE void write(u64* to, const Carry<Op>& x) {
    const auto own = bit_cast<Words<kWords<Op>>>(x.op);
    FX_UNROLL for (int k = 0; k < kWords<Op>; ++k)
      publish(to[k], u64(1 + x.restarts) << 32 | own.at[k]);
  }
  template <class Op> static FX_INLINE Carry<Op> wait_for(const u64* from) {
    for (;;) {
      Words<kWords<Op>> own;
      u32 tag = ~0u;
      FX_UNROLL for (int k = 0; k < kWords<Op>; ++k) {
        const u64 word = look_at(from[k]);
        own.at[k] = u32(word), tag &= u32(word >> 32);
      }
      if (tag) return {bit_cast<Op>(own), tag - 1};
    }
  }

  // For this lane's column, the total of the nodes of a level that come before `node` and have the
  // same parent. A warp calls this.
  template <class Op, int Width> FX_INLINE Carry<Op> earlier(int level, u32 node) const {
    const u32 count = node & ((1 << bits) - 1), column = lane() % Width;
    Carry<Op> all = Carry<Op>::nothing();
    FX_ROLLED for (u32 k = lane() / Width; k - lane() / Width < count; k += kWarp / Width) {
      Carry<Op> own = Carry<Op>::nothing();
      if (k < count) own = wait_for<Op>(total<Op, Width>(level, node - count + k, column));
      all = all.then(shuffle(own.template through_lane<Width>(), kWarp - Width + column));
    }
    return all;
  }
};

// After the Run's part, shared memory has 16 bytes for the tile's number and for whether the tile
// continues a line. Then it has a Carry of each column for every warp, and one for every level;
// there are no more levels than warps. The kernel may work in place.
template <class R, class F, class To, class T>
FX_KERNEL scan_lines(FX_FIXED Lines lines, FX_FIXED Scanning how, FX_FIXED Chain chain,
                     FX_FIXED Source source, FX_FIXED Sink sink) {
  using Op = typename R::Op;
  using A = typename R::A;
  using Own = Run<T, F, To, Op>;
  constexpr int kWarps = T::threads / kWarp, kWidth = T::width;
  u32& ticket = *reinterpret_cast<u32*>(shared<char>() + Own::kBytes);
  Carry<Op>* const of_warps = reinterpret_cast<Carry<Op>*>(shared<char>() + Own::kBytes + 16);
  Carry<Op>* const of_levels = of_warps + kWarps * kWidth;
  if (threadIdx.x == 0) ticket = chain.words ? u32(atomicAdd(chain.words, u64(1))) : 0;
  __syncthreads();
  const u32 tile = ticket;
  const Own run(lines, source, sink, i64(tile) * T::runs);
  run.load();

  // Calls `then(k)` after taking in each of the run's values.
  const int count = run.exists() ? run.results : 0;
  const auto take_run = [&](Op& op, auto then) {
    const auto take = [&](int k) {
      bool kept = true;
      const A x = run.template item<A>(k, 0, &kept);
      how.take<typename F::T>(op, x, run.place + k, kept), then(k);
    };
    if (Own::kStages && sizeof(Op) <= 16 && count == T::length) {
      FX_UNROLL for (int k = 0; k < T::length; ++k)
        take(k);
    } else {
      FX_ROLLED for (int k = 0; k < count; ++k) take(k);
    }
  };
  Carry<Op> own{Op::identity(), run.place == 0};
  take_run(own.op, [](int) {});
  const Carry<Op> through = own.template through_lane<kWidth>();
  Carry<Op> start = shuffle(through, (lane() - kWidth) & (kWarp - 1));
  if (lane() < kWidth) start = Carry<Op>::nothing();
  if (lane() >= kWarp - kWidth) of_warps[warp() * kWidth + run.column] = through;
  if (threadIdx.x == 0) (&ticket)[1] = !own.restarts;
  __syncthreads();
  const bool continues = (&ticket)[1];

  // The first warp needs the total of all, and the others that of the warps before them.
  Carry<Op> warps = Carry<Op>::nothing();
  FX_ROLLED for (int w = 0; w < (warp() ? warp() : kWarps); ++w) {
    warps = warps.then(of_warps[w * kWidth + run.column]);
  }
  if (warp()) start = warps.then(start);

  // Warp w finds the share of level w in the start. Warp 0 also publishes the tile's total, and
  // that of each higher node which ends with this tile.
  FX_ROLLED for (int level = warp(); level < chain.levels; ++level) {
    const u32 node = tile >> level * chain.bits, last = (1 << chain.bits) - 1;
    if (warp() == 0 && lane() < kWidth)
      Chain::write(chain.total<Op, kWidth>(level, node, lane()), warps);
    const bool goes_on = warp() == 0 && (node & last) == last;
    if (!goes_on && !(continues && level == warp())) break;
    const Carry<Op> found = chain.earlier<Op, kWidth>(level, node);
    if (level == warp() && lane() < kWidth) of_levels[level * kWidth + lane()] = found;
    if (!goes_on) break;
    warps = found.then(warps);
  }
  __syncthreads();
  FX_ROLLED for (int level = 0; continues && level < chain.levels; ++level) {
    start = of_levels[level * kWidth + run.column].then(start);
  }

  Op op = own.restarts ? Op::identity() : start.op;
  take_run(op, [&](int k) {
    auto result = sink.result(op);
    const bool lacking = how.lacks_values(op);
    if constexpr (Op::positional && Op::integral) result = lacking ? 0 : run.on_axis(result);
    run.put(k, result, lacking);
  });
  run.store();
}

// Many lines side by side, or very short ones: a thread walks along each, with U places in flight.
template <class R, class F, class To, int U>
FX_KERNEL scan_columns(FX_FIXED Axes lanes, FX_FIXED Axis along, i64 reverse, FX_FIXED Scanning how,
                       FX_FIXED Source source, FX_FIXED Sink sink) {
  using Op = typename R::Op;
  using A = typename R::A;
  if (thread_number() >= lanes.size) return;
  const i64 length = along.length;
  Offsets at = lanes.locate(thread_number());
  at.add(along.strides, reverse ? length - 1 : 0);
  const i64 from_step = reverse ? -along.strides[Operand::values] : along.strides[Operand::values];
  const i64 to_step = reverse ? -along.strides[Operand::out] : along.strides[Operand::out];
  const char* from = source.values.data + at[Operand::values];
  i64 to = at[Operand::out];
  Op op = Op::identity();

  const auto take = [&](auto& batch, int count, i64 first) {
    FX_UNROLL for (int u = 0; u < count; ++u, from += from_step)
      batch.load(u, from, 0);
    FX_UNROLL for (int u = 0; u < count; ++u, to += to_step) {
      how.take<typename F::T>(op, batch.template value<A>(u), first + u);
      auto result = sink.result(op);
      if constexpr (Op::positional && Op::integral) result = reverse ? length - 1 - result : result;
      if (how.lacks_values(op)) sink.out.store_bytes<To>(to, sink.fill.low, sink.fill.high);
      else sink.out.store<To>(to, result);
    }
    if constexpr (Op::centred) {
      if ((first + count) % kWarp == 0) op.recentre();
    }
  };
  i64 done = 0;
  if constexpr (U > 1) {
    Batch<F, 1, U> batch(source);
    FX_ROLLED for (; done + U <= length; done += U) take(batch, U, done);
  }
  Batch<F, 1, 1> single(source);
  FX_ROLLED for (; done < length; ++done) take(single, 1, done);
}

}  // namespace fx
