#include "counted_ranks.h"

#include <limits>
#include <utility>

#include "keys.h"
#include "tuning.h"

namespace fx {
namespace {

template <class Key> struct Line {
  const Key* keys;
  const u8* flags;
  i64 n;

  bool has(i64 i) const { return !flags || flags[i] == kPresent; }

  // The least and the greatest key of the places begin .. end - 1, taken together with `found`.
  std::pair<Key, Key> ends(i64 begin, i64 end, std::pair<Key, Key> found) const {
    in_pieces(end - begin, [&](i64 from, i64 to) {
      auto [low, high] = found;
      for (i64 i = begin + from; i < begin + to; ++i)
        if (has(i)) low = std::min(low, keys[i]), high = std::max(high, keys[i]);
      found = {low, high};
    });
    return found;
  }
};

// Turns each part's count of each key into the rank of its first value with that key.
void counts_to_ranks(double* tables, i64 parts, i64 range, const Ranking& how) {
  i64 values = 0, distinct = 0;
  for (i64 k = 0; k < range; ++k) {
    double* const counts = tables + (how.descending ? range - 1 - k : k);
    i64 equal = 0;
    for (i64 part = 0; part < parts; ++part) equal += i64(counts[part * range]);
    double rank = rank_of_tie(how.ties, values, distinct, equal);
    for (i64 part = 0; part < parts; ++part) {
      const double own = std::exchange(counts[part * range], rank);
      if (how.ties == Ties::ordinal) rank += own;
    }
    values += equal, distinct += equal > 0;
  }
}

template <class Key>
bool rank_line(const Line<Key> line, const Ranking& how, double* ranks, const Workers* workers,
               std::vector<double>& tables) {
  using Ends = std::pair<Key, Key>;
  constexpr Ends kNone{std::numeric_limits<Key>::max(), std::numeric_limits<Key>::min()};
  const i64 n = line.n, parts = workers ? workers->size : 1;
  // One thread goes through all the tables, which must not take longer than its part of the line.
  const u64 widest = min(n / parts / parts, kMostRankCounts);
  const auto is_wide = [=](Ends e) {
    return e.first <= e.second && u64(e.second) - u64(e.first) >= widest;
  };
  Ends all = line.ends(0, min(n, kRankSample), kNone);
  if (is_wide(all)) return false;
  std::vector<Ends> each(workers ? parts : 0);
  in_parts(workers, n, parts, [&](i64 part, i64 begin, i64 end) {
    (workers ? each[part] : all) = line.ends(begin, end, kNone);
  });
  for (const Ends& own : each)
    all = {std::min(all.first, own.first), std::max(all.second, own.second)};
  if (all.first > all.second || is_wide(all)) return false;

  // Whole cache lines, so that no two threads count in the same one.
  const i64 low = all.first, range = round_up(all.second - low + 1, 8) + (workers ? 8 : 0);
  tables.assign(parts * range, 0);
  const auto each_place = [&](auto visit) {
    in_parts(workers, n, parts, [&](i64 part, i64 begin, i64 end) {
      in_pieces(end - begin, [=, table = &tables[part * range]](i64 from, i64 to) {
        for (i64 i = begin + from; i < begin + to; ++i) visit(table, i);
      });
    });
  };
  each_place([=](double* table, i64 i) {
    if (line.has(i)) ++table[line.keys[i] - low];
  });
  counts_to_ranks(tables.data(), parts, range, how);
  each_place([=, is_ordinal = how.ties == Ties::ordinal](double* table, i64 i) {
    if (!line.has(i)) ranks[i] = not_a_number();
    else if (is_ordinal) ranks[i] = table[line.keys[i] - low]++;
    else ranks[i] = table[line.keys[i] - low];
  });
  return true;
}

}  // namespace

bool rank_by_counting(const char* keys, i64 size, const u8* flags, i64 n, const Ranking& how,
                      double* ranks, const Workers* workers, std::vector<double>& tables) {
  const auto as = [&](auto key) {
    using Key = decltype(key);
    return rank_line<Key>({reinterpret_cast<const Key*>(keys), flags, n}, how, ranks, workers,
                          tables);
  };
  return size == 8   ? as(i64())
         : size == 4 ? as(std::int32_t())
         : size == 2 ? as(std::int16_t())
                     : as(std::int8_t());
}

}  // namespace fx
