// Products of rows: with a small matrix, and with each other.
#include "tables.h"
#include "vector.h"

namespace fx {
inline namespace FX_ISA {
namespace {

template <class T, int N, int U>
FX_INLINE void combine_at(char* row, const char* factors, const char* b, i64 inner, i64 columns,
                          i64 j, bool add) {
  Pack<double, N> sums[U];
  FX_UNROLL for (int u = 0; u < U; ++u) {
    sums[u] = add ? load<double, N, T>(row + (j + u * N) * sizeof(T)) : Pack<double, N>{};
  }
  for (i64 k = 0; k < inner; ++k) {
    FX_UNROLL for (int u = 0; u < U; ++u) {
      sums[u] += load<double, N, T>(b + (k * columns + j + u * N) * sizeof(T)) *
                 read<double>(factors + 8 * k);
    }
  }
  FX_UNROLL for (int u = 0; u < U; ++u) {
    if constexpr (N == 1) write(row + j * sizeof(T), T(sums[u]));
    else write(row + (j + u * N) * sizeof(T), __builtin_convertvector(sums[u], Pack<T, N>));
  }
}

// Combines the columns from j on, in ever narrower vectors.
template <class T, int N>
FX_INLINE void combine_rest(char* row, const char* factors, const char* b, i64 inner, i64 columns,
                            i64 j, bool add) {
  for (; j + N <= columns; j += N) combine_at<T, N, 1>(row, factors, b, inner, columns, j, add);
  if constexpr (N > 1) combine_rest<T, N / 2>(row, factors, b, inner, columns, j, add);
}

// `next` is the row that will be written after this one. The last store may overlap the one before.
template <class T, int Bytes = kVectorBytes>
FX_INLINE void scale_row(char* row, const char* next, T factor, const char* b, i64 bytes) {
  const auto scale = [&](i64 at) {
    write(row + at, read<Pack<T, Bytes / sizeof(T)>>(b + at) * factor + T(0));
  };
  if constexpr (Bytes > sizeof(T)) {
    if (bytes < Bytes) return scale_row<T, Bytes / 2>(row, next, factor, b, bytes);
  }
  if constexpr (Bytes < kVectorBytes) return scale(0), scale(bytes - Bytes);
  i64 at = 0;
  for (; at + 4 * kVectorBytes <= bytes; at += 4 * kVectorBytes) {
    prefetch<4 * kVectorBytes>(next + at);
    FX_UNROLL for (int u = 0; u < 4; ++u)
      scale(at + u * kVectorBytes);
  }
  for (; at + kVectorBytes < bytes; at += kVectorBytes) scale(at);
  scale(bytes - kVectorBytes);
}

template <class T>
void combine_rows_of(const Places to, const char* factors, const char* b, i64 inner, i64 columns,
                     bool add) {
  constexpr int N = kLanes<double>;
  for (i64 i = 0; i < to.count; ++i, factors += 8 * inner) {
    char* __restrict row = to.base + to.offsets[i] * to.scale;
    if (inner == 1 && !add) {  // a single product is rounded once in T as well
      scale_row(row, to.base + to.offsets[least(i + 1, to.count - 1)] * to.scale,
                T(read<double>(factors)), b, columns * sizeof(T));
      continue;
    }
    i64 j = 0;
    for (; j + 4 * N <= columns; j += 4 * N)
      combine_at<T, N, 4>(row, factors, b, inner, columns, j, add);
    combine_rest<T, N>(row, factors, b, inner, columns, j, add);
  }
}

void combine_rows(const Places& to, const char* factors, const char* b, i64 inner, i64 columns,
                  Kind kind, bool add) {
  (kind == Kind::float32 ? combine_rows_of<float> : combine_rows_of<double>)(to, factors, b, inner,
                                                                             columns, add);
}

// R rows by U vectors of N columns, from column j on, in registers; those before `fresh` are done
// already. Each sum runs in order, so the size of a block changes no bit.
template <class T, int R, int U, int N>
FX_INLINE void multiply_block(char* const* rows, const char* factors, const char* b, i64 inner,
                              i64 columns, i64 j, i64 fresh, bool add) {
  using V = Pack<T, N>;
  V sums[R][U] = {};
  for (i64 k = 0; k < inner; ++k) {
    V line[U];
    FX_UNROLL for (int u = 0; u < U; ++u)
      line[u] = read<V>(b + (k * columns + j + u * N) * sizeof(T));
    FX_UNROLL for (int r = 0; r < R; ++r) {
      const T factor = read<T>(factors + (r * inner + k) * sizeof(T));
      FX_UNROLL for (int u = 0; u < U; ++u)
        sums[r][u] += line[u] * factor;
    }
  }
  FX_UNROLL for (int r = 0; r < R; ++r) {
    FX_UNROLL for (int u = 0; u < U; ++u) {
      char* const to = rows[r] + (j + u * N) * sizeof(T);
      const V sum = add ? sums[r][u] + read<V>(to) : sums[r][u];
      if constexpr (U == 1 && N > 1) write(to, iota<V>() < T(fresh - j) ? read<V>(to) : sum);
      else write(to, sum);
    }
  }
}

// The columns from j on, by the widest vectors that a row can fill.
template <class T, int R, int N>
FX_INLINE void multiply_rest(char* const* rows, const char* factors, const char* b, i64 inner,
                             i64 columns, i64 j, bool add) {
  if constexpr (N > 1) {
    if (columns < N) return multiply_rest<T, R, N / 2>(rows, factors, b, inner, columns, j, add);
  }
  for (; j < columns; j += N)
    multiply_block<T, R, 1, N>(rows, factors, b, inner, columns, least(j, columns - N), j, add);
}

template <class T, int R>
FX_INLINE void multiply_some(const Places& to, i64 first, const char* factors, const char* b,
                             i64 inner, i64 columns, bool add) {
  constexpr int N = kLanes<T>;
  char *rows[R], *later[R];
  FX_UNROLL for (int r = 0; r < R; ++r) {
    rows[r] = to.base + to.offsets[first + r] * to.scale;
    later[r] = to.base + to.offsets[least(first + R + r, to.count - 1)] * to.scale;
  }
  factors += first * inner * sizeof(T);
  i64 j = 0;
  for (; j + 2 * N <= columns; j += 2 * N) {
    FX_UNROLL for (int r = 0; r < R; ++r)
      prefetch<2 * kVectorBytes>(later[r] + j * sizeof(T));
    multiply_block<T, R, 2, N>(rows, factors, b, inner, columns, j, j, add);
  }
  multiply_rest<T, R, N>(rows, factors, b, inner, columns, j, add);
}

template <class T>
void multiply_rows_of(const Places to, const char* factors, const char* b, i64 inner, i64 columns,
                      bool add) {
  constexpr int R = kProductRows;
  i64 i = 0;
  for (; i + R <= to.count; i += R) multiply_some<T, R>(to, i, factors, b, inner, columns, add);
  for (; i < to.count; ++i) multiply_some<T, 1>(to, i, factors, b, inner, columns, add);
}

void multiply_rows(const Places& to, const char* factors, const char* b, i64 inner, i64 columns,
                   Kind kind, bool add) {
  (kind == Kind::float32 ? multiply_rows_of<float> : multiply_rows_of<double>)(to, factors, b,
                                                                               inner, columns, add);
}

// In a fixed number of lanes, merged by halves, so that every instruction set gives the same bits.
template <class T>
void dot_rows_of(double* sums, const char* const* a, const char* const* b, i64 rows, i64 length) {
  constexpr int N = kLanes<double>, step = 16, U = step / N;
  const i64 whole = length / step * step, last = length * sizeof(T) - 1;
  const bool streams = last > 1024;  // long enough for the processor to see what comes next
  for (i64 k = 0; k < rows; ++k) {
    const char *x = a[k], *y = b[k], *next_x = a[k + kDotsAhead], *next_y = b[k + kDotsAhead];
    double total = -0.0;
    if (whole) {
      Vector<double> lanes[U];
      FX_UNROLL for (int u = 0; u < U; ++u)
        lanes[u] = splat<Vector<double>>(-0.0);
      for (i64 at = 0; at < whole * i64(sizeof(T)); at += step * sizeof(T)) {
        prefetch<step * sizeof(T)>((streams ? x + kStreamAhead / 2 : next_x) + at);
        prefetch<step * sizeof(T)>((streams ? y + kStreamAhead / 2 : next_y) + at);
        FX_UNROLL for (int u = 0; u < U; ++u) {
          lanes[u] += load<double, N, T>(x + at + u * N * sizeof(T)) *
                      load<double, N, T>(y + at + u * N * sizeof(T));
        }
      }
      FX_UNROLL for (int half = U / 2; half > 0; half /= 2) {
        FX_UNROLL for (int u = 0; u < half; ++u)
          lanes[u] += lanes[u + half];
      }
      double singles[N];
      write(singles, lanes[0]);
      FX_UNROLL for (int half = N / 2; half > 0; half /= 2) {
        FX_UNROLL for (int u = 0; u < half; ++u)
          singles[u] += singles[u + half];
      }
      total = singles[0];
    }
    prefetch_line(next_x + (streams ? 0 : last)), prefetch_line(next_y + (streams ? 0 : last));
    for (i64 i = whole; i < length; ++i)
      total += double(read<T>(x + i * sizeof(T))) * read<T>(y + i * sizeof(T));
    sums[k] = total;
  }
}

void dot_rows(double* sums, const char* const* a, const char* const* b, i64 rows, i64 length,
              Kind kind) {
  (kind == Kind::float32 ? dot_rows_of<float> : dot_rows_of<double>)(sums, a, b, rows, length);
}

}  // namespace

const ProductMicrokernels product_microkernels = {sum_links, combine_rows, multiply_rows, dot_rows};

}  // namespace FX_ISA
}  // namespace fx
