// A window over some keys that have been ranked once. It is a set of ranks, with a cursor for each
// quantile, so a value enters or leaves in constant time, whatever the window's size.
#pragma once
#include "results.h"
#include "sorter.h"

namespace fx {

class RankedWindow {
 public:
  explicit RankedWindow(const Results& results)
      : results_(results), cursors_(results.how.quantiles) {}

  // Ranks these keys, and empties the window. `flags` is null if all are present.
  void load(const char* keys, const u8* flags, i64 n);

  // A window's state, apart from its set. With `Plain`, every key is present and there is one
  // quantile, so that all of this fits in registers.
  template <bool Plain> class Mover;

 private:
  struct Cursor {
    i64 at, below;  // a rank, and how many of the window's are lower
  };
  // Ranks start here, so that the bits around any can be read as one word.
  static constexpr i64 kMargin = 64;

  i64 next(i64 rank);      // the lowest in the window from this one on
  i64 previous(i64 rank);  // the highest below this one
  i64 seek_far(Cursor, i64 wanted);

  const Results& results_;
  std::vector<Cursor> cursors_;
  i64 room_ = 0;
  const u8* flags_ = nullptr;
  Sorter sorter_;  // its spare room has the keys in order
  // A bit for each rank, and a flag for each 4096 of those that may have any set. The flags are
  // only cleared by a search, which they keep short where the window's ranks have a wide gap.
  Buffer<u64> bits_;
  Buffer<u8> occupied_;
  Buffer<u32> ranks_;
};

template <bool Plain> class RankedWindow::Mover {
 public:
  explicit Mover(RankedWindow& set)
      : set_(&set),
        ranks_(set.ranks_.get()),
        bits_(set.bits_.get()),
        occupied_(set.occupied_.get()),
        sorted_(set.sorter_.spare()) {}

  FX_INLINE void add(i64 place) {
    const i64 rank = ranks_[place];
    bits_[rank >> 6] |= u64(1) << (rank & 63), occupied_[rank >> 12] = 1;
    count(place, rank, 1);
  }
  FX_INLINE void remove(i64 place) {
    const i64 rank = ranks_[place];
    bits_[rank >> 6] &= ~(u64(1) << (rank & 63));
    count(place, rank, -1);
  }

  // The key of the value of this rank within the window, and that of the one after it.
  FX_INLINE u64 key(i64 q, i64 wanted) {
    Cursor& cursor = Plain ? cursor_ : set_->cursors_[q];
    // Most moves are by one place at most, in a direction that no branch could foresee.
    const i64 move = wanted - cursor.below, offset = 32 + (cursor.at & 7);
    u64 around;
    std::memcpy(&around, reinterpret_cast<const char*>(bits_) + (cursor.at >> 3) - 4, 8);
    const u64 up = around >> offset, above = up & (up - (move > 0)), down = around << (64 - offset);
    const i64 back = move >> 63;
    if (__builtin_expect(u64(move + 1) > 2 || !((down & back) | (above & ~back)), false))
      cursor.at = set_->seek_far(cursor, wanted);
    else
      cursor.at +=
          (~__builtin_clzll(down | 1) & back) | (__builtin_ctzll(above | 1ull << 63) & ~back);
    cursor.below = wanted;
    return sorted_[cursor.at - kMargin];
  }
  FX_INLINE u64 key_after(i64 q) {
    return sorted_[set_->next((Plain ? cursor_ : set_->cursors_[q]).at + 1) - kMargin];
  }

  void pick(Picked& picked) {
    if (picked.add_if_settled(census_)) return;
    picked.add_neighbours(census_.present, [&](i64 q, Rank rank) {
      const u64 low = key(q, rank.low);
      return std::pair(low, rank.share > 0 ? key_after(q) : low);
    });
  }

 private:
  FX_INLINE void count(i64 place, i64 rank, int by) {
    if constexpr (Plain) {
      cursor_.below += by * (rank < cursor_.at);
    } else {
      for (Cursor& cursor : set_->cursors_) cursor.below += by * (rank < cursor.at);
      census_.change(set_->flags_ ? set_->flags_[place] : u8(kPresent), by);
    }
  }

  RankedWindow* set_;
  const u32* ranks_;
  u64* bits_;
  u8* occupied_;
  const u64* sorted_;
  Cursor cursor_{kMargin, 0};
  Census census_;
};

}  // namespace fx
