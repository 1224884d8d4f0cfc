// The scans of van_herk.cpp for many lines that lie side by side, a whole row at a time. Long rows
// are streams that the processor foresees, which the short pieces of a tile are not.
#include "../core/stored.h"
#include "../core/threads.h"
#include "strategies.h"

namespace fx {
namespace {

struct RowScans {
  const Reducer& r;
  const Trimmed& spec;
  const Operand &from, &to;
  const Kind cast_to;
  const FinishOptions how;

  // The windows of one block, which start from number `first` on. `held` has size + 1 rows.
  void roll(i64 first, Columns c, char* held, Scratch& s) const {
    const i64 start = first - spec.before, size = spec.size, row = round_up(8 * c.count, 64);
    const auto values = [&](i64 place) -> const char* {
      checkpoint(c.count);
      if (place < 0 || place >= spec.length) return nullptr;
      return from.read({place, 1}, c, r.accumulator, s.values, s, cast_to);
    };
    for (i64 k = size - 1; k >= 0; --k) {
      char* const own = held + k * row;
      r.roll_row({own, k + 1 < size ? own + row : nullptr, values(start + k), c.count, nullptr,
                  nullptr, 0, how});
    }
    char* const prefix = held + size * row;
    for (i64 k = 0; k < min(size, spec.count - first); ++k) {
      const Entries window{first + k, 1};
      const i64 count = clamp(start + k + size, 0, spec.length) - clamp(start + k, 0, spec.length);
      char* const own = to.reads_as(r.result) ? to.in_place(window, c) : nullptr;
      r.roll_row({prefix, k > 0 ? prefix : nullptr, values(start + size + k), c.count,
                  held + k * row, own ? own : s.states, count, how});
      if (!own) to.write(window, c, s.states, r.result, s);
    }
  }
};

}  // namespace

bool roll_by_rows(const Array& out, const Array& a, const Trimmed& spec, const RollingPass& pass,
                  const Reduction& what) {
  const Reducer& r = wide_reducer(what);
  const i64 lines = out.size() / spec.count;
  const i64 widest = min(tuning.rolled_bytes / 8 / spec.size, kLongestRolledRow);
  if (!r.roll_row || pass.of_states || pass.to_states || spec.step != 1 ||
      lines < tuning.rolled_row || widest < min(lines, kShortestStrip * tuning.rolled_row))
    return false;
  const Operand from = by_place(a, spec.axis), to = by_place(out, spec.axis);
  if (!from.has_dense_rows() || !to.has_dense_rows()) return false;
  const RowScans scans{r, spec, from, to, what.cast_to, what.how};
  const ScratchPool pool(workers_for(mul_sat(lines, 16 * (spec.count + spec.size))));
  // No bit depends on the strips, so there may be more of them where there are few blocks.
  const i64 blocks = divide_up(spec.count, spec.size);
  const i64 strips = max(divide_up(lines, widest),
                         min(divide_up(2 * pool.size(), blocks), lines / tuning.rolled_row));
  const i64 bytes = (spec.size + 1) * round_up(8 * divide_up(lines, strips), 64);
  const Buffer<char> held(pool.size() * bytes);
  parallel_shares(pool, strips * blocks, [&](i64 begin, i64 end, int worker) {
    for (i64 task = begin; task < end; ++task) {
      const i64 strip = task / blocks, first = share(lines, strip, strips);
      scans.roll(task % blocks * spec.size, {first, share(lines, strip + 1, strips) - first},
                 &held[worker * bytes], pool[worker]);
    }
  });
  return true;
}

}  // namespace fx
