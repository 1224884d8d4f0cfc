// The names that both backends give to element types and to modes.
#pragma once
#include "numbers.h"

// X(name, type in memory). The names are NumPy's, but for "boolean".
#define FX_KINDS(X)            \
  X(boolean, Bool)             \
  X(int8, i8)                  \
  X(int16, i16)                \
  X(int32, i32)                \
  X(int64, i64)                \
  X(uint8, u8)                 \
  X(uint16, u16)               \
  X(uint32, u32)               \
  X(uint64, u64)               \
  X(float16, Half)             \
  X(bfloat16, BFloat)          \
  X(float32, float)            \
  X(float64, double)           \
  X(complex64, Complex<float>) \
  X(complex128, Complex<double>)

namespace fx {

#define FX_NAME(name, type) name,
// `raw` is anything that is only moved, never computed with.
enum class Kind : u8 { FX_KINDS(FX_NAME) raw };
#undef FX_NAME

enum class Bounds { raise, wrap, clip, drop, labels };  // labels: raise, on negative ones too

// What becomes of the old contents of `out`.
enum class OutMode {
  overwritten,  // slots without values get the fill
  included,     // slots without values keep their bits, and in the others the old value takes part
  excluded,     // the same, but it does not
};

inline namespace FX_ISA {

#define FX_IF_SAME(name, type) same<T, type> ? Kind::name:
template <class T> constexpr Kind kind_of = FX_KINDS(FX_IF_SAME) Kind::raw;
#undef FX_IF_SAME

}  // namespace FX_ISA
}  // namespace fx
