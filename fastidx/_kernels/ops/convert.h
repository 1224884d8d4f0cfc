// Conversion of one element between any two types, rounded once, to nearest even.
#pragma once
#include "numbers.h"

namespace fx {
inline namespace FX_ISA {

FX_INLINE float to_float(BFloat x) { return bit_cast<float>(u32(x.bits) << 16); }

FX_INLINE float to_float(Half x) {
#ifdef __CUDA_ARCH__
  float widened;
  asm("cvt.f32.f16 %0, %1;" : "=f"(widened) : "h"(x.bits));
  return widened;
#else
  const u32 sign = u32(x.bits & 0x8000) << 16, rest = u32(x.bits & 0x7fff) << 13;
  const u32 normal = rest + (rest >= 0x0f800000 ? 0x70000000u : 0x38000000u);
  const u32 subnormal = bit_cast<u32>(bit_cast<float>(rest + 0x38800000) - 0x1p-14f);
  const u32 is_subnormal = -u32(rest < 0x00800000);
  return bit_cast<float>(sign | (subnormal & is_subnormal) | (normal & ~is_subnormal));
#endif
}

// Rounds towards the neighbour whose last bit is odd, which makes a second rounding harmless.
FX_INLINE float round_to_odd(double x) {
  const float nearest = float(x);
  const double back = nearest;
  const u32 truncated = bit_cast<u32>(nearest) - u32(magnitude(back) > magnitude(x));
  return bit_cast<float>(truncated | u32(back != x));
}

FX_INLINE BFloat to_bfloat(float x) {
  const u32 bits = bit_cast<u32>(x);
  return {u16((x == x ? bits + 0x7fff + (bits >> 16 & 1) : bits | 0x400000) >> 16)};
}

FX_INLINE Half to_half(float x) {
  const u32 sign = bit_cast<u32>(x) >> 16 & 0x8000, rest = bit_cast<u32>(x) & 0x7fffffff;
  const u32 normal = (rest - 0x38000000 + 0xfff + (rest >> 13 & 1)) >> 13;
  // Adding 0.5 leaves a float whose last place is that of a subnormal half.
  const u32 subnormal = bit_cast<u32>(bit_cast<float>(rest) + 0.5f) - 0x3f000000;
  const u32 is_subnormal = -u32(rest < 0x38800000);
  const u32 finite = (subnormal & is_subnormal) | (normal & ~is_subnormal);
  return {u16(sign | (rest > 0x7f800000 ? 0x7e00 : rest >= 0x47800000 ? 0x7c00 : finite))};
}

template <class T> constexpr bool is_16_bit_float = same<T, Half> || same<T, BFloat>;

template <class To, class From> FX_INLINE To convert(From x) {
  if constexpr (same<From, Bool>) return convert<To>(u8(x.byte != 0));  // any byte but 0 is true
  else if constexpr (same<To, From>) return x;
  else if constexpr (is_16_bit_float<From>) return convert<To>(to_float(x));
  else if constexpr (same<To, Bool>) return {u8(!is_zero(x))};
  else if constexpr (is_complex<From>) return {Real<To>(x.re), Real<To>(x.im)};
  else if constexpr (is_complex<To>) return {Real<To>(x), 0};
  else if constexpr (!is_16_bit_float<To>) return To(x);
  else if constexpr (!same<From, float>) return convert<To>(round_to_odd(double(x)));
  else if constexpr (same<To, Half>) return to_half(x);
  else return to_bfloat(x);
}

}  // namespace FX_ISA
}  // namespace fx
