// Reductions over axes and over segments: each chooses a matrix for the engine in core/segments.h.
#include <cstring>

#include "../core/arrange.h"
#include "../core/joint.h"

namespace fx {
namespace {

// If the results are dense along another axis than the last column, makes that the last batch axis.
// A block of results can then be transposed as it is stored.
template <class IsDense> void batch_by_results(Matrix& matrix, IsDense is_dense) {
  if (matrix.columns.count == 0) return;
  const int last = matrix.columns.at[matrix.columns.count - 1];
  if (matrix.shape.shape[last] < kAmpleRow || is_dense(last)) return;
  Axes all = matrix.entries;
  all.push(matrix.columns);
  const int* dense = std::find_if(all.begin(), all.end(), is_dense);
  if (dense == all.end() || matrix.shape.shape[*dense] < kShortestRun) return;
  matrix.entries.count = matrix.columns.count = 0;
  for (const int axis : all) {
    if (axis != *dense && axis != last) matrix.entries.push(axis);
  }
  matrix.entries.push(*dense), matrix.columns.push(last);
}

void run(const Array& out, const Matrix& values, const Matrix& slots, const Segments& segments,
         const Input& in, const Reducer& reducer, const Reduction& what, const Presence& presence) {
  const Source source(in, values, reducer, what);
  const Sink sink(out, slots, reducer, what, OutMode::overwritten, presence.flags());
  if (what.joint && !presence.flags()) return what.joint->add(segments, source, sink, false);
  const ScratchPool pool(workers_for(cost_of(segments, source)));
  reduce_all(segments, source, sink, pool);
}

// Takes the sums of products of two float arrays whose rows are dense along the one reduced axis,
// and returns whether it could. Unlike the engine, it stages neither factor.
bool dot_rows(const Array& out, const Matrix& values, const Matrix& slots, const Input& in,
              const Reducer& reducer, const Reduction& what) {
  const Kind kind = in.values.array.type.kind;
  if (!in.weights.array.given || in.mask.given || !reducer.scales || values.columns.count != 1 ||
      (kind != Kind::float32 && kind != Kind::float64))
    return false;
  const Operand factors[] = {{in.values, values}, {in.weights, values}};
  const i64 rows = values.entries.size(values.shape), length = factors[0].width();
  for (const Operand& factor : factors) {
    if (!factor.reads_as(kind) || !factor.has_dense_rows()) return false;
  }
  // Each of the 16 lanes adds its values in a row, within what the error bound allows.
  if (length < kShortestDot || length > tuning.run_chunk) return false;
  const Sink sink(out, slots, reducer, what, OutMode::overwritten);
  const ScratchPool pool(workers_for(mul_sat(rows, 2 * length * size_of(kind) + 64)));
  parallel_ranges(pool, rows, [&](i64 begin, i64 end, Scratch& s) {
    constexpr i64 kListed = kDotBlock + kDotsAhead;
    double* const sums = reinterpret_cast<double*>(s.states);
    for (i64 at = begin; at < end; at += kDotBlock) {
      const Entries block{at, min(kDotBlock, end - at)};
      std::memset(s.vacant, 0, block.count);
      for (const int k : {0, 1}) {
        const Places found = factors[k].locate({at, min(kListed, rows - at)}, s);
        for (i64 i = 0; i < block.count + kDotsAhead; ++i)
          s.rows[k * kListed + i] =
              found.base + found.offsets[min(i, found.count - 1)] * found.scale;
        factors[k].mark_dropped(block, s.vacant, s);
      }
      microkernels->product.dot_rows(sums, s.rows, s.rows + kListed, block.count, length, kind);
      for (i64 i = 0; i < block.count; ++i) sums[i] = s.vacant[i] ? -0.0 : sums[i];
      sink.store(block, kOneColumn, s.states, sink.stateful() ? s.vacant : nullptr, {}, s);
      checkpoint(block.count * length);
    }
  });
  return true;
}

// An arg op over a whole array counts in C order. If the first axis is the innermost in memory,
// each of its places is searched side by side with the others, and their winners are then merged.
__attribute__((noinline)) void search_transposed(const Array& out, int first, const Input& in,
                                                 const Reduction& what) {
  struct Steps {
    Input in;
    Reduction what;
    Array states, later;
  };
  const auto step = std::make_unique<Steps>(Steps{in, what, {}, {}});
  const Array& a = in.values.array;
  const i64 places = a.shape[first], each = a.size() / places, size = stored_state_size(what);
  // State 0 holds the winner so far.
  const Buffer<char> memory((kSearchedPlaces + 1) * size);
  const auto position = [&](i64 k) -> i64& {
    return reinterpret_cast<i64*>(memory.get() + (k + 1) * size)[-1];
  };
  const auto states = [&](Array& line, i64 from, i64 n) -> const Array& {
    line.given = true, line.data = memory.get() + from * size, line.type = {Kind::raw, false, size};
    line.ndim = 1, line.shape[0] = n, line.strides[0] = size;
    return line;
  };
  position(0) = -1, step->what.to_states = true, step->what.fill.given = false;
  step->what.joint = nullptr;
  Array& part = step->in.values.array;
  part.ndim = a.ndim - first;  // the axes before have length 1
  std::copy_n(a.shape + first, part.ndim, part.shape),
      std::copy_n(a.strides + first, part.ndim, part.strides);
  for (i64 at = 0; at < places; at += kSearchedPlaces) {
    const i64 n = min(kSearchedPlaces, places - at);
    part.data = a.data + at * a.strides[first], part.shape[0] = n;
    reduce(states(step->states, 1, n), part, ~0ull >> (64 - part.ndim) & ~1ull, step->in,
           step->what);
    for (i64 k = 1; k <= n; ++k) position(k) += position(k) < 0 ? 0 : (at + k - 1) * each;
    for (i64 left = n + 1, half; (half = left / 2) > 0; left -= half)
      merge_states(states(step->states, 0, half), states(step->later, left - half, half), what);
  }
  states(step->states, 0, 1);
  static_cast<Shape&>(step->states) = out;
  std::fill_n(step->states.strides, out.ndim, size);
  finish_states(out, step->states, what, OutMode::overwritten);
}

}  // namespace

void reduce(const Array& out, const Shape& shape, u64 axes, const Input& in,
            const Reduction& what) {
  if (out.size() == 0) return;
  const Reducer& reducer = reducer_for(in, what);
  const Guide guide{in, shape.ndim};
  Axes kept, reduced;
  for (int axis = 0; axis < shape.ndim; ++axis) {
    if (shape.shape[axis] != 1) (axes >> axis & 1 ? reduced : kept).push(axis);
  }
  kept.sort(guide);
  if (!reducer.positional) reduced.sort(guide);
  const i64 length = reduced.size(shape), offsets[] = {0, length};
  if (reducer.seeks && kept.count == 0 && reduced.count > 1 && in.values.array.ndim == shape.ndim &&
      in.values.array.size() == length && !in.values.rows.given && !in.mask.given &&
      !what.stateful()) {
    const int first = reduced.at[0];
    const i64 places = shape.shape[first];
    if (guide(first) < guide(reduced.at[reduced.count - 1]) && places >= kShortestRun &&
        length / places >= kSearchedValues && length >= tuning.tile)
      return search_transposed(out, first, in, what);
  }
  const auto in_out = [&](int axis) {
    return out.ndim == shape.ndim ? axis
                                  : axis - __builtin_popcountll(axes & ((u64(1) << axis) - 1));
  };
  if (in.weights.array.given && reduced.count == 1 && !guide.indexed(reduced.at[0])) {
    Matrix rows(shape), results(out);
    rows.entries.push(kept), rows.columns.push(reduced);
    for (const int axis : kept) results.entries.push(in_out(axis));
    if (dot_rows(out, rows, results, in, reducer, what)) return;
  }
  Matrix values(shape), slots(out);
  arrange(values, kept, reduced, guide, length);
  if (length <= kTransposedLength && !in.values.rows.given && !in.weights.rows.given)
    batch_by_results(values, [&](int axis) { return out.strides[in_out(axis)] == out.type.size; });
  const i64 batches = values.entries.size(shape);
  for (const int axis : values.entries) slots.entries.push(in_out(axis));
  for (const int axis : values.columns) slots.columns.push(in_out(axis));
  values.entries.push(reduced);
  const Presence presence(out, in, reducer, what, [&](auto& flags, auto& mask, auto& count) {
    reduce(flags, shape, axes, mask, count);
  });
  run(out, values, slots, {{1, nullptr, offsets, nullptr}, batches, length, 1, length}, in, reducer,
      what, presence);
}

void reduce_segments(const Array& out, const Shape& shape, int axis, const i64* offsets,
                     const Input& in, const Reduction& what) {
  if (out.size() == 0) return;
  const Guide guide{in, shape.ndim};
  const i64 count = out.shape[axis], length = shape.shape[axis];
  Matrix values(shape), slots(out);
  const i64 batches = arrange_along(values, axis, guide, length);
  slots.entries.push(values.entries), slots.columns.push(values.columns);
  const Reducer& reducer = reducer_for(in, what);
  const Presence presence(out, in, reducer, what, [&](auto& flags, auto& mask, auto& count) {
    reduce_segments(flags, shape, axis, offsets, mask, count);
  });
  run(out, values, slots, {{count, nullptr, offsets, nullptr}, batches, length, count, length}, in,
      reducer, what, presence);
}

}  // namespace fx
