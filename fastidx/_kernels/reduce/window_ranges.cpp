// Finds where each window starts and stops, for windows by group and by time.
#include <cstring>

#include "../core/labels.h"
#include "../scan/microkernels.h"

namespace fx {
namespace {

// Calls visit(begin, end, the group's two offsets, scratch) on pieces of each group.
template <class Visit> void each_piece(const Groups& groups, Visit visit) {
  const i64* const offsets = groups.offsets;
  const ScratchPool pool(workers_for(mul_sat(offsets[groups.count], 16)));
  parallel_ranges(pool, offsets[groups.count], [&](i64 begin, i64 end, Scratch& s) {
    for (const i64* group = std::upper_bound(offsets, offsets + groups.count, begin) - 1;
         begin < end;) {
      const i64 stop = min(min(group[1], end), begin + kWorkPerPiece);
      visit(begin, stop, group, s);
      checkpoint(stop - begin);
      begin = stop, group += stop == group[1];
    }
  });
}

}  // namespace

void count_windows(i64* starts, i64* stops, const Groups& groups, i64 size, i64 before) {
  each_piece(groups, [=](i64 begin, i64 end, const i64* group, Scratch&) {
    const i64 low = group[0], high = group[1];
    for (i64 k = begin; k < end; ++k) starts[k] = max(k - before, low);
    for (i64 k = begin; stops && k < end; ++k) stops[k] = min(k - before + size, high);
  });
}

void measure_windows(i64* starts, const Groups& groups, const Array& on, const Array& length,
                     bool has_nat) {
  const Operand times(on, Flat(on));
  const bool floats = length.type.kind == Kind::float64;
  const Kind kind = floats                         ? Kind::float64
                    : on.type.kind == Kind::uint64 ? Kind::uint64
                                                   : Kind::int64;
  const i64 n = groups.offsets[groups.count];
  const char* all = groups.order || !times.reads_as(kind) || n == 0
                        ? nullptr
                        : times.in_place({0, n}, kOneColumn);
  const Buffer<char> copy(all ? 0 : mul_sat(n, 8));
  if (!all) {
    const ScratchPool pool(workers_for(mul_sat(n, 16)));
    parallel_for(pool, divide_up(n, kTile), [&](i64 k, int worker) {
      const i64 first = k * kTile, count = min(kTile, n - first);
      const Entries e =
          groups.order ? Entries{0, count, groups.order + first} : Entries{first, count};
      std::memmove(&copy[first * 8],
                   times.read(e, kOneColumn, kind, &copy[first * 8], pool[worker]), count * 8);
      checkpoint(count);
    });
    all = copy.get();
  }
  u64 reach;
  std::memcpy(&reach, length.data, sizeof reach);
  each_piece(groups, [&](i64 begin, i64 end, const i64* group, Scratch&) {
    if (!microkernels->scan.measure({starts, all, kind, has_nat, reach, group[0], begin, end}))
      throw BadIndex{};
  });
}

}  // namespace fx
