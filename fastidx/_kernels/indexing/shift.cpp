// Each place gets the value that is n places earlier in its group.
#include <utility>

#include "../core/arrange.h"
#include "../core/labels.h"

namespace fx {
namespace {

// For each group, a ring of its last n places, and where in that the oldest is. -1 is none.
class GroupRings {
 public:
  GroupRings(i64 groups, i64 n) : n_(n), places_(groups * n, -1), oldest_(n > 1 ? groups : 0) {}

  // Notes a place, and returns the one that is n before it.
  FX_INLINE i64 pass(i64 group, i64 place) {
    if (n_ == 0) return place;
    if (n_ == 1) return std::exchange(places_[group], place);
    const i64 at = oldest_[group];
    oldest_[group] = at + 1 == n_ ? 0 : at + 1;
    return std::exchange(places_[group * n_ + at], place);
  }
  // For a ring that is filled backwards: notes an earlier place, and returns whether it had room.
  bool precede(i64 group, i64 place, std::vector<i64>& counts) {
    if (place < 0 || counts[group] == n_) return false;
    places_[(group + 1) * n_ - ++counts[group]] = place;
    return true;
  }
  void precede(const GroupRings& earlier, std::vector<i64>& counts) {
    for (i64 k = places_.size() - 1; k >= 0; --k) precede(k / n_, earlier.places_[k], counts);
  }

 private:
  i64 n_;
  std::vector<i64> places_, oldest_;
};

struct Job {
  Operand out, values, fill;
  i64 batches, length, n;
  bool backwards;

  // Some places, from the k-th on in the order in which values move.
  Entries places(i64 k, i64 count) const { return {backwards ? length - k - count : k, count}; }
  Columns row() const { return {0, out.width()}; }
};

void shift_all(const Job& job, const Workers& workers) {
  const i64 n = min(job.n, job.length), step = max(kWorkPerPiece / job.out.width(), 1);
  const i64 kept = job.backwards ? 0 : n, blank = job.backwards ? job.length - n : 0;
  parallel_ranges(workers, job.batches * job.length, [&](i64 begin, i64 end, Scratch& s) {
    for (i64 at = begin, count; at < end; at += count) {
      const i64 place = at % job.length;
      const bool is_gap = place >= blank && place < blank + n;
      count = min(min(end - at, step), (is_gap ? blank + n : kept + job.length - n) - place);
      const i64 from = is_gap ? at : at + (job.backwards ? n : -n);
      copy_rows(job.out, {at, count}, is_gap ? job.fill : job.values, {from, count}, job.row(), s);
      checkpoint(count * job.out.width());
    }
  });
}

// The rings that each stripe starts from. A stripe is read from its end, until its rings are full.
std::vector<GroupRings> starts_of(const Job& job, const Labels& labels, i64 groups, i64 stripes,
                                  const Workers& workers) {
  std::vector<GroupRings> starts(stripes, GroupRings(groups, job.n));
  std::vector<std::vector<i64>> counts(stripes, std::vector<i64>(stripes > 1 ? groups : 0));
  parallel_for(workers, stripes - 1, [&](i64 k, int worker) {
    Scratch& s = workers[worker];
    const i64 begin = share(job.length, k, stripes);
    for (i64 end = share(job.length, k + 1, stripes), room = groups * job.n, n; end > begin && room;
         end -= n, checkpoint(n)) {
      n = min(tuning.block, end - begin);
      const Entries e = job.places(end - n, n);
      labels.decode(e.first, n, s.slots, s);
      for (i64 j = 0; j < n; ++j) {
        const i64 i = job.backwards ? j : n - 1 - j;
        if (s.slots[i] >= 0) room -= starts[k + 1].precede(s.slots[i], e.first + i, counts[k + 1]);
      }
    }
  });
  for (i64 k = 2; k < stripes; ++k) starts[k].precede(starts[k - 1], counts[k]);
  return starts;
}

void shift_block(const Job& job, const Labels& labels, GroupRings& rings, Entries e,
                 i64 first_batch, i64 end_batch, Scratch& s) {
  labels.decode(e.first, e.count, s.slots, s);
  i64 gaps = 0;
  for (i64 j = 0, i = job.backwards ? e.count - 1 : 0; j < e.count;
       ++j, i += 1 - 2 * job.backwards) {
    const i64 source = s.slots[i] < 0 ? -1 : rings.pass(s.slots[i], e.first + i);
    s.entries[i] = source < 0 ? e.first + i : source;
    s.list[gaps] = e.first + i, gaps += source < 0;
  }
  for (i64 batch = first_batch; batch < end_batch; ++batch) {
    const i64 base = batch * job.length;
    copy_rows(job.out, {base + e.first, e.count}, job.values, {base, e.count, s.entries}, job.row(),
              s);
    if (gaps) copy_rows(job.out, {base, gaps, s.list}, job.fill, {0, gaps}, job.row(), s);
    checkpoint(e.count * job.out.width());
  }
}

void shift_groups(const Job& job, const Labels& labels, i64 groups, const Workers& workers) {
  const i64 wanted = workers.tasks(job.batches * job.length);
  const i64 stripes = clamp(job.length / kEntriesPerRingPlace / max(groups * job.n, 1), 1, wanted);
  const i64 bands = clamp(workers.size / stripes, 1, job.batches);
  std::vector<GroupRings> starts = starts_of(job, labels, groups, stripes, workers);
  for (i64 k = stripes; k < bands * stripes; ++k) starts.push_back(starts[k % stripes]);
  parallel_for(workers, bands * stripes, [&](i64 task, int worker) {
    const i64 k = task % stripes, band = task / stripes, end = share(job.length, k + 1, stripes);
    for (i64 at = share(job.length, k, stripes); at < end; at += tuning.block) {
      shift_block(job, labels, starts[task], job.places(at, min(tuning.block, end - at)),
                  share(job.batches, band, bands), share(job.batches, band + 1, bands),
                  workers[worker]);
    }
  });
}

}  // namespace

void shift(const Array& out, const Array& a, int axis, i64 n, const Array& labels, i64 groups,
           const Array& fill) {
  if (out.size() == 0 || out.type.size == 0) return;
  const auto in = std::make_unique<Input>();
  in->values.array = out;
  Matrix matrix(out);
  const i64 batches = arrange_along(matrix, axis, {*in, out.ndim}, out.shape[axis]);
  const Job job{{out, matrix},   {a, matrix}, {fill, matrix}, batches,
                out.shape[axis], std::abs(n), n < 0};
  const ScratchPool pool(workers_for(mul_sat(out.size(), 2 * out.type.size + 8 * labels.given)));
  if (labels.given) shift_groups(job, Labels(labels, groups, Bounds::drop), groups, pool);
  else shift_all(job, pool);
}

}  // namespace fx
