// Turning an op's state into an element of the result.
#pragma once
#include "source.cuh"

namespace fx {

// A state, and whether it has been given anything.
template <class Op> struct Partial {
  Op op;
  u32 taken;

  static FX_INLINE Partial identity() { return {Op::identity(), 0}; }
  FX_INLINE void merge(const Partial& other) {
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
  i64 mode;
  double ddof;
  i64 take_sqrt, moment;
  Optional initial;     // in the accumulator's type
  Optional fill;        // in the type of `out`
  i64 first_position;   // is added to the positions of records
  i64 narrow, dry_run;  // for an exact sum
  u32* doubt;           // is set where the CPU's kernels would throw NeedsSlowPass

  // An estimate that has lost something cannot be stored, and sets the flag of doubt.
  template <class Op> FX_INLINE void require_whole(const Op& op) const {
    if constexpr (Op::rounds_once) {
      if (op.has_lost()) set_flag(doubt);
    }
  }

  template <class Op> FX_INLINE auto result(const Op& op) const {
    const double zero = OutMode(mode) == OutMode::overwritten ? 0.0 : -0.0;
    const auto found = op.finish({ddof, zero, take_sqrt != 0, 0, narrow != 0, u8(moment)});
    if constexpr (Op::rounds_once && !Op::associative) {
      if (is_doubt(found)) set_flag(doubt);
    }
    if constexpr (Op::integral) return i64(found);
    else return found;
  }

  // T is the type of `out`.
  template <class T, class A, class Op>
  FX_INLINE void store(i64 offset, Partial<Op> partial) const {
    if constexpr (same<T, States>) {
      *reinterpret_cast<Op*>(out.data + offset) = partial.op;
    } else if constexpr (same<T, Records>) {
      Record<Op> record{partial.op, partial.taken && !is_empty(partial.op) ? 0 : -1};
      if constexpr (Op::positional) {
        if (record.position == 0) {
          record.position = i64(record.op.position) + first_position, record.op.position = 0;
        }
      }
      require_whole(record.op);
      *reinterpret_cast<Record<Op>*>(out.data + offset) = record;
    } else {
      // Only an op whose results are of its values' kind can take in an earlier result.
      if constexpr (Op::weighted) {
        if (OutMode(mode) == OutMode::included && partial.taken)
          include_value(partial.op, A{out.load<T, double>(offset), 0});
      } else if constexpr (Op::rounds_once || (same<decltype(result(partial.op)), A> &&
                                               !Op::positional && !Op::integral)) {
        if (OutMode(mode) == OutMode::included && partial.taken) {
          partial.op.update(out.load<T, A>(offset), {}, Always{});
        } else if (initial.given) {
          partial.op.update(from_word<A>(initial.low, initial.high), {}, Always{});
          partial.taken = 1;
        }
      }
      if (!partial.taken || is_empty(partial.op) || is_weightless(partial.op)) {
        if (OutMode(mode) != OutMode::overwritten) return;
        if (fill.given) return out.store_bytes<T>(offset, fill.low, fill.high);
      }
      const auto found = result(partial.op);
      if (!Op::rounds_once || !dry_run) out.store<T>(offset, found);
    }
  }
};

}  // namespace fx
