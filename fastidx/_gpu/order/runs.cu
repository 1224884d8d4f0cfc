// The mode and the number of distinct values, from the runs of equal keys in sorted slices.
#include "slices.cuh"

namespace fx {

// The slices that are sorted together: some of the ranges, of some of the lines.
struct Slab {
  const i64* ends;  // the running total of the ranges' lengths; null if a line is a single range
  i64 first_line, lines, first_range, ranges;
  i64 skipped, length;  // of a line's listed values, those before the slab and those in it

  FX_INLINE i64 end(i64 range) const {
    return range < 0 ? 0 : ends ? ends[first_range + range] - skipped : length;
  }
  FX_INLINE i64 stop_of(i64 slice) const { return slice / ranges * length + end(slice % ranges); }
  FX_INLINE Slice slice(const Slices& all, i64 line, i64 range) const {
    return ends ? all.of<true>(first_range + range, first_line + line)
                : all.of<false>(0, first_line + line);
  }
};

// A value's tag is twice the number of its slice, plus 1 if it is a gap or absent.
template <class A, class F>
FX_KERNEL list_tagged(i64* keys, i64* tags, FX_FIXED Slab slab, FX_FIXED Slices slices,
                      FX_FIXED Source source, FX_FIXED Keying keying) {
  for (i64 k = thread_number(); k < slab.lines * slab.length; k += thread_count()) {
    const i64 line = k / slab.length, listed = k - line * slab.length;
    const i64 range =
        slab.ends ? count_up_to(slab.ends + slab.first_range, slab.ranges, listed + slab.skipped)
                  : 0;
    const Slice slice = slab.slice(slices, line, range);
    Unsigned<A> key;
    const bool is_inside = slices.read<A, F, 1, true>(&key, slice, listed - slab.end(range - 1), 1,
                                                      slice.length, source, keying);
    keys[k] = key;
    tags[k] = 2 * (line * slab.ranges + range) +
              (!is_inside || (keying.has_gaps && key == kGap<Unsigned<A>>));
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
    if (tags[k] % 2 || (k > 0 && continues(k - 1))) continue;
    const i64 slice = tags[k] / 2;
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

template <class A>
FX_KERNEL store_runs(const Runs* runs, const i64* keys, FX_FIXED Slab slab, FX_FIXED Slices slices,
                     FX_FIXED OrderSpec how) {
  for (i64 k = thread_number(); k < slab.lines * slab.ranges; k += thread_count()) {
    const i64 out = slab.slice(slices, k / slab.ranges, k % slab.ranges).out, count = runs[k].count;
    if (how.store_blank<Dynamic>(out, count, count)) continue;
    if (Statistic(how.statistic) == Statistic::nunique) {
      how.out.store<Dynamic>(out, count);
    } else {
      const Unsigned<A> key = keys[slab.lines * slab.length - runs[k].first];
      how.store_between<A, Dynamic>(out, Neighbours<Unsigned<A>>{key, key}, 0);
    }
  }
}

}  // namespace fx
