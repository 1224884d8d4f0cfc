#include "digits.h"

#include "../core/labels.h"

namespace fx {

void pack_digits(i64* to, i64 n, const std::vector<Digit>& digits) {
  std::vector<Operand> columns;
  columns.reserve(digits.size());
  for (const Digit& digit : digits) columns.emplace_back(digit.values, Flat(digit.values));
  const ScratchPool pool(workers_for(mul_sat(n, 8 * (digits.size() + 1))));
  parallel_ranges(pool, n, [&](i64 begin, i64 end, Scratch& s) {
    for (i64 at = begin; at < end; at += tuning.block) {
      const Entries e{at, min(tuning.block, end - at)};
      std::fill_n(s.slots, e.count, 0);
      for (size_t k = 0; k < digits.size(); ++k) {
        const char* values = columns[k].read(e, kOneColumn, Kind::int64, s.values, s);
        microkernels->key.append_digit(k + 1 < digits.size() ? s.slots : to + at, s.slots, values,
                                       e.count, digits[k].low, digits[k].count);
      }
      checkpoint(e.count * digits.size());
    }
  });
}

}  // namespace fx
