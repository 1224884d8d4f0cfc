// Turning an op's state into an element of the result.
#pragma once
#include "source.cuh"

namespace fx {

// A state, and whether it has been given anything.
template <class Op> struct Tally {
  Op op;
  u32 taken;

  static FX_INLINE Tally identity() { return {Op::identity(), 0}; }
  FX_INLINE void merge(const Tally& other) {
    if (!other.taken) return;
    if (taken) op.merge(other.op);
    else *this = other;
  }
};

// A stored state, as kernels.h describes it. The position within `op` is only 0, or -1 if empty.
template <class Op> struct Record {
  Op op;
  i64 position;
};
struct Records {};  // the element type of an array of those

// A scalar argument, in the low bytes of two words.
struct Optional {
  i64 given;
  u64 low, high;
};

struct Sink {
  Target out;
  i64 old;
  double ddof;
  i64 root;
  Optional initial;  // in the accumulator's type
  Optional fill;     // in the type of `out`
  i64 first_position;  // is added to the positions of records

  template <class Op> FX_INLINE auto result(const Op& op) const {
    const auto found = op.finish({ddof, Old(old) == Old::overwritten ? 0.0 : -0.0, root != 0});
    if constexpr (Op::integral) return i64(found);
    else return found;
  }

  // T is the type of `out`.
  template <class T, class A, class Op> FX_INLINE void store(i64 offset, Tally<Op> tally) const {
    if constexpr (same<T, States>) {
      *reinterpret_cast<Op*>(out.data + offset) = tally.op;
    } else if constexpr (same<T, Records>) {
      Record<Op> record{tally.op, tally.taken && !is_empty(tally.op) ? 0 : -1};
      if constexpr (Op::positional) {
        if (record.position == 0) {
          record.position = i64(record.op.position) + first_position, record.op.position = 0;
        }
      }
      *reinterpret_cast<Record<Op>*>(out.data + offset) = record;
    } else {
      // Only an op whose results are of its values' kind can take in an earlier result.
      if constexpr (same<decltype(result(tally.op)), A> && !Op::positional && !Op::integral) {
        if (Old(old) == Old::included && tally.taken) {
          tally.op.update(out.load<T, A>(offset), {}, Always{});
        } else if (initial.given) {
          tally.op.update(from_word<A>(initial.low, initial.high), {}, Always{});
          tally.taken = 1;
        }
      }
      if (!tally.taken || is_empty(tally.op)) {
        if (Old(old) != Old::overwritten) return;
        if (fill.given) return out.store_bytes<T>(offset, fill.low, fill.high);
      }
      out.store<T>(offset, result(tally.op));
    }
  }
};

}  // namespace fx
