// Instantiates the filters of one of the lists of ops, FX_PART.
#include "filter.h"
#include "tables.h"
#include "type_sets.h"

namespace fx {
inline namespace FX_ISA {
namespace {

template <class State, class A> constexpr i64 merge_cost() {
  if constexpr (State::centred || State::spreads) return 10;
  else if constexpr (State::positional) return 3;
  else if constexpr (State::idempotent) return is_float<A> ? 2 : 1;
  else return State::adds || State::counts || same<State, PowerSums<A>> ? 1 : 3;
}

template <template <class> class Op, class A, class T> Merger own_finisher(Kind) {
  constexpr bool is_result =
      same<Op<A>, Min<A>> || (!is_float<A> && (same<Op<A>, Max<A>> || same<Op<A>, Sum<A>>));
  return FilterStates<Op, A>::template merger<
      std::conditional_t<is_result, StateEnd<Op, A>, OwnEnd<Op, A>>, T>();
}

template <class A, class T, bool Divides> Merger total_finisher(Kind wanted) {
  using Loops = FilterStates<Sum, A>;
  if constexpr (Divides && !is_float<A>) {
    if (is_integer(wanted)) return Loops::template merger<TotalEnd<A, A, true>, T>();
  }
  return wanted == Kind::float32 ? Loops::template merger<TotalEnd<A, float, Divides>, T>()
                                 : Loops::template merger<TotalEnd<A, double, Divides>, T>();
}

template <class A> Merger spread_finisher(Kind) {
  return FilterStates<PowerSums, A>::template merger<SpreadEnd<A>>();
}

template <template <class> class Op, class A, class T, Merger (*Finisher)(Kind),
          bool NeedsCount = false, i64 MostValues = (1ll << 53)>
[[maybe_unused]] constexpr Filter filter_of = {
    kind_of<T>,
    sizeof(Scalar<A>),
    Fields<Op, A, 1>::count,
    MostValues,
    merge_cost<Op<A>, A>(),
    Op<A>::idempotent,
    NeedsCount,
    kLanes<A>,
    FilterStates<Op, A>::identity,
    FilterStates<Op, A>::template run<T, Stepping::all, StateEnd<Op, A>>,
    FilterStates<Op, A>::template merger<StateEnd<Op, A>>(),
    Finisher};

// How many values of type T a total of type A can hold.
template <class A, class T> constexpr i64 values_within() {
  constexpr int bits = same<T, Bool> ? 0 : 8 * sizeof(T) - std::is_signed_v<T>;
  return ((i64(1) << (8 * sizeof(A) - std::is_signed_v<A>)) - 1) >> bits;
}

// The filters that serve a reducer. For other types of input, the driver converts the values.
// Complex numbers have them only for sums and means: the rest would take long to compile.
template <template <class> class Op, class A, class T> void list_filters(const Filter* (&to)[2]) {
  using State = Op<A>;
  if constexpr (sums_narrow<State, T> && sizeof(T) <= 2) {
    const auto sums_in = [](auto lane) {
      using Lane = decltype(lane);
      constexpr auto finisher =
          State::counts ? total_finisher<Lane, T, true> : own_finisher<Sum, Lane, T>;
      return &filter_of<Sum, Lane, T, finisher, State::counts, values_within<Lane, T>()>;
    };
    if constexpr (sizeof(T) == 1) to[0] = sums_in(std::conditional_t<same<T, i8>, i16, u16>{});
    to[sizeof(T) == 1] = sums_in(i32{});
  } else if constexpr (squares_narrow<State, T>) {
    // The count times the sum of squares must stay below 2^53, and that sum within its lane.
    using Lane = std::conditional_t<sizeof(T) == 1, i32, double>;
    constexpr i64 most_values = sizeof(T) == 1 ? 1 << 15 : 1448;
    to[0] = &filter_of<PowerSums, Lane, T, spread_finisher<Lane>, true, most_values>;
  } else if constexpr (State::adds && same<A, double> && (same<T, A> || same<T, float>)) {
    to[0] = &filter_of<Sum, A, T, total_finisher<A, T, State::counts>, State::counts>;
  } else if constexpr (State::rolls && same<T, A> && (!is_complex<A> || State::adds)) {
    to[0] = &filter_of<Op, A, T, own_finisher<Op, A, T>>;
  }
}

struct Builder : TypeSets<Builder> {
  Filters items[kListCapacity] = {};
  int count = 0;

  template <template <class> class Op, class A, class T> void add(const char*) {
    if (count == kListCapacity) __builtin_trap();  // the list in lists.h has grown too long
    if constexpr (Op<A>::rolls && same<A, T> && sizeof(Scalar<A>) == 8)
      items[count].general = &filter_of<Op, A, T, own_finisher<Op, A, T>>;
    list_filters<Op, A, T>(items[count++].by_width);
  }
};

}  // namespace

template <> const Filters* filter_list<FX_PART>() { return built_list<Builder>().items; }

}  // namespace FX_ISA
}  // namespace fx
