#include "filter_plan.h"

#include <cmath>

#include "../core/stored.h"

namespace fx {
namespace {

// The narrowest filter that is exact for so many values in a window.
const Filter* find_filter(Kind element, i64 values, const Reduction& what) {
  for (const Reducer* r :
       {&find_reducer(what.op, what.domain, element, false), &wide_reducer(what)}) {
    for (const Filter* filter : r->filters.by_width) {
      if (filter && values <= filter->most_values) return filter;
    }
  }
  return nullptr;
}

}  // namespace

std::optional<FilterPlan> FilterPlan::of(const Array& out, const Array& a, const Windows& windows,
                                         const Reduction& what) {
  std::optional<FilterPlan> plan(std::in_place);
  if (!plan->list_axes(out, a, windows)) return {};
  i64 values = 1;
  for (int d = 0; d < plan->axes; ++d) values = mul_sat(values, plan->axis[d].size);
  plan->filter = find_filter(what.kind_after_cast(a), values, what);
  // Scans have fields of 8 bytes. They store states between two axes, and copy near a border.
  const int passes = 3 * windows.axes - 2 + (windows.border != Border::none);
  if (!plan->filter || !plan->plan_passes() || !plan->plan_tiles(windows.border) ||
      plan->cost() > double(tuning.filter_cost * passes * 8 * plan->filter->fields))
    return {};
  return plan;
}

bool FilterPlan::list_axes(const Array& out, const Array& a, const Windows& windows) {
  Axes order;
  for (int d = 0; d < a.ndim; ++d) order.push(d);
  order.sort([&](int d) { return std::abs(out.strides[d]); });
  order.sort([&](int d) { return a.strides[d] ? std::abs(a.strides[d]) : INT64_MAX; });
  for (const int d : order) {
    FilterAxis own{a.shape[d],   a.shape[d],     1, 1,     0,     0, 1,
                   a.strides[d], out.strides[d], 1, false, false, 0, -1};
    for (const WindowSpec& spec : windows) {
      if (own.windowed()) own.unit = mul_sat(own.unit, spec.size);
      if (spec.axis != d) continue;
      const Trimmed t(spec, a.shape[d], out.shape[d], windows.border);
      own.count = t.count, own.size = t.size, own.step = t.step, own.before = t.before;
      own.origin = t.skipped, own.last = 0;
    }
    own.origin *= own.unit;
    if (!own.windowed() && own.length == 1) continue;
    FilterAxis& outer = axis[max(axes - 1, 0)];
    if (axes && !outer.windowed() && !own.windowed() &&
        outer.from_stride == own.length * own.from_stride &&
        outer.to_stride == own.length * own.to_stride) {
      own.count = own.length *= outer.length, outer = own;
    } else if (axes == kBoxAxes) {
      return false;
    } else {
      axis[axes++] = own;
    }
  }
  while (!axis[lead].windowed()) ++lead;
  return true;
}

// A window is a few shorter ones, so that the taps grow only with the logarithm of its size.
bool FilterPlan::add_levels(i64 size, i64 direct) {
  Level best{size, size, 1, 0, 0};
  double least = INFINITY;
  for (i64 parts = 2; size > direct && parts <= kDirectTaps; ++parts) {
    const i64 part = filter->idempotent ? divide_up(size, parts) : size / parts;
    const Level level = filter->idempotent ? Level{size, parts - 1, part, size - part, 1}
                                           : Level{size, parts, part, parts * part, size % parts};
    if (part < 2 || level.taps * part > size) continue;
    const double taps =
        double(level.taps + level.extra - 1) + (1 + kPassTaps) / double(filter->merge_cost);
    // The logarithm is taken in integers, so that the choice cannot depend on the C library.
    const double each = taps / double(log2_up(parts * parts * parts * parts));
    if (each < least) least = each, best = level;
  }
  if (best.gap > 1 && !add_levels(best.gap, filter->merge_cost > 2 ? 3 : kDirectTaps)) return false;
  if (level_count_ == kMostLevels) return false;
  levels[level_count_++] = best;
  return true;
}

bool FilterPlan::plan_passes() {
  i64 run = filter->field_size;  // bytes of the axes inside this one
  for (int d = axes - 1; d >= 0; run = mul_sat(run, axis[d].places(axis[d].count)), --d) {
    FilterAxis& own = axis[d];
    if (!own.windowed()) continue;
    own.takes_all = own.step > 1 && run < kSteppedRunBytes;
    own.first = level_count_;
    if (own.size > kLargestFilterTile ||
        !add_levels(own.size, mul_sat(kDirectTaps, own.takes_all ? 1 : own.step)))
      return false;
    own.last = level_count_ - 1;
    own.halves = own.step == 2 && run == filter->field_size && filter->fields == 1;
    own.takes_all &= !own.halves;
  }
  const FilterAxis& inner = axis[axes - 1];
  pairs = inner.halves && inner.size == 2 && level_count_ <= 2 && !axis[lead].takes_all;
  return true;
}

bool FilterPlan::leads_with_values() const {
  const FilterAxis& own = axis[lead];
  if (own.first == own.last && own.halves) return false;
  return filter->idempotent || std::all_of(levels + own.first, levels + own.last + 1,
                                           [](const Level& level) { return level.extra == 0; });
}

bool FilterPlan::plan_tiles(Border border) {
  const FilterAxis& inner = axis[axes - 1];
  // Values that are read where they lie, in one pass, take no room in a tile.
  const bool in_place = axis[lead].first == axis[lead].last && !axis[lead].takes_all &&
                        !axis[lead].halves && inner.from_stride == size_of(filter->input) &&
                        border == Border::none;
  const auto held = [&](int d) {
    return d == lead && in_place ? axis[d].tile : axis[d].places(axis[d].tile);
  };
  const auto bytes = [&](int without) {
    i64 total = filter->fields * filter->field_size;
    for (int d = 0; d < axes; ++d) total = mul_sat(total, d == without ? 1 : held(d));
    return total;
  };
  const FilterAxis* written = std::min_element(axis, axis + axes, [](auto& x, auto& y) {
    return std::abs(x.to_stride) < std::abs(y.to_stride);
  });

  bool tall = written != &inner || pairs;
  for (i64 overlaps = kTileOverlaps; overlaps > 0; overlaps /= 2) {
    i64 run = filter->field_size;
    for (int d = axes - 1; d >= 0; run = mul_sat(run, held(d--))) {
      FilterAxis& own = axis[d];
      const i64 overlap = d == lead && in_place ? 0 : own.size - own.step;
      const i64 wanted = max(divide_up(kFilterRowBytes, mul_sat(run, own.step)),
                             &own == written ? kStridedTile : 1);
      own.tile =
          min(own.count, max(wanted, divide_up(mul_sat(overlaps, max(overlap, 0)), own.step)));
      tall |= overlap > 0 && run >= kFilterRowBytes;
    }
    if (bytes(-1) <= 2 * tall_tile_bytes()) break;
  }
  const i64 budget = tall ? tall_tile_bytes() : tuning.filter_tile;
  for (int d = axes - 1; d >= 0; --d) {
    FilterAxis& own = axis[d];
    const i64 room = budget / bytes(d);
    const i64 fit = d == lead && in_place ? room : (room - own.size) / own.step + 1;
    own.tile = divide_up(own.count, divide_up(own.count, clamp(fit, own.tile, own.count)));
  }
  // Near a pad, or if its rows are short, any tile may have to hold all its places.
  const auto count_places = [&] {
    tile_places = 1;
    for (int d = 0; d < axes; ++d) tile_places = mul_sat(tile_places, axis[d].places(axis[d].tile));
    return mul_sat(tile_places, filter->fields * filter->field_size);
  };
  while (count_places() > kLargestFilterTile && in_place && axis[lead].tile > 1)
    axis[lead].tile /= 2;
  return count_places() <= kLargestFilterTile;
}

// In bytes of states that are merged, for each value of the input.
double FilterPlan::cost() {
  double merged = 0, values = 1, places = double(tile_places);
  for (int d = 0; d < axes; ++d) {
    const FilterAxis& own = axis[d];
    const double others = places / double(own.places(own.tile));
    for (int k = own.first; k <= own.last; ++k) {
      const i64 all = own.places(own.tile) - levels[k].size + 1;
      const double states = others * double(k < own.last || own.takes_all ? all : own.tile);
      const i64 merges = (levels[k].taps + levels[k].extra - 1) * filter->merge_cost;
      tile_states += states, merged += states * (double(merges) + 1 + kPassTaps);
    }
    places = others * double(own.tile), values *= double(own.tile * own.step);
  }
  return merged / values * double(filter->fields * filter->field_size);
}

}  // namespace fx
