// Kernels that work on stored states alone.
#include "../core/sink.h"

namespace fx {
namespace {

// All the axes of an array as entries, in the order of its memory.
struct Elements : Matrix {
  explicit Elements(const Array& a) : Matrix(a) {
    entries.push_range(0, a.ndim);
    entries.sort([&](int axis) { return std::abs(a.strides[axis]); });
  }
};

}  // namespace

i64 stored_state_size(const Reduction& what) { return wide_reducer(what).state_size + 8; }

void merge_states(const Array& states, const Array& later, const Reduction& what) {
  if (states.size() == 0) return;
  const Reducer& r = wide_reducer(what);
  const Elements matrix(states);
  const StoredStates into(states, matrix, r), from(later, matrix, r);
  const ScratchPool pool(workers_for(mul_sat(states.size(), 3 * states.type.size)));
  parallel_ranges(pool, states.size(), [&](i64 begin, i64 end, Scratch& s) {
    for (i64 at = begin; at < end; at += stored_block(r)) {
      const Entries block{at, min(stored_block(r), end - at)};
      const StateBlock a{s.stored[0], s.positions[0], block.count},
          b{s.stored[1], s.positions[1], block.count};
      into.read(block, kOneColumn, a, s), from.read(block, kOneColumn, b, s);
      merge_blocks(r, a, b, true, s);
      into.write(block, kOneColumn, a, s);
      checkpoint(4 * block.count);
    }
  });
}

void finish_states(const Array& out, const Array& states, const Reduction& what, OutMode mode) {
  if (out.size() == 0) return;
  const Sink sink(out, Elements(states), states, what, mode);
  const ScratchPool pool(workers_for(mul_sat(out.size(), 2 * states.type.size)));
  sink.store_start(0, out.size(), pool);
}

}  // namespace fx
