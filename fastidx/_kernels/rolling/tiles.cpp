#include "tiles.h"

#include "../core/threads.h"

namespace fx {

Slide Slide::along(int axis, i64 length, i64 windows, const Windows& all) {
  Slide slide{1, 1, 0, length, windows, 1, {0, windows}};
  const WindowSpec* spec =
      std::find_if(all.begin(), all.end(), [=](const WindowSpec& x) { return x.axis == axis; });
  if (spec == all.end()) return slide;
  // A footprint keeps its shape, as the windows with a border do.
  const Trimmed trimmed(*spec, length, windows, all.footprint ? Border::edge : all.border);
  slide.size = trimmed.size, slide.step = trimmed.step, slide.before = trimmed.before;
  slide.own = spec->own - trimmed.skipped;
  for (slide.unit = 1; ++spec < all.end();) slide.unit = mul_sat(slide.unit, spec->size);
  if (all.border != Border::none) return slide;
  slide.rims[0] = min(divide_up(slide.before, slide.step), windows);
  slide.rims[1] = clamp(divide_up(max(length + slide.before - slide.size + 1, 0), slide.step),
                        slide.rims[0], windows);
  return slide;
}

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

WindowTile::WindowTile(const std::vector<Slide>& slides, const Windows& windows)
    : slides_(slides), border_(windows.border), parts_(slides.size()) {
  const Slide& last = slides.back();
  i64 rows = 1;
  for (size_t axis = 0; axis + 1 < slides.size(); ++axis) rows = mul_sat(rows, slides[axis].size);
  rows_.resize(rows);
  for (i64 row = 0; row < rows; ++row) {
    i64 position = 0, rest = row;
    for (int axis = slides.size() - 2; windows.footprint && axis >= 0; rest /= slides[axis--].size)
      position += rest % slides[axis].size * slides[axis].unit;
    const auto has = [&](i64 j) { return windows.footprint[position + j * last.unit]; };
    for (i64 first = 0, end = last.size; first < last.size; first = end + 1) {
      for (end = windows.footprint ? first : end; end < last.size && has(end);) ++end;
      if (end == first) continue;
      runs_.push_back({0, end - first, position + first * last.unit});
      starts_.emplace_back(row, first);
    }
  }
}

void WindowTile::choose(i64 number) {
  for (int axis = parts_.size() - 1; axis >= 0; --axis) {
    const i64 tiles = slides_[axis].tiles();
    parts_[axis] = slides_[axis].part(number % tiles), number /= tiles;
  }
  i64 rows = 1;
  rows_[0] = 0;
  for (size_t axis = 0; axis + 1 < parts_.size(); rows *= slides_[axis++].size) {
    const i64 size = slides_[axis].size, pitch = extent(axis + 1);
    for (i64 k = rows * size - 1; k >= 0; --k) rows_[k] = (rows_[k / size] + k % size) * pitch;
  }
  for (size_t k = 0; k < runs_.size(); ++k)
    runs_[k].place = rows_[starts_[k].first] + starts_[k].second;
}

i64 WindowTile::own_place() const {
  i64 place = 0;
  for (size_t axis = 0; axis < parts_.size(); ++axis)
    place = place * extent(axis) + slides_[axis].own;
  return place;
}

// The place of the axis that is staged i-th for the windows from `first` on; negative for none.
i64 WindowTile::place(const Slide& slide, i64 first, i64 i) const {
  const i64 padded = slide.step <= slide.size
                         ? first * slide.step + i
                         : (first + i / slide.size) * slide.step + i % slide.size;
  const i64 own = padded - slide.before;
  if (border_ == Border::none) return own < slide.length ? own : -1;
  return stretch_at(own, slide.length, border_).first;
}

void WindowTile::stage_row(Stage& to, i64 entry, Scratch& s) const {
  const Slide& slide = slides_.back();
  const Columns part = parts_.back();
  const i64 n = slide.extent(part.count), start = part.first * slide.step - slide.before;
  const bool gapless = slide.step <= slide.size;
  for (i64 i = 0, count; i < n; i += count) {
    if (gapless && start + i >= 0 && start + i < slide.length) {
      to.read({entry + start + i, count = min(n - i, slide.length - start - i)}, s);
      continue;
    }
    const i64 most = min(kTile, (gapless && start + i < 0 ? min(n, -start) : n) - i);
    const bool empty = (s.list[0] = place(slide, part.first, i)) < 0;
    for (count = 1;
         count < most && ((s.list[count] = place(slide, part.first, i + count)) < 0) == empty;)
      ++count;
    if (empty) to.leave_empty(count);
    else to.read({entry, count, s.list}, s);
  }
}

// `entry` is the flat number of the place along the earlier axes; negative in an empty pad.
void WindowTile::stage_axis(Stage& to, size_t axis, i64 entry, Scratch& s) const {
  const Slide& slide = slides_[axis];
  if (axis + 1 == slides_.size())
    return entry < 0 ? to.leave_empty(extent(axis)) : stage_row(to, entry * slide.length, s);
  for (i64 i = 0; i < extent(axis); ++i) {
    const i64 own = place(slide, parts_[axis].first, i);
    stage_axis(to, axis + 1, entry < 0 || own < 0 ? -1 : entry * slide.length + own, s);
  }
}

}  // namespace fx
