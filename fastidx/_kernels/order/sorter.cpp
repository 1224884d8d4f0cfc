#include "sorter.h"

#include <utility>

#include "../core/dispatch.h"

namespace fx {
namespace {

char* as_bytes(u64* items) { return reinterpret_cast<char*>(items); }

}  // namespace

// An unsigned number that is in the order of the sort.
FX_INLINE u64 Sorter::ordered(i64 place) const {
  const u64 key = word_at(keys_, place, size_);
  return key ^ flip_ ^ (of_negative_ & u64(i64(key) >> 63));
}

bool Sorter::pack(i64 begin, i64 end, bool is_whole, const Workers* workers) {
  u64 *const items = items_.get() + begin, *const spare = spare_.get() + begin;
  const i64 n = end - begin, tasks = workers ? workers->tasks(n) : 1;
  const u64 places = places_;
  u64 low = ~0ull, high = 0;
  std::vector<u64> ends(workers ? 2 * tasks : 0);
  in_parts(workers, n, tasks, [&](i64 task, i64 first, i64 stop) {
    u64 least = ~0ull, most = 0;
    in_pieces(stop - first, [&](i64 from, i64 to) {
      for (i64 i = first + from; i < first + to; ++i) {
        const u64 key = spare[i] = ordered(is_whole ? i : items[i] & places);
        least = std::min(least, key), most = std::max(most, key);
      }
    });
    (workers ? ends[task] : low) = least, (workers ? ends[tasks + task] : high) = most;
  });
  for (i64 k = 0; workers && k < tasks; ++k)
    low = std::min(low, ends[k]), high = std::max(high, ends[tasks + k]);
  if (low >= high && !is_whole) return false;
  // With the top bits 001, an item is also a normal double, which AVX2 compares faster.
  const int bits = place_bits_;
  const int range_bits = 64 - __builtin_clzll((high - low) | 1);
  const int shift = int(max(range_bits - (61 - bits), 0));
  in_parts(workers, n, tasks, [=](i64, i64 first, i64 stop) {
    in_pieces(stop - first, [=](i64 from, i64 to) {
      for (i64 i = first + from; i < first + to; ++i)
        items[i] =
            u64(1) << 61 | (spare[i] - low) >> shift << bits | (is_whole ? i : items[i] & places);
    });
  });
  if (low < high) sort_items(begin, end, range_bits - shift + bits, workers);
  return shift > 0;
}

std::vector<i64> Sorter::distribute(i64 begin, i64 end, int bits, const Workers& workers) {
  const i64 n = end - begin, stripes = min(n, workers.size * kSplitStripesPerThread);
  const int digit =
      int(clamp(log2_up(divide_up(n, tuning.order_tile)), 1, min(bits, kMostSplitBits)));
  const i64 parts = i64(1) << digit;
  std::vector<i64> cursors(stripes * parts), cuts(parts + 1, end);
  const auto each_item = [&, items = items_.get() + begin, shift = bits - digit](auto visit) {
    in_parts(&workers, n, stripes, [=, &cursors](i64 stripe, i64 first, i64 stop) {
      in_pieces(stop - first, [=, own = &cursors[stripe * parts]](i64 from, i64 to) {
        for (i64 i = first + from; i < first + to; ++i)
          visit(own[items[i] >> shift & (parts - 1)], items[i]);
      });
    });
  };
  each_item([](i64& count, u64) { ++count; });
  for (i64 part = 0, total = begin; part < parts; ++part) {
    cuts[part] = total;
    for (i64 stripe = 0; stripe < stripes; ++stripe)
      total += std::exchange(cursors[stripe * parts + part], total);
  }
  each_item([spare = spare_.get()](i64& next, u64 item) {
    prefetch_line(spare + next + 16), spare[next++] = item;
  });
  return cuts;
}

// Pieces that are too long for one thread are split, level by level, and the others sorted.
void Sorter::sort_items(i64 begin, i64 end, int bits, const Workers* workers) {
  const KeyLoops& loops = microkernels->order.doubles;
  u64 *from = items_.get(), *to = spare_.get();
  const auto finish = [&](i64 first, i64 stop) {
    if (stop > first) {
      loops.sort(as_bytes(&items_[first]), as_bytes(from + first), stop - first,
                 as_bytes(to + first), as_bytes(from + first));
    }
    checkpoint(stop - first);
  };
  if (!workers || workers->size == 1) return finish(begin, end);
  const std::vector<i64> cuts = distribute(begin, end, bits, *workers);
  const i64 longest = max((end - begin) / workers->tasks(end - begin), tuning.order_tile);
  std::vector<std::pair<i64, i64>> pieces;
  for (size_t k = 1; k < cuts.size(); ++k) pieces.emplace_back(cuts[k - 1], cuts[k]);
  while (!pieces.empty()) {
    std::swap(from, to);
    std::vector<i64> middles(pieces.size(), -1);
    parallel_for(*workers, pieces.size(), [&](i64 k, int) {
      const auto [first, stop] = pieces[k];
      if (stop - first <= longest) return finish(first, stop);
      bool equal;
      middles[k] =
          first + loops.split(as_bytes(to + first), as_bytes(from + first), stop - first, equal);
    });
    std::vector<std::pair<i64, i64>> halves;
    for (size_t k = 0; k < pieces.size(); ++k) {
      if (middles[k] < 0) continue;
      halves.emplace_back(pieces[k].first, middles[k]),
          halves.emplace_back(middles[k], pieces[k].second);
    }
    pieces = std::move(halves);
  }
}

void Sorter::sort_ties(i64 begin, i64 end) {
  for (i64 first = begin, i = begin + 1; i <= end; ++i) {
    checkpoint_at(i);
    if (i < end && has_equal_item(i)) continue;
    if (i - first > 1 && pack(first, i, false, nullptr)) sort_ties(first, i);
    first = i;
  }
}

void Sorter::sort(const KeyLoops& loops, const char* keys, i64 n, bool descending,
                  const Workers* workers) {
  if (n > room_)
    room_ = max(n, min(2 * n, kTile)), items_ = Buffer<u64>(room_), spare_ = Buffer<u64>(room_);
  keys_ = keys, size_ = loops.size, place_bits_ = log2_up(n), places_ = (u64(1) << place_bits_) - 1;
  const u64 sign = u64(1) << (8 * size_ - 1);
  flip_ = descending ? sign - 1 : sign;
  of_negative_ = &loops == &microkernels->order.doubles ? sign - 1 : 0;
  if (n == 0 || !pack(0, n, true, workers)) return;
  if (!workers) return sort_ties(0, n);
  const i64 tasks = workers->tasks(n);
  const auto starts = cuts_between(n, tasks, [&](i64 rank) { return has_equal_item(rank); });
  parallel_for(*workers, tasks, [&](i64 k, int) { sort_ties(starts[k], starts[k + 1]); });
}

}  // namespace fx
