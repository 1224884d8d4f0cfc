// Matrix products whose second factor stays in cache. Rows are read and written where they lie.
#include "../core/operand.h"
#include "../core/threads.h"
#include "../kernels.h"

namespace fx {

void thin_matmul(const Data& out, const Data& a, const Array& b, bool add) {
  const auto rows_of = [](const Data& data) {
    Matrix matrix(data.array);
    matrix.entries.push(0), matrix.columns.push(1);
    return Operand(data, matrix);
  };
  const Operand to = rows_of(out), from = rows_of(a);
  const i64 rows = out.array.shape[0], columns = b.shape[1], inner = b.shape[0];
  const bool tiny = inner <= kWideProductInner;
  const auto multiply =
      tiny ? microkernels->product.combine_rows : microkernels->product.multiply_rows;
  const i64 block = clamp(kTile / inner / kProductRows, 1, 10) * kProductRows;
  const ScratchPool pool(
      workers_for(mul_sat(rows, columns * (b.type.size + (tiny ? inner : inner / 2)))));
  parallel_ranges(pool, divide_up(rows, kProductRows), [&](i64 begin, i64 end, Scratch& s) {
    for (i64 at = kProductRows * begin; at < kProductRows * end; at += block) {
      const Entries entries{at, min(block, min(kProductRows * end, rows) - at)};
      const char* factors =
          from.read(entries, {0, inner}, tiny ? Kind::float64 : b.type.kind, s.values, s);
      multiply(to.locate(entries, s), factors, b.data, inner, columns, b.type.kind, add);
      checkpoint(entries.count * columns * (1 + inner / 8));
    }
  });
}

}  // namespace fx
