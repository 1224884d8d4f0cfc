// Fold: each place of the result reduces the window elements that cover it, so no two threads
// write one place. Vectors run along stretches of places whose elements are evenly spaced.
#include <cstring>
#include <numeric>

#include "core/sink.h"
#include "core/source.h"
#include "ops/cover.h"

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
    for (i64 task = begin; task < end; ++task) {
      i64 out = 0, line = task / tiles;
      for (int d = int(axes.size()) - 1; d >= 0; --d) {
        if (d == along.axis) continue;
        const i64 place = line % axes[d].length;
        covers[d] = axes[d].cover(place), out += place * axes[d].out_stride, line /= axes[d].length;
      }
      const i64 first = task % tiles * tile, last = min(run.length, first + tile);
      for (i64 start = first; start < min(last, first + hop); ++start) {
        for (i64 place = start, width; place < last; place += width * hop) {
          const Cover& found = covers[along.axis] = run.cover(place);
          width = along.within ? run.same_windows(place, found) : run.same_taps(place);
          width = min(min(width, widest), divide_up(last - place, hop));
          visit(Stretch{covers, int(axes.size()), out + place * run.out_stride, width}, s);
        }
      }
    }
  });
}

// Lists the offsets of all that covers a stretch in `list`, and calls flush(n) each time it is
// full.
template <class Flush>
void list_covers(const Cover* covers, int axes, i64 offset, i64* list, i64& n, i64 most,
                 Flush& flush) {
  for (i64 k = 0; k < covers->count; ++k) {
    const i64 at = offset + covers->offset + k * covers->stride;
    if (axes > 1) list_covers(covers + 1, axes - 1, at, list, n, most, flush);
    else if (list[n++] = at; n == most) flush();
  }
}

}  // namespace

void fold(const Array& out, const Array& windows, const WindowSpec* specs, int count,
          const Reduction* what, const Array& zero) {
  if (out.size() == 0 || out.type.size == 0) return;
  std::vector<FoldAxis> axes(max(out.ndim, 1));
  for (int d = 0; d < out.ndim; ++d) {
    axes[d].length = out.shape[d], axes[d].out_stride = out.strides[d];
    axes[d].windows = windows.shape[d], axes[d].window_stride = windows.strides[d];
  }
  for (int k = 0; k < count; ++k) {
    FoldAxis& axis = axes[specs[k].axis];
    axis.size = specs[k].size, axis.step = specs[k].step, axis.dilation = specs[k].dilation;
    axis.before = specs[k].before, axis.tap_stride = windows.strides[out.ndim + k];
    axis.common = std::gcd(axis.step, axis.dilation);
  }
  const Direction along(axes, windows.type.size);
  const FoldAxis& run = axes[along.axis];
  const i64 widest = kFoldWidth, cost = mul_sat(windows.size(), 8) + mul_sat(out.size(), 8);
  Input in;
  in.values.array = by_offset(windows, widest, along.within ? run.tap_stride : run.window_stride);
  const Array target = by_offset(out, widest, run.out_stride * (along.within ? 1 : run.step));
  Matrix matrix(target);
  matrix.entries.push(0), matrix.columns.push(1);

  if (!what) {
    const Operand to(target, matrix), from(in.values, matrix), blank(zero, matrix);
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
    i64 n = 0;
    auto flush = [&] {
      const i64 bounds[] = {0, n};
      char* const to = vacant ? total : part;
      const char* data =
          direct && at.width > 1 ? nullptr : source.read({0, n, s.list}, columns, s).data;
      for (i64 i = 0; at.width > 1 && i < n; ++i)
        s.rows[i] = data ? data + i * at.width * source.item() : windows.data + s.list[i];
      if (at.width == 1) r.reduce_runs({data, bounds, 1, 0, 0}, to);
      else r.reduce_rows({s.rows, bounds, 1, at.width, 0, 1, 0, 0, nullptr, s.held}, to);
      if (!vacant) r.merge(total, part, at.width, 0);
      checkpoint(n * at.width);
      vacant = false, n = 0;
    };
    list_covers(at.covers, at.axes, 0, s.list, n, min(kFoldCovers, kTile / at.width), flush);
    if (n) flush();
    if (vacant) r.clear(total, at.width);
    sink.store({at.out, 1}, columns, total, vacant ? &vacant : nullptr, {}, s);
  });
}

}  // namespace fx
