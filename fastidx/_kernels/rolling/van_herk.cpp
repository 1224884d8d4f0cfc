// Rolling windows along one axis, by the scans of van Herk, Gil and Werman: a window is a suffix of
// one block and a prefix of the next. Vectors run across lanes: separate lines of the array, or,
// since the axis is cut into spans, separate stretches of one long line.
#include <cstring>
#include <optional>
#include <stdexcept>

#include "../core/source.h"
#include "../core/stored.h"
#include "../core/threads.h"
#include "strategies.h"

namespace fx {
namespace {

// An array as a matrix: the entries are places within a span, and the columns are lanes.
struct LaneMap {
  i64 lines = 1, spans;
  Axes others;     // the axes that number the lines
  bool dense;      // neighbouring lines are neighbours in memory
  bool span_last;  // neighbouring lanes are spans of one line

  LaneMap(const Array& a, int axis) {
    for (int d = 0; d < a.ndim; ++d) {
      if (d != axis && a.shape[d] != 1) others.push(d), lines *= a.shape[d];
    }
    others.sort([&](int d) { return std::abs(a.strides[d]); });
    const bool inside = others.count && std::abs(a.strides[others.at[others.count - 1]]) <
                                            std::abs(a.strides[axis]);
    dense = inside && a.shape[others.at[others.count - 1]] >= kRollLanes;
    span_last = !dense && lines < kFewLines;
  }
  i64 span(i64 lane) const { return span_last ? lane % spans : lane / lines; }

  // An array that broadcasts to `whole`, with its axes in the order of that matrix.
  void turn(Array& view, const Array& a, const Shape& whole, int axis, i64 length,
            i64 origin) const {
    if (!a.given) return;
    const i64 along = a.stride(axis, whole.ndim);
    view.given = true, view.type = a.type;
    view.data = reinterpret_cast<char*>(std::uintptr_t(a.data) + origin * along);
    const auto push = [&](i64 n, i64 stride) {
      view.shape[view.ndim] = n, view.strides[view.ndim++] = stride;
    };
    push(i64(1) << 62, along);  // callers clip rows to the array themselves
    if (!span_last) push(spans, length * along);
    for (const int d : others) push(whole.shape[d], a.stride(d, whole.ndim));
    if (span_last) push(spans, length * along);
  }
  static Matrix matrix_of(const Array& view) {
    Matrix matrix(view);
    matrix.entries.push(0), matrix.columns.push_range(1, view.ndim);
    return matrix;
  }
  Operand operand(const Array& a, int axis, i64 length, i64 origin) const {
    Array view;
    turn(view, a, a, axis, length, origin);
    return Operand(view, matrix_of(view));
  }
  Source source(const Input& in, int axis, i64 length, i64 origin, const Reducer& r,
                const Reduction& what) const {
    const auto view = std::make_unique<Input>();
    const Array& a = in.values.array;
    turn(view->values.array, a, a, axis, length, origin);
    turn(view->weights.array, in.weights.array, a, axis, length, origin);
    turn(view->mask, in.mask, a, axis, length, origin);
    return Source(*view, matrix_of(view->values.array), r.accumulator, what, r.paired);
  }
};

class Rolling {
 public:
  Rolling(const Array& out, const Input& in, const Array& a, const Trimmed& spec,
          const RollingPass& pass, const Reduction& what)
      : r_(wide_reducer(what)),
        spec_(spec),
        pass_(pass),
        what_(what),
        lanes_(a, spec.axis),
        length_(a.shape[spec.axis]),
        count_(out.shape[spec.axis]),
        starts_((count_ - 1) * spec.step + 1) {
    if (!r_.roll) throw std::logic_error("fastidx has no rolling kernel for this op");
    // Enough spans to share among many threads, but each long enough to repay its overlap.
    const i64 size = spec.size, windows = mul_sat(starts_, lanes_.lines);
    const i64 wanted = max(
        lanes_.dense ? min(windows / kDenseLanesWanted, band_rows(size)) : windows / kLanesWanted,
        kShortestSpan);
    // They are of one length, since the last takes as long as any other, however few it holds.
    const i64 least = max(wanted, size <= kSmallWindow ? kSpanSizes * size : size);
    const i64 even = divide_up(starts_, max(starts_ / least, 1));
    span_ = round_up(min(round_up(even, size), starts_), spec.step);
    lanes_.spans = divide_up(starts_, span_);
    from_ = lanes_.operand(a, spec.axis, span_, -spec.before);
    if (in.weights.array.given || in.mask.given)
      source_.emplace(lanes_.source(in, spec.axis, span_, -spec.before, r_, what));
    to_ = lanes_.operand(out, spec.axis, span_ / spec.step, 0);
    total_ = lanes_.lines * lanes_.spans;
    const i64 wide =
        lanes_.dense && size <= kWideTileValues / kWideTile ? 2 * kWideTile : kWideTile;
    width_ = min(lanes_.dense || starts_ + size < kShortestSpan ? wide : kRollLanes,
                 round_up(total_, kRollLanes));
    block_ = size <= kHeldRows ? size : divide_up(size, divide_up(size, kHeldRows / 2));
    rows_ =
        size <= kHeldRows
            ? min(round_up(width_ > kRollLanes ? kWideTileValues / wide : kNarrowTileRows, size),
                  span_)
            : block_;
    item_ = pass.of_states ? r_.state_size : size_of(r_.accumulator);
    result_ = pass.to_states ? r_.state_size : size_of(r_.result);
    prefetches_ = mul_sat(a.size(), a.type.size) > nearly_cached_bytes();
    direct_ = !source_ && lanes_.dense && spec.step == 1 && item_ == 8 && result_ == 8 &&
              from_.reads_as(r_.accumulator) && to_.reads_as(r_.result) &&
              (what.cast_to == Kind::raw || same_bits(what.cast_to, r_.accumulator)) &&
              a.strides[spec.axis] % kClashingStride != 0;
  }

  void run() const {
    const i64 tasks = divide_up(total_, width_);
    const ScratchPool pool(
        int(min(tasks, workers_for(mul_sat(mul_sat(lanes_.lines, starts_ + spec_.size), 32)))));
    const Buffer<char> memory(mul_sat(pool.size(), bytes()));
    // Threads work far apart, so that they do not wait for each other's first touch of a page.
    const i64 each = divide_up(tasks, pool.size());
    parallel_for(pool, each * pool.size(), [&](i64 k, int worker) {
      const i64 first = (k % pool.size() * each + k / pool.size()) * width_;
      if (first >= total_) return;
      roll({first, min(width_, total_ - first)}, memory.get() + worker * bytes(), pool[worker]);
    });
  }

 private:
  // A tile of values is followed by its mask.
  i64 tile_bytes() const { return (rows_ + block_) * width_ * item_ + 192; }
  i64 carry_bytes() const { return width_ * r_.state_size; }
  i64 out_bytes() const { return rows_ * width_ * result_ + 192; }
  i64 suffix_bytes() const { return block_ * kRollLanes * r_.state_size; }
  i64 pieces() const { return divide_up(spec_.size, block_); }
  i64 bytes() const {
    return 4 * tile_bytes() + out_bytes() + suffix_bytes() + (pieces() + 1) * carry_bytes();
  }

  // Calls visit(lanes, rows) on those of the rows from `first` to before `end` that lie inside an
  // axis of `length`, whose spans start `span` apart at `origin`. Each call has a run of lanes with
  // the same such rows, and fits a buffer.
  template <class Visit>
  void inside(Columns c, i64 first, i64 end, i64 span, i64 origin, i64 length, Visit visit) const {
    const auto range = [&](i64 lane) {
      const i64 start = origin + lanes_.span(lane) * span;
      return std::pair(clamp(-start, first, end), clamp(length - start, first, end));
    };
    const bool one_span =
        !lanes_.span_last && lanes_.span(c.first) == lanes_.span(c.first + c.count - 1);
    for (i64 j = 0, n; j < c.count; j += n) {
      const auto rows = range(c.first + j);
      for (n = one_span ? c.count : 1; j + n < c.count && range(c.first + j + n) == rows;) ++n;
      const i64 most = kTile / max(6, r_.state_size / 8) / n;  // a word of a state is a column
      for (i64 low = rows.first; low < rows.second; low += most) {
        visit(Columns{c.first + j, n}, Entries{low, min(most, rows.second - low)});
      }
    }
  }

  // A state is several columns of a raw array.
  Columns words(Columns c, const Operand& operand) const {
    const i64 each = operand.width() / total_;
    return {c.first * each, c.count * each};
  }

  // Rows first .. first + n - 1 of these lanes. Places outside the array hold nothing.
  Block stage(Columns c, i64 first, i64 n, char* tile, Scratch& s) const {
    const i64 row = width_ * item_;
    i64 found = 0;
    const auto each = [&](auto visit) {
      inside(c, first, first + n, span_, -spec_.before, length_, visit);
    };
    each([&](Columns part, Entries rows) { found += part.count * rows.count; });
    const bool gaps = found < n * c.count;
    const bool masked = (gaps && !pass_.of_states) || (source_ && source_->has_mask());
    if (gaps || c.count < width_) {
      if (pass_.of_states) r_.clear(tile, n * width_);
      else std::memset(tile, 0, n * row);
      if (masked) std::memset(tile + tile_bytes(), 0, n * row);
    }
    each([&](Columns part, Entries rows) {
      char* to = tile + (rows.first - first) * row + (part.first - c.first) * item_;
      const i64 bytes = part.count * item_;
      const Block read = source_ ? source_->read(rows, part, s)
                                 : Block{from_.read(rows, words(part, from_),
                                                    pass_.of_states ? Kind::raw : r_.accumulator,
                                                    bytes == row ? to : s.values, s,
                                                    pass_.of_states ? Kind::raw : what_.cast_to),
                                         0};
      const auto copy = microkernels->move.copy;
      if (read.data != to) copy(to, row, read.data, bytes, rows.count, bytes);
      if (!masked) return;
      if (read.mask_gap)
        return copy(to + tile_bytes(), row, read.data + read.mask_gap, bytes, rows.count, bytes);
      char* const mask = to + tile_bytes();
      std::memset(mask, kInsideByte, bytes);
      microkernels->move.copy(mask + row, row, mask, 0, rows.count - 1, bytes);
    });
    checkpoint(4 * n * width_);
    return {tile, masked ? tile_bytes() : 0};
  }

  // Finishes the windows that start at rows first .. first + tile.rows - 1, and writes them.
  void finish(RollingTile& tile, Columns c, i64 first, char* results, Scratch& s) const {
    const i64 begin = divide_up(first, spec_.step), end = divide_up(first + tile.rows, spec_.step);
    tile.out = results, tile.out_row = width_ * result_,
    tile.first_output = begin * spec_.step - first;
    r_.roll(tile);
    inside(c, begin, end, span_ / spec_.step, 0, count_, [&](Columns part, Entries rows) {
      const i64 row = width_ * result_, bytes = part.count * result_;
      const char* values = results + (rows.first - begin) * row + (part.first - c.first) * result_;
      if (bytes != row)
        microkernels->move.copy(s.values, bytes, values, row, rows.count, bytes), values = s.values;
      to_.write(rows, words(part, to_), values, pass_.to_states ? Kind::raw : r_.result, s);
    });
  }

  // Lists the memory of these rows and lanes, and returns its bytes.
  static i64 look_ahead(Lookahead& list, const Operand& array, Entries rows, Columns c) {
    const i64 down = array.entries().stride(), across = array.columns().stride(),
              item = array.type().size;
    i64 bytes = 0;
    array.columns().runs(c.first, c.count, [&](i64 done, i64, i64 n) {
      const char* first = array.in_place({rows.first, 1}, {c.first + done, 1});
      if (across == item && n >= kRollLanes) bytes += list.add({first, rows.count, down, n * item});
      else if (down > 0 && down <= 64) bytes += list.add({first, n, across, rows.count * down});
    });
    return bytes;
  }

  // While a tile is scanned, the next one's values and results are asked for.
  void look_ahead(Lookahead& list, Columns c, i64 first) const {
    const i64 next = first + rows_, rows = min(rows_, span_ - next);
    if (rows <= 0 || pass_.of_states || pass_.to_states || !prefetches_) return;
    const i64 bytes = look_ahead(list, from_, {next + spec_.size, rows}, c) +
                      look_ahead(list, to_, {next / spec_.step, divide_up(rows, spec_.step)}, c);
    list.pace = 1 + bytes / (2 * rows_ * divide_up(c.count, kRollLanes));
  }

  // Scans a tile where it lies, if it is whole, dense and of the right types in both arrays.
  bool scan_in_place(RollingTile tile, Columns c, i64 first) const {
    const i64 span = lanes_.span(c.first), start = span * span_ + first;
    if (!direct_ || c.count % kRollLanes || span != lanes_.span(c.first + c.count - 1) ||
        start < spec_.before || start + tile.rows + tile.size > spec_.before + length_)
      return false;
    tile.leading = {from_.in_place({first, 1}, c), 0}, tile.out = to_.in_place({first, 1}, c);
    if (!tile.leading.data || !tile.out) return false;
    tile.lanes = c.count, tile.first_output = 0;
    tile.row = from_.entries().stride(), tile.out_row = to_.entries().stride();
    tile.trailing = {tile.leading.data + tile.size * tile.row, 0};
    r_.roll(tile);
    checkpoint(4 * tile.rows * c.count);
    return true;
  }

  void roll(Columns c, char* memory, Scratch& s) const {
    char *const leading = memory, *const trailing = leading + 2 * tile_bytes(),
                *const results = trailing + 2 * tile_bytes();
    char *const suffixes = results + out_bytes(), *const carries = suffixes + suffix_bytes();
    const i64 size = spec_.size, starts = span_ - spec_.step + 1;
    RollingTile tile{};
    tile.lanes = width_, tile.size = size, tile.step = spec_.step, tile.unit = pass_.unit,
    tile.suffixes = suffixes, tile.row = width_ * item_;
    tile.of_states = pass_.of_states, tile.to_states = pass_.to_states, tile.how = what_.how;
    tile.origin = spec_.skipped * pass_.unit;
    for (i64 first = 0; size <= kHeldRows && first < starts; first += rows_) {
      Lookahead ahead;
      look_ahead(ahead, c, first);
      tile.block = size, tile.rows = min(rows_, starts - first), tile.ahead = &ahead;
      if (scan_in_place(tile, c, first)) continue;
      tile.leading = stage(c, first, tile.rows + size, leading, s);
      tile.trailing = {leading + size * width_ * item_, tile.leading.mask_gap};
      finish(tile, c, first, results, s);
    }
    Lookahead nothing;
    tile.ahead = &nothing;
    // A first pass, backwards, notes the suffix that follows each piece of a long block.
    const auto carry = [&](i64 piece) { return carries + piece * carry_bytes(); };
    for (i64 first = 0; size > kHeldRows && first < starts; first += size) {
      const auto take_piece = [&](i64 k) {
        tile.position = k * block_, tile.block = tile.rows = min(block_, size - tile.position);
        tile.leading = stage(c, first + tile.position, tile.block, leading, s);
        tile.suffix_in = k + 1 < pieces() ? carry(k + 1) : nullptr;
      };
      tile.out = tile.prefix = nullptr;
      for (i64 k = pieces() - 1; k > 0; --k) {
        take_piece(k);
        tile.suffix_out = carry(k);
        r_.roll(tile);
      }
      tile.suffix_out = nullptr, tile.prefix = carry(0);
      r_.clear_carries(tile.prefix, width_);
      for (i64 k = 0; k < pieces() && first + k * block_ < starts; ++k) {
        take_piece(k);
        tile.rows = min(tile.rows, starts - first - tile.position);
        tile.trailing = stage(c, first + size + tile.position, tile.rows, trailing, s);
        finish(tile, c, first + tile.position, results, s);
      }
    }
  }

  const Reducer& r_;
  const Trimmed& spec_;
  const RollingPass& pass_;
  const Reduction& what_;
  LaneMap lanes_;
  i64 length_, count_, starts_;
  i64 span_;   // window starts per lane, a multiple of the step
  i64 total_;  // lanes
  i64 width_;  // lanes per tile
  i64 block_, rows_, item_, result_;
  Operand from_, to_;
  std::optional<Source> source_;  // in place of `from_`, if there is a second array or a mask
  bool direct_, prefetches_;
};

}  // namespace

void roll_by_scans(const Array& out, const Input& in, const Trimmed& spec, const RollingPass& pass,
                   const Reduction& what) {
  std::make_unique<Rolling>(out, in, in.values.array, spec, pass, what)->run();
}

}  // namespace fx
