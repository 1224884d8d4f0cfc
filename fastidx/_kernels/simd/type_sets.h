// The types that each op reads directly. Any other is converted to one of these, a block at a time.
#pragma once
#include "../ops/lists.h"

namespace fx {
inline namespace FX_ISA {

constexpr int kListCapacity = 72;  // of the pairs of an op and a type in one list of lists.h

// Calls Builder::add<op, accumulator, input>(name) for each type of a set.
template <class Builder> struct TypeSets {
  using C64 = Complex<float>;
  using C128 = Complex<double>;
  Builder& self() { return static_cast<Builder&>(*this); }

  // Accumulates each of T in A.
  template <template <class> class Op, class A, class... T> void into(const char* name) {
    (self().template add<Op, A, T>(name), ...);
  }
  // Accumulates each of T in itself.
  template <template <class> class Op, class... T> void each(const char* name) {
    (self().template add<Op, T, T>(name), ...);
  }

#define FX_TYPE_SET(type_set) template <template <class> class Op> void type_set(const char* name)
  FX_TYPE_SET(doubles) { each<Op, double>(name); }
  FX_TYPE_SET(wide_reals) { each<Op, double, i64, u64>(name); }
  FX_TYPE_SET(pairs) { each<Op, C128>(name); }
  FX_TYPE_SET(floats) { into<Op, double, float, double>(name); }
  FX_TYPE_SET(wide_inexact) { each<Op, double, C128>(name); }
  FX_TYPE_SET(inexact) { into<Op, double, float>(name), wide_inexact<Op>(name); }
  FX_TYPE_SET(variances) {
    into<Op, double, i8, u8, i16, u16>(name), each<Op, i64, u64>(name), inexact<Op>(name);
  }
  FX_TYPE_SET(integers) { into<Op, i64, i8, u8, i16, u16, i32, i64>(name), each<Op, u64>(name); }
  FX_TYPE_SET(numbers) { each<Op, u64>(name), wide_inexact<Op>(name); }
  FX_TYPE_SET(means) {
    into<Op, double, Bool, i8, u8, i16, u16, i32, Half, BFloat>(name), inexact<Op>(name);
  }
  FX_TYPE_SET(sums) {
    into<Op, u64, Bool, i8, u8, i16, u16, i32, u32, u64>(name);
    into<Op, double, Half, BFloat>(name), into<Op, C128, C64>(name), inexact<Op>(name);
  }
  FX_TYPE_SET(ordered_floats) { each<Op, float, double>(name); }
  FX_TYPE_SET(ordered) {
    each<Op, i8, u8, i16, u16, i32, u32, i64, u64>(name), ordered_floats<Op>(name);
  }
  FX_TYPE_SET(searched) { into<Op, i64, Bool>(name), integers<Op>(name), floats<Op>(name); }
  // The only integers that can be missing are dates and durations.
  FX_TYPE_SET(times) { each<Op, i64>(name); }
  FX_TYPE_SET(floats_or_times) { floats<Op>(name), times<Op>(name); }
  FX_TYPE_SET(inexact_or_times) { inexact<Op>(name), times<Op>(name); }
  FX_TYPE_SET(ordered_or_times) { ordered_floats<Op>(name), times<Op>(name); }
  FX_TYPE_SET(wide_or_times) { wide_inexact<Op>(name), times<Op>(name); }
  FX_TYPE_SET(booleans) { each<Op, u8, u64>(name); }  // rolling windows need the wide one
  FX_TYPE_SET(words) { each<Op, u8, u32, u64>(name); }
};

#define FX_JOIN(a, b) a##b
#define FX_LIST(part) FX_JOIN(FX_OPS_, part)
#define FX_ADD(name, op, type_set) builder.template type_set<op>(name);

#ifdef FX_PART
// A Builder that has been given the list FX_PART.
template <class Builder> const Builder& built_list() {
  static const Builder built = [] {
    Builder builder;
    FX_LIST(FX_PART)(FX_ADD) return builder;
  }();
  return built;
}
#endif

}  // namespace FX_ISA
}  // namespace fx
