// Instantiates the reducers of one of the lists of ops, FX_PART.
#include "estimates.h"
#include "fixed_points.h"
#include "reduce_rows.h"
#include "related_rows.h"
#include "roll.h"
#include "roll_row.h"
#include "states.h"
#include "tables.h"
#include "type_sets.h"

namespace fx {

#ifdef FX_BORROWS_AVX2
namespace avx2 {
extern const Microkernels table;
}
#endif

inline namespace FX_ISA {
namespace {

// A table is updated one state at a time, which is no faster with AVX-512 than with AVX2. A build
// that has both compiles those loops once.
#ifdef FX_BORROWS_AVX2
constexpr bool kBorrows = true;
auto borrowed_update(int at) { return avx2::table.reducers[FX_PART]().items[at].update; }
#else
constexpr bool kBorrows = false;
auto borrowed_update(int) { return nullptr; }
#endif

// Enters the loops that take values in.
template <template <class> class Op, class A, class T> void enter_loops(Reducer& r) {
  using State = Op<A>;
  if constexpr (!kBorrows || State::exponential) r.update = States<State, A>::template update<T>;
  if constexpr (State::rounds_once && State::associative) FixedPoints<State, A, T>::enter(r);
  else r.reduce_runs = reduce_runs<Op, A, T>, r.reduce_rows = reduce_rows<Op, A, T>;
}

// An op that differs from another only in how it finishes gets that one's loops.
template <template <class> class Op, class A, class T> void enter_shared_loops(Reducer& r) {
  using Estimated = Exactly<Estimate>;
  using Fixed = Exactly<FixedPoint>;
  if constexpr (same<Op<A>, Nan<Mean>::Form<A>>) enter_loops<Nan<Sum>::Form, A, T>(r);
  else if constexpr (same<Op<A>, SoftmaxScale<A>>) enter_loops<LogSumExp, A, T>(r);
  else if constexpr (same<Op<A>, Any<A>>) enter_loops<Max, A, T>(r);
  else if constexpr (same<Op<A>, All<A>>) enter_loops<Min, A, T>(r);
  else if constexpr (!Op<A>::rounds_once) enter_loops<Op, A, T>(r);
  else if constexpr (same<Op<A>, Nan<Estimated::Mean>::Form<A>>)
    enter_loops<Nan<Estimated::Sum>::Form, A, T>(r);
  else if constexpr (same<Op<A>, Nan<Fixed::Mean>::Form<A>>)
    enter_loops<Nan<Fixed::Sum>::Form, A, T>(r);
  else enter_loops<Op, A, T>(r);
}

struct Builder : TypeSets<Builder> {
  Reducer items[kListCapacity];
  int count = 0;

  template <template <class> class Op, class A, class T> void add(const char* name) {
    using State = Op<A>;
    using Loops = States<State, A>;
    constexpr bool is_fixed_point = State::rounds_once && State::associative;
    static_assert(is_fixed_point || sizeof(State) <= kMaxStateBytes);
    static_assert(sizeof(State) % sizeof(Scalar<A>) == 0);
    if (count == kListCapacity) __builtin_trap();  // the list in lists.h has grown too long
    Reducer& r = items[count];
    r.name = name, r.update = borrowed_update(count), r.filters = filter_list<FX_PART>()[count];
    ++count;
    r.input = kind_of<T>, r.accumulator = kind_of<A>, r.result = kind_of<typename Loops::Result>;
    r.wide = same<A, T>;
    r.associative = State::associative;
    r.long_runs = State::associative || State::rounds_once || sums_narrow<State, T> ||
                  squares_narrow<State, T>;
    r.positional = State::positional;
    r.seeks = State::positional && State::integral;
    r.paired = State::paired;
    r.shows_empty = State::counts || State::positional;
    r.scales = takes_factors<Op, A, T>;
    r.state_size = sizeof(State);
    r.clear = Loops::clear, r.merge = Loops::merge, r.include = Loops::include;
    r.finish = Loops::finish, r.changed = Loops::changed;
    r.get_positions = Loops::get_positions, r.set_positions = Loops::set_positions;
    r.has_lost = nullptr;
    r.reduce_rows_beside[0] = r.reduce_rows_beside[1] = nullptr;
    if constexpr (relates_floats<State>) {
      r.reduce_rows_beside[0] = reduce_rows_beside<Op, float>;
      r.reduce_rows_beside[1] = reduce_rows_beside<Op, double>;
    }
    enter_shared_loops<Op, A, T>(r);
    if constexpr (State::rounds_once && !is_fixed_point) Estimates<Op, A, T>::enter(r);
    r.settled = nullptr, r.roll = nullptr, r.clear_carries = nullptr, r.roll_line = nullptr,
    r.roll_row = nullptr;
    if constexpr (State::rolls && same<A, T> && sizeof(Scalar<A>) == 8) {
      r.roll = Roller<Op, A>::roll, r.clear_carries = Roller<Op, A>::clear;
      if constexpr (same<A, double> && rolls_along_lines<State>) r.roll_line = LineRoller<Op>::roll;
      if constexpr (same<A, double> && rolls_by_rows<State>) r.roll_row = RowRoller<Op>::roll;
    }
    r.finish_into = nullptr, r.finish_picked = nullptr, r.finish_changed = nullptr;
    if constexpr (!State::counts && !State::positional && !State::rounds_once &&
                  same<typename Loops::Result, A>) {
      r.finish_into = Loops::template finish_into<T>;
      r.finish_picked = Loops::template finish_picked<T>;
      if constexpr (kVectorBytes == 64 && sizeof(State) == sizeof(A) && std::is_arithmetic_v<T> &&
                    !State::settles)
        r.finish_changed = Loops::template finish_changed<T>;
    }
    r.takes_truth = State::settles;
    // An arg op can stop at the end of the values' range, which narrow ones often reach.
    if constexpr (State::settles || (State::seeks != 0 && is_narrow_integer<T> && sizeof(T) == 1))
      r.settled = Loops::template settled<T>;
  }
};

}  // namespace

template <> ReducerList reducer_list<FX_PART>() {
  const Builder& built = built_list<Builder>();
  return {built.items, built.count};
}

}  // namespace FX_ISA
}  // namespace fx
