#include "sorter.h"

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
  const int shift = int(max(64 - __builtin_clzll((high - low) | 1) - (61 - bits), 0));
  in_parts(workers, n, tasks, [=](i64, i64 first, i64 stop) {
    in_pieces(stop - first, [=](i64 from, i64 to) {
      for (i64 i = first + from; i < first + to; ++i)
        items[i] =
            u64(1) << 61 | (spare[i] - low) >> shift << bits | (is_whole ? i : items[i] & places);
    });
  });
  if (low < high) sort_items(begin, end, workers);
  return shift > 0;
}

// Threads first split all the pieces, level by level, until each has several to sort.
void Sorter::sort_items(i64 begin, i64 end, const Workers* workers) {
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
  std::vector<i64> cuts{begin, end};
  for (; i64(cuts.size()) <= workers->tasks(end - begin); std::swap(from, to)) {
    std::vector<i64> finer(2 * cuts.size() - 1, end);
    parallel_for(*workers, cuts.size() - 1, [&](i64 k, int) {
      const i64 first = finer[2 * k] = cuts[k], n = cuts[k + 1] - first;
      bool equal;
      finer[2 * k + 1] =
          first + (n ? loops.split(as_bytes(to + first), as_bytes(from + first), n, equal) : 0);
    });
    cuts = std::move(finer);
  }
  parallel_for(*workers, cuts.size() - 1, [&](i64 k, int) { finish(cuts[k], cuts[k + 1]); });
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
