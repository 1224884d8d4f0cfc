// What is read from sorted slices: modes, numbers of distinct values, ranks, the top places and
// weighted quantiles.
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

// A value's tag is kKinds times the number of its slice, plus one of these.
constexpr int kPresent = 0, kIsGap = 1, kAbsent = 2;
constexpr int kKinds = 4;

// `weights` is null, or gets those of the source. Without any weight, a number is absent.
template <class A, class F>
FX_KERNEL list_tagged(i64* keys, i64* tags, double* weights, FX_FIXED Slab slab,
                      FX_FIXED Slices slices, FX_FIXED Source source, FX_FIXED Keying keying,
                      i64 descending) {
  using K = Unsigned<A>;
  Source unweighted = source;
  unweighted.weights.data = nullptr;
  for (i64 k = thread_number(); k < slab.lines * slab.length; k += thread_count()) {
    const i64 line = k / slab.length, listed = k - line * slab.length;
    const i64 range =
        slab.ends ? count_up_to(slab.ends + slab.first_range, slab.ranges, listed + slab.skipped)
                  : 0;
    const Slice slice = slab.slice(slices, line, range);
    const i64 entry = listed - slab.end(range - 1);
    K key;
    const bool is_inside =
        slices.read<A, F, 1, true>(&key, slice, entry, 1, slice.length, unweighted, keying);
    int kind = !is_inside ? kAbsent : keying.has_gaps && key == kGap<K> ? kIsGap : kPresent;
    if (weights) {
      const Offsets at =
          slices.entries.locate(slices.ranges.place(slice.start + entry), slice.line);
      u32 kept = 1;
      Pack<Dynamic, 1> pack;
      pack.load(source.weights.find<true>(at[Operand::weights], at[Operand::weight_rows], kept), 0,
                1);
      const double weight = weights[k] = pack.template get<double>(0, source.weights.type);
      if (!kept || (kind == kPresent && weight == 0)) kind = kAbsent;
      else if (kind == kPresent && weight != weight) kind = kIsGap;
    }
    keys[k] = descending ? K(~key) & ~0ull >> (64 - keying.bits) : key;
    tags[k] = kKinds * (line * slab.ranges + range) + kind;
  }
}

template <class T> FX_KERNEL take_listed(T* out, const T* listed, const T* places, i64 count) {
  for (i64 k = thread_number(); k < count; k += thread_count()) out[k] = listed[places[k]];
}

// The values by tag and then by key, and where each was listed.
struct Sorted {
  const i64 *keys, *tags, *places;
  Slab slab;

  FX_INLINE i64 size() const { return slab.lines * slab.length; }
  FX_INLINE i64 slices() const { return slab.lines * slab.ranges; }
  FX_INLINE i64 start_of(i64 slice) const { return slice ? slab.stop_of(slice - 1) : 0; }
  // How many of a slice's values are of the kinds up to this one.
  FX_INLINE i64 count(i64 slice, int kind) const {
    const i64 start = start_of(slice);
    return count_up_to(tags + start, slab.stop_of(slice) - start, kKinds * slice + kind);
  }
  FX_INLINE bool are_equal(i64 j, i64 k) const { return tags[j] == tags[k] && keys[j] == keys[k]; }
  // The last of the values equal to number k, in the direction `step`, and short of `bound`.
  FX_INLINE i64 end_of_run(i64 k, i64 step, i64 bound) const {
    i64 low = 0, high = (bound - k) * step;
    if (high > 1 && !are_equal(k + step, k)) high = 1;
    while (high - low > 1)
      (are_equal(k + (low + high) / 2 * step, k) ? low : high) = (low + high) / 2;
    return k + low * step;
  }
  FX_INLINE Slice slice(const Slices& all, i64 number) const {
    return slab.slice(all, number / slab.ranges, number % slab.ranges);
  }
  // Where on the axis the sorted value k of a slice is.
  FX_INLINE i64 place(const Slices& all, i64 number, i64 k) const {
    return all.ranges.place(slice(all, number).start + places[k] - start_of(number));
  }
};

// What is known of the runs of equal values in a slice.
struct Runs {
  u64 count, longest;
  u64 first;  // where the first of the longest runs starts, counted back from the end of the keys
};

// The first pass finds `count` and `longest`, and the second `first`.
template <class T> FX_KERNEL count_runs(Runs* runs, FX_FIXED Sorted sorted, T second) {
  for (i64 k = thread_number(); k < sorted.size(); k += thread_count()) {
    if (sorted.tags[k] % kKinds || (k > 0 && sorted.are_equal(k - 1, k))) continue;
    const i64 slice = sorted.tags[k] / kKinds;
    const u64 length = sorted.end_of_run(k, 1, sorted.slab.stop_of(slice)) + 1 - k;
    Runs& own = runs[slice];
    if (!second) atomicAdd(&own.count, u64(1)), atomicMax(&own.longest, length);
    else if (own.longest == length) atomicMax(&own.first, u64(sorted.size() - k));
  }
}

template <class A>
FX_KERNEL store_runs(const Runs* runs, FX_FIXED Sorted sorted, FX_FIXED Slices slices,
                     FX_FIXED OrderSpec how) {
  for (i64 k = thread_number(); k < sorted.slices(); k += thread_count()) {
    const i64 out = sorted.slice(slices, k).out, count = runs[k].count;
    if (how.store_blank<Dynamic>(out, count, count)) continue;
    if (Statistic(how.statistic) == Statistic::nunique) {
      how.out.store<Dynamic>(out, count);
    } else {
      const Unsigned<A> key = sorted.keys[sorted.size() - runs[k].first];
      how.store_between<A, Dynamic>(out, Neighbours<Unsigned<A>>{key, key}, 0);
    }
  }
}

// Running totals within each slice: of its weights, or without those, of 1 for each new key. A
// block takes a slice, and each thread a stretch of that. Shared memory has a RunningWeight for
// each.
template <int Threads>
FX_KERNEL add_up(double* totals, const double* weights, FX_FIXED Sorted sorted) {
  RunningWeight* const parts = shared<RunningWeight>();
  for (i64 slice = blockIdx.x; slice < sorted.slices(); slice += gridDim.x) {
    const i64 start = sorted.start_of(slice), count = sorted.count(slice, kPresent);
    const i64 each = (count + Threads - 1) / Threads;
    const i64 begin = start + least(threadIdx.x * each, count),
              end = least(begin + each, start + count);
    const auto term = [&](i64 k) {
      return weights ? weights[sorted.places[k]]
                     : double(k == start || !sorted.are_equal(k - 1, k));
    };
    double heaviest = 0;
    for (i64 k = begin; k < end; ++k) heaviest = where(term(k) > heaviest, term(k), heaviest);
    parts[threadIdx.x].high = heaviest;
    __syncthreads();
    for (int other = 0; other < Threads; ++other)
      heaviest = where(parts[other].high > heaviest, parts[other].high, heaviest);
    __syncthreads();
    const double scale = RunningWeight::scale_for(heaviest);
    RunningWeight own{}, running{};
    for (i64 k = begin; k < end; ++k) own.add({term(k) * scale, 0});
    parts[threadIdx.x] = own;
    __syncthreads();
    for (u32 earlier = 0; earlier < threadIdx.x; ++earlier) running.add(parts[earlier]);
    for (i64 k = begin; k < end; ++k)
      running.add({term(k) * scale, 0}), totals[k] = running.total();
    __syncthreads();
  }
}

template <class A>
FX_KERNEL store_weighted(const double* totals, FX_FIXED Sorted sorted, FX_FIXED Slices slices,
                         FX_FIXED OrderSpec how) {
  using K = Unsigned<A>;
  for (i64 slice = thread_number(); slice < sorted.slices(); slice += thread_count()) {
    const i64 start = sorted.start_of(slice), present = sorted.count(slice, kPresent);
    FX_ROLLED for (i64 k = 0; k < how.quantiles; ++k) {
      const i64 out = sorted.slice(slices, slice).out + k * how.q_stride;
      if (how.store_blank<Dynamic>(out, present, sorted.count(slice, kIsGap))) continue;
      const auto up_to = [&](i64 j) { return totals[start + j]; };
      const Rank rank =
          how.part_of(weighted_rank(present, up_to, how.quantile(k), Interpolation(how.method)));
      const Neighbours<K> keys{K(sorted.keys[start + rank.low]),
                               K(sorted.keys[start + rank.high()])};
      if (Statistic(how.statistic) == Statistic::share) how.out.store<Dynamic>(out, rank.share);
      else how.store_between<A, Dynamic>(out, keys, rank.share);
    }
  }
}

// `dense` is null unless it has the dense ranks.
template <class T>
FX_KERNEL store_ranks(const double* dense, T ties, FX_FIXED Sorted sorted, FX_FIXED Slices slices,
                      FX_FIXED OrderSpec how) {
  for (i64 k = thread_number(); k < sorted.size(); k += thread_count()) {
    const i64 slice = sorted.tags[k] / kKinds, start = sorted.start_of(slice);
    double rank = not_a_number();
    if (sorted.tags[k] % kKinds == kPresent) {
      const bool is_average = Ties(ties) == Ties::average;
      i64 first = k, last = k;
      if (is_average || Ties(ties) == Ties::min) first = sorted.end_of_run(k, -1, start - 1);
      if (is_average || Ties(ties) == Ties::max)
        last = sorted.end_of_run(k, 1, sorted.slab.stop_of(slice));
      const i64 twice = is_average ? first + last : 2 * (first + last - k);
      rank = dense ? dense[k] : double(twice) / 2 - double(start - 1);
    }
    const Offsets at =
        slices.slots.locate(sorted.place(slices, slice, k), sorted.slice(slices, slice).line);
    how.out.store<Dynamic>(at[Operand::out], rank);
  }
}

template <class T>
FX_KERNEL store_top(T wanted, FX_FIXED Sorted sorted, FX_FIXED Slices slices,
                    FX_FIXED OrderSpec how) {
  for (i64 number = thread_number(); number < sorted.slices() * wanted; number += thread_count()) {
    const i64 slice = number / wanted, j = number - slice * wanted, k = sorted.start_of(slice) + j;
    const bool is_there = k < sorted.slab.stop_of(slice) && sorted.tags[k] % kKinds == kPresent;
    const i64 slot = slices.ranges.target(sorted.slab.first_range + slice % sorted.slab.ranges);
    const Offsets at = slices.slots.locate(slot * wanted + j, sorted.slice(slices, slice).line);
    how.out.store<Dynamic>(at[Operand::out],
                           is_there ? sorted.place(slices, slice, k) : slices.entries.size);
  }
}

}  // namespace fx
