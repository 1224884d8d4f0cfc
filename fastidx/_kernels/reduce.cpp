// Reductions over axes and over segments: each chooses a matrix for the engine in core/segments.h.
#include "core/segments.h"

namespace fx {
namespace {

// The strides of the values, as a guide to which axes are near each other in memory.
struct Guide {
  const Input& in;
  int ndim;

  bool indexed(int axis) const {
    return in.values.rows.stride(axis, ndim) || in.weights.rows.stride(axis, ndim);
  }
  i64 operator()(int axis) const {
    if (indexed(axis)) return max(std::abs(in.values.row_stride), std::abs(in.weights.row_stride));
    const i64 own = std::abs(in.values.array.stride(axis, ndim));
    const i64 stride = own ? own : std::abs(in.weights.array.stride(axis, ndim));
    return stride ? stride : i64(1) << 62;  // a broadcast axis goes outermost
  }
};

// Splits the axes that are kept into the batches and the columns of a matrix, and returns the
// number of batches. `length` is that of a typical segment.
i64 arrange(Matrix& matrix, Axes kept, const Axes& reduced, const Guide& guide, i64 length) {
  const i64* shape = matrix.shape.shape;
  const i64 inner = reduced.count ? guide(reduced.at[reduced.count - 1]) : i64(1) << 62;
  // Columns are the axes inside the reduced ones, as far as they make dense rows.
  int split = kept.count;
  i64 width = 1;
  for (; split > 0; --split) {
    const int axis = kept.at[split - 1];
    if (guide.indexed(axis) || guide(axis) > inner) break;
    if (width >= 32 && guide(axis) != times(guide(kept.at[split]), shape[kept.at[split]])) break;
    width *= shape[axis];
  }
  // Vectors would find too little in a few values per result, so they run across the results.
  if (width < 8 && times(width, length) < 32) {
    while (split > 0 && !guide.indexed(kept.at[split - 1])) --split;
  }
  for (int k = 0; k < kept.count; ++k)
    (k < split ? matrix.entries : matrix.columns).push(kept.at[k]);
  return matrix.entries.size(matrix.shape);
}

void run(const Array& out, const Matrix& values, const Matrix& slots, const Segments& segments,
         const Input& in, const Reducer& reducer, const Reduction& what) {
  const Source source(in, values, reducer, what);
  const Sink sink(out, slots, reducer, what, Old::overwritten);
  const Team team(workers_for(cost_of(segments, source)));
  reduce_all(segments, source, sink, team);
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
  Matrix values(shape), slots(out);
  const i64 batches = arrange(values, kept, reduced, guide, length);
  const auto in_out = [&](int axis) {
    return out.ndim == shape.ndim ? axis
                                  : axis - __builtin_popcountll(axes & ((u64(1) << axis) - 1));
  };
  for (const int axis : values.entries) slots.entries.push(in_out(axis));
  for (const int axis : values.columns) slots.columns.push(in_out(axis));
  values.entries.push(reduced);
  run(out, values, slots, {{1, nullptr, offsets, nullptr}, batches, length, 1, length}, in, reducer,
      what);
}

void reduce_segments(const Array& out, const Shape& shape, int axis, const i64* offsets,
                     const Input& in, const Reduction& what) {
  if (out.size() == 0) return;
  const Guide guide{in, shape.ndim};
  const i64 count = out.shape[axis], length = shape.shape[axis];
  Axes kept, reduced;
  for (int other = 0; other < shape.ndim; ++other) {
    if (other != axis && shape.shape[other] != 1) kept.push(other);
  }
  kept.sort(guide);
  reduced.push(axis);
  Matrix values(shape), slots(out);
  const i64 batches = arrange(values, kept, reduced, guide, length);
  values.entries.push(axis);
  slots.entries.push(values.entries), slots.columns.push(values.columns);
  run(out, values, slots, {{count, nullptr, offsets, nullptr}, batches, length, count, length}, in,
      reducer_for(in, what), what);
}

}  // namespace fx
