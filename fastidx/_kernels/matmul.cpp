// Matrix products with a tiny inner size, which are bound by writing the result.
#include "core/operand.h"
#include "core/threads.h"
#include "kernels.h"

namespace fx {

void thin_matmul(const Data& out, const Data& a, const Array& b, bool add) {
  const auto rows_of = [](const Data& data) {
    Matrix matrix(data.array);
    matrix.entries.push(0), matrix.columns.push(1);
    return Operand(data, matrix);
  };
  const Operand to = rows_of(out), from = rows_of(a);
  const i64 rows = out.array.shape[0], columns = b.shape[1], inner = b.shape[0];
  const Team team(workers_for(times(rows, columns * (b.type.size + inner))));
  parallel_ranges(team, rows, [&](i64 begin, i64 end, Scratch& s) {
    for (i64 at = begin; at < end; at += 64) {
      const Entries entries{at, min(64, end - at)};
      const char* factors = from.read(entries, {0, inner}, Kind::float64, s.values, s);
      leaves->value.combine_rows(to.locate(entries, s), factors, b.data, inner, columns,
                                 b.type.kind, add);
      checkpoint(entries.count * columns);
    }
  });
}

}  // namespace fx
