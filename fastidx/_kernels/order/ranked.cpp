#include "ranked.h"

#include "../core/threads.h"

namespace fx {

void RankedWindow::load(const char* keys, const u8* flags, i64 n) {
  if (n >> 31) throw std::bad_alloc();  // it would take 50 GB
  const i64 words = round_up(n + 2 * kMargin, 4096) / 64;
  if (n >= room_) {
    room_ = n + 1, ranks_ = Buffer<u32>(room_);
    // Written in no order, all of its pages would be cleared between two checkpoints.
    fill_in_pieces(ranks_.get(), room_, 0u);
    bits_ = Buffer<u64>(words), occupied_ = Buffer<u8>(words / 64);
  }
  flags_ = flags, sorter_.sort(results_.keys.loops, keys, n);
  u64* const sorted = sorter_.spare();
  u32* const ranks = ranks_.get();
  in_pieces(n, [&](i64 begin, i64 end) {
    for (i64 rank = begin; rank < end; ++rank)
      ranks[sorter_.place(rank)] = u32(rank + kMargin), sorted[rank] = sorter_.key(rank);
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
