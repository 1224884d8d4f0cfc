// Fold: each place of the result reduces the window elements that cover it, so no two threads
// write one place. Vectors run along stretches of places whose elements are evenly spaced.
#include <cstring>
#include <numeric>

#include "../core/sink.h"
#include "../core/source.h"
#include "../ops/cover.h"
#include "tuning.h"

namespace fx {
namespace {

struct FoldAxis : WindowedAxis {
  i64 out_stride = 0;

  // How many places from this one on have the same windows, each a tap further on.
  i64 same_windows(i64 place, const Cover& found) const {
    const i64 at = place + before, to_next = at / step < windows - 1 ? step - at % step : length;
    return found.count ? min(to_next, size - found.tap) : to_next;
  }
  // How many places, a step apart, have the same taps, each a window further on.
  i64 same_taps(i64 place) const {
    const i64 at = place + before;
    return at + step <= (size - 1) * dilation ? 1 : max(1, windows - at / step);
  }
};

// The axis that vectors run along, and whether within a window or across windows.
struct Direction {
  int axis = 0;
  bool within = false;

  Direction(const std::vector<FoldAxis>& axes, i64 item) {
    double best = 0;
    for (int d = 0; d < int(axes.size()); ++d) {
      const FoldAxis& a = axes[d];
      for (const bool taps : {false, true}) {
        if (taps && a.dilation > 1) continue;
        const i64 run =
            taps ? min(a.step, a.size) : max(1, a.windows - (a.size - 1) * a.dilation / a.step * 2);
        const i64 stride = std::abs(taps ? a.tap_stride : a.window_stride),
                  out = a.out_stride * (taps ? 1 : a.step);
        const double cost = fold_cost(min(run, a.length), stride, std::abs(out), item);
        if (best == 0 || cost <= best) best = cost, axis = d, within = taps;
      }
    }
  }
};

// An array whose entries are byte offsets, and whose columns are `stride` apart.
Array by_offset(const Array& array, i64 columns, i64 stride) {
  Array view;
  view.given = true, view.data = array.data, view.type = array.type, view.ndim = 2;
  view.shape[0] = i64(1) << 62, view.shape[1] = columns + 1, view.strides[0] = 1,
  view.strides[1] = stride;
  return view;
}

struct Stretch {
  const Cover* covers;
  const i64* places;  // of its first result, along each axis
  int axes;
  i64 out, width;
};

// Calls visit(Stretch, scratch) in parallel, on stretches of at most `widest` that cover the
// result.
template <class Visit>
void for_each_stretch(const std::vector<FoldAxis>& axes, Direction along, i64 widest, i64 cost,
                      Visit visit) {
  const FoldAxis& run = axes[along.axis];
  const i64 hop = along.within ? 1 : run.step,
            tile = min(run.length, mul_sat(widest, along.within ? 8 : hop));
  const i64 tiles = divide_up(run.length, tile);
  i64 lines = 1;
  for (const FoldAxis& axis : axes) lines *= &axis == &run ? 1 : axis.length;
  const ScratchPool pool(workers_for(cost));
  parallel_ranges(pool, lines * tiles, [&](i64 begin, i64 end, Scratch& s) {
    Cover covers[kMaxDims];
    i64 places[kMaxDims];
    for (i64 task = begin; task < end; ++task) {
      i64 out = 0, line = task / tiles;
      for (int d = int(axes.size()) - 1; d >= 0; --d) {
        if (d == along.axis) continue;
        const i64 place = places[d] = line % axes[d].length;
        covers[d] = axes[d].cover(place), out += place * axes[d].out_stride, line /= axes[d].length;
      }
      const i64 first = task % tiles * tile, last = min(run.length, first + tile);
      for (i64 start = first; start < min(last, first + hop); ++start) {
        for (i64 place = start, width; place < last; place += width * hop) {
          const Cover& found = covers[along.axis] = run.cover(places[along.axis] = place);
          width = along.within ? run.same_windows(place, found) : run.same_taps(place);
          width = min(min(width, widest), divide_up(last - place, hop));
          visit(Stretch{covers, places, int(axes.size()), out + place * run.out_stride, width}, s);
        }
      }
    }
  });
}

// The offsets of some window elements, and of their weights.
struct Offsets {
  i64 *values, *weights;
  i64 count = 0;
};

// Lists all that covers a stretch, and calls flush() each time that there are `most`.
template <class Flush>
void list_covers(const Cover* covers, const Cover* weights, int axes, i64 offset, i64 of_weights,
                 Offsets& list, i64 most, Flush& flush) {
  for (i64 k = 0; k < covers->count; ++k) {
    const i64 at = offset + covers->offset + k * covers->stride;
    const i64 weight_at = of_weights + weights->offset + k * weights->stride;
    if (axes > 1) {
      list_covers(covers + 1, weights + 1, axes - 1, at, weight_at, list, most, flush);
    } else {
      list.values[list.count] = at, list.weights[list.count] = weight_at;
      if (++list.count == most) flush();
    }
  }
}

// With the strides of `array`, which broadcasts to the windows.
std::vector<FoldAxis> fold_axes(const Array& out, const Shape& windows, const Array& array,
                                const WindowSpec* specs, int count) {
  std::vector<FoldAxis> axes(max(out.ndim, 1));
  for (int d = 0; d < out.ndim; ++d) {
    axes[d].length = out.shape[d], axes[d].out_stride = out.strides[d];
    axes[d].windows = windows.shape[d], axes[d].window_stride = array.stride(d, windows.ndim);
  }
  for (int k = 0; k < count; ++k) {
    FoldAxis& axis = axes[specs[k].axis];
    axis.size = specs[k].size, axis.step = specs[k].step, axis.dilation = specs[k].dilation;
    axis.before = specs[k].before, axis.tap_stride = array.stride(out.ndim + k, windows.ndim);
    axis.common = std::gcd(axis.step, axis.dilation);
  }
  return axes;
}

}  // namespace

void fold(const Array& out, const Array& windows, const Array& weights, const WindowSpec* specs,
          int count, const Reduction* what, const Array& fill) {
  if (out.size() == 0 || out.type.size == 0) return;
  const std::vector<FoldAxis> axes = fold_axes(out, windows, windows, specs, count);
  const std::vector<FoldAxis> weight_axes =
      weights.given ? fold_axes(out, windows, weights, specs, count) : std::vector<FoldAxis>();
  const Direction along(axes, windows.type.size);
  const FoldAxis& run = axes[along.axis];
  const i64 widest = kFoldWidth, cost = mul_sat(windows.size(), 32) + mul_sat(out.size(), 8);
  Input in;
  const auto along_run = [&](const Array& array, const FoldAxis& axis) {
    return by_offset(array, widest, along.within ? axis.tap_stride : axis.window_stride);
  };
  in.values.array = along_run(windows, run);
  if (weights.given) in.weights.array = along_run(weights, weight_axes[along.axis]);
  const Array target = by_offset(out, widest, run.out_stride * (along.within ? 1 : run.step));
  Matrix matrix(target);
  matrix.entries.push(0), matrix.columns.push(1);

  if (!what) {
    const Operand to(target, matrix), from(in.values, matrix), blank(fill, matrix);
    return for_each_stretch(axes, along, widest, cost, [&](const Stretch& at, Scratch& s) {
      i64 last = 0;
      bool covered = true;
      for (const Cover* c = at.covers; c < at.covers + at.axes; ++c)
        last += c->offset + (c->count - 1) * c->stride, covered &= c->count > 0;
      const Columns columns{0, at.width * (to.width() / (widest + 1))};
      copy_rows(to, {at.out, 1}, covered ? from : blank, {covered ? last : 0, 1}, columns, s);
    });
  }
  const Reducer& r = reducer_for(in, *what);
  const Source source(in, matrix, r, *what);
  const Sink sink(target, matrix, r, *what, OutMode::overwritten);
  const bool direct = source.direct() && source.values().has_dense_rows();
  for_each_stretch(axes, along, widest, cost, [&](const Stretch& at, Scratch& s) {
    const Columns columns{0, at.width};
    char *const total = s.states, *const part = s.states + kRowStateBytes;
    u8 vacant = true;
    Offsets list{s.list, s.entries};
    auto flush = [&] {
      const i64 n = list.count, bounds[] = {0, n};
      char* const to = vacant ? total : part;
      const char* data =
          direct && at.width > 1
              ? nullptr
              : source.read({0, n, list.values}, {0, n, list.weights}, columns, s).data;
      for (i64 i = 0; at.width > 1 && i < n; ++i)
        s.rows[i] = data ? data + i * at.width * source.item() : windows.data + s.list[i];
      if (at.width == 1) r.reduce_runs({data, bounds, 1, 0, 0}, to);
      else r.reduce_rows({s.rows, bounds, 1, at.width, 0, 1, 0, 0, nullptr, s.held}, to);
      if (!vacant) r.merge(total, part, at.width, 0);
      checkpoint(n * at.width);
      vacant = false, list.count = 0;
    };
    Cover weighing[kMaxDims];
    for (int d = 0; weights.given && d < at.axes; ++d)
      weighing[d] = weight_axes[d].cover(at.places[d]);
    list_covers(at.covers, weights.given ? weighing : at.covers, at.axes, 0, 0, list,
                min(kFoldCovers, kTile / at.width), flush);
    if (list.count) flush();
    if (vacant) r.clear(total, at.width);
    sink.store({at.out, 1}, columns, total, vacant ? &vacant : nullptr, {}, s);
  });
}

}  // namespace fx
