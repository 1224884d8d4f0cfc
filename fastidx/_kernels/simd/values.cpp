// Element-wise arithmetic on dense blocks: conversions, weights and softmax.
#include "../ops/exact.h"
#include "tables.h"
#include "vector.h"

namespace fx {
inline namespace FX_ISA {
namespace {

using C128 = Complex<double>;

template <class To, class From> void cast(char* __restrict to, const char* __restrict from, i64 n) {
  i64 i = 0;
  if constexpr (same<From, Half> && (same<To, float> || same<To, double>)) {
    for (; i + 8 <= n; i += 8) {
      const auto x = load_halves<8>(from + 2 * i);
      FX_UNROLL for (int j = 0; j < 8; ++j)
        write<To>(to + (i + j) * sizeof(To), x[j]);
    }
  }
  for (; i < n; ++i) write(to + i * sizeof(To), convert<To>(read<From>(from + i * sizeof(From))));
}

template <class T>
constexpr int rank = is_complex<T>                            ? 2
                     : std::is_integral_v<T> || same<T, Bool> ? 0
                                                              : 1;

template <class To, class From> constexpr Cast cast_if_allowed() {
  if constexpr (rank<To> < rank<From> && !same<To, Bool>) return nullptr;
  else if constexpr (std::is_integral_v<To>) return cast<Unsigned<To>, From>;  // the same bits
  else return cast<To, From>;
}

template <class... T> struct CastTable {
  template <class To> static constexpr Cast row[] = {cast_if_allowed<To, T>()...};
  static constexpr const Cast* rows[] = {row<T>...};
};

Cast find_cast(Kind to, Kind from) {
  using Table = CastTable<Bool, i8, i16, i32, i64, u8, u16, u32, u64, Half, BFloat, float, double,
                          Complex<float>, C128>;  // in the order of Kind
  return Table::rows[int(to)][int(from)];
}

template <class A, class T> void multiply_as(char* to, const char* a, const char* b, i64 n) {
  constexpr int N = is_complex<A> ? 1 : kLanes<A>;
  i64 i = 0;
  for (; i + N <= n; i += N) {
    prefetch<64>(a + i * sizeof(T) + kStreamAhead);
    prefetch<64>(b + i * sizeof(T) + kStreamAhead);
    write(to + i * sizeof(A), load<A, N, T>(a + i * sizeof(T)) * load<A, N, T>(b + i * sizeof(T)));
  }
  for (; i < n; ++i)
    write(to + i * sizeof(A), load<A, 1, T>(a + i * sizeof(T)) * load<A, 1, T>(b + i * sizeof(T)));
}

void multiply(char* to, const char* a, const char* b, i64 n, Kind kind) {
  if (kind == Kind::float32) multiply_as<double, float>(to, a, b, n);
  else if (kind == Kind::float64) multiply_as<double, double>(to, a, b, n);
  else if (kind == Kind::complex128) multiply_as<C128, C128>(to, a, b, n);
  else multiply_as<u64, u64>(to, a, b, n);
}

template <class T>
void pair_as(char* __restrict z, const char* __restrict a, const char* __restrict b, i64 n) {
  for (i64 first = 0; first < n; first += 64) {
    prefetch<64 * sizeof(T)>(a + first * sizeof(T) + kStreamAhead);
    prefetch<64 * sizeof(T)>(b + first * sizeof(T) + kStreamAhead);
    for (i64 i = first; i < least(n, first + 64); ++i) {
      write<double>(z + 16 * i, read<T>(a + i * sizeof(T)));
      write<double>(z + 16 * i + 8, read<T>(b + i * sizeof(T)));
    }
  }
}

void pair(char* z, const char* a, const char* b, i64 n, Kind kind) {
  (kind == Kind::float32 ? pair_as<float> : pair_as<double>)(z, a, b, n);
}

template <class T> void split_as(char* __restrict z, const char* __restrict x, i64 n) {
  for (i64 i = 0; i < n; ++i) write(z + 16 * i, split_integer(read<T>(x + 8 * i)));
}

void split(char* z, const char* x, i64 n, Kind kind) {
  (kind == Kind::int64 ? split_as<i64> : split_as<u64>)(z, x, n);
}

void scale(char* __restrict z, const char* __restrict x, i64 n) {
  for (i64 i = 0; i < n; ++i) write(z + 16 * i, read<C128>(z + 16 * i) * read<double>(x + 8 * i));
}

void conjugate(char* z, i64 n) {
  for (i64 i = 0; i < n; ++i) write(z + 16 * i + 8, -read<double>(z + 16 * i + 8));
}

template <int N> FX_INLINE void softmax_at(char* to, const char* x, const char* scales, i64 i) {
  const auto scale = load<C128, N, C128>(scales + 16 * i);
  write(to + 8 * i,
        exp_negative(-magnitude(load<double, N, double>(x + 8 * i) - scale.re)) * scale.im);
}

void softmax(char* to, const char* x, const char* scales, i64 n) {
  i64 i = 0;
  for (; i + kLanes<double> <= n; i += kLanes<double>) softmax_at<kLanes<double>>(to, x, scales, i);
  for (; i < n; ++i) softmax_at<1>(to, x, scales, i);
}

}  // namespace

const ValueMicrokernels value_microkernels = {find_cast, multiply,  pair,   split,
                                              scale,     conjugate, softmax};

}  // namespace FX_ISA
}  // namespace fx
