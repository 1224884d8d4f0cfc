// A scatter into a few cells, for ops without exact totals. Each warp has bins of its own in shared
// memory and fills them in a fixed order; reduce/tree.cu then merges what the blocks have found.
#include "../sink.cuh"
#include "elements.cuh"

namespace fx {

// `partials` gets a row of `cells` for each block.
template <class R, class F, class I>
FX_KERNEL fill_bins(FX_FIXED Scatter work, i64 cells, void* partials) {
  const auto& [elements, index, source, unit] = work;
  using State = Partial<typename R::Op>;
  const int warps = blockDim.x / kWarp, bits = 32 - __clz(int(cells) - 1);
  State* const own = shared<State>() + warp() * cells;
  for (int k = lane(); k < cells; k += kWarp) own[k] = State::identity();
  __syncwarp();

  FX_EACH_BATCH(start, elements) {
    const Entries<I> e(elements, index, start);
    const Batch<F, 1, kBatch> batch(source, e.at, e.count);
    FX_UNROLL for (int u = 0; u < kBatch; ++u) {
      if (e.number(start, u) - lane() >= elements.size) break;
      const u32 bin = u32(e.at[u][Operand::cell] + e.slot[u] * unit);
      const bool present = e.slot[u] >= 0 && batch.has(u);
      State state{R::Op::identity(), present};
      if (present) {
        batch.template give<typename R::A>(state.op, u, 0, e.at[u][Operand::position]);
      }
      if (merge_peers(state, lanes_with(bin, bits, present)) && present) own[bin].merge(state);
      __syncwarp();
    }
  }

  __syncthreads();
  for (int k = threadIdx.x; k < cells; k += blockDim.x) {
    State state = shared<State>()[k];
    for (int w = 1; w < warps; ++w) state.merge(shared<State>()[w * cells + k]);
    static_cast<State*>(partials)[blockIdx.x * cells + k] = state;
  }
}

}  // namespace fx
