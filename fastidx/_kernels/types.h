// Element types, and arrays as the boundary hands them over.
#pragma once
#include "ops/kinds.h"

namespace fx {

constexpr int kKinds = int(Kind::raw);
constexpr int kMaxItem = 16;

FX_INLINE constexpr int size_of(Kind kind) {
  constexpr u8 sizes[] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8, 8, 16};
  return sizes[int(kind)];
}
FX_INLINE constexpr bool is_integer(Kind kind) {
  return kind >= Kind::int8 && kind <= Kind::uint64;
}
FX_INLINE constexpr bool has_two_parts(Kind kind) {
  return kind == Kind::complex64 || kind == Kind::complex128;
}
// Whether converting between the two kinds changes no bit.
FX_INLINE constexpr bool same_bits(Kind a, Kind b) {
  return a == b || (is_integer(a) && is_integer(b) && size_of(a) == size_of(b));
}

// Never faults, so any address will do. The asm keeps GCC from deleting calls of a function that
// only prefetches, which it takes to have no effect.
FX_INLINE void prefetch_line(const void* address) {
  __builtin_prefetch(address);
  asm volatile("");
}

// The same, but only into the L2 cache, so as to leave the L1 to the work at hand.
FX_INLINE void prefetch_far(const void* address) {
  __builtin_prefetch(address, 0, 2);
  asm volatile("");
}

struct Type {
  Kind kind;
  bool swapped;
  i64 size;
};
FX_INLINE constexpr Type native(Kind kind) { return {kind, false, size_of(kind)}; }

constexpr int kMaxDims = 64;

struct Shape {
  int ndim = 0;
  i64 shape[kMaxDims];

  Shape() {}  // user-provided, so that the array is never zeroed
  i64 size() const {
    u64 n = 1;
    for (int d = 0; d < ndim; ++d) n *= shape[d];
    return n;
  }
};

class Bins;

// An array holds its own copy of shape and strides, which another thread could otherwise change.
struct Array : Shape {
  char* data = nullptr;
  Type type{};
  bool given = false;
  const Bins* bins = nullptr;  // for an index: its entries are the bins of these values
  i64 strides[kMaxDims];

  Array() {}
  // The stride along `axis` of a space whose axis `end - 1` is this array's last; 0 if broadcast.
  i64 stride(int axis, int end) const {
    const int d = axis - (end - ndim);
    return d < 0 || d >= ndim || shape[d] == 1 ? 0 : strides[d];
  }
};

// An array, or an indexed view of one. A view's `array` has the view's shape, with stride 0 along
// the index's axes; `rows` holds checked int64 row numbers, -1 where dropped, and broadcasts to it.
struct Data {
  Array array, rows;
  i64 row_stride = 0;
  bool drops = false;  // whether `rows` holds any -1
  Data() {}
};

// Thrown by kernels. The front end then finds the culprit and words the error.
struct BadIndex {};
// Thrown where an Estimate cannot tell an exact sum. The front end starts again with a FixedPoint.
struct NeedsSlowPass {};
// Thrown when a Python signal handler raised; its exception is already set.
struct Interrupted {};

}  // namespace fx
