// The keys of a tile of windows, with their pads.
#pragma once
#include "../rolling/tiles.h"
#include "keys.h"

namespace fx {

// One thread's. The keys are dense, with the columns innermost.
class StagedKeys final : WindowTile::Stage {
 public:
  StagedKeys(const Keys&, const std::vector<Slide>&, i64 strip, i64 slack);

  void stage(const WindowTile&, Columns, Scratch&);

  const char* keys() const { return keys_.get(); }
  const u8* flags() const { return any_ ? flags_.get() : nullptr; }
  i64 size() const { return size_; }

 private:
  void read(Entries, Scratch&) override;
  void leave_empty(i64 places) override;

  const Keys& source_;
  Columns columns_{};
  Buffer<char> keys_;
  Buffer<u8> flags_;  // all kPresent, but for those of the staged keys
  i64 size_ = 0;
  bool any_ = false;
};

}  // namespace fx
