// Shares the rows and the columns of a matrix among threads.
#pragma once

#include "operand.h"
#include "threads.h"

namespace fx {

// Calls visit(begin, end, columns, scratch) in parallel, on ranges of the entries by at most
// `width` columns that cover the work.
template <class Visit>
void for_each_range(i64 entries, i64 columns, i64 width, const Workers& workers, Visit visit) {
  const i64 tiles = divide_up(columns, width),
            parts = clamp(divide_up(workers.tasks(mul_sat(entries, tiles)), tiles), 1, entries);
  parallel_for(workers, tiles * parts, [&](i64 task, int worker) {
    const i64 first = task / parts * width, part = task % parts;
    visit(share(entries, part, parts), share(entries, part + 1, parts),
          Columns{first, min(width, columns - first)}, workers[worker]);
  });
}

}  // namespace fx
