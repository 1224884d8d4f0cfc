// Order statistics. The values of each slice are listed as keys, which CuPy sorts, and the results
// are picked from those. A slice is one range of one line.
#include "../../_kernels/ops/quantiles.h"
#include "../keys.cuh"
#include "../ranges/ranges.cuh"
#include "../sink.cuh"

namespace fx {

// A value's tag is kStandings times the number of its slice, plus this.
enum class Standing { present, missing, absent };  // missing is NaN or NaT; absent is masked
constexpr int kStandings = 3;

// The slices that are sorted together: some of the ranges, of some of the lines.
struct Slab {
  const i64* ends;  // the running total of the ranges' lengths; null if a line is a single range
  i64 first_line, lines, first_range, ranges;
  i64 skipped, length;  // of a line's listed values, those before the slab and those in it

  FX_INLINE i64 end(i64 range) const {
    return range < 0 ? 0 : ends ? ends[first_range + range] - skipped : length;
  }
  FX_INLINE i64 start_of(i64 slice) const {
    return slice / ranges * length + end(slice % ranges - 1);
  }
  FX_INLINE i64 stop_of(i64 slice) const { return slice / ranges * length + end(slice % ranges); }
};

template <class A, class F>
FX_KERNEL list_keys(u64* keys, i64* tags, FX_FIXED Slab slab, FX_FIXED Ranges ranges,
                    FX_FIXED Axes lines, FX_FIXED Axes entries, FX_FIXED Source source,
                    i64 has_nat) {
  for (i64 k = thread_number(); k < slab.lines * slab.length; k += thread_count()) {
    const i64 line = k / slab.length;
    i64 listed = k - line * slab.length, range = 0;
    if (slab.ends) {
      range = count_up_to(slab.ends + slab.first_range, slab.ranges, listed + slab.skipped);
      listed += ranges.start(slab.first_range + range) - slab.end(range - 1);
    }
    const Offsets at[1] = {
        entries.locate(ranges.place(listed), lines.locate(slab.first_line + line))};
    const Batch<F, 1, 1> batch(source, at, {1});
    const A x = batch.template value<A>(0);
    const Standing standing = !batch.has(0)                             ? Standing::absent
                              : x != x || (has_nat && x == lowest<A>()) ? Standing::missing
                                                                        : Standing::present;
    keys[k] = key_of(A(x + A(0)));  // -0 counts as 0
    tags[k] = (line * slab.ranges + range) * kStandings + int(standing);
  }
}

// What is known of the runs of equal values in a slice.
struct Runs {
  u64 count, longest;
  u64 first;  // where the first of the longest runs starts, counted back from the end of the keys
};

// The first pass finds `count` and `longest`, and the second `first`.
template <class Key>
FX_KERNEL count_runs(Runs* runs, const Key* keys, const i64* tags, FX_FIXED Slab slab, i64 second) {
  const i64 size = slab.lines * slab.length;
  for (i64 k = thread_number(); k < size; k += thread_count()) {
    const auto continues = [&](i64 other) {
      return tags[other] == tags[k] && keys[other] == keys[k];
    };
    if (tags[k] % kStandings != int(Standing::present) || (k > 0 && continues(k - 1))) continue;
    const i64 slice = tags[k] / kStandings;
    i64 low = k + 1, high = slab.stop_of(slice);
    if (low < high && !continues(low)) high = low;
    while (low < high) {
      const i64 middle = low + (high - low) / 2;
      if (continues(middle)) low = middle + 1;
      else high = middle;
    }
    Runs& own = runs[slice];
    if (!second) atomicAdd(&own.count, u64(1)), atomicMax(&own.longest, u64(low - k));
    else if (own.longest == u64(low - k)) atomicMax(&own.first, u64(size - k));
  }
}

struct Ranking {
  const double* q;
  i64 quantiles, q_stride;
  i64 statistic, method, skips_nan, min_count;
  Optional fill, nan;
};

template <class A>
FX_INLINE void store_between(const Target& out, i64 offset, A low, A high, double share) {
  const bool whole = Kind(out.type.kind) <= Kind::uint64;
  if constexpr (is_float<A>) {
    const double x = interpolate(low, high, share);
    if (whole) out.store<Dynamic>(offset, i64(x + 0x1.8p52 - 0x1.8p52));  // half to even
    else out.store<Dynamic>(offset, x);
  } else {
    const Between x = Between::of(low, high, share);
    if (whole) out.store<Dynamic>(offset, A(x.to_even()));
    else out.store<Dynamic>(offset, x.to_double(same<A, i64>));
  }
}

// A thread for each quantile of each slice. `runs` is null unless the statistic needs them.
template <class A>
FX_KERNEL pick(FX_FIXED Target out, const u64* keys, const i64* tags, const Runs* runs,
               FX_FIXED Slab slab, FX_FIXED Ranges ranges, FX_FIXED Axes lines, FX_FIXED Axes slots,
               FX_FIXED Ranking how) {
  const i64 slices = slab.lines * slab.ranges;
  for (i64 k = thread_number(); k < slices * how.quantiles; k += thread_count()) {
    const i64 q = k / slices, slice = k - q * slices, start = slab.start_of(slice);
    const auto up_to = [&](Standing standing) {
      return count_up_to(tags + start, slab.stop_of(slice) - start,
                         slice * kStandings + int(standing));
    };
    const i64 present = up_to(Standing::present);
    const bool spoiled = !how.skips_nan && up_to(Standing::missing) > present;
    const Offsets line = lines.locate(slab.first_line + slice / slab.ranges);
    const i64 slot = ranges.target(slab.first_range + slice % slab.ranges);
    const i64 offset = slots.locate(slot, line)[Operand::out] + q * how.q_stride;
    const Statistic statistic = Statistic(how.statistic);
    if (spoiled || present < how.min_count) {
      const Optional& blank = spoiled ? how.nan : how.fill;
      out.store_bytes<Dynamic>(offset, blank.low, blank.high);
      continue;
    }
    if (statistic == Statistic::nunique) {
      out.store<Dynamic>(offset, i64(runs[slice].count));
      continue;
    }
    Rank rank = statistic == Statistic::mode
                    ? Rank{slab.lines * slab.length - i64(runs[slice].first) - start, 0}
                    : rank_of(present, how.q[q], Interpolation(how.method));
    if (statistic == Statistic::share) {
      out.store<Dynamic>(offset, rank.share);
      continue;
    }
    if (statistic == Statistic::low) rank = {rank.low, 0};
    if (statistic == Statistic::high) rank = {rank.high(), 0};
    store_between(out, offset, value_of<A>(keys[start + rank.low]),
                  value_of<A>(keys[start + rank.high()]), rank.share);
  }
}

}  // namespace fx
