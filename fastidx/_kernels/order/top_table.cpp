// The places of the k best values of each group of one line, without sorting the labels. A table
// holds each group's best so far, and few values beat those.
#include "../core/labels.h"
#include "lines.h"
#include "score.h"

namespace fx {
namespace {

struct Candidate {
  i64 score, place;
  bool operator<(const Candidate& other) const {
    return (score < other.score) | ((score == other.score) & (place < other.place));
  }
};

class TopTable {
 public:
  TopTable(i64 groups, i64 k) : groups_(groups), k_(k), best_(groups * k), limits_(groups) {}

  // `length` is the place of no value.
  void clear(i64 length) const {
    fill_in_pieces(best_.get(), groups_ * k_, Candidate{INT64_MAX, length});
    fill_in_pieces(limits_.get(), groups_, i64(INT64_MAX));
  }
  const Candidate* best(i64 group) const { return &best_[group * k_]; }

  void insert(i64 group, Candidate added) const {
    Candidate* const own = &best_[group * k_];
    if (!(added < own[k_ - 1])) return;
    i64 at = k_ - 1;
    for (; at > 0 && added < own[at - 1]; --at) own[at] = own[at - 1];
    own[at] = added;
    // A later value that ties with the worst loses. The highest score may stand for no value.
    const i64 worst = own[k_ - 1].score;
    limits_[group] = worst - (worst != INT64_MAX && worst != INT64_MIN);
  }

  // Takes n values from the place `first` on. A slot is negative for one that does not count.
  void take(const i64* slots, const i64* scores, i64 n, i64 first, u32* listed) const {
    const i64* const limits = limits_.get();
    i64 count = 0;
    for (i64 i = 0; i < n; ++i)
      listed[count] = u32(i), count += (slots[i] >= 0) & (scores[i] <= limits[max(slots[i], 0)]);
    for (i64 j = 0; j < count; ++j) prefetch_line(best(slots[listed[j]]));
    for (i64 j = 0; j < count; ++j)
      insert(slots[listed[j]], {scores[listed[j]], first + listed[j]});
  }

 private:
  i64 groups_, k_;
  Buffer<Candidate> best_;  // k for each group, from the best on
  Buffer<i64> limits_;      // for each group, the highest score that may be among those
};

}  // namespace

bool suits_top_table(i64 length, i64 groups, i64 k) {
  return k <= kMostTabledTop && mul_sat(groups, k * kValuesPerTopPlace) <= length;
}

void top_places_by_table(const Array& out, const Array& a, int axis, const Array& by, i64 groups,
                         const Top& how) {
  if (out.size() == 0) return;
  const Lines line(out, a, axis, nullptr, how.has_nat);
  const Keys& keys = *line.keys;
  const Labels labels(by, groups, Bounds::drop);
  const i64 length = a.shape[axis], k = how.k;
  const ScratchPool pool(workers_for(mul_sat(length, 32)));
  const i64 stripes = clamp(length / (groups * k) / kValuesPerTopPlace, 1, pool.size());
  std::vector<TopTable> tables;
  while (i64(tables.size()) < stripes) tables.emplace_back(groups, k);
  parallel_for(pool, stripes, [&](i64 stripe, int worker) {
    Scratch& s = pool[worker];
    tables[stripe].clear(length);
    labels.blocks(share(length, stripe, stripes), share(length, stripe + 1, stripes), tuning.block,
                  s, [&](i64 first, Labels::Slots block) {
                    const Score score(keys.loops, how);
                    const i64 n = block.slots.count, size = keys.loops.size;
                    const bool any = keys.read({first, n}, kOneColumn, s.states, s.vacant, s);
                    for (i64 i = 0; i < n; ++i) s.list[i] = score(word_at(s.states, i, size));
                    for (i64 i = 0; any && i < n; ++i) s.slots[i] |= -i64(s.vacant[i] != kPresent);
                    tables[stripe].take(s.slots, s.list, n, first, s.picks);
                  });
  });
  parallel_ranges(pool, groups, [&](i64 begin, i64 end, Scratch& s) {
    for (i64 first = begin, n; first < end; first += n) {
      n = min(kTile / k, end - first);
      for (i64 group = first; group < first + n; ++group) {
        for (i64 stripe = 1; stripe < stripes; ++stripe) {
          for (i64 j = 0; j < k; ++j) tables[0].insert(group, tables[stripe].best(group)[j]);
        }
      }
      for (i64 i = 0; i < n * k; ++i) s.slots[i] = tables[0].best(first)[i].place;
      line.out.write({first * k, n * k}, kOneColumn, reinterpret_cast<char*>(s.slots), Kind::int64,
                     s);
      checkpoint(n * k * stripes);
    }
  });
}

}  // namespace fx
