// Arithmetic that reads the same for a scalar and for a vector of lanes.
// The headers in this folder include no standard header, so that NVRTC can compile them too.
#pragma once

#ifdef __CUDACC__
#define FX_INLINE __device__ __forceinline__
#define FX_NOINLINE __device__ __noinline__
#define FX_BUILTIN(name) ::name
#else
#define FX_INLINE inline __attribute__((always_inline))
#define FX_NOINLINE __attribute__((noinline))
#define FX_BUILTIN(name) __builtin_##name
#endif

// Each instruction set gets its own namespace, or the linker would merge their inline functions.
#ifndef FX_ISA
#define FX_ISA portable
#endif

namespace fx {

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;

// What an op needs to know to turn its state into a result.
struct FinishOptions {
  double ddof = 0;
  double zero = 0;  // added to float sums: +0 as in NumPy's, or -0 to keep the sign of a zero
  bool take_sqrt = false;  // the standard deviation, not the variance
  double min_count = 0;    // with fewer values there is no result; only for the ops that count
  bool narrow = false;     // an exact sum's result has a narrower type than double
  u8 moment = 0;           // which result of a state of moments.h
};

inline namespace FX_ISA {

// Element types that C++ lacks, as they lie in memory.
struct Bool {
  u8 byte;
};
struct Half {
  u16 bits;
};
struct BFloat {
  u16 bits;
};
template <class V> struct Complex {
  V re, im;
};

template <class A, class B> constexpr bool same = false;
template <class A> constexpr bool same<A, A> = true;

template <bool C, class A, class B> struct Choose {
  using type = A;
};
template <class A, class B> struct Choose<false, A, B> {
  using type = B;
};

template <int Bytes> struct UnsignedOf;
template <> struct UnsignedOf<1> {
  using type = u8;
};
template <> struct UnsignedOf<2> {
  using type = u16;
};
template <> struct UnsignedOf<4> {
  using type = u32;
};
template <> struct UnsignedOf<8> {
  using type = u64;
};
template <class T> using Unsigned = typename UnsignedOf<sizeof(T)>::type;

// simd/vector.h specialises this for vectors.
template <class V, class = void> struct Lanes {
  using Scalar = V;
  using Bits = Unsigned<V>;
  using Doubles = double;
  static FX_INLINE V square_root(V x) { return V(FX_BUILTIN(sqrt)(x)); }
  static FX_INLINE bool any(V mask) { return mask; }
};

template <class V> struct RealOf {
  using type = V;
};
template <class V> struct RealOf<Complex<V>> {
  using type = V;
};
template <class V> using Real = typename RealOf<V>::type;
template <class V> using Scalar = typename Lanes<Real<V>>::Scalar;
template <class V> using Bits = typename Lanes<V>::Bits;
template <class V> constexpr bool is_complex = !same<V, Real<V>>;
template <class V> constexpr bool is_float = same<Scalar<V>, float> || same<Scalar<V>, double>;
// V if it holds floats, or else as many doubles.
template <class V>
using Floating = typename Choose<is_float<V>, V, typename Lanes<Real<V>>::Doubles>::type;

template <class To, class From> FX_INLINE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From), "sizes differ");
  To to;
  FX_BUILTIN(memcpy)(static_cast<void*>(&to), &from, sizeof to);
  return to;
}

FX_INLINE double not_a_number() { return bit_cast<double>(0xfffull << 51); }

// `value` in every lane. Subtracting zero, unlike adding it, keeps the sign of -0.
template <class V, class S> FX_INLINE V splat(S value) {
  if constexpr (is_complex<V>) return {splat<Real<V>>(value), splat<Real<V>>(value)};
  else return V(Scalar<V>(value) - V{});
}

// A real number in every lane. If V is complex, its imaginary part is 0.
template <class V, class S> FX_INLINE V from_real(S value) {
  if constexpr (is_complex<V>) return {splat<Real<V>>(value), Real<V>{}};
  else return splat<V>(value);
}

template <class V> FX_INLINE V one() { return from_real<V>(1); }

template <class V> FX_INLINE V highest() {
  using S = Scalar<V>;
  if constexpr (is_float<V>) return splat<V>(bit_cast<double>(0x7ffull << 52));
  else return splat<V>(~0ull >> (64 - 8 * sizeof(S) + (S(-1) < S(1))));
}

template <class V> FX_INLINE V lowest() {
  if constexpr (is_float<V>) return -highest<V>();
  else return V(~highest<V>());
}

template <class V> FX_INLINE Complex<V> operator+(Complex<V> a, Complex<V> b) {
  return {a.re + b.re, a.im + b.im};
}
template <class V> FX_INLINE Complex<V> operator-(Complex<V> a, Complex<V> b) {
  return {a.re - b.re, a.im - b.im};
}
template <class V> FX_INLINE Complex<V> operator*(Complex<V> a, Complex<V> b) {
  V first = a.re * b.re, second = a.re * b.im, third = a.im * b.im, fourth = a.im * b.re;
#if defined(__AVX512F__) && !defined(__CUDACC__)
  // GCC 12 otherwise fuses a complex product, whatever -ffp-contract says.
  asm("" : "+v"(first), "+v"(second), "+v"(third), "+v"(fourth));
#endif
  return {first - third, second + fourth};
}
template <class V> FX_INLINE Complex<V> operator*(Complex<V> a, V b) {
  return {a.re * b, a.im * b};
}
template <class V> FX_INLINE Complex<V> operator/(Complex<V> a, V b) {
  return {a.re / b, a.im / b};
}

// The real part of a * conj(b).
template <class V> FX_INLINE Real<V> dot(V a, V b) {
  if constexpr (is_complex<V>) return a.re * b.re + a.im * b.im;
  else return a * b;
}

// The mask of a value that always takes part: selecting by it compiles to nothing.
struct Always {};

template <class M, class V> FX_INLINE V where(M mask, V yes, V no) {
  if constexpr (same<M, Always>) return yes;
  else if constexpr (is_complex<V>) return {where(mask, yes.re, no.re), where(mask, yes.im, no.im)};
  else return mask ? yes : no;
}

// The lesser or, with a positive sign, the greater. Where neither is, as beside a NaN, it is `own`.
template <int Sign, class V> FX_INLINE V extreme_of(V own, V other) {
  if constexpr (Sign < 0) return other < own ? other : own;
  else return other > own ? other : own;
}

template <class M, class N> FX_INLINE auto both(M a, N b) {
  if constexpr (same<M, Always>) return b;
  else return N(a & b);
}
template <class M> FX_INLINE M either(M a, M b) { return M(a | b); }

// Whether a mask that is seldom set is set in any lane. What it guards must leave the other lanes
// as they are, or the width of a vector would change their bits.
template <class M> FX_INLINE bool in_any_lane(M mask) {
  return __builtin_expect(Lanes<M>::any(mask), false);
}

// Whether x is not NaN. Only the ops on dates and durations ask this of an int64, and for them the
// lowest value is NaT.
template <class V> FX_INLINE auto is_number(V x) {
  if constexpr (is_complex<V>) return both(is_number(x.re), is_number(x.im));
  else if constexpr (same<Scalar<V>, i64>) return x != lowest<V>();
  else return x == x;
}

template <class V> FX_INLINE auto is_zero(V x) {
  if constexpr (is_complex<V>) return both(is_zero(x.re), is_zero(x.im));
  else return x == V{};
}

// |x|, or the larger of the two parts' for a complex number.
template <class V> FX_INLINE Real<V> magnitude(V x) {
  if constexpr (is_complex<V>) {
    const Real<V> re = magnitude(x.re), im = magnitude(x.im);
    return re > im ? re : im;
  } else {
    return bit_cast<V>(bit_cast<Bits<V>>(x) & ~bit_cast<Bits<V>>(splat<V>(-0.0)));
  }
}

// Whether x, or a part of it, is nearer to zero than `limit` without being zero.
template <class V> FX_INLINE auto is_below(V x, double limit) {
  if constexpr (is_complex<V>) return either(is_below(x.re, limit), is_below(x.im, limit));
  else return both(magnitude(x) < limit, x != 0.0);
}

// x - y, rounded once, although that of two 64-bit integers has 65 bits. Each half of an integer
// is made the low bits of a double, whose exponent then cancels.
template <class V> FX_INLINE Floating<V> difference(V x, V y) {
  if constexpr (is_float<V>) {
    return x - y;
  } else {
    using D = Floating<V>;
    constexpr u64 high = 0x453ull << 52 | u64(same<Scalar<V>, i64>) << 31, low = 0x433ull << 52;
    const auto a = bit_cast<Bits<V>>(x), b = bit_cast<Bits<V>>(y);
    return (bit_cast<D>((a >> 32) ^ high) - bit_cast<D>((b >> 32) ^ high)) +
           (bit_cast<D>((a & 0xffffffff) | low) - bit_cast<D>((b & 0xffffffff) | low));
  }
}

// The V that is nearest to x + by.
template <class V> FX_INLINE V displaced(V x, Floating<V> by) {
  if constexpr (is_float<V>) {
    return x + by;
  } else {
    // These sums round to multiples of 2^32 and of 1, which then are their low bits.
    const Floating<V> high = by + 0x1.8p84, low = (by - (high - 0x1.8p84)) + 0x1.8p52;
    return bit_cast<V>(bit_cast<Bits<V>>(x) + (bit_cast<Bits<V>>(high) << 32) +
                       (bit_cast<Bits<V>>(low) - bit_cast<u64>(0x1.8p52)));
  }
}

// The smaller of two floats, where NaN wins and -0 is below +0. The two selections differ only
// for those cases, and OR-ing them keeps the sign of the -0 and the exponent of the NaN.
template <class V> FX_INLINE V float_min(V a, V b) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  if constexpr (same<V, float>) {
    asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
  } else
#endif
    return bit_cast<V>(bit_cast<Bits<V>>(a < b ? a : b) | bit_cast<Bits<V>>(b < a ? b : a));
}

// exp(x) for x <= 0 or NaN, to about an ulp. The C library's differs between processors.
template <class V> FX_INLINE V exp_negative(V x) {
  constexpr double round_to_integer = 0x1.8p52;
  const auto vanishes = x < -750.0;  // and is not computed, since underflow is slow
  x = vanishes ? V{} : x;
  const V rounded = x * 0x1.71547652b82fep0 + round_to_integer, k = rounded - round_to_integer;
  const V r = (x - k * 0x1.62e42feep-1) - k * 0x1.a39ef35793c76p-33;  // x - k ln 2, in two parts
  const V r2 = r * r, r4 = r2 * r2;
  // The Taylor series from its square term to r^13, grouped for short dependency chains.
  const V low = (1. / 2 + r * (1. / 6)) + r2 * (1. / 24 + r * (1. / 120));
  const V middle = (1. / 720 + r * (1. / 5040)) + r2 * (1. / 40320 + r * (1. / 362880));
  const V high =
      (1. / 3628800 + r * (1. / 39916800)) + r2 * (1. / 479001600 + r * (1. / 6227020800));
  const V series = 1.0 + (r + r2 * (low + r4 * (middle + r4 * high)));
  // 2^(k + 100) is a normal number even where the result is not.
  return vanishes ? V{}
                  : series * bit_cast<V>((bit_cast<Bits<V>>(rounded) + 1123) << 52) * 0x1p-100;
}

// log(1 + t) for finite t >= 0 or NaN.
template <class V> FX_INLINE V log_one_plus(V t) {
  const V u = 1.0 + t;
  const Bits<V> exponent = (bit_cast<Bits<V>>(u * 0x1.6a09e667f3bcdp0) >> 52) - 1023;
  const V m = bit_cast<V>(bit_cast<Bits<V>>(u) - (exponent << 52));  // within sqrt 2 of 1
  const V z = (m - 1.0) / (m + 1.0), z2 = z * z;
  V series{};
  for (int n = 21; n > 1; n -= 2) series = (series + 1.0 / n) * z2;
  const V lost = (t - (u - 1.0)) / u;  // what rounding 1 + t took away
  const V twos = bit_cast<V>(exponent | bit_cast<u64>(0x1p52)) - 0x1p52;
  return twos * 0x1.62e42fefa39efp-1 + (2.0 * z + (2.0 * z * series + lost));
}

}  // namespace FX_ISA
}  // namespace fx
