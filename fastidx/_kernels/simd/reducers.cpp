// Instantiates one of the lists of ops, FX_PART, for the types that each op reads directly.
// Any other type is converted to one of these, a block at a time.
#include "reduce_rows.h"
#include "roll.h"
#include "states.h"
#include "tables.h"

namespace fx {
inline namespace FX_ISA {
namespace {

using C64 = Complex<float>;
using C128 = Complex<double>;

struct Builder {
  static constexpr int kCapacity = 64;
  Reducer items[kCapacity];
  int count = 0;

  template <template <class> class Op, class A, class T> void add_one(const char* name) {
    using State = Op<A>;
    using Loops = States<State, A>;
    static_assert(sizeof(State) <= kMaxStateBytes && sizeof(State) % sizeof(Scalar<A>) == 0);
    if (count == kCapacity) __builtin_trap();  // the list in ops.h has grown too long
    Reducer& r = items[count++];
    r.name = name;
    r.input = kind_of<T>, r.accumulator = kind_of<A>, r.result = kind_of<typename Loops::Result>;
    r.wide = same<A, T>;
    r.exact = State::exact;
    r.long_runs = State::exact || (State::adds && is_narrow_integer<T>);
    r.positional = State::positional;
    r.seeks = State::seeks != 0;
    r.shows_empty = State::counts || State::positional;
    r.scales = takes_factors<Op, A, T>;
    r.state_size = sizeof(State);
    r.clear = Loops::clear, r.merge = Loops::merge, r.include = Loops::include;
    r.finish = Loops::finish, r.changed = Loops::changed, r.update = Loops::template update<T>;
    r.get_positions = Loops::get_positions, r.set_positions = Loops::set_positions;
    r.reduce_runs = reduce_runs<Op, A, T>, r.reduce_rows = reduce_rows<Op, A, T>;
    r.settled = nullptr, r.roll = nullptr, r.clear_carries = nullptr;
    if constexpr (State::rolls && same<A, T> && sizeof(Scalar<A>) == 8) {
      r.roll = Roller<Op, A>::roll, r.clear_carries = Roller<Op, A>::clear;
    }
    r.finish_into = nullptr, r.finish_picked = nullptr;
    if constexpr (!State::counts && !State::positional && same<typename Loops::Result, A>) {
      r.finish_into = Loops::template finish_into<T>;
      r.finish_picked = Loops::template finish_picked<T>;
    }
    if constexpr (State::settles) r.settled = Loops::settled;
  }
  // Accumulates each of T in A.
  template <template <class> class Op, class A, class... T> void into(const char* name) {
    (add_one<Op, A, T>(name), ...);
  }
  // Accumulates each of T in itself.
  template <template <class> class Op, class... T> void each(const char* name) {
    (add_one<Op, T, T>(name), ...);
  }

#define FX_TYPE_SET(type_set) template <template <class> class Op> void type_set(const char* name)
  FX_TYPE_SET(doubles) { each<Op, double>(name); }
  FX_TYPE_SET(pairs) { each<Op, C128>(name); }
  FX_TYPE_SET(floats) { into<Op, double, float, double>(name); }
  FX_TYPE_SET(wide_inexact) { each<Op, double, C128>(name); }
  FX_TYPE_SET(inexact) { into<Op, double, float>(name), wide_inexact<Op>(name); }
  FX_TYPE_SET(variances) { each<Op, i64, u64>(name), inexact<Op>(name); }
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
  FX_TYPE_SET(searched) {
    into<Op, i64, i8, u8, i16, u16, i32, i64>(name), each<Op, u64>(name), floats<Op>(name);
  }
  FX_TYPE_SET(booleans) { each<Op, u8, u64>(name); }  // rolling windows need the wide one
  FX_TYPE_SET(words) { each<Op, u8, u32, u64>(name); }
};

}  // namespace

#define FX_JOIN(a, b) a##b
#define FX_LIST(part) FX_JOIN(FX_OPS_, part)
#define FX_ADD(name, op, type_set) builder.type_set<op>(name);

template <> ReducerList reducer_list<FX_PART>() {
  static const Builder built = [] {
    Builder builder;
    FX_LIST(FX_PART)(FX_ADD) return builder;
  }();
  return {built.items, built.count};
}

}  // namespace FX_ISA
}  // namespace fx
