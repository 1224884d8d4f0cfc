// The lines of an array along one axis, or their groups, as work for threads.
#pragma once
#include <optional>

#include "../core/arrange.h"
#include "../core/threads.h"
#include "keys.h"

namespace fx {

// One group of a few lines that lie side by side.
struct LineGroup {
  i64 batch, group;
  Entries places;  // along the axis
  Columns columns;
};

class Lines {
 public:
  // Without groups, a line is one. `out` has the shape of `a`, but for the axis.
  Lines(const Array& out, const Array& a, int axis, const Groups* groups, bool has_nat)
      : length_(a.shape[axis]),
        whole_{0, length_},
        groups_(groups ? *groups : Groups{1, nullptr, whole_}) {
    const auto in = std::make_unique<Input>();
    in->values.array = a;
    Matrix values(a), results(out);
    batches_ = arrange_along(values, axis, {*in, a.ndim}, groups ? kTile : length_);
    results.entries.push(values.entries), results.columns.push(values.columns);
    OrderSpec how{};
    how.skips_nan = true, how.has_nat = has_nat;
    keys.emplace(*in, values, how, true), this->out = Operand(out, results);
  }

  std::optional<Keys> keys;
  Operand out;

  // The entries of some places in a batch.
  Entries entries(i64 batch, Entries places) const {
    return {batch * length_ + places.first, places.count, places.list};
  }

  // Calls `Worker::run(LineGroup, Workers)`: with one worker, or for a few long groups with all.
  template <class Worker, class Job> void run(const Job& job) const {
    const i64 width = out.width(), listed = groups_.offsets[groups_.count];
    if (width == 0 || batches_ == 0 || groups_.count == 0) return;
    const i64 typical = divide_up(listed, groups_.count) + 1;
    const i64 strip = clamp(kSliceStripBytes / 16 / typical, 1,
                            min(width, max(kSliceStrip, kFewestStripValues / typical)));
    const i64 strips = divide_up(width, strip), lines = batches_ * strips;
    const ScratchPool pool(workers_for(mul_sat(mul_sat(listed, batches_ * width), 32)));
    const Workers all(pool);
    const auto part = [&](i64 line, i64 k) {
      const i64 start = groups_.offsets[k], n = groups_.offsets[k + 1] - start;
      const i64 first = line % strips * strip;
      return LineGroup{line / strips,
                       k,
                       groups_.order ? Entries{0, n, groups_.order + start} : Entries{start, n},
                       {first, min(strip, width - first)}};
    };
    const auto is_shared = [&](i64 k) {
      const i64 n = groups_.offsets[k + 1] - groups_.offsets[k];
      return all.size > 1 && n >= tuning.bracketed_length &&
             mul_sat(n, kBucketsPerThread * all.size) > mul_sat(listed, lines);
    };
    std::vector<std::optional<Worker>> workers(all.size);
    const auto worker = [&](int k) -> Worker& {
      return workers[k] ? *workers[k] : workers[k].emplace(*this, job);
    };
    // A task has the groups that start in its share of all the lines' places.
    const i64 span = listed + 1, total = lines * span, tasks = all.tasks(lines * groups_.count);
    parallel_for(all, tasks, [&](i64 task, int own) {
      const i64 begin = share(total, task, tasks), end = share(total, task + 1, tasks);
      const i64 *const offsets = groups_.offsets, *const stop = offsets + groups_.count;
      for (i64 line = begin / span; line * span < end; ++line) {
        for (const i64* at = std::lower_bound(offsets, stop, begin - line * span);
             at < stop && *at < end - line * span; ++at) {
          if (!is_shared(at - offsets))
            worker(own).run(part(line, at - offsets), Workers(pool, own));
        }
      }
    });
    for (i64 k = 0; k < groups_.count; ++k) {
      for (i64 line = 0; is_shared(k) && line < lines; ++line) worker(0).run(part(line, k), all);
    }
  }

 private:
  i64 length_, batches_ = 0, whole_[2];
  Groups groups_;
};

}  // namespace fx
