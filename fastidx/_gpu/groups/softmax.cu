// The second half of a softmax, which gathers each value's scale.
#include "../index.cuh"
#include "../source.cuh"

namespace fx {

// `scales` holds the results of the op "softmax", at the offsets of the operand `cell`.
template <class F, class To, class I>
FX_KERNEL softmax(FX_FIXED Axes elements, FX_FIXED Index index, FX_FIXED Axes slots,
                  FX_FIXED Source source, const Complex<double>* scales, FX_FIXED Target out) {
  FX_EACH_BATCH(start, elements) {
    Entries<I> e(elements, index, start);
    const Batch<F, 1, kBatch> batch(source, e.at, e.count);
    e.enter(slots);
    FX_UNROLL for (int u = 0; u < kBatch; ++u) {
      double share = 0;
      if (e.slot[u] >= 0 && batch.has(u)) {
        const auto scale = scales[e.at[u][Operand::cell]];
        share = exp_negative(-magnitude(batch.template value<double>(u) - scale.re)) * scale.im;
      }
      if (e.count[u]) out.store<To>(e.at[u][Operand::out], share);
    }
  }
}

}  // namespace fx
