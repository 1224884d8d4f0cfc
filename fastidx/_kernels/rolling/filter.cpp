// Rolling along any number of axes in one pass through cache. The result is cut into tiles. Each
// takes in the values that it covers, and merges shifted copies of them along one axis after
// another, in lanes that are as narrow as the op allows.
#include <cmath>

#include "../core/operand.h"
#include "../core/threads.h"
#include "filter_plan.h"

namespace fx {
namespace {

// What the tiles of a call share.
struct Job {
  const FilterPlan& plan;
  const Filter& filter;
  const Merger finisher;
  const Array &out, &a;
  const Kind cast_to;
  const bool reads_as_is =
      !a.type.swapped && same_bits(a.type.kind, cast_to) && same_bits(cast_to, filter.input);
  const Border border;
  const i64 traffic = mul_sat(a.size(), a.type.size) + mul_sat(out.size(), out.type.size);
  const bool prefetches = traffic > nearly_cached_bytes();
  FinishOptions how;
  Box source, target;
  i64 field_gap, staged_bytes;

  Job(const FilterPlan& plan, const Array& out, const Array& a, const Windows& windows,
      const Reduction& what)
      : plan(plan),
        filter(*plan.filter),
        finisher(filter.finisher_for(out.type.kind)),
        out(out),
        a(a),
        cast_to(what.kind_after_cast(a)),
        border(windows.border),
        how(what.how),
        source{a.data, a.type.size, {plan.axes, {}}},
        target{out.data, out.type.size, {plan.axes, {}}} {
    how.min_count = windows.min_count;
    for (int d = 0; d < plan.axes; ++d)
      source.strides[d] = plan.axis[d].from_stride, target.strides[d] = plan.axis[d].to_stride;
    // Each buffer has room for a vector more, and lies in other cache sets than the last.
    const auto room = [&](i64 item) { return round_up(plan.tile_places * item, 64) + 320; };
    field_gap = room(filter.field_size);
    staged_bytes = room(std::max({a.type.size, out.type.size, i64(size_of(cast_to)),
                                  i64(size_of(filter.input)), i64(size_of(finisher.result))}));
  }
  i64 state_bytes() const { return filter.fields * field_gap; }
  i64 bytes() const { return 3 * state_bytes() + 2 * staged_bytes; }

  // 1 / count, or 0 if a mean must divide. Where it is this near the truth, a product with it is
  // the quotient whenever a double holds that, so a float32 result still breaks its ties rightly.
  double reciprocal(i64 count) const {
    const double inverse = 1 / double(count),
                 error = std::abs(std::fma(inverse, double(count), -1));
    return error <= (finisher.result == Kind::float32 ? 0x1p-54 : 0) ? inverse : 0;
  }
};

class Tile {
 public:
  Tile(const Job& job, i64 number, char* memory) : job_(job), memory_(memory) {
    for (int d = plan_.axes - 1; d >= 0; --d) {
      const FilterAxis& axis = plan_.axis[d];
      const i64 tiles = divide_up(axis.count, axis.tile),
                rest = tiles > 1 ? number / tiles : number;
      first_[d] = (number - rest * tiles) * axis.tile, number = rest;
      windows_[d] = min(axis.tile, axis.count - first_[d]);
      start_[d] = first_[d] * axis.step - axis.before, n_[d] = axis.places(windows_[d]);
      low_[d] = clamp(-start_[d], 0, n_[d]);
      inside_[d] = clamp(axis.length - start_[d], low_[d], n_[d]) - low_[d];
      padded_ |= inside_[d] < n_[d];
    }
  }

  // Meanwhile it asks for the memory of its results, and of the values of the next tile. A single
  // pass needs no such help with the values: it reads them steadily, which the processor foresees.
  void run(const Tile* next) {
    checkpoint(4 * n_.volume());
    i64 bytes = look_ahead(job_.target.moved(first_), windows_);
    const bool streams = plan_.pairs && job_.reads_as_is;
    if (next && !streams && next->inside_.volume() > 0) {
      const int d = plan_.lead;
      const i64 seen = next->first_[d] > 0
                           ? clamp(plan_.axis[d].size - plan_.axis[d].step, 0, next->inside_[d])
                           : 0;
      bytes += look_ahead(next->values().sliced(d, seen),
                          next->inside_.with(d, next->inside_[d] - seen));
    }
    const double work = plan_.pairs ? double(windows_.volume()) : plan_.tile_states;
    ahead_.pace = 1 + i64(double(bytes * filter_.lanes) / work);
    if (plan_.pairs && !padded_ && take_pairs()) return;
    const bool begun = take();
    for (int d = plan_.lead; d < plan_.axes; ++d) {
      const FilterAxis& axis = plan_.axis[d];
      const char* const singles = states_.data;
      if (d != plan_.lead) layout_ = n_;
      for (int k = axis.first + (begun && d == plan_.lead); k <= axis.last; ++k) {
        const Merge merge = merge_of(d, k, singles);
        // The levels are listed from the innermost axis on.
        if (k == axis.last && axis.first == 0 && !axis.takes_all) return finish(merge);
        states_ = room(d, k, spare(states_.data, singles));
        run(merge, filter_.merger, states_, n_);
      }
      if (axis.takes_all) pick(d);
    }
    Merge alone{{}, states_, 0, Stepping::all};
    alone.pass.taps.count = 1;
    finish(alone);
  }

 private:
  Box values() const { return job_.source.moved(start_).moved(low_); }

  // Lists a box's memory if it has dense rows, and returns the bytes.
  i64 look_ahead(const Box& box, const Extents& n) {
    const BoxLoops loops(box, box, n);
    i64 total = 0;
    if (!job_.prefetches || loops.dense_columns() < kShortestRun) return 0;
    loops.dense_rows([&](char* first, const char*, const BoxLoops::Loop& rows, i64 columns) {
      total += ahead_.add({first, rows.n, rows.to, columns * box.item});
    });
    return total;
  }

  // A pass, but for where it writes. Its extra taps lie `to_extra` bytes beyond the others.
  struct Merge {
    FilterPass pass;
    Box from;
    i64 to_extra;
    Stepping stepping;
  };

  void run(Merge merge, const Merger& loops, const Box& to, const Extents& n) {
    FilterPass& pass = merge.pass;
    pass.field_gap = job_.field_gap, pass.ahead = &ahead_;
    BoxLoops(to, merge.from, n)
        .dense_rows([&](char* own, const char* first, const BoxLoops::Loop& rows, i64 columns) {
          pass.taps.data = first, pass.extra.data = first + merge.to_extra, pass.to = own;
          pass.rows = rows.n, pass.columns = columns, pass.from_row = rows.from,
          pass.to_row = rows.to;
          loops.run[int(merge.stepping)](pass);
        });
  }

  char* staged(int k) const { return memory_ + 3 * job_.state_bytes() + k * job_.staged_bytes; }
  char* other_staged(const char* used) const { return staged(used == staged(0)); }
  // A buffer of states that holds neither of the two.
  char* spare(const char* used, const char* kept = nullptr) const {
    char* buffer = memory_;
    while (buffer == used || buffer == kept) buffer += job_.state_bytes();
    return buffer;
  }

  // What the pass of a level leaves of an axis that has `places`, and how far apart it reads them.
  struct Advance {
    i64 count, step;
  };
  Advance advance(int d, int level) const {
    const FilterAxis& axis = plan_.axis[d];
    if (level == axis.last && !axis.takes_all) return {windows_[d], axis.step};
    return {axis.places(windows_[d]) - plan_.levels[level].size + 1, 1};
  }

  // For a level's states. All but an axis's last keep the layout of its single places, so that they
  // line up with those.
  Box room(int d, int level, char* buffer) const {
    return Box::dense(buffer, filter_.field_size, level == plan_.axis[d].last ? n_ : layout_);
  }

  // Makes the first states from the values, and returns whether that was the first level too.
  bool take() {
    const int d = plan_.lead;
    const FilterAxis& axis = plan_.axis[d];
    Box values = job_.source;
    if (padded_ && job_.border != Border::none) {
      values = Box::dense(staged(0), values.item, n_);
      copy_with_border(values, job_.source, n_, 0);
      low_ = Extents{plan_.axes, {}}, inside_ = n_, padded_ = false;
    } else if (inside_.volume() > 0) {
      values = this->values();
    }
    const bool begins = inside_[d] == n_[d] && plan_.leads_with_values();
    const Advance by = begins ? advance(d, axis.first) : Advance{inside_[d], 1};
    const Extents taken = inside_.with(d, by.count);
    layout_ = n_;
    if (begins) n_[d] = by.count;
    states_ = room(d, begins ? axis.first : -1, memory_);

    if (taken.volume() > 0) {
      if (!is_readable(values, by.step, taken)) values = stage(values);
      Merge first{{}, values.sliced(d, 0, by.step), 0, Stepping::all};
      const i64 origin = begins && axis.first == axis.last ? axis.origin : 0;
      first.pass.taps = {nullptr, begins ? plan_.levels[axis.first].taps : 1, values.strides[d],
                         origin, axis.unit};
      run(first, {{filter_.take}, Kind::raw}, states_.moved(low_), taken);
    }
    if (padded_) clear_pads(taken);
    return begins;
  }

  // Goes from the values to the results at once, and returns whether it could.
  bool take_pairs() {
    const int d = plan_.lead, inner = plan_.axes - 1;
    Merge all{{}, values().sliced(inner, 0, 2), 0, Stepping::pairs};
    all.pass.taps.count = d == inner ? 1 : plan_.axis[d].size,
    all.pass.taps.gap = all.from.strides[d];
    if (d != inner) all.from = all.from.sliced(d, 0, plan_.axis[d].step);
    all.from.item *= 2;
    if (!job_.reads_as_is || all.from.strides[inner] != all.from.item ||
        windows_[inner] < filter_.lanes || job_.target.strides[inner] != job_.target.item)
      return false;
    n_ = windows_;
    finish(all);
    return true;
  }

  bool is_staged(const Box& values) const { return values.data == staged(0); }

  // Whether the first pass can read these values as they are, without leaving their array.
  bool is_readable(const Box& values, i64 step, const Extents& taken) const {
    return job_.reads_as_is &&
           (is_staged(values) ||
            BoxLoops(states_, values.sliced(plan_.lead, 0, step), taken).dense_columns() >=
                filter_.lanes);
  }

  // The values that are inside the array, dense and of the filter's type.
  Box stage(const Box& values) const {
    const Type& type = job_.a.type;
    const i64 n = inside_.volume();
    if (!is_staged(values)) copy_box(Box::dense(staged(0), type.size, inside_), values, inside_);
    if (type.swapped) swap_bytes(staged(0), n, type);
    const char* data = cast(staged(0), type.kind, job_.cast_to, n, staged(1));
    data = cast(data, job_.cast_to, filter_.input, n, other_staged(data));
    return Box::dense(const_cast<char*>(data), size_of(filter_.input), inside_);
  }

  // Copies the tile's places along the axes from d on, those in the pads too.
  void copy_with_border(const Box& to, const Box& from, const Extents& n, int d) const {
    if (d == plan_.axes) return copy_box(to, from, n);
    for (i64 at = 0, count; at < n[d]; at += count) {
      const Stretch own = stretch_at(start_[d] + at, plan_.axis[d].length, job_.border);
      count = min(own.count, n[d] - at);
      copy_with_border(to.sliced(d, at), from.sliced(d, own.first, own.step), n.with(d, count),
                       d + 1);
    }
  }

  // Gives the identity to all states but the box of these extents that lies at `low_`.
  void clear_pads(const Extents& taken) const {
    alignas(16) char identity[kMaxStateBytes];
    filter_.identity(identity);
    for (i64 field = 0; field < filter_.fields; ++field) {
      const Box empty{identity + field * filter_.field_size, filter_.field_size, {plan_.axes, {}}};
      Box rest = states_;
      rest.data += field * job_.field_gap;
      Extents n = n_;
      for (int d = 0; d < plan_.axes; ++d) {
        const i64 end = low_[d] + taken[d];
        if (low_[d] > 0) copy_box(rest, empty, n.with(d, low_[d]));
        if (end < n[d]) copy_box(rest.sliced(d, end), empty, n.with(d, n[d] - end));
        rest = rest.sliced(d, low_[d]), n[d] = taken[d];
      }
    }
  }

  // The pass of level k, which shortens `n_`. The states of single places lie at `singles`.
  Merge merge_of(int d, int k, const char* singles) {
    const FilterAxis& axis = plan_.axis[d];
    const Level& level = plan_.levels[k];
    const Advance by = advance(d, k);
    const i64 stride = states_.strides[d], origin = k == axis.last ? axis.origin : 0;
    Merge merge{{}, states_.sliced(d, 0, by.step), level.extra_at * stride, Stepping::all};
    if (!filter_.idempotent) merge.to_extra += singles - states_.data;
    if (axis.halves && k == axis.last) merge.stepping = Stepping::halves, merge.from.item *= 2;
    merge.pass.taps = {nullptr, level.taps, level.gap * stride, origin, level.gap * axis.unit};
    merge.pass.extra = {nullptr, level.extra, stride, origin + level.extra_at * axis.unit,
                        axis.unit};
    n_[d] = by.count;
    return merge;
  }

  // Keeps every step-th window of an axis.
  void pick(int d) {
    Box from = states_.sliced(d, 0, plan_.axis[d].step);
    n_[d] = windows_[d];
    Box to = states_ = Box::dense(spare(from.data), filter_.field_size, n_);
    for (i64 field = 0; field < filter_.fields; ++field) {
      copy_box(to, from, n_);
      to.data += job_.field_gap, from.data += job_.field_gap;
    }
  }

  void finish(const Merge& last) { finish_alike(last, job_.target.moved(first_), n_, 1, 0); }

  // Finishes boxes of windows that hold equally many values: `count`, times those along the axes
  // from d on.
  void finish_alike(const Merge& last, const Box& to, const Extents& n, i64 count, int d) {
    for (; d < plan_.axes && inside_[d] == plan_.axis[d].places(windows_[d]); ++d)
      count *= plan_.axis[d].size;
    if (d == plan_.axes || !filter_.needs_count) return write(last, to, n, count);
    const FilterAxis& axis = plan_.axis[d];
    const i64 end = low_[d] + inside_[d];
    Merge part = last;
    for (i64 k = 0, alike; k < n[d]; k += alike) {
      const i64 place = k * axis.step;
      const i64 values = max(min(place + axis.size, end) - max(place, low_[d]), 0);
      alike = values == axis.size ? min((end - axis.size - place) / axis.step + 1, n[d] - k) : 1;
      part.from = last.from.sliced(d, k);
      finish_alike(part, to.sliced(d, k), n.with(d, alike), count * values, d + 1);
    }
  }

  // The last pass. It writes to `out` itself where that has long, dense rows of its type.
  void write(Merge last, const Box& to, const Extents& n, i64 count) {
    const Type& type = job_.out.type;
    const Kind kind = job_.finisher.result;
    last.pass.how = job_.how;
    if (filter_.needs_count)
      last.pass.count = double(count), last.pass.reciprocal = job_.reciprocal(count);
    if (!type.swapped && same_bits(kind, type.kind) &&
        BoxLoops(to, last.from, n).dense_columns() >= filter_.lanes)
      return run(last, job_.finisher, to, n);

    const Box results = Box::dense(staged(0), size_of(kind), n);
    run(last, job_.finisher, results, n);
    const BoxLoops loops(to, results, n);
    if (!type.swapped && !same_bits(kind, type.kind) && loops.dense_columns() >= kShortestRun) {
      return loops.dense_rows(
          [&](char* own, const char* from, const BoxLoops::Loop& rows, i64 columns) {
            for (i64 r = 0; r < rows.n; ++r)
              cast(from + r * rows.from, kind, type.kind, columns, own + r * rows.to);
          });
    }
    char* const data =
        const_cast<char*>(cast(results.data, kind, type.kind, n.volume(), staged(1)));
    if (type.swapped) swap_bytes(data, n.volume(), type);
    copy_box(to, Box::dense(data, type.size, n), n);
  }

  const Job& job_;
  const FilterPlan& plan_ = job_.plan;
  const Filter& filter_ = job_.filter;
  char* const memory_;
  Extents first_{plan_.axes, {}}, windows_ = first_;  // of the result
  Extents start_ = first_;                            // the first place that they cover
  Extents low_ = first_, inside_ = first_;  // the places that are no pads, counted from `start_`
  Extents layout_ = first_;                 // of the states before the passes along an axis
  bool padded_ = false;
  Lookahead ahead_;
  Box states_{};
  Extents n_ = first_;  // of `states_`
};

}  // namespace

bool roll_by_filter(const Array& out, const Array& a, const Windows& windows,
                    const Reduction& what) {
  const std::optional<FilterPlan> plan = FilterPlan::of(out, a, windows, what);
  if (!plan) return false;
  const Job job(*plan, out, a, windows, what);
  i64 tiles = 1;
  for (int d = 0; d < plan->axes; ++d) tiles *= divide_up(plan->axis[d].count, plan->axis[d].tile);
  const ScratchPool pool(int(min(tiles, workers_for(2 * job.traffic))));
  const Buffer<char> memory(pool.size() * job.bytes());
  parallel_shares(pool, tiles, [&](i64 begin, i64 end, int worker) {
    std::optional<Tile> pair[2];
    const auto open = [&](i64 k) {
      return &pair[k % 2].emplace(job, k, memory.get() + worker * job.bytes());
    };
    open(begin);
    for (i64 k = begin; k < end; ++k) pair[k % 2]->run(k + 1 < end ? open(k + 1) : nullptr);
  });
  return true;
}

}  // namespace fx
