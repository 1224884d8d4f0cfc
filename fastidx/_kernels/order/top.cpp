// The places of the k best values of each line, or of each group. A vector loop passes over all
// that cannot beat the k-th best so far, and the few candidates are thinned out by selection.
#include "lines.h"
#include "score.h"
#include "sorter.h"

namespace fx {
namespace {

struct Job {
  Top how;
  const i64* unique;
  i64 length, results;  // of the axis, in the values and in `out`
};

// The candidates of one line, in the order of their places.
class Best {
 public:
  Best(const KeyLoops& loops, const Top& how)
      : loops_(&loops), score_(loops, how), k_(how.k), largest_(how.largest) {}

  void clear() { scores_.clear(), places_.clear(), is_full_ = false; }

  // Takes up to kTile keys, from the `first` of the group on. `flags` is null if all are present.
  void take(const char* keys, const u8* flags, i64 n, i64 first, Scratch& s) {
    for (i64 at = 0, step; at < n; at += step) {
      // Each step is a few times as long as all before, and so brings a few times k candidates.
      step = min(n - at, max(kTopGrowth * (first + at), kFirstCandidates));
      const i64 count =
          is_full_ ? loops_->list_beyond(s.picks, keys + at * loops_->size, step, worst_, largest_)
                   : step;
      for (i64 j = 0; j < count; ++j) {
        const i64 i = at + (is_full_ ? s.picks[j] : j);
        if (flags && flags[i] != kPresent) continue;
        scores_.push_back(score_(word_at(keys, i, loops_->size))), places_.push_back(first + i);
      }
      if (i64(scores_.size()) >= k_ + (k_ + 1) / 2) thin_out();
    }
  }
  void take(const Best& later) {
    scores_.insert(scores_.end(), later.scores_.begin(), later.scores_.end());
    places_.insert(places_.end(), later.places_.begin(), later.places_.end());
  }

  // Sorts the candidates, and returns how many of them are results.
  i64 finish(Sorter& sorter) {
    if (i64(scores_.size()) > k_) thin_out();
    sorter.sort(microkernels->order.int64s(), reinterpret_cast<char*>(scores_.data()),
                scores_.size());
    return scores_.size();
  }
  i64 place(i64 candidate) const { return places_[candidate]; }

 private:
  void thin_out() {
    const i64 n = scores_.size(), rank = k_ - 1;
    spare_.resize(2 * n);
    u64 found;
    microkernels->order.int64s().select(&found, &rank, 1, reinterpret_cast<char*>(scores_.data()),
                                        n, reinterpret_cast<char*>(&spare_[0]),
                                        reinterpret_cast<char*>(&spare_[n]));
    const i64 worst = found;
    i64 ties = k_ - std::count_if(scores_.begin(), scores_.end(), [=](i64 x) { return x < worst; });
    for (i64 i = 0, kept = 0; i < n; ++i) {
      const i64 own = scores_[kept] = scores_[i];
      places_[kept] = places_[i];
      ties -= own == worst, kept += (own < worst) | ((own == worst) & (ties >= 0));
    }
    scores_.resize(k_), places_.resize(k_);
    worst_ = score_.key_of(worst), is_full_ = true;
    checkpoint(n);
  }

  const KeyLoops* loops_;
  Score score_;
  i64 k_;
  bool largest_, is_full_ = false;
  u64 worst_ = 0;  // the key of the k-th best, once it `is_full_`
  std::vector<i64> scores_, places_, spare_;
};

class TopWorker {
 public:
  TopWorker(const Lines& lines, const Job& job) : lines_(lines), keys_(*lines.keys), job_(job) {}

  void run(const LineGroup& group, const Workers& workers) {
    const i64 width = group.columns.count, parts = workers.size, n = group.places.count;
    while (i64(best_.size()) < parts * width) best_.emplace_back(keys_.loops, job_.how);
    const auto search = [&](i64 part, int worker) {
      Best* const own = &best_[part * width];
      for (i64 j = 0; j < width; ++j) own[j].clear();
      read(group, share(n, part, parts), share(n, part + 1, parts), own, workers[worker]);
    };
    if (parts == 1) return search(0, 0), write(group, workers[0]);
    parallel_for(workers, parts, search);
    for (i64 k = width; k < parts * width; ++k) best_[k % width].take(best_[k]);
    in_standard_mode([&] { write(group, workers[0]); });
  }

 private:
  void read(const LineGroup& group, i64 begin, i64 end, Best* best, Scratch& s) const {
    const Entries e = lines_.entries(group.batch, group.places);
    const i64 width = group.columns.count, height = min(kTile / width, kPicks);
    u8* const flags = reinterpret_cast<u8*>(s.mask);
    for (i64 at = begin; at < end; at += height) {
      const i64 n = min(height, end - at);
      const bool any = keys_.read_columns(e.slice(at, n), group.columns, s.states, flags, n, s);
      for (i64 j = 0; j < width; ++j)
        best[j].take(s.states + j * n * keys_.loops.size, any ? flags + j * n : nullptr, n, at, s);
    }
  }

  void write(const LineGroup& group, Scratch& s) {
    const i64 k = job_.how.k, slot = job_.unique ? job_.unique[group.group] : group.group;
    for (i64 j = 0; j < group.columns.count; ++j) {
      const i64 found = best_[j].finish(sorter_);
      for (i64 at = 0; at < k; at += kTile) {
        const i64 n = min(kTile, k - at);
        for (i64 i = 0; i < n; ++i)
          s.slots[i] =
              at + i < found ? group.places[best_[j].place(sorter_.place(at + i))] : job_.length;
        lines_.out.write({group.batch * job_.results + slot * k + at, n},
                         {group.columns.first + j, 1}, reinterpret_cast<char*>(s.slots),
                         Kind::int64, s);
        checkpoint(n);
      }
    }
  }

  const Lines& lines_;
  const Keys& keys_;
  const Job& job_;
  std::vector<Best> best_;
  Sorter sorter_;
};

}  // namespace

void top_places(const Array& out, const Array& a, int axis, const Groups* groups, const Top& how) {
  const Job job{how, groups ? groups->unique : nullptr, a.shape[axis], out.shape[axis]};
  if (out.size()) Lines(out, a, axis, groups, how.has_nat).run<TopWorker>(job);
}

}  // namespace fx
