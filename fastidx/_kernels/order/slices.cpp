#include "slices.h"

#include "../core/arrange.h"
#include "network.h"
#include "weighted.h"

namespace fx {

void Selector::make_room(i64 n, bool spoil) {
  const i64 size = results_.keys.loops.size;
  if (n > room_[0]) first_ = Buffer<char>((room_[0] = max(n, min(2 * n, kTile))) * size + 8);
  if (!spoil && n > room_[1]) second_ = Buffer<char>((room_[1] = max(n, min(2 * n, kTile))) * size);
}

const u64* Selector::select(char* keys, i64 n, const std::vector<i64>& ranks, bool spoil) {
  make_room(n, spoil), found_.resize(ranks.size());
  results_.keys.loops.select(found_.data(), ranks.data(), ranks.size(), keys, n, first_.get(),
                             spoil ? keys : second_.get());
  return found_.data();
}

void Selector::pick(char* keys, i64 n, const Census& census, bool spoil, Picked& picked) {
  if (picked.add_if_settled(census)) return;
  if (results_.wants_runs()) {
    make_room(n, spoil);
    results_.keys.loops.sort(first_.get(), keys, n, first_.get(), spoil ? keys : second_.get());
    return picked.add_sorted(first_.get(), 1, census);
  }
  results_.list_ranks(census.present, ranks_);
  add_found(picked, census.present, ranks_, select(keys, n, ranks_, spoil));
}

void add_found(Picked& picked, i64 count, const std::vector<i64>& ranks, const u64* found) {
  picked.add(count, [&](i64 rank) {
    return found[std::lower_bound(ranks.begin(), ranks.end(), rank) - ranks.begin()];
  });
}

namespace {

// What all the threads know of a call.
struct Job {
  Slices slices;
  const Results& results;
  i64 width, strip;  // of all the columns, and of those that a task takes
  i64 shortest_counted;
  Operand weights;

  bool is_counted(i64 length) const { return length >= shortest_counted; }
  bool is_long(i64 length) const { return length >= tuning.bracketed_length; }
};

// One thread's buffers, and the results that it has not written yet.
class SliceWorker {
 public:
  SliceWorker(const Job& job, i64 longest_network)
      : job_(job),
        size_(job.results.keys.loops.size),
        picked_(job.results, max(job.strip, kPicks / job.results.how.quantiles)),
        selector_(job.results),
        weighted_(job.results, job.weights) {
    if (longest_network > 0)
      network_.emplace(job.results, longest_network), taps_.resize(longest_network),
          flag_taps_.resize(longest_network);
    longest_network_ = longest_network;
  }

  // Takes the slices begin .. end - 1, but with `skips_long` not the long ones.
  void run(i64 begin, i64 end, Columns c, bool skips_long, const Workers& own) {
    const Ranges& ranges = job_.slices.ranges;
    for (i64 batch = begin / ranges.count, k = begin % ranges.count; begin < end;) {
      const i64 length = ranges.stop(k) - ranges.starts[k];
      i64 taken = 1;
      if (length > 0 && length <= longest_network_) by_network(batch, k, c, own[0]);
      else if (!job_.is_long(length) && !job_.is_counted(length) && !job_.weights)
        taken = by_selection(batch, k, end - begin, c, own[0]);
      else if (!skips_long || !job_.is_long(length)) take_long(batch, k, c, own);
      begin += taken, k += taken;
      if (k >= ranges.count) batch += k / ranges.count, k %= ranges.count;
    }
    flush(c, own[0]);
  }

  void take_long(i64 batch, i64 k, Columns c, const Workers& workers) {
    const Entries e =
        job_.slices.entries_of(batch, job_.slices.ranges.starts[k], job_.slices.ranges.stop(k));
    expect(batch, k, c, workers[0]);
    for (i64 j = 0; job_.weights && j < c.count; ++j)
      weighted_.pick(e, {c.first + j, 1}, picked_, workers);
    for (i64 j = 0; !job_.weights && j < c.count; j += kSliceStrip) {
      const Columns part{c.first + j, min(kSliceStrip, c.count - j)};
      (job_.is_counted(e.count) ? order_by_counting : order_long_slice)(job_.results, e, part,
                                                                        picked_, workers);
    }
  }

  void flush(Columns c, Scratch& s) {
    const i64 n = slots_.size();
    if (n) picked_.write(consecutive_ ? Entries{slots_[0], n} : Entries{0, n, slots_.data()}, c, s);
    slots_.clear(), consecutive_ = true;
  }

 private:
  // Makes room for the results of a slice.
  void expect(i64 batch, i64 k, Columns c, Scratch& s) {
    if (picked_.size() + c.count > picked_.capacity()) flush(c, s);
    const i64 slot = job_.slices.slot_of(batch, k);
    consecutive_ &= slots_.empty() || slot == slots_.back() + 1;
    slots_.push_back(slot);
  }

  void make_room(i64 n) {
    if (n <= room_) return;
    room_ = max(n, min(2 * n, 4 * kTile));
    keys_ = Buffer<char>(room_ * size_ + kKeyRow), flags_ = Buffer<u8>(room_);
  }

  void by_network(i64 batch, i64 k, Columns c, Scratch& s) {
    const Entries e =
        job_.slices.entries_of(batch, job_.slices.ranges.starts[k], job_.slices.ranges.stop(k));
    expect(batch, k, c, s), make_room(e.count * c.count);
    const bool any = job_.results.keys.read(e, c, keys_.get(), flags_.get(), s);
    for (i64 i = 0; i < e.count; ++i)
      taps_[i] = &keys_[i * c.count * size_], flag_taps_[i] = &flags_[i * c.count];
    network_->pick(taps_.data(), any ? flag_taps_.data() : nullptr, e.count, c.count, picked_);
  }

  // Reads as many of the next slices as lie together, and returns how many.
  i64 by_selection(i64 batch, i64 k, i64 most, Columns c, Scratch& s) {
    const Slices& slices = job_.slices;
    const Ranges& ranges = slices.ranges;
    const i64 first = ranges.starts[k],
              fitting = min(kTile / c.count,
                            min(tuning.bracketed_length, tuning.counted_length << 8) - 1);
    i64 last = ranges.stop(k), taken = 1;
    // If each batch is one whole range, neighbouring batches can be read together too.
    const bool joined = ranges.count == 1 && !ranges.order && last - first == slices.entries;
    bool apart = true;
    if (joined) taken = clamp(fitting / max(last, 1), 1, most), last *= taken;
    for (; !joined && !network_ && taken < most && k + taken < ranges.count; ++taken) {
      const i64 start = ranges.starts[k + taken], stop = ranges.stop(k + taken);
      if (start < first || start > last + kRangeGap || stop - first > fitting) break;
      apart &= start >= last, last = max(last, stop);
    }
    const i64 span = last - first, pitch = round_up(span, 16) + 16;
    const i64 each = clamp(kSliceStripBytes / size_ / pitch, 1, taken == 1 ? kSliceStrip : c.count);
    make_room(pitch * min(each, c.count));
    bool any = false;
    for (i64 t = 0; t < taken; ++t) {
      const i64 start = joined ? t * slices.entries : ranges.starts[k + t] - first;
      const i64 length = joined ? slices.entries : ranges.stop(k + t) - first - start;
      expect(batch + t * joined, k + t * !joined, c, s);
      for (i64 j = 0, line = 0; j < c.count; ++j, line = line + 1 == each ? 0 : line + 1) {
        if (t == 0 && line == 0)
          any = job_.results.keys.read_columns(slices.entries_of(batch, first, last),
                                               {c.first + j, min(each, c.count - j)}, keys_.get(),
                                               flags_.get(), pitch, s);
        Census census;
        census.add(any ? &flags_[line * pitch + start] : nullptr, length);
        selector_.pick(&keys_[(line * pitch + start) * size_], length, census, apart, picked_);
      }
      checkpoint(length * c.count);
    }
    return taken;
  }

  const Job& job_;
  i64 size_, room_ = 0, longest_network_;
  Buffer<char> keys_;
  Buffer<u8> flags_;
  Picked picked_;
  std::vector<i64> slots_;
  bool consecutive_ = true;
  Selector selector_;
  WeightedSelector weighted_;
  std::optional<Network> network_;
  std::vector<const char*> taps_;
  std::vector<const u8*> flag_taps_;
};

bool has_quantiles(const OrderSpec& how, i64 most) {
  return how.statistic < Statistic::mode && how.quantiles <= most;
}

// The length from which slices are counted, if any are.
i64 shortest_counted(const Input& in, const OrderSpec& how) {
  const auto type = in.values.array.type;
  if (type.size > 2 || type.kind > Kind::uint64 || in.mask.given || in.values.drops)
    return INT64_MAX;
  const bool few = has_quantiles(how, kFewQuantiles);
  if (type.size == 1) return tuning.counted_length * (few ? kFewQuantilesFactor : 1);
  return few ? INT64_MAX : tuning.counted_length << 8;
}

// Where each of some tasks of about equal work begins, among the ranges.
std::vector<i64> cut_ranges(const Ranges& ranges, i64 total, i64 tasks) {
  std::vector<i64> cuts{0};
  for (i64 k = 0, work = 0; k < ranges.count; ++k) {
    work += ranges.stop(k) - ranges.starts[k] + kSliceSetUp;
    if (work >= total / tasks || k + 1 == ranges.count) cuts.push_back(k + 1), work = 0;
  }
  return cuts;
}

__attribute__((noinline)) void run(const Job& job, i64 total, i64 longest_network) {
  const Slices& slices = job.slices;
  const Ranges& ranges = slices.ranges;
  const i64 strips = divide_up(job.width, job.strip), lines = slices.batches * strips;
  const ScratchPool pool(workers_for(mul_sat(mul_sat(total, slices.batches * job.width), 16)));
  const Workers all(pool);
  const auto strip = [&](i64 k) {
    return Columns{k * job.strip, min(job.strip, job.width - k * job.strip)};
  };
  // A task has whole batches, or else some ranges of one; and several strips if it can.
  const i64 wanted = all.tasks(mul_sat(lines, ranges.count));
  const std::vector<i64> cuts = cut_ranges(ranges, total, divide_up(wanted, lines));
  const i64 parts = cuts.size() - 1,
            bands = parts > 1 ? slices.batches * parts : min(slices.batches, wanted);
  const i64 across = clamp(wanted / bands, 1, strips);
  std::vector<i64> long_ones;
  for (i64 k = 0; k < ranges.count; ++k) {
    if (job.is_long(ranges.stop(k) - ranges.starts[k])) long_ones.push_back(k);
  }
  // Threads share each long slice, unless there are plenty.
  const bool shares = lines < kBucketsPerThread * all.size;
  std::vector<std::optional<SliceWorker>> workers(all.size);
  const auto worker = [&](int k) -> SliceWorker& {
    return workers[k] ? *workers[k] : workers[k].emplace(job, longest_network);
  };
  parallel_for(all, bands * across, [&](i64 task, int k) {
    const auto first = [&](i64 band) {
      return parts > 1 ? band / parts * ranges.count + cuts[band % parts]
                       : share(slices.batches, band, bands) * ranges.count;
    };
    const i64 band = task / across, own = task % across;
    for (i64 j = share(strips, own, across); j < share(strips, own + 1, across); ++j)
      worker(k).run(first(band), first(band + 1), strip(j), shares, Workers(pool, k));
  });
  for (i64 line = 0; shares && line < lines; ++line) {
    for (const i64 k : long_ones) {
      worker(0).take_long(line / strips, k, strip(line % strips), all);
      in_standard_mode([&] { worker(0).flush(strip(line % strips), all[0]); });
    }
  }
}

}  // namespace

void order_slices(const Array& out, u64 slot_axes, const Shape& shape, u64 entry_axes,
                  const Ranges* given, const Input& in, const OrderSpec& how) {
  if (out.size() == 0 || (given && given->count == 0)) return;
  const Guide guide{in, shape.ndim};
  Axes kept, reduced, slotted;
  int in_out[kMaxDims];
  for (int axis = 0, own = 0; axis < shape.ndim; ++axis) {
    if (entry_axes >> axis & 1) {
      if (shape.shape[axis] != 1) reduced.push(axis);
      continue;
    }
    while (slot_axes >> own & 1) ++own;
    in_out[axis] = own++;
    if (shape.shape[axis] != 1) kept.push(axis);
  }
  for (int axis = 0; axis < out.ndim - 1; ++axis) {
    if (slot_axes >> axis & 1) slotted.push(axis);
  }
  kept.sort(guide);
  if (!given) reduced.sort(guide);
  const i64 entries = reduced.size(shape), ends[] = {0, entries};
  const Ranges ranges = given ? *given : Ranges{1, ends, ends + 1};
  i64 total = 0, longest = 0, slots = 1;
  for (i64 k = 0; k < ranges.count; ++k) {
    const i64 length = ranges.stop(k) - ranges.starts[k];
    total = min(total + length + kSliceSetUp, i64(1) << 61), longest = max(longest, length);
  }
  for (const int axis : slotted) slots *= out.shape[axis + 1];

  // Short slices go side by side, wherever they lie.
  const i64 typical = total / ranges.count - kSliceSetUp, item = in.values.array.type.size;
  const i64 rows =
      tuning.network_rows / (item == 8 ? 2 : 1) / (item >= 4 && has_quantiles(how, 1) ? 2 : 1);
  Matrix values(shape), results(out);
  const i64 batches =
      arrange(values, kept, reduced, guide, typical <= rows && !given ? 0 : max(typical, kTile));
  for (const int axis : values.entries) results.entries.push(in_out[axis]);
  for (const int axis : values.columns) results.columns.push(in_out[axis]);
  results.entries.push(slotted), values.entries.push(reduced);
  const i64 width = values.columns.size(shape);
  const i64 longest_network = width >= kFewestNetworkLanes && !in.weights.array.given
                                  ? min(longest, min(rows, tuning.bracketed_length - 1))
                                  : 0;
  // Only a network takes narrow keys.
  const Keys keys(in, values, how, longest > longest_network || in.weights.array.given);
  Results found(out, results, keys, how);
  found.tabulate(min(longest, mul_sat(batches * width, ranges.count)));
  const i64 lanes = kKeyRow / keys.loops.size;
  const i64 strip =
      typical <= longest_network
          ? clamp(min(kTile / 2 / max(longest_network, 1), kPicks / how.quantiles) / lanes, 1,
                  kPicks / lanes) *
                lanes
          : kSliceStrip;
  run({{ranges, batches, entries, slots},
       found,
       width,
       min(strip, width),
       shortest_counted(in, how),
       {in.weights, values}},
      total, longest_network);
}

}  // namespace fx
