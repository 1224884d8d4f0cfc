#include "staged.h"

#include "../core/threads.h"

namespace fx {

StagedKeys::StagedKeys(const Keys& source, const std::vector<Slide>& slides, i64 strip, i64 slack)
    : source_(source) {
  const i64 most = most_staged(slides, strip) + slack + kKeyRow;
  keys_ = Buffer<char>(mul_sat(most, source.loops.size)), flags_ = Buffer<u8>(most);
  fill_in_pieces(flags_.get(), most, u8(kPresent));
}

void StagedKeys::read(Entries e, Scratch& s) {
  any_ |= source_.read(e, columns_, &keys_[size_ * source_.loops.size], &flags_[size_], s);
  size_ += e.count * columns_.count;
}

void StagedKeys::leave_empty(i64 places) {
  const i64 n = places * columns_.count;
  in_pieces(n, [&](i64 begin, i64 end) {
    const i64 at = size_ + begin;
    std::memset(&flags_[at], kAbsent, end - begin);
    source_.loops.hide(&keys_[at * source_.loops.size], &flags_[at], end - begin, kAbsent,
                       source_.coding);
  });
  checkpoint(n);
  size_ += n, any_ = true;
}

void StagedKeys::stage(const WindowTile& tile, Columns c, Scratch& s) {
  if (any_) std::memset(flags_.get(), kPresent, size_);
  size_ = 0, any_ = false, columns_ = c;
  tile.stage(*this, s);
}

}  // namespace fx
