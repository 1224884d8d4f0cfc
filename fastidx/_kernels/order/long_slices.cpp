// Order statistics of a slice that is too long to copy lightly.
#include <atomic>
#include <cmath>
#include <deque>
#include <utility>

#include "slices.h"

namespace fx {
namespace {

// Calls visit(worker, column, keys, flags, n) on the pieces of each column, in any order.
template <class Visit>
void visit_pieces(const Keys& keys, Entries e, Columns c, const Workers& workers, Visit visit) {
  const i64 piece = c.count == 1 ? kVisitedBytes / max(keys.loops.size, 2) : kTile / 2;
  const i64 height = round_up(piece / c.count, 16), tasks = workers.tasks(e.count / height);
  parallel_for(workers, tasks, [&](i64 task, int worker) {
    Scratch& s = workers[worker];
    u8* const flags = reinterpret_cast<u8*>(s.mask);
    for (i64 at = share(e.count, task, tasks), end = share(e.count, task + 1, tasks); at < end;
         at += height) {
      const i64 n = min(height, end - at);
      const bool any = keys.read_columns(e.slice(at, n), c, s.states, flags, height, s);
      for (i64 j = 0; j < c.count; ++j)
        visit(worker, j, s.states + j * height * keys.loops.size,
              any ? flags + j * height : nullptr, n);
    }
  });
}

// Sorts in steps, with a task for each part, and takes the runs of equal keys in order.
KeyRuns runs_of(const KeyLoops& loops, char* keys, i64 n, i64 present, const Workers& workers) {
  struct Part {
    i64 first, count;
    bool moved, equal;  // whether it is in the spare buffer, and whether all its keys are
  };
  const Buffer<char> spare(mul_sat(n, loops.size) + 8);
  const auto at = [&](const Part& p, bool moved) {
    return (moved ? spare.get() : keys) + p.first * loops.size;
  };
  const auto is_long = [&](const Part& p) { return !p.equal && p.count > tuning.bracketed_length; };
  std::vector<Part> parts{{0, n, false, false}}, next;
  while (std::any_of(parts.begin(), parts.end(), is_long)) {
    next.assign(2 * parts.size(), {});
    parallel_for(workers, parts.size(), [&](i64 k, int) {
      const Part& p = next[2 * k] = parts[k];
      if (!is_long(p)) return;
      bool equal;
      const i64 low = loops.split(at(p, !p.moved), at(p, p.moved), p.count, equal);
      next[2 * k + 1] = {p.first + low, p.count - low, !p.moved, false};
      next[2 * k] = {p.first, low, !p.moved, equal};
      checkpoint(parts[k].count);
    });
    parts.clear();
    std::copy_if(next.begin(), next.end(), std::back_inserter(parts),
                 [](const Part& p) { return p.count; });
  }
  std::vector<KeyRuns> found(parts.size());
  parallel_for(workers, parts.size(), [&](i64 k, int) {
    const Part& p = parts[k];
    char* const own = at(p, p.moved);
    const i64 count = clamp(present - p.first, 0, p.count);
    if (p.equal) return found[k].add(word_at(own, 0, loops.size), count);
    loops.sort(own, own, p.count, at(p, !p.moved), own);
    found[k].add_sorted(own, count, 1, loops.size);
  });
  KeyRuns all;
  for (const KeyRuns& runs : found)
    all.add(runs.mode, runs.longest), all.distinct += runs.distinct - (runs.longest > 0);
  return all;
}

void order_by_copying(const Results& results, Entries e, Columns c, Picked& picked,
                      const Workers& workers) {
  const Keys& keys = results.keys;
  const Buffer<char> copy(mul_sat(e.count, keys.loops.size) + 8);
  Selector selector(results);
  for (i64 j = 0; j < c.count; ++j) {
    std::vector<Census> counts(workers.size);
    parallel_for(workers, divide_up(e.count, kTile), [&](i64 k, int worker) {
      Scratch& s = workers[worker];
      const Entries own = e.slice(k * kTile, min(kTile, e.count - k * kTile));
      const bool any =
          keys.read(own, {c.first + j, 1}, copy.get() + k * kTile * keys.loops.size, s.vacant, s);
      counts[worker].add(any ? s.vacant : nullptr, own.count);
    });
    Census census;
    for (const Census& own : counts) census += own;
    if (!results.wants_runs())
      in_standard_mode([&] { selector.pick(copy.get(), e.count, census, true, picked); });
    else if (!picked.add_if_settled(census))
      picked.add(runs_of(keys.loops, copy.get(), e.count, census.present, workers));
  }
}

// Two keys that most likely have some wanted ranks between them, and the keys that lie there. Each
// thread collects a batch of those, and then adds it to one list, whose order does not matter.
class Bracket {
 public:
  // It misses if more than `room` keys lie between the two.
  Bracket(const KeyLoops& loops, u64 low, u64 high, i64 room, int workers)
      : loops_(loops),
        low_(low),
        high_(high),
        room_(room),
        kept_(mul_sat(room, loops.size)),
        batches_(workers) {}

  void take(int worker, const char* keys, i64 n) {
    Batch& own = batches_[worker];
    if (n > own.longest_piece) {
      keep(own);
      own.keys = Buffer<char>(((own.longest_piece = n) + kBracketBatch) * loops_.size + kKeyRow);
    }
    loops_.bracket(own.counts, own.keys.get(), keys, n, low_, high_);
    if (own.counts.between >= kBracketBatch) keep(own);
  }

  // Finds those of the ranks from `done` on that it holds, and returns where they end.
  i64 resolve(const std::vector<i64>& ranks, i64 done, u64* keys, Selector& selector) {
    Bracketed all{};
    for (Batch& own : batches_) {
      keep(own);
      all.below += own.counts.below, all.up_to_low += own.counts.up_to_low;
      all.up_to_high += own.counts.up_to_high;
    }
    all.between = between_;
    const Buffer<char> kept = std::move(kept_);
    const i64 count = ranks.size();
    if (done == count || ranks[done] < all.below || all.between > room_) return done;
    while (done < count && ranks[done] < all.up_to_low) keys[done++] = low_;
    std::vector<i64> inner;
    for (i64 k = done; k < count && ranks[k] < all.up_to_low + all.between; ++k)
      inner.push_back(ranks[k] - all.up_to_low);
    if (!inner.empty()) {
      std::copy_n(selector.select(kept.get(), all.between, inner, true), inner.size(), keys + done);
      done += inner.size();
    }
    while (done < count && ranks[done] < all.up_to_high) keys[done++] = high_;
    return done;
  }

 private:
  struct alignas(64) Batch {
    Bracketed counts{};  // `between` counts only those that are still in `keys`
    Buffer<char> keys;
    i64 longest_piece = 0;
  };

  void keep(Batch& own) {
    const i64 n = std::exchange(own.counts.between, 0), at = between_.fetch_add(n);
    if (n && at + n <= room_)
      std::memcpy(&kept_[at * loops_.size], own.keys.get(), n * loops_.size);
  }

  const KeyLoops& loops_;
  u64 low_, high_;
  i64 room_;
  Buffer<char> kept_;  // only the pages that are written take memory
  std::vector<Batch> batches_;
  std::atomic<i64> between_{0};
};
using Brackets = std::deque<Bracket>;

// Brackets for the quantiles of `length` keys, from a sample of n, of which `present` are. Returns
// false if they would hold too much.
bool place_brackets(const Results& results, char* sample, i64 n, i64 present, i64 length,
                    int workers, Brackets& brackets) {
  std::vector<double> qs(results.how.q, results.how.q + results.how.quantiles);
  std::sort(qs.begin(), qs.end());
  std::vector<i64> ends, ranks;
  for (const double q : qs) {
    const double middle = q * double(present),
                 margin = double(tuning.bracket_margin) * (std::sqrt(middle * (1 - q)) + 1);
    const i64 low = i64(std::floor(middle - margin)), high = i64(middle + margin) + 1;
    if (!ends.empty() && low <= ends.back()) ends.back() = max(high, ends.back());
    else ends.push_back(low), ends.push_back(high);
  }
  i64 held = 0;
  for (size_t k = 0; k < ends.size(); ++k) {
    held += clamp(ends[k], 0, present) * (k % 2 ? 1 : -1);
    if (ends[k] >= 0 && ends[k] < present) ranks.push_back(ends[k]);
  }
  if (double(held) > kMostBracketed * double(n) + kBracketSlack) return false;
  Selector selector(results);
  const u64* key = ranks.empty() ? nullptr : selector.select(sample, n, ranks, true);
  const auto end = [&](i64 rank) {
    return rank < 0          ? results.keys.loops.lowest
           : rank >= present ? results.keys.loops.highest
                             : *key++;
  };
  for (size_t k = 0; k < ends.size(); k += 2) {
    // Twice what the sample suggests, and some more, is far less likely than a miss.
    const i64 sampled = clamp(ends[k + 1], 0, present) - clamp(ends[k], 0, present);
    const i64 room = min(length, mul_sat(2 * sampled + kBracketSlack, divide_up(length, n)));
    const u64 low = end(ends[k]), high = end(ends[k + 1]);
    brackets.emplace_back(results.keys.loops, low, high, low == high ? 0 : room, workers);
  }
  return true;
}

// One pass counts the keys around each bracket, and keeps those within. A column whose brackets
// miss is copied after all. The sample has no say in any result.
bool order_by_brackets(const Results& results, Entries e, Columns c, Picked& picked,
                       const Workers& workers) {
  const Keys& keys = results.keys;
  const i64 size = keys.loops.size, n = max(i64(std::pow(double(e.count), 2 / 3.0) / 2), 1);
  const Buffer<i64> places(n);
  const Buffer<char> sample(n * c.count * size);
  const Buffer<u8> flags(n * c.count);
  parallel_ranges(workers, n, [&](i64 begin, i64 end, Scratch& s) {
    for (i64 i = begin; i < end; ++i) {  // one from each stretch, at no regular place
      const u64 hash = u64(i + 1) * 0x9e3779b97f4a7c15,
                mixed = (hash ^ hash >> 31) * 0xbf58476d1ce4e5b9;
      places[i] = e[share(e.count, i, n) + i64((mixed >> 16) % u64(e.count / n))];
    }
    if (keys.read_columns({0, end - begin, &places[begin]}, c, &sample[begin * size], &flags[begin],
                          n, s))
      return;
    for (i64 j = 0; j < c.count; ++j) std::memset(&flags[j * n + begin], kPresent, end - begin);
  });
  std::vector<Brackets> brackets(c.count);
  bool narrow = true;
  in_standard_mode([&] {
    for (i64 j = 0; j < c.count && narrow; ++j) {
      Census census;
      census.add(&flags[j * n], n);
      narrow = census.spoilers || place_brackets(results, &sample[j * n * size], n, census.present,
                                                 e.count, workers.size, brackets[j]);
    }
  });
  if (!narrow) return false;

  struct alignas(64) Counted : Census {};
  std::vector<Counted> counts(workers.size * c.count);
  visit_pieces(keys, e, c, workers,
               [&](int worker, i64 j, const char* own, const u8* hidden, i64 count) {
                 counts[worker * c.count + j].add(hidden, count);
                 for (Bracket& bracket : brackets[j]) bracket.take(worker, own, count);
               });
  Selector selector(results);
  std::vector<i64> ranks;
  for (i64 j = 0; j < c.count; ++j) {
    Census census;
    for (int worker = 0; worker < workers.size; ++worker) census += counts[worker * c.count + j];
    bool done = picked.add_if_settled(census);
    if (!done)
      in_standard_mode([&] {
        results.list_ranks(census.present, ranks);
        std::vector<u64> found(ranks.size());
        i64 resolved = 0;
        for (Bracket& bracket : brackets[j])
          resolved = bracket.resolve(ranks, resolved, found.data(), selector);
        if ((done = resolved == i64(ranks.size())))
          add_found(picked, census.present, ranks, found.data());
      });
    if (!done) order_by_copying(results, e, {c.first + j, 1}, picked, workers);
  }
  return true;
}

}  // namespace

void order_long_slice(const Results& results, Entries e, Columns c, Picked& picked,
                      const Workers& workers) {
  if (results.wants_runs() || !order_by_brackets(results, e, c, picked, workers))
    order_by_copying(results, e, c, picked, workers);
}

void order_by_counting(const Results& results, Entries e, Columns c, Picked& picked,
                       const Workers& workers) {
  const Operand& values = results.keys.values();
  const Kind kind = values.kind() == Kind::boolean ? Kind::uint8 : values.kind();
  const i64 size = size_of(kind), distinct = i64(1) << 8 * size,
            lowest = kind < Kind::uint8 ? -distinct / 2 : 0;
  // Bytes take turns among several tables, which only a long slice repays.
  const i64 tables = size == 1 && e.count >= kTile ? kByteTallies : 1,
            table = tables > 1 ? kByteTallyLength : distinct;
  const i64 tasks =
      max(min(workers.size, divide_up(e.count, kWorkPerPiece)), divide_up(e.count, i64(1) << 31));
  const i64 each = tables * table;
  const Buffer<u32> counts(tasks * c.count * each);
  parallel_for(workers, tasks, [&](i64 task, int worker) {
    Scratch& s = workers[worker];
    u32* const own = &counts[task * c.count * each];
    std::fill_n(own, c.count * each, 0);
    const i64 height = kTile / c.count;
    for (i64 at = share(e.count, task, tasks), end = share(e.count, task + 1, tasks); at < end;
         at += height) {
      const i64 n = min(height, end - at);
      const char* lines = values.read(e.slice(at, n), c, kind, s.values, s);
      if (c.count > 1)
        microkernels->move.transpose(s.states, n * size, lines, c.count * size, n, c.count, size),
            lines = s.states;
      for (i64 j = 0; j < c.count; ++j, lines += n * size) {
        if (size == 2 || tables > 1) microkernels->index.tally(own + j * each, lines, n, size);
        else
          for (i64 i = 0; i < n; ++i) ++own[j * each + u8(lines[i])];
      }
      checkpoint(n * c.count);
    }
  });
  const Buffer<i64> up_to(distinct);
  for (i64 j = 0; j < c.count; ++j) {
    if (picked.add_if_settled({e.count, 0})) continue;
    std::fill_n(up_to.get(), distinct, 0);
    for (i64 t = 0; t < tasks * tables; ++t) {
      const u32* const own = &counts[(t / tables * c.count + j) * each + t % tables * table];
      for (i64 k = 0; k < distinct; ++k) up_to[k] += own[k];
    }
    std::rotate(up_to.get(), up_to.get() - lowest, up_to.get() + distinct);
    if (results.wants_runs()) {
      KeyRuns runs;
      for (i64 k = 0; k < distinct; ++k) runs.add(u32(lowest + k), up_to[k]);
      picked.add(runs);
      continue;
    }
    for (i64 k = 1; k < distinct; ++k) up_to[k] += up_to[k - 1];
    in_standard_mode([&] {
      picked.add(e.count, [&](i64 rank) {
        return u32(lowest +
                   (std::upper_bound(up_to.get(), up_to.get() + distinct, rank) - up_to.get()));
      });
    });
  }
}

}  // namespace fx
