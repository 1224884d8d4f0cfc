#include "tiles.h"

#include "../core/threads.h"
#include "../rolling/strategies.h"

namespace fx {

i64 Slide::tiles() const {
  return divide_up(rims[0], tile) + divide_up(rims[1] - rims[0], tile) +
         divide_up(windows - rims[1], tile);
}

Columns Slide::part(i64 k) const {
  i64 begin = 0;
  for (const i64 end : {rims[0], rims[1], windows}) {
    const i64 n = end - begin, count = divide_up(n, tile);
    if (k < count) return {begin + share(n, k, count), share(n, k + 1, count) - share(n, k, count)};
    k -= count, begin = end;
  }
  __builtin_unreachable();
}

StagedTile::StagedTile(const Keys& source, const std::vector<Slide>& slides, Border border,
                       i64 strip, i64 slack)
    : source_(source), slides_(slides), border_(border) {
  i64 most = strip;
  for (const Slide& slide : slides) most = mul_sat(most, slide.extent(slide.tile));
  most += slack + kKeyRow;
  keys_ = Buffer<char>(mul_sat(most, source.loops.size)), flags_ = Buffer<u8>(most);
  fill_in_pieces(flags_.get(), most, u8(kPresent));
}

// The place of the axis that is staged i-th for the windows from `first` on; negative for none.
i64 StagedTile::place(const Slide& slide, i64 first, i64 i) const {
  const i64 padded = slide.step <= slide.size
                         ? first * slide.step + i
                         : (first + i / slide.size) * slide.step + i % slide.size;
  const i64 own = padded - slide.before;
  if (border_ == Border::none) return own < slide.length ? own : -1;
  return stretch_at(own, slide.length, border_).first;
}

void StagedTile::read(Entries e, Columns c, Scratch& s) {
  any_ |= source_.read(e, c, &keys_[size_ * source_.loops.size], &flags_[size_], s);
  size_ += e.count * c.count;
}

void StagedTile::leave_empty(i64 n) {
  in_pieces(n, [&](i64 begin, i64 end) {
    const i64 at = size_ + begin;
    std::memset(&flags_[at], kAbsent, end - begin);
    source_.loops.hide(&keys_[at * source_.loops.size], &flags_[at], end - begin, kAbsent,
                       source_.coding);
  });
  checkpoint(n);
  size_ += n, any_ = true;
}

void StagedTile::stage_row(i64 entry, Columns part, Columns c, Scratch& s) {
  const Slide& slide = slides_.back();
  const i64 n = slide.extent(part.count), start = part.first * slide.step - slide.before;
  const bool gapless = slide.step <= slide.size;
  for (i64 i = 0, count; i < n; i += count) {
    if (gapless && start + i >= 0 && start + i < slide.length) {
      read({entry + start + i, count = min(n - i, slide.length - start - i)}, c, s);
      continue;
    }
    const i64 most = min(kTile, (gapless && start + i < 0 ? min(n, -start) : n) - i);
    const bool empty = (s.list[0] = place(slide, part.first, i)) < 0;
    for (count = 1;
         count < most && ((s.list[count] = place(slide, part.first, i + count)) < 0) == empty;)
      ++count;
    if (empty) leave_empty(count * c.count);
    else read({entry, count, s.list}, c, s);
  }
}

// `entry` is the flat number of the place along the earlier axes; negative in an empty pad.
void StagedTile::stage_axis(size_t axis, i64 entry, const Columns* parts, Columns c, Scratch& s) {
  const Slide& slide = slides_[axis];
  const i64 n = slide.extent(parts[axis].count);
  if (axis + 1 == slides_.size())
    return entry < 0 ? leave_empty(n * c.count)
                     : stage_row(entry * slide.length, parts[axis], c, s);
  for (i64 i = 0; i < n; ++i) {
    const i64 own = place(slide, parts[axis].first, i);
    stage_axis(axis + 1, entry < 0 || own < 0 ? -1 : entry * slide.length + own, parts, c, s);
  }
}

void StagedTile::stage(const Columns* parts, Columns c, Scratch& s) {
  if (any_) std::memset(flags_.get(), kPresent, size_);
  size_ = 0, any_ = false;
  stage_axis(0, 0, parts, c, s);
}

}  // namespace fx
