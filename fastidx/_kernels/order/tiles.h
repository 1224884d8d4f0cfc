// Cutting windows into tiles, and staging a tile's keys with their pads.
#pragma once
#include "keys.h"

namespace fx {

// The windows along one axis of the entries. An axis without any has windows of one place.
struct Slide {
  i64 size, step, before, length, windows;
  i64 tile = 1;          // the most windows in a tile
  i64 rims[2] = {0, 0};  // the windows before the first and from the second on may have empty pads

  // Places between windows are not staged, so there they start this far apart.
  i64 pace() const { return min(step, size); }
  i64 extent(i64 count) const { return (count - 1) * pace() + size; }
  i64 tiles() const;
  // The windows of tile k. None has both some of a rim and some of the rest.
  Columns part(i64 k) const;
};

// One thread's tile. The keys are dense, with the columns innermost.
class StagedTile {
 public:
  StagedTile(const Keys&, const std::vector<Slide>&, Border, i64 strip, i64 slack);

  // `parts` has the windows along each axis.
  void stage(const Columns* parts, Columns, Scratch&);

  const char* keys() const { return keys_.get(); }
  const u8* flags() const { return any_ ? flags_.get() : nullptr; }
  i64 size() const { return size_; }

 private:
  void stage_axis(size_t axis, i64 entry, const Columns* parts, Columns, Scratch&);
  void stage_row(i64 entry, Columns part, Columns, Scratch&);
  void read(Entries, Columns, Scratch&);
  void leave_empty(i64 n);
  i64 place(const Slide&, i64 first, i64 i) const;

  const Keys& source_;
  const std::vector<Slide>& slides_;
  Border border_;
  Buffer<char> keys_;
  Buffer<u8> flags_;  // all kPresent, but for those of the staged keys
  i64 size_ = 0;
  bool any_ = false;
};

}  // namespace fx
