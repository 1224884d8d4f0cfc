// Rolling windows along one axis. Vectors run across lanes: separate lines of the array, or, since
// the axis is cut into spans, separate stretches of one long line.
#include <cstring>
#include <stdexcept>

#include "core/stored.h"
#include "core/threads.h"
#include "kernels.h"

namespace fx {
namespace {

// The longest block whose suffixes are all held at once; longer ones are scanned in pieces.
constexpr i64 kHeldRows = 512;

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
    span_last = !dense && lines < 4 * kRollLanes;
  }
  i64 span(i64 lane) const { return span_last ? lane % spans : lane / lines; }

  Operand operand(const Array& a, int axis, i64 length, i64 origin) const {
    Array view;
    view.given = true, view.type = a.type;
    view.data = reinterpret_cast<char*>(std::uintptr_t(a.data) + origin * a.strides[axis]);
    const auto push = [&](i64 n, i64 stride) {
      view.shape[view.ndim] = n, view.strides[view.ndim++] = stride;
    };
    push(i64(1) << 62, a.strides[axis]);  // callers clip rows to the array themselves
    if (!span_last) push(spans, length * a.strides[axis]);
    for (const int d : others) push(a.shape[d], a.strides[d]);
    if (span_last) push(spans, length * a.strides[axis]);
    Matrix matrix(view);
    matrix.entries.push(0), matrix.columns.push_range(1, view.ndim);
    return Operand(view, matrix);
  }
};

class Rolling {
 public:
  Rolling(const Array& out, const Array& a, const Slide& slide, const RollingPass& pass,
          const Reduction& what)
      : r_(wide_reducer(what)),
        slide_(slide),
        pass_(pass),
        what_(what),
        lanes_(a, slide.axis),
        length_(a.shape[slide.axis]),
        count_(out.shape[slide.axis]),
        starts_((count_ - 1) * slide.step + 1) {
    if (!r_.roll) throw std::logic_error("fastidx has no rolling kernel for this op");
    // Enough spans to share among many threads, but each long enough to repay its overlap.
    const i64 size = slide.size,
              wanted = max(times(starts_, lanes_.lines) / (lanes_.dense ? 4096 : 1024), 64);
    span_ = min(round_up(max(wanted, size <= kHeldRows / 8 ? 4 * size : 1), size),
                starts_ + slide.step - 1);
    span_ = max(span_ / slide.step, 1) * slide.step;
    lanes_.spans = divide_up(starts_, span_);
    from_ = lanes_.operand(a, slide.axis, span_, -slide.before);
    to_ = lanes_.operand(out, slide.axis, span_ / slide.step, 0);
    total_ = lanes_.lines * lanes_.spans;
    width_ =
        min(lanes_.dense || starts_ + size < 64 ? 64 : kRollLanes, round_up(total_, kRollLanes));
    block_ = size <= kHeldRows ? size : divide_up(size, divide_up(size, kHeldRows / 2));
    rows_ =
        size <= kHeldRows ? min(round_up(width_ > kRollLanes ? 128 : 256, size), span_) : block_;
    item_ = pass.of_states ? r_.state_size : size_of(r_.accumulator);
    result_ = pass.to_states ? r_.state_size : size_of(r_.result);
    // Rows a large power of two apart would push each other out of the cache.
    direct_ = lanes_.dense && slide.step == 1 && item_ == 8 && result_ == 8 &&
              from_.reads_as(r_.accumulator) && to_.reads_as(r_.result) &&
              (what.via == Kind::raw || same_bits(what.via, r_.accumulator)) &&
              a.strides[slide.axis] % 2048 != 0;
  }

  void run() const {
    const i64 tasks = divide_up(total_, width_);
    const Team team(
        int(min(tasks, workers_for(times(times(lanes_.lines, starts_ + slide_.size), 32)))));
    const Buffer<char> memory(times(team.size(), bytes()));
    // Threads work far apart, so that they do not wait for each other's first touch of a page.
    const i64 each = divide_up(tasks, team.size());
    parallel_for(team, each * team.size(), [&](i64 k, int worker) {
      const i64 first = (k % team.size() * each + k / team.size()) * width_;
      if (first >= total_) return;
      roll({first, min(width_, total_ - first)}, memory.get() + worker * bytes(), team[worker]);
    });
  }

 private:
  // A tile of values is followed by its mask.
  i64 tile_bytes() const { return (rows_ + block_) * width_ * item_ + 192; }
  i64 carry_bytes() const { return width_ * r_.state_size; }
  i64 out_bytes() const { return rows_ * width_ * result_ + 192; }
  i64 suffix_bytes() const { return block_ * kRollLanes * r_.state_size; }
  i64 pieces() const { return divide_up(slide_.size, block_); }
  i64 bytes() const {
    return 4 * tile_bytes() + out_bytes() + suffix_bytes() + (pieces() + 1) * carry_bytes();
  }

  // Calls visit(lanes, low, high) for each run of lanes that has the same rows, of first .. end -
  // 1, inside an axis of `length` whose spans start `span` apart at `origin`; in pieces that fit a
  // buffer.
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
      const i64 most = kTile / 6 / n;  // a state has up to six words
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
      inside(c, first, first + n, span_, -slide_.before, length_, visit);
    };
    each([&](Columns part, Entries rows) { found += part.count * rows.count; });
    const bool gaps = found < n * c.count, masked = gaps && !pass_.of_states;
    if (gaps || c.count < width_) {
      if (pass_.of_states) r_.clear(tile, n * width_);
      else std::memset(tile, 0, n * row);
      if (masked) std::memset(tile + tile_bytes(), 0, n * row);
    }
    each([&](Columns part, Entries rows) {
      char* to = tile + (rows.first - first) * row + (part.first - c.first) * item_;
      const i64 bytes = part.count * item_;
      const char* values =
          from_.read(rows, words(part, from_), pass_.of_states ? Kind::raw : r_.accumulator,
                     bytes == row ? to : s.values, s, pass_.of_states ? Kind::raw : what_.via);
      if (values != to) leaves->move.copy(to, row, values, bytes, rows.count, bytes);
      for (i64 i = 0; masked && i < rows.count; ++i)
        std::memset(to + tile_bytes() + i * row, 0x3f, bytes);
    });
    checkpoint(4 * n * width_);
    return {tile, masked ? tile_bytes() : 0};
  }

  // Finishes the windows that start at rows first .. first + scan.rows - 1, and writes them.
  void finish(Scan& scan, Columns c, i64 first, char* results, Scratch& s) const {
    const i64 begin = divide_up(first, slide_.step),
              end = divide_up(first + scan.rows, slide_.step);
    scan.out = results, scan.out_row = width_ * result_,
    scan.first_output = begin * slide_.step - first;
    r_.roll(scan);
    inside(c, begin, end, span_ / slide_.step, 0, count_, [&](Columns part, Entries rows) {
      const i64 row = width_ * result_, bytes = part.count * result_;
      const char* values = results + (rows.first - begin) * row + (part.first - c.first) * result_;
      if (bytes != row)
        leaves->move.copy(s.values, bytes, values, row, rows.count, bytes), values = s.values;
      to_.write(rows, words(part, to_), values, pass_.to_states ? Kind::raw : r_.result, s);
    });
  }

  // Scans a tile where it lies, if it is whole, dense and of the right types in both arrays.
  bool scan_in_place(Scan scan, Columns c, i64 first) const {
    const i64 span = lanes_.span(c.first), start = span * span_ + first;
    if (!direct_ || c.count % kRollLanes || span != lanes_.span(c.first + c.count - 1) ||
        start < slide_.before || start + scan.rows + scan.size > slide_.before + length_)
      return false;
    scan.leading = {from_.in_place({first, 1}, c), 0}, scan.out = to_.in_place({first, 1}, c);
    if (!scan.leading.data || !scan.out) return false;
    scan.in_place = true, scan.lanes = c.count, scan.first_output = 0;
    scan.row = from_.entries().stride(), scan.out_row = to_.entries().stride();
    scan.trailing = {scan.leading.data + scan.size * scan.row, 0};
    r_.roll(scan);
    checkpoint(4 * scan.rows * c.count);
    return true;
  }

  void roll(Columns c, char* memory, Scratch& s) const {
    char *const leading = memory, *const trailing = leading + 2 * tile_bytes(),
                *const results = trailing + 2 * tile_bytes();
    char *const suffixes = results + out_bytes(), *const carries = suffixes + suffix_bytes();
    const i64 size = slide_.size, starts = span_ - slide_.step + 1;
    Scan scan{};
    scan.lanes = width_, scan.size = size, scan.step = slide_.step, scan.unit = pass_.unit,
    scan.suffixes = suffixes, scan.row = width_ * item_;
    scan.of_states = pass_.of_states, scan.to_states = pass_.to_states, scan.how = what_.how,
    scan.min_count = pass_.min_count;
    for (i64 first = 0; size <= kHeldRows && first < starts; first += rows_) {
      scan.block = size, scan.rows = min(rows_, starts - first);
      if (scan_in_place(scan, c, first)) continue;
      scan.leading = stage(c, first, scan.rows + size, leading, s);
      scan.trailing = {leading + size * width_ * item_, scan.leading.mask_gap};
      finish(scan, c, first, results, s);
    }
    // A first pass, backwards, notes the suffix that follows each piece of a long block.
    const auto carry = [&](i64 piece) { return carries + piece * carry_bytes(); };
    for (i64 first = 0; size > kHeldRows && first < starts; first += size) {
      const auto take_piece = [&](i64 k) {
        scan.position = k * block_, scan.block = scan.rows = min(block_, size - scan.position);
        scan.leading = stage(c, first + scan.position, scan.block, leading, s);
        scan.suffix_in = k + 1 < pieces() ? carry(k + 1) : nullptr;
      };
      scan.out = scan.prefix = nullptr;
      for (i64 k = pieces() - 1; k > 0; --k) {
        take_piece(k);
        scan.suffix_out = carry(k);
        r_.roll(scan);
      }
      scan.suffix_out = nullptr, scan.prefix = carry(0);
      r_.clear_carries(scan.prefix, width_);
      for (i64 k = 0; k < pieces() && first + k * block_ < starts; ++k) {
        take_piece(k);
        scan.rows = min(scan.rows, starts - first - scan.position);
        scan.trailing = stage(c, first + size + scan.position, scan.rows, trailing, s);
        finish(scan, c, first + scan.position, results, s);
      }
    }
  }

  const Reducer& r_;
  const Slide& slide_;
  const RollingPass& pass_;
  const Reduction& what_;
  LaneMap lanes_;
  i64 length_, count_, starts_;
  i64 span_;   // window starts per lane, a multiple of the step
  i64 total_;  // lanes
  i64 width_;  // lanes per tile
  i64 block_, rows_, item_, result_;
  Operand from_, to_;
  bool direct_;
};

}  // namespace

i64 state_size(const Reduction& what) { return wide_reducer(what).state_size; }

void roll(const Array& out, const Array& a, const Slide& slide, const RollingPass& pass,
          const Reduction& what) {
  if (out.size() > 0) Rolling(out, a, slide, pass, what).run();
}

}  // namespace fx
