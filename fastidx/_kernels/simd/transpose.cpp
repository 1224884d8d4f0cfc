// Transposes a rectangle of items, which needs only their size.
#include "tables.h"
#include "vector.h"

namespace fx {
inline namespace FX_ISA {
namespace {

#ifdef __AVX512F__
// Eight rows by four columns of 8-byte items, so that each store fills a cache line of `to`.
FX_INLINE void transpose_8_by_4(char* to, i64 to_stride, const char* from, i64 from_stride) {
  const auto rows = [=](int r) {  // r and r + 2
    return _mm512_insertf64x4(_mm512_castpd256_pd512(read<__m256d>(from + r * from_stride)),
                              read<__m256d>(from + (r + 2) * from_stride), 1);
  };
  const __m512d a = rows(0), b = rows(1), c = rows(4), d = rows(5);
  const __m512d even[] = {_mm512_unpacklo_pd(a, b), _mm512_unpacklo_pd(c, d)};
  const __m512d odd[] = {_mm512_unpackhi_pd(a, b), _mm512_unpackhi_pd(c, d)};
  write(to, _mm512_shuffle_f64x2(even[0], even[1], 0x88));
  write(to + to_stride, _mm512_shuffle_f64x2(odd[0], odd[1], 0x88));
  write(to + 2 * to_stride, _mm512_shuffle_f64x2(even[0], even[1], 0xdd));
  write(to + 3 * to_stride, _mm512_shuffle_f64x2(odd[0], odd[1], 0xdd));
}
#endif

// The side of the squares that are transposed in registers.
template <class T> constexpr int kSquare = sizeof(T) == 8 && kVectorBytes > 16 ? 4 : 16 / sizeof(T);

// Transposes a square by repeatedly parting even and odd elements.
template <class T>
FX_INLINE void transpose_square(char* to, i64 to_stride, const char* from, i64 from_stride) {
  constexpr int N = kSquare<T>;
#ifdef __AVX2__
  if constexpr (sizeof(T) == 8) {  // loading halves of rows saves the slow shuffles across a vector
    const auto pair = [=](int r, int c) {
      return _mm256_insertf128_pd(
          _mm256_castpd128_pd256(read<__m128d>(from + r * from_stride + 8 * c)),
          read<__m128d>(from + (r + 2) * from_stride + 8 * c), 1);
    };
    FX_UNROLL for (int c = 0; c < 4; c += 2) {
      const __m256d a = pair(0, c), b = pair(1, c);
      write(to + c * to_stride, _mm256_unpacklo_pd(a, b));
      write(to + (c + 1) * to_stride, _mm256_unpackhi_pd(a, b));
    }
    return;
  }
#endif
  constexpr auto lanes = std::make_integer_sequence<int, N>();
  Pack<T, N> rows[N], next[N];
  FX_UNROLL for (int r = 0; r < N; ++r)
    rows[r] = read<Pack<T, N>>(from + r * from_stride);
  FX_UNROLL for (int round = 1; round < N; round *= 2) {
    FX_UNROLL for (int r = 0; r < N / 2; ++r) {
      next[r] = every_other<0>(rows[2 * r], rows[2 * r + 1], lanes);
      next[r + N / 2] = every_other<1>(rows[2 * r], rows[2 * r + 1], lanes);
    }
    FX_UNROLL for (int r = 0; r < N; ++r)
      rows[r] = next[r];
  }
  FX_UNROLL for (int r = 0; r < N; ++r)
    write(to + r * to_stride, rows[r]);
}

// Calls block(r, c) to cover the rectangle with blocks of R by C; the last overlap those before.
// Short pieces of rows that lie far apart are asked for early, since no processor foresees them.
template <int R, int C, class Block>
FX_INLINE bool by_blocks(char* to, i64 to_stride, const char* from, i64 from_stride, i64 rows,
                         i64 columns, i64 item, Block block) {
  if (rows < R || columns < C) return false;
  constexpr i64 kPiece = 512, kAhead = 16;
  const auto ask = [](const char* first, i64 stride, i64 begin, i64 end, i64 bytes) {
    for (i64 k = begin; k < end; ++k) {
      for (i64 at = 0; at < bytes + 63; at += 64)
        prefetch_line(first + k * stride + least(at, bytes - 1));
    }
  };
  const bool writes_apart = to_stride > kPiece && to_stride > 2 * rows * item;
  const bool reads_apart =
      from_stride > kPiece && from_stride > 2 * columns * item && columns * item <= kPiece;
  const i64 height = (writes_apart ? kPiece : 64) / item;
  for (i64 band = 0; band < rows; band += height) {
    const i64 end = least(rows, band + height), piece = (end - band) * item;
    // Nor does it foresee a stream that is read down its columns.
    if (from_stride == columns * item && from_stride <= kPiece) {
      for (i64 at = band * from_stride; at < end * from_stride; at += 64)
        prefetch_line(from + at + 2 * kStreamAhead);
    }
    if (reads_apart)
      ask(from, from_stride, band ? band + kAhead : 0, least(rows, end + kAhead), columns * item);
    for (i64 c = 0; c < columns; c += C) {
      if (writes_apart)
        ask(to + band * item, to_stride, c ? c + kAhead : 0, least(columns, c + C + kAhead), piece);
      for (i64 r = band; r < end; r += R) {
        const i64 i = least(r, rows - R), j = least(c, columns - C);
        block(to + j * to_stride + i * item, to_stride, from + i * from_stride + j * item,
              from_stride);
      }
    }
  }
  return true;
}

// Between kRollLanes lines of 8-byte items and a dense tile that has a lane for each. With one side
// known, the loop has little to do but move the items.
template <bool ToTile>
bool transpose_tile(char* to, const char* from, i64 line_stride, i64 length) {
  constexpr int N = kSquare<u64>;
  constexpr i64 row = kRollLanes * 8;
  const auto move = [=](i64 at) __attribute__((always_inline)) {
    FX_UNROLL for (int lane = 0; lane < kRollLanes; lane += N) {
      const i64 in_lines = lane * line_stride + at * 8, in_tile = at * row + lane * 8;
      if (ToTile) transpose_square<u64>(to + in_tile, row, from + in_lines, line_stride);
      else transpose_square<u64>(to + in_lines, line_stride, from + in_tile, row);
    }
  };
  if (length < N) return false;
  for (i64 at = 0; at < length - N; at += N) move(at);
  return move(length - N), true;
}

// Dense rows of a few items, which the compiler parts by shuffles.
template <class T, int Columns>
bool part_columns(char* __restrict to, i64 to_stride, const char* __restrict from, i64 rows) {
  constexpr i64 band = 128 / sizeof(T), row = Columns * sizeof(T);
  if (rows < band) return false;
  for (i64 next = 0; next < rows; next += band) {
    const i64 first = least(next, rows - band);
    prefetch<band * row>(from + first * row + 2 * kStreamAhead);
    T parts[Columns][band];
    for (i64 r = 0; r < band; ++r) {
      FX_UNROLL for (int c = 0; c < Columns; ++c)
        parts[c][r] = read<T>(from + (first + r) * row + c * sizeof(T));
    }
    FX_UNROLL for (int c = 0; c < Columns; ++c)
      write(to + c * to_stride + first * sizeof(T), parts[c]);
  }
  return true;
}

}  // namespace

void transpose(char* to, i64 to_stride, const char* from, i64 from_stride, i64 rows, i64 columns,
               i64 size) {
  const auto in_registers = [=](auto word) {
    using T = decltype(word);
    constexpr int N = kSquare<T>;
    if (from_stride == columns * size && columns <= 4) {
      return columns == 2   ? part_columns<T, 2>(to, to_stride, from, rows)
             : columns == 3 ? part_columns<T, 3>(to, to_stride, from, rows)
                            : columns == 4 && part_columns<T, 4>(to, to_stride, from, rows);
    }
#ifdef __AVX512F__
    if (sizeof(T) == 8 && by_blocks<8, 4>(to, to_stride, from, from_stride, rows, columns, 8,
                                          [](auto... all) { transpose_8_by_4(all...); }))
      return true;
#else
    if (sizeof(T) == 8 && rows == kRollLanes && to_stride == rows * size)
      return transpose_tile<true>(to, from, from_stride, columns);
    if (sizeof(T) == 8 && columns == kRollLanes && from_stride == columns * size)
      return transpose_tile<false>(to, from, to_stride, rows);
#endif
    return by_blocks<N, N>(to, to_stride, from, from_stride, rows, columns, sizeof(T),
                           [](auto... all) { transpose_square<T>(all...); });
  };
  if (by_word(size, in_registers)) return;
  const auto copy = move_microkernels.copy;
  if (rows >= columns) {
    for (i64 c = 0; c < columns; ++c)
      copy(to + c * to_stride, size, from + c * size, from_stride, rows, size);
  } else {
    for (i64 r = 0; r < rows; ++r)
      copy(to + r * size, to_stride, from + r * from_stride, size, columns, size);
  }
}

}  // namespace FX_ISA
}  // namespace fx
