// Reductions of few entries for each of many lanes, such as the sums of short rows. tree.cu would
// spend more instructions on finding a thread's work than on doing it.
#include "packs.cuh"

namespace fx {

// 2^along neighbouring threads share a lane, and `entries` is its one axis. A thread has one load
// in flight, but so few registers that many threads fit.
template <class R, class F, class To, int N, bool Across>
FX_KERNEL reduce_short(FX_FIXED Axes lanes, FX_FIXED Axis entries, FX_FIXED Packs packs, i64 along,
                       FX_FIXED Source source, FX_FIXED Sink sink) {
  using State = Partial<typename R::Op>;
  using A = typename R::A;
  constexpr int kWidth = Across ? N : 1, kDepth = N / kWidth;
  const int depth = 1 << along, row = threadIdx.x & (depth - 1), length = int(entries.length);
  const i64 own = thread_number() >> along;
  Offsets lane_at = lanes.locate(least(own, lanes.size - 1));
  const int repeated = packs.fit<N, Across>(lane_at);

  State states[kWidth];
  FX_UNROLL for (State& state : states)
    state = State::identity();
  FX_ROLLED for (int k = row * kDepth; k < length; k += depth * kDepth) {
    Offsets at[1] = {lane_at};
    at[0].add(entries.strides, k);
    const int count = Across || length - k > N ? N : length - k;
    const Batch<F, N, 1> batch(source, at, {count}, packs.step);
    batch.template give_pack<A, Across>([&](int i) -> State& { return states[i]; }, 0, k);
  }

  FX_UNROLL for (int i = 0; i < kWidth; ++i) {
    FX_ROLLED for (int gap = 1; !Across && gap < depth; gap *= 2) {
      states[i].merge(shuffle(states[i], lane() ^ gap));
    }
    if (own < lanes.size && row == 0 && i >= repeated) {
      sink.store<To, A>(lane_at[Operand::out] + i * packs.step[Operand::out], states[i]);
    }
  }
}

}  // namespace fx
