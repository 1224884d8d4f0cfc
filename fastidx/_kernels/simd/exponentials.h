// Updates of single logsumexp states, with their exponentials taken a vector at a time.
#pragma once
#include "../ops/ops.h"
#include "vector.h"

namespace fx {
inline namespace FX_ISA {

// Gives the bits of calling update() on each state in turn, once flush() has been called.
template <class State> class Exponentials {
 public:
  FX_INLINE void update(State& state, double x) {
    states_[count_] = &state, rises_[count_] = state.raise(x);
    if (++count_ == kBatch) flush();
  }

  FX_INLINE void flush() {
    absorb_all(states_, rises_, count_);
    count_ = 0;
  }

 private:
  static constexpr int kBatch = 128, N = kLanes<double>;

  __attribute__((noinline)) static void absorb_all(State* const* states, double* rises, i64 count) {
    double shares[kBatch], gains[kBatch];
    for (i64 i = count; i % N; ++i) rises[i] = 0;
    for (i64 i = 0; i < count; i += N) {
      const auto rise = read<Vector<double>>(rises + i), ratio = exp_negative(-magnitude(rise));
      write(shares + i, LogSumExp<Vector<double>>::kept(rise, ratio));
      write(gains + i, ratio);
    }
    for (i64 i = 0; i < count; ++i) states[i]->absorb(shares[i], gains[i]);
  }

  State* states_[kBatch];
  double rises_[kBatch];
  i64 count_ = 0;
};

// Other ops need no such help.
struct NoExponentials {
  FX_INLINE void flush() {}
};
template <class State>
using ExponentialsFor = std::conditional_t<State::exponential, Exponentials<State>, NoExponentials>;

}  // namespace FX_ISA
}  // namespace fx
