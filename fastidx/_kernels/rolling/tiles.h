// Cutting windows into tiles, and going through the places that a tile covers, with its pads.
#pragma once
#include "../core/operand.h"
#include "strategies.h"

namespace fx {

// The windows along one axis of the entries. An axis without any has windows of one place.
struct Slide {
  i64 size, step, before, length, windows;
  i64 tile = 1;          // the most windows in a tile
  i64 rims[2] = {0, 0};  // the windows before the first and from the second on may have empty pads
  i64 own = 0;           // as in WindowSpec
  i64 unit = 0;          // what a place along it adds to a position in the window

  // The windows of `all` along an axis of this length, of which there are `count`.
  static Slide along(int axis, i64 length, i64 count, const Windows& all);

  // Places between windows are not staged, so there they start this far apart.
  i64 pace() const { return min(step, size); }
  i64 extent(i64 count) const { return (count - 1) * pace() + size; }
  i64 tiles() const;
  // The windows of tile k. None has both some of a rim and some of the rest.
  Columns part(i64 k) const;
};

// The most values that a tile of `strip` columns stages.
inline i64 most_staged(const std::vector<Slide>& slides, i64 strip) {
  i64 most = strip;
  for (const Slide& slide : slides) most = mul_sat(most, slide.extent(slide.tile));
  return most;
}

// Neighbouring places of a window along the last slide.
struct WindowRun {
  i64 place;  // among the staged ones, from the window's first
  i64 size, position;
};

// The places of one tile at a time. They are staged densely, in C order.
class WindowTile {
 public:
  WindowTile(const std::vector<Slide>&, const Windows&);

  void choose(i64 number);
  const Columns& part(size_t axis) const { return parts_[axis]; }
  i64 extent(size_t axis) const { return slides_[axis].extent(parts_[axis].count); }
  // All that a window has: its rows, or their runs in a footprint.
  const std::vector<WindowRun>& runs() const { return runs_; }
  // The place that a window is aligned with, from its first.
  i64 own_place() const;

  // Calls visit(staged place, slot) for the first window of each row of the tile.
  template <class Visit> void each_row(Visit visit) const {
    const int last = parts_.size() - 1;
    i64 rows = 1;
    for (int axis = 0; axis < last; ++axis) rows *= parts_[axis].count;
    for (i64 row = 0; row < rows; ++row) {
      i64 place = 0, slot = parts_[last].first, places = extent(last), rest = row;
      i64 slots = slides_[last].windows;
      for (int axis = last - 1; axis >= 0; rest /= parts_[axis--].count) {
        const i64 k = rest % parts_[axis].count;
        place += k * slides_[axis].pace() * places, slot += (parts_[axis].first + k) * slots;
        places *= extent(axis), slots *= slides_[axis].windows;
      }
      visit(place, slot);
    }
  }

  // Gets the tile's places in order.
  struct Stage {
    virtual void read(Entries, Scratch&) = 0;
    virtual void leave_empty(i64 places) = 0;
  };
  void stage(Stage& to, Scratch& s) const { stage_axis(to, 0, 0, s); }

 private:
  void stage_axis(Stage&, size_t axis, i64 entry, Scratch&) const;
  void stage_row(Stage&, i64 entry, Scratch&) const;
  i64 place(const Slide&, i64 first, i64 i) const;

  const std::vector<Slide>& slides_;
  Border border_;
  std::vector<Columns> parts_;
  std::vector<WindowRun> runs_;
  std::vector<std::pair<i64, i64>> starts_;  // of each run: its row of the window, and place in it
  std::vector<i64> rows_;                    // the staged place of each of those rows
};

}  // namespace fx
