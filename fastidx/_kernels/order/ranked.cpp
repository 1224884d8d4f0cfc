#include "ranked.h"

#include "../core/threads.h"

namespace fx {
namespace {

// An unsigned number that is in the order of the keys.
struct Ordered {
  const char* keys;
  i64 size;
  bool doubles;

  u64 operator()(i64 place) const {
    const u64 key = word_at(keys, place, size), sign = u64(1) << (8 * size - 1);
    return key ^ (sign | (doubles ? i64(key) >> 63 : 0));
  }
};

// Calls visit(i) for i = 0 .. n - 1, with checkpoints.
template <class Visit> FX_INLINE void each_place(i64 n, Visit visit) {
  for (i64 i = 0; i < n;) {
    if (i > 0) checkpoint(kWorkPerPiece);
    for (const i64 end = min(n, i + kWorkPerPiece); i < end; ++i) visit(i);
  }
}

}  // namespace

// Each item has a place in its low bits. As much of the place's key as fits goes above that, and
// what is then equal is sorted again by the rest.
void RankedWindow::sort_ties(u64* items, u64* spare, i64 n, const char* keys) {
  const Ordered ordered{keys, results_.keys.loops.size, results_.keys.kind == Kind::float64};
  const u64 places = (u64(1) << place_bits_) - 1;
  u64 low = ~0ull, high = 0;
  each_place(n, [&](i64 i) {
    const u64 key = spare[i] = ordered(items[i] & places);
    low = std::min(low, key), high = std::max(high, key);
  });
  if (low >= high) return;
  // With the top bits 001, an item is also a normal double, which AVX2 compares faster.
  const int shift = int(max(64 - __builtin_clzll(high - low) - (61 - place_bits_), 0));
  each_place(n, [=, bits = place_bits_](i64 i) {
    items[i] = u64(1) << 61 | (spare[i] - low) >> shift << bits | (items[i] & places);
  });
  char* const own = reinterpret_cast<char*>(items);
  microkernels->order.doubles.sort(own, own, n, reinterpret_cast<char*>(spare), own);
  checkpoint(n);
  i64 first = 0;
  each_place(shift ? n : 0, [&](i64 i) {
    if (i + 1 < n && (items[i + 1] ^ items[i]) <= places) return;
    if (i > first) sort_ties(items + first, spare + first, i + 1 - first, keys);
    first = i + 1;
  });
}

void RankedWindow::load(const char* keys, const u8* flags, i64 n) {
  if (n >> 31) throw std::bad_alloc();  // it would take 50 GB
  const i64 words = round_up(n + 2 * kMargin, 4096) / 64;
  if (n >= room_) {
    room_ = n + 1, sorted_ = Buffer<u64>(room_), spare_ = Buffer<u64>(room_),
    ranks_ = Buffer<u32>(room_);
    // Written in no order, all of its pages would be cleared between two checkpoints.
    fill_in_pieces(ranks_.get(), room_, 0u);
    bits_ = Buffer<u64>(words), occupied_ = Buffer<u8>(words / 64);
  }
  flags_ = flags, place_bits_ = log2_up(n);
  u64* const items = sorted_.get();
  in_pieces(n, [=](i64 begin, i64 end) {
    microkernels->index.ramp(reinterpret_cast<i64*>(items) + begin, end - begin, begin, 1);
  });
  sort_ties(items, spare_.get(), n, keys);
  const i64 size = results_.keys.loops.size, places = (i64(1) << place_bits_) - 1;
  u32* const ranks = ranks_.get();
  each_place(n, [=](i64 rank) {
    const i64 place = items[rank] & places;
    ranks[place] = u32(rank + kMargin), items[rank] = word_at(keys, place, size);
  });
  std::fill_n(bits_.get(), words, 0), std::fill_n(occupied_.get(), words / 64, 0);
  std::fill(cursors_.begin(), cursors_.end(), Cursor{kMargin, 0});
}

i64 RankedWindow::next(i64 rank) {
  i64 word = rank >> 6;
  if (const u64 own = bits_[word] >> (rank & 63)) return rank + __builtin_ctzll(own);
  for (i64 empty = 0; !bits_[++word];) {
    if (word % 64 == 0 && !occupied_[word / 64]) word += 63, empty = 0;
    else if (++empty >= 64 && word % 64 == 63) occupied_[word / 64] = 0;
  }
  return word * 64 + __builtin_ctzll(bits_[word]);
}

i64 RankedWindow::previous(i64 rank) {
  i64 word = --rank >> 6;
  if (const u64 own = bits_[word] << (63 - (rank & 63))) return rank - __builtin_clzll(own);
  for (i64 empty = 0; !bits_[--word];) {
    if (word % 64 == 63 && !occupied_[word / 64]) word -= 63, empty = 0;
    else if (++empty >= 64 && word % 64 == 0) occupied_[word / 64] = 0;
  }
  return word * 64 + 63 - __builtin_clzll(bits_[word]);
}

i64 RankedWindow::seek_far(Cursor cursor, i64 wanted) {
  if (cursor.below > wanted) {
    for (; cursor.below > wanted; --cursor.below) cursor.at = previous(cursor.at);
    return cursor.at;
  }
  for (cursor.at = next(cursor.at); cursor.below < wanted; ++cursor.below)
    cursor.at = next(cursor.at + 1);
  return cursor.at;
}

}  // namespace fx
