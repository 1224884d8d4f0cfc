// Copies a whole array on all threads.
#include "../core/labels.h"

namespace fx {

void copy_array(const Array& out, const Array& a) {
  const Operand to(out, Flat(out)), from(a, Flat(out));
  const ScratchPool pool(workers_for(mul_sat(out.size(), out.type.size + a.type.size)));
  parallel_ranges(pool, out.size(), [&](i64 begin, i64 end, Scratch& s) {
    copy_rows(to, {begin, end - begin}, from, {begin, end - begin}, kOneColumn, s);
  });
}

}  // namespace fx
