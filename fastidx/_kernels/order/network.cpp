#include "network.h"

#include "../core/threads.h"

namespace fx {
namespace {

// Rows are wider where there are few, so that a comparator need not wait for the one before.
constexpr i64 kMostRows = 8, kRowsBytes = 8 << 10;
i64 row_bytes(i64 n) { return clamp(kRowsBytes / kKeyRow / max(n, 1), 1, kMostRows) * kKeyRow; }

}  // namespace

Network::Network(const Results& results, i64 most)
    : results_(results), rows_(max(most * kKeyRow, kRowsBytes) + 8) {
  whole_.reserve(most * (1 + log2_up(most) * log2_up(most) / 4)),
      pruned_.reserve(whole_.capacity());
  ranks_.reserve(2 * results.how.quantiles);
}

void Network::prepare(i64 n, bool whole) {
  if (n != values_) {
    values_ = n, whole_.clear(), pruned_.clear();
    merge_exchange(int(n), [&](int low, int high) { whole_.push_back({u16(low), u16(high)}); });
  }
  if (whole || !pruned_.empty()) return;
  char* const needed = static_cast<char*>(std::memset(rows_.get(), 0, n));
  results_.list_ranks(n, ranks_);
  for (const i64 rank : ranks_) needed[rank] = 1;
  for (auto it = whole_.rbegin(); it != whole_.rend(); ++it) {
    if (needed[it->low] || needed[it->high])
      needed[it->low] = needed[it->high] = 1, pruned_.push_back(*it);
  }
  std::reverse(pruned_.begin(), pruned_.end());
}

void Network::pick(const char* const* taps, const u8* const* flags, i64 n, i64 lanes,
                   Picked& picked, Upcoming upcoming) {
  const KeyLoops& loops = results_.keys.loops;
  const OrderSpec& how = results_.how;
  const bool uniform = !flags && n >= how.min_count && !results_.wants_runs();
  if (uniform && how.quantiles == 1 && results_.rank(n, 0).high() == n / 2 &&
      results_.rank(n, 0).share == 0 &&
      loops.median(picked.lows(0), taps, n, lanes * loops.size, upcoming))
    return picked.add_written(lanes, n);

  prepare(n, !uniform);
  const std::vector<Comparator>& list = uniform ? pruned_ : whole_;
  char* const rows = rows_.get();
  for (i64 first = 0, each = row_bytes(n) / loops.size; first < lanes; first += each) {
    const i64 count = min(each, lanes - first), row = round_up(count * loops.size, kKeyRow);
    for (i64 j = 0; j < n; ++j) {
      for (i64 at = 0; at < row; at += kKeyRow)
        std::memcpy(rows + j * row + at, taps[j] + first * loops.size + at, kKeyRow);
    }
    loops.sort_rows(rows, row, list.data(), list.size());
    checkpoint(n * count);
    if (uniform) {
      for (i64 q = 0; q < how.quantiles; ++q) {
        const Rank rank = results_.rank(n, q);
        std::memcpy(picked.lows(q), rows + rank.low * row, count * loops.size);
        if (rank.share > 0)
          std::memcpy(picked.highs(q), rows + rank.high() * row, count * loops.size);
      }
      picked.add_written(count, n);
      continue;
    }
    u16 hidden[kMostRows * kKeyRow];
    u8 seen[kMostRows * kKeyRow];
    std::fill_n(hidden, count, 0), std::fill_n(seen, count, 0);
    for (i64 j = 0; flags && j < n; ++j) Census::add_lanes(hidden, seen, flags[j] + first, count);
    for (i64 i = 0; i < count; ++i)
      picked.add_sorted(rows + i * loops.size, row / loops.size,
                        {n - hidden[i], seen[i] & kSpoils});
  }
}

}  // namespace fx
