// Merging and finishing stored states, a thread for each.
#include "../sink.cuh"

namespace fx {

// Their places are the operands `values` and `weights`. `later` may be null.
struct RecordPair {
  const char *earlier, *later;
  i64 by_position;  // an op that chooses a value goes by the positions, and not by this order
};

// `out` may be `earlier` itself.
template <class R, class To>
FX_KERNEL combine(FX_FIXED Axes places, FX_FIXED RecordPair pair, FX_FIXED Sink sink) {
  using Op = typename R::Op;
  using A = typename R::A;
  static_assert(sizeof(Record<Op>) == R::bytes + 8, "a record must be laid out as on the CPU");
  for (i64 number = thread_number(); number < places.size; number += thread_count()) {
    const Offsets at = places.locate(number);
    Record<Op> a = *reinterpret_cast<const Record<Op>*>(pair.earlier + at[Operand::values]);
    Record<Op> b{Op::identity(), -1};
    if (pair.later) b = *reinterpret_cast<const Record<Op>*>(pair.later + at[Operand::weights]);

    if (a.position == -1) {
      a = b;
      if (b.position == -1) a.op = Op::identity();
    } else if (b.position != -1) {
      if constexpr (Op::positional) {
        // The op is told only which came first, since it may hold a position in a double.
        const bool swapped = pair.by_position && b.position < a.position;
        a.op.position = swapped, b.op.position = !swapped;
        a.op.merge(b.op);
        if (a.op.position == b.op.position) a.position = b.position;
        a.op.position = 0;
      } else {
        a.op.merge(b.op);
      }
    }

    const i64 offset = at[Operand::out];
    if constexpr (same<To, Records>) {
      sink.require_whole(a.op);
      *reinterpret_cast<Record<Op>*>(sink.out.data + offset) = a;
    } else if (Op::positional && Op::integral && a.position != -1) {
      sink.out.store<To>(offset, a.position);
    } else {
      sink.store<To, A>(offset, Partial<Op>{a.op, a.position != -1});
    }
  }
}

}  // namespace fx
