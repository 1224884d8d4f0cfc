// Choosing the matrix in which a reduction sees its values.
#pragma once
#include "../kernels.h"
#include "walk.h"

namespace fx {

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
inline i64 arrange(Matrix& matrix, Axes kept, const Axes& reduced, const Guide& guide, i64 length) {
  const i64* shape = matrix.shape.shape;
  const i64 inner = reduced.count ? guide(reduced.at[reduced.count - 1]) : i64(1) << 62;
  // Columns are the axes inside the reduced ones, as far as they make dense rows.
  int split = kept.count;
  i64 width = 1;
  for (; split > 0; --split) {
    const int axis = kept.at[split - 1];
    if (guide.indexed(axis) || guide(axis) > inner) break;
    if (width >= kAmpleRow && guide(axis) != mul_sat(guide(kept.at[split]), shape[kept.at[split]]))
      break;
    width *= shape[axis];
  }
  // Vectors would find too little in a few values per result, so they run across the results.
  if (width < kVectorRow &&
      mul_sat(width, length) <
          max(kFewValues, kFewBytes / max(guide.in.values.array.type.size, 1))) {
    while (split > 0 && !guide.indexed(kept.at[split - 1])) --split;
  }
  for (int k = 0; k < kept.count; ++k)
    (k < split ? matrix.entries : matrix.columns).push(kept.at[k]);
  return matrix.entries.size(matrix.shape);
}

// The same where one axis is reduced, which becomes the last of the entries.
inline i64 arrange_along(Matrix& matrix, int axis, const Guide& guide, i64 length) {
  Axes kept, reduced;
  for (int other = 0; other < matrix.shape.ndim; ++other) {
    if (other != axis && matrix.shape.shape[other] != 1) kept.push(other);
  }
  kept.sort(guide);
  reduced.push(axis);
  const i64 batches = arrange(matrix, kept, reduced, guide, length);
  matrix.entries.push(axis);
  return batches;
}

}  // namespace fx
