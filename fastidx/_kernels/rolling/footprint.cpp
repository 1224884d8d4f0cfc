// Windows of any shape. A footprint is made of runs, so a tile first gets the states of all runs of
// one length, and a window then merges one of those for each of its runs. A tile is taken as one
// long row, with a filter's microkernels; the states between its rows' windows are never read.
#include <cstring>
#include <optional>
#include <utility>

#include "../core/arrange.h"
#include "../core/source.h"
#include "../core/stored.h"
#include "../core/threads.h"
#include "tiles.h"

namespace fx {
namespace {

struct Job {
  const Filter& filter;
  const Merger finisher;
  const Windows& windows;
  const Source source;
  const Operand out;
  FinishOptions how;
  i64 values;  // in a window
  std::vector<Slide> slides = {};
  i64 strip = 1;
};

class Worker final : WindowTile::Stage {
 public:
  explicit Worker(const Job& job) : job_(job), filter_(job.filter), tile_(job.slides, job.windows) {
    room_ = round_up(most_staged(job.slides, job.strip), kPadding) + 5 * kPadding;
    uncleared_ = mul_sat(room_, 4 * filter_.fields * filter_.field_size + 1 + 2 * kMaxItem);
    memory_ = Buffer<char>(uncleared_);
    for (size_t k = 0; k < tile_.runs().size(); ++k) by_size_.push_back(k);
    std::stable_sort(by_size_.begin(), by_size_.end(),
                     [&](i64 a, i64 b) { return tile_.runs()[a].size < tile_.runs()[b].size; });
  }

  void run(i64 number, Scratch& s) {
    fill_in_pieces(memory_.get(), std::exchange(uncleared_, 0), '\0');
    const i64 width = job_.source.width(), strips = divide_up(width, job_.strip);
    const i64 first = number % strips * job_.strip;
    columns_ = {first, min(job_.strip, width - first)};
    tile_.choose(number / strips);
    size_ = 0, has_gaps_ = false;
    tile_.stage(*this, s);
    take_values();
    tile_.each_row([&](i64 place, i64) { windows_ = place + last_places(); });
    merge_runs();
    write(s);
  }

 private:
  static constexpr i64 kPadding = 64;       // places, as many as any vector has
  enum Plane { kSingles, kTotals, kRuns };  // two planes of runs take turns

  i64 gap() const { return room_ * filter_.field_size; }
  char* plane(int k) const { return memory_.get() + k * filter_.fields * gap(); }
  char* values() const { return plane(kRuns + 2); }
  char* results() const { return values() + room_ * kMaxItem; }
  char* absent() const { return results() + room_ * kMaxItem; }
  i64 bytes(i64 places) const { return places * columns_.count * filter_.field_size; }
  const Slide& last() const { return job_.slides.back(); }
  const Columns& last_part() const { return tile_.part(job_.slides.size() - 1); }
  i64 last_places() const { return (last_part().count - 1) * last().pace() + 1; }

  void read(Entries e, Scratch& s) override {
    const i64 item = size_of(filter_.input), c = columns_.count;
    for (i64 at = 0, height = kTile / c; at < e.count; at += height) {
      const i64 n = min(height, e.count - at);
      const Block block = job_.source.read(e.slice(at, n), columns_, s);
      std::memcpy(values() + size_ * c * item, block.data, n * c * item);
      if (block.mask_gap) {
        start_gaps();
        const char* const kept =
            cast(block.data + block.mask_gap, filter_.input, Kind::boolean, n * c, s.converted);
        for (i64 i = 0; i < n * c; ++i) absent()[size_ * c + i] = !kept[i];
      }
      size_ += n;
    }
  }
  void leave_empty(i64 n) override {
    start_gaps();
    std::memset(absent() + size_ * columns_.count, 1, n * columns_.count);
    size_ += n;
  }
  void start_gaps() {
    if (!has_gaps_) std::memset(absent(), 0, room_);
    has_gaps_ = true;
  }

  void pass(void (*loop)(const FilterPass&), char* to, Taps taps, Taps extra, i64 places) {
    Lookahead nothing;
    const i64 n = round_up(places * columns_.count, kPadding);
    loop({taps, extra, to, 1, n, 0, 0, gap(), &nothing, job_.how, double(job_.values), 0});
    checkpoint(n);
  }

  void take_values() {
    pass(filter_.take, plane(kSingles), {values(), 1, 0, 0, 0}, {}, size_);
    alignas(16) char identity[kMaxStateBytes];
    filter_.identity(identity);
    for (i64 field = 0, size = filter_.field_size; has_gaps_ && field < filter_.fields; ++field) {
      microkernels->move.fill_where(plane(kSingles) + field * gap(), identity + field * size,
                                    absent(), size_ * columns_.count, size);
    }
  }

  // From the states of runs of `from` places to those of `size`: a few more, or twice as many.
  void lengthen(i64 from, i64 size) {
    char* const to = plane(kRuns + (runs_ == plane(kRuns)));
    const i64 unit = last().unit, step = filter_.idempotent ? min(from, size - from) : from;
    const i64 taps = filter_.idempotent || size >= 2 * from ? 2 : 1,
              done = from + (taps - 1) * step;
    pass(filter_.merger.run[0], to, {runs_, taps, bytes(step), 0, step * unit},
         {plane(kSingles) + bytes(done), size - done, bytes(1), done * unit, unit},
         size_ - size + 1);
    runs_ = to;
  }
  void find_runs(i64 from, i64 size) {
    if (size == from) return;
    if (size - from <= (filter_.idempotent ? from + 1 : kDirectTaps)) return lengthen(from, size);
    if (size / 2 < from) runs_ = plane(kSingles), from = 1;
    find_runs(from, size / 2), lengthen(size / 2, size);
  }

  // Two runs of one size take one pass.
  void merge_runs() {
    const std::vector<WindowRun>& runs = tile_.runs();
    runs_ = plane(kSingles);
    for (i64 k = 0, size = 1, count = runs.size(); k < count;) {
      const WindowRun &a = runs[by_size_[k]], &b = runs[by_size_[min(k + 1, count - 1)]];
      const i64 taps = k + 1 < count && b.size == a.size ? 2 : 1;
      find_runs(size, a.size), size = a.size;
      pass(filter_.merger.run[0], plane(kTotals),
           {runs_ + bytes(a.place), taps, bytes(b.place - a.place), a.position,
            b.position - a.position},
           {plane(kTotals), k > 0, 0, 0, 0}, windows_);
      k += taps;
    }
  }

  void write(Scratch& s) {
    const Kind kind = job_.finisher.result;
    const i64 row = columns_.count * size_of(kind), pace = last().pace(), count = last_part().count;
    pass(job_.finisher.run[0], results(), {plane(kTotals), 1, 0, 0, 0}, {}, windows_);
    tile_.each_row([&](i64 place, i64 slot) {
      for (i64 at = 0, height = kTile / columns_.count; at < count; at += height) {
        const i64 n = min(height, count - at);
        const char* found = results() + (place + at * pace) * row;
        if (pace > 1) microkernels->move.copy(s.values, row, found, pace * row, n, row);
        job_.out.write({slot + at, n}, columns_, pace > 1 ? s.values : found, kind, s);
      }
    });
  }

  const Job& job_;
  const Filter& filter_;
  WindowTile tile_;
  Buffer<char> memory_;
  i64 uncleared_;  // its bytes, until the worker's own thread has cleared them
  std::vector<i64> by_size_;  // the numbers of the runs
  i64 room_;                  // for so many values in each array
  Columns columns_{};
  i64 size_ = 0, windows_ = 0;  // the staged places, and those up to the last window's first
  bool has_gaps_ = false;
  const char* runs_ = nullptr;
};

// The narrowest that is exact. One that needs the count will not do if windows differ in it.
const Filter& filter_for(const Input& in, i64 values, bool differ, const Reduction& what) {
  const Kind element = what.kind_after_cast(in.values.array);
  for (const Filter* filter : find_reducer(what.op, what.domain, element, false).filters.by_width) {
    if (filter && values <= filter->most_values && !(differ && filter->needs_count)) return *filter;
  }
  return *wide_reducer(what).filters.general;
}

void plan_tiles(Job& job) {
  const i64 fitting = tall_tile_bytes() / 2 / (job.filter.fields * job.filter.field_size);
  i64 others = job.strip = min(job.source.width(), kWideTile);
  for (int axis = job.slides.size() - 2; axis >= 0; --axis) {
    Slide& slide = job.slides[axis];
    if (slide.size == 1) continue;
    const i64 times = others > job.strip || job.values > kWorkPerPiece ? 1 : kFootprintWindows;
    slide.tile = clamp(times * slide.size / slide.pace(), 1, slide.windows);
    others = mul_sat(others, slide.extent(slide.tile));
  }
  Slide& last = job.slides.back();
  const i64 least = (job.values > kWorkPerPiece ? 1 : kFootprintWindows) * last.size;
  last.tile = clamp(max(fitting / others, least) / last.pace(), 1, last.windows);
}

}  // namespace

void roll_footprint(const Array& out, const Input& in, const Windows& windows,
                    const Reduction& what) {
  if (out.size() == 0) return;
  const Array& a = in.values.array;
  const auto slide_along = [&](int axis) {
    return Slide::along(axis, a.shape[axis], out.shape[axis], windows);
  };
  Axes axes;
  i64 places = 1;
  bool differ = in.mask.given;
  for (int axis = 0; axis < a.ndim; ++axis) {
    const Slide slide = slide_along(axis);
    if (slide.unit || a.shape[axis] != 1) axes.push(axis);
    places *= slide.size, differ |= slide.rims[0] > 0 || slide.rims[1] < slide.windows;
  }
  axes.sort(Guide{in, a.ndim});
  int last = axes.count;
  while (!slide_along(axes.at[--last]).unit) continue;
  Matrix matrix(a), results(out);
  for (int k = 0; k < axes.count; ++k)
    (k > last ? matrix.columns : matrix.entries).push(axes.at[k]);
  results.entries.push(matrix.entries), results.columns.push(matrix.columns);

  const i64 values = places - std::count(windows.footprint, windows.footprint + places, 0);
  const Filter& filter = filter_for(in, values, differ, what);
  const auto job = std::unique_ptr<Job>(
      new Job{filter, filter.finisher_for(out.type.kind), windows,
              Source(in, matrix, filter.input, what, wide_reducer(what).paired),
              Operand(out, results), what.how, values});
  job->how.min_count = windows.min_count;
  for (const int axis : matrix.entries) job->slides.push_back(slide_along(axis));
  plan_tiles(*job);
  i64 tiles = divide_up(job->source.width(), job->strip);
  for (const Slide& slide : job->slides) tiles *= slide.tiles();
  const ScratchPool pool(
      int(min(tiles, workers_for(mul_sat(out.size(), 8 * filter.fields * filter.field_size)))));
  std::vector<Worker> workers;
  workers.reserve(pool.size());
  while (int(workers.size()) < pool.size()) workers.emplace_back(*job);
  parallel_shares(pool, tiles, [&](i64 begin, i64 end, int k) {
    for (i64 tile = begin; tile < end; ++tile) workers[k].run(tile, pool[k]);
  });
}

}  // namespace fx
