// How a filter cuts its work into tiles and passes. It follows from the layout alone, and not from
// the instruction set or the threads, since it decides the order of a float sum.
#pragma once
#include <optional>

#include "../core/boxes.h"
#include "strategies.h"

namespace fx {

// A pass along one axis. It makes windows of `size` places from `taps` of the last level's, which
// are `gap` apart, and `extra` more from `extra_at` on. Those are the last level's too if the op
// may take a value twice, and else single places.
struct Level {
  i64 size, taps, gap, extra_at, extra;
};

// An axis of the work. One that is not windowed has a window of size 1 at each place.
struct FilterAxis {
  i64 length, count, size, step, before;
  i64 origin, unit;  // the arg position of a window's first place, and what each further one adds
  i64 from_stride, to_stride;
  i64 tile;         // windows in a tile
  bool takes_all;   // it is cheaper to take a window at every place, and then to pick those wanted
  bool halves;      // the same, but its last pass picks every other one as it goes
  int first, last;  // its levels; none if last < first

  bool windowed() const { return last >= first; }
  i64 places(i64 windows) const { return (windows - 1) * step + size; }
};

class FilterPlan {
 public:
  // Null if the windows are too large, or have too many axes.
  static std::optional<FilterPlan> of(const Array& out, const Array& a, const Windows&,
                                      const Reduction&);

  const Filter* filter = nullptr;
  int axes = 0;
  FilterAxis axis[kBoxAxes];  // in the order of the input's memory
  int lead = 0;               // the outermost windowed axis, whose first pass reads the values
  bool pairs = false;         // one pass can do all, since the innermost windows are pairs
  static constexpr int kMostLevels = 32;
  Level levels[kMostLevels];
  i64 tile_places = 1;     // the most that a tile's windows cover
  double tile_states = 0;  // that its passes write

  // Whether the first pass along `lead` can read values, or needs their states.
  bool leads_with_values() const;

 private:
  bool list_axes(const Array& out, const Array& a, const Windows&);
  bool add_levels(i64 size, i64 direct);
  bool plan_passes();
  bool plan_tiles(Border);
  double cost();

  int level_count_ = 0;
};

}  // namespace fx
