// Sums over the links between the rows of two tables: the backward passes of extremes and variances
// through an indexed view.
#include <cstring>

#include "../core/sort.h"

namespace fx {
namespace {

struct Job {
  const LinkTables& tables;
  const Groups& groups;
  const i64* partners;
  i64 rows, others;

  i64 slot(i64 k) const { return k < 0 ? -1 : k < groups.count ? groups.unique[k] : rows; }
  i64 length(i64 k) const { return groups.offsets[k + 1] - groups.offsets[k]; }

  // Appends the partners of these places of the order to the n in s.list; returns the new count.
  i64 list(i64 begin, i64 end, i64 n, Scratch& s) const {
    const i64 *const order = groups.order, last = groups.offsets[groups.count] - 1;
    for (i64 at = begin; at < end; ++at) {
      if (order) prefetch_line(partners + order[min(at + kWritesAhead, last)]);
      const i64 other = __atomic_load_n(partners + (order ? order[at] : at), __ATOMIC_RELAXED);
      s.list[n] = other, n += u64(other) < u64(others);
    }
    return n;
  }

  void sum(i64 first, i64 count, const double* start, double* end, Scratch& s) const {
    s.bounds[0] = 0;
    std::fill_n(s.list + s.bounds[count], kLinksAhead, 0);
    microkernels->product.sum_links(tables,
                                    {s.list, s.bounds, groups.unique + first, count, start, end});
    checkpoint((s.bounds[count] + count) * tables.width);
  }

  // Clears the rows without links that lie before group k.
  void clear_before(i64 k) const {
    const i64 row = tables.width * size_of(tables.kind), first = slot(k - 1) + 1;
    if (slot(k) > first) fill_in_pieces(tables.out + first * row, (slot(k) - first) * row, char(0));
  }

  // Takes the groups first .. last - 1, but for those longer than `longest`.
  void run(i64 first, i64 last, i64 longest, Scratch& s) const {
    for (i64 k = first, count; k < last; k += count) {
      i64 n = 0, taken = 0;
      for (count = 0;
           k + count < last && (taken += length(k + count)) <= longest && count < longest;
           ++count) {
        clear_before(k + count);
        s.bounds[count + 1] = n =
            list(groups.offsets[k + count], groups.offsets[k + count + 1], n, s);
      }
      if (count) sum(k, count, nullptr, nullptr, s);
      else clear_before(k), count = 1;
    }
  }
};

void sum_by_groups(const Job& job, const Workers& workers) {
  const Groups& groups = job.groups;
  const i64 piece = tuning.block, width = job.tables.width, entries = groups.offsets[groups.count];
  // Long groups are cut into pieces of a fixed length, whose sums are added in order.
  std::vector<std::pair<i64, i64>> pieces;  // the group and the first place of each
  for (i64 k = 0; k < groups.count; ++k) {
    for (i64 at = 0; job.length(k) > piece && at < job.length(k); at += piece)
      pieces.push_back({k, groups.offsets[k] + at});
  }
  const i64 count = pieces.size(), tasks = workers.tasks(groups.count);
  const Buffer<double> sums(mul_sat(count, width));
  const auto first_group = [&](i64 task) {
    return std::lower_bound(groups.offsets, groups.offsets + groups.count,
                            share(entries, task, tasks)) -
           groups.offsets;
  };
  parallel_for(workers, tasks + count, [&](i64 task, int worker) {
    Scratch& s = workers[worker];
    if (task < tasks)
      return job.run(first_group(task), task + 1 == tasks ? groups.count : first_group(task + 1),
                     piece, s);
    const auto [k, at] = pieces[task - tasks];
    s.bounds[1] = job.list(at, min(at + piece, groups.offsets[k + 1]), 0, s);
    job.sum(k, 1, nullptr, &sums[(task - tasks) * width], s);
  });
  in_standard_mode([&] {
    job.clear_before(groups.count);
    for (i64 first = 0, next = 0; first < count; first = next) {
      double* const total = &sums[first * width];
      for (++next; next < count && pieces[next].first == pieces[first].first; ++next) {
        for (i64 j = 0; j < width; ++j) total[j] += sums[next * width + j];
      }
      workers[0].bounds[1] = 0;
      job.sum(pieces[first].first, 1, total, nullptr, workers[0]);
    }
  });
}

}  // namespace

void sum_links(const LinkTables& tables, const Array& sizes, const Indexing& ix,
               const i64* partners, i64 others) {
  const i64 entries = ix.shape.size(), rows = sizes.size();
  const ScratchPool pool(workers_for(mul_sat(entries + rows, 16 + 8 * tables.width)));
  SortedLabels own;
  if (!ix.plan.offsets) {
    const IndexLayout layout(sizes, ix, Data(), false);
    own = group_by_slot(Labels(sizes, ix, layout), {0, entries, 0, rows}, pool);
  }
  sum_by_groups({tables, ix.plan.offsets ? ix.plan : own.groups, partners, rows, others}, pool);
}

}  // namespace fx
