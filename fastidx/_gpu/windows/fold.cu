// Fold: each place of the result takes in the window elements that cover it, in order.
#include "../../_kernels/ops/cover.h"
#include "../sink.cuh"

namespace fx {

template <int K> struct Windowed {
  WindowedAxis axes[K];

  // `place` is flat within the K windowed axes.
  FX_INLINE void cover(i64 place, Cover (&covers)[K]) const {
    FX_UNROLL for (int d = K - 1; d > 0; --d) {
      covers[d] = axes[d].cover(place % axes[d].length), place /= axes[d].length;
    }
    covers[0] = axes[0].cover(place);
  }
};

template <int D, int K, class Visit>
FX_INLINE void each_cover(const Cover (&covers)[K], const Cover (&weights)[K], i64 offset,
                          i64 of_weights, Visit visit) {
  if constexpr (D == K) {
    visit(offset, of_weights);
  } else {
    for (i64 k = 0; k < covers[D].count; ++k) {
      each_cover<D + 1>(covers, weights, offset + covers[D].offset + k * covers[D].stride,
                        of_weights + weights[D].offset + k * weights[D].stride, visit);
    }
  }
}

// In both kernels the operand `cell` is a place's number within the windowed axes.
template <class R, class F, class To, int K>
FX_KERNEL fold(FX_FIXED Axes places, FX_FIXED Windowed<K> windowed, FX_FIXED Windowed<K> weighing,
               FX_FIXED Source source, FX_FIXED Sink sink) {
  for (i64 number = thread_number(); number < places.size; number += thread_count()) {
    const Offsets place = places.locate(number);
    Cover covers[K];
    windowed.cover(place[Operand::cell], covers);
    Cover weights[K] = {};
    if (F::weighted && source.weights.data) weighing.cover(place[Operand::cell], weights);
    auto partial = Partial<typename R::Op>::identity();
    each_cover<0>(
        covers, weights, place[Operand::values], place[Operand::weights],
        [&](i64 offset, i64 of_weight) {
          Offsets at[1] = {};
          at[0].of[int(Operand::values)] = offset, at[0].of[int(Operand::weights)] = of_weight;
          Batch<F, 1, 1>(source, at, {1}).template give<typename R::A>(partial.op, 0, 0, 0);
          partial.taken = 1;
        });
    sink.store<To, typename R::A>(place[Operand::out], partial);
  }
}

template <class From, class To, int K>
FX_KERNEL fold_last(FX_FIXED Axes places, FX_FIXED Windowed<K> windowed, FX_FIXED Data values,
                    FX_FIXED Target out, FX_FIXED i64 zeros) {
  for (i64 number = thread_number(); number < places.size; number += thread_count()) {
    const Offsets place = places.locate(number);
    Cover covers[K];
    windowed.cover(place[Operand::cell], covers);
    i64 offset = place[Operand::values];
    bool covered = true;
    FX_UNROLL for (const Cover& cover : covers) {
      offset += cover.offset + (cover.count - 1) * cover.stride, covered &= cover.count > 0;
    }
    if (covered) {
      Pack<From, 1> value;
      value.load(values.data + offset, 0, 1);
      out.store_from<To>(place[Operand::out], value, values.type);
    } else if (zeros) {
      out.store_bytes<To>(place[Operand::out], 0, 0);
    }
  }
}

}  // namespace fx
