// Scans of lines that are too few and too short to repay the set-up of van_herk.cpp, one at a time.
// A stretch of a line is copied to a buffer with its padding, and one transposition makes a tile of
// kRollLanes spans.
#include <cstring>

#include "../core/stored.h"
#include "../core/threads.h"
#include "strategies.h"

namespace fx {
namespace {

class ShortLines {
 public:
  static bool suit(const Array& out, const Array& a, const Trimmed& spec, const RollingPass& pass,
                   const Reducer& r) {
    if (!r.roll || pass.of_states || pass.to_states || spec.step > kShortSpan) return false;
    const i64 count = out.shape[spec.axis], lines = out.size() / count;
    if (mul_sat(out.size(), spec.step) > tuning.short_lines ||
        count / kWindowsPerLine < lines - 1 ||
        (lines >= kRollLanes && a.strides[spec.axis] != a.type.size))
      return false;
    // The suffixes and the tile must each fit in a staging buffer.
    const i64 row = kRollLanes * max(size_of(r.accumulator), size_of(r.result));
    return mul_sat(spec.size, kRollLanes * r.state_size) <= kTile * kMaxItem &&
           (longest_span(spec) + spec.step + spec.size) * row <= kTile * kMaxItem;
  }

  ShortLines(const Array& out, const Array& a, const Trimmed& spec, const RollingPass& pass,
             const Reduction& what, const Reducer& r)
      : r_(r),
        spec_(spec),
        pass_(pass),
        what_(what),
        from_(by_line(a, spec.axis)),
        to_(by_line(out, spec.axis)),
        length_(a.shape[spec.axis]),
        count_(out.shape[spec.axis]),
        lines_(out.size() / count_),
        stretches_(divide_up(count_ * spec.step, kRollLanes * longest_span(spec))),
        windows_(divide_up(divide_up(count_, stretches_), kRollLanes)) {}

  void run() const {
    const i64 tasks = lines_ * stretches_;
    const ScratchPool pool(int(min(tasks, workers_for(lines_ * count_ * spec_.step * 32))));
    parallel_for(pool, tasks, [&](i64 task, int worker) {
      const i64 line = task / stretches_;
      const i64 first = (task - line * stretches_) * kRollLanes * windows_;
      if (first < count_)
        roll(line, first, min(kRollLanes * windows_, count_ - first), pool[worker]);
    });
  }

 private:
  static i64 longest_span(const Trimmed& spec) {
    return clamp(kSpanSizes * spec.size, kShortSpan, kLongestShortSpan);
  }

  // Places first .. first + n - 1 of a line, with zeros where they are outside it.
  const char* read(i64 line, i64 first, i64 n, char* buffer, Scratch& s) const {
    const i64 item = size_of(r_.accumulator), low = clamp(-first, 0, n),
              high = clamp(length_ - first, low, n);
    std::memset(buffer, 0, low * item), std::memset(buffer + high * item, 0, (n - high) * item);
    for (i64 at = low; at < high; at += kTile) {
      const Columns c{first + at, min(kTile, high - at)};
      char* const to = buffer + at * item;
      const char* values = from_.read({line, 1}, c, r_.accumulator, to, s, what_.cast_to);
      if (c.count == n) return values;
      if (values != to) std::memcpy(to, values, c.count * item);
    }
    return buffer;
  }

  // Windows first .. first + n - 1 of a line.
  void roll(i64 line, i64 first, i64 n, Scratch& s) const {
    const i64 size = spec_.size, step = spec_.step, item = size_of(r_.accumulator),
              result = size_of(r_.result), row = kRollLanes * item;
    const i64 span = windows_ * step, starts = span - step + 1, rows = starts + size;
    const i64 origin = first * step - spec_.before;
    char *const staged = s.weights, *const mask = s.mask, *const results = s.values;
    const char* values = read(line, origin, (kRollLanes - 1) * span + rows, s.values, s);
    microkernels->move.transpose(staged, row, values, span * item, kRollLanes, rows, item);

    // Windows that reach outside the line start before row `head`, or from row `tail` on.
    const auto whole_blocks = [&](i64 k) { return k <= 0 ? 0 : round_up(k, size); };
    const i64 last = (n - 1) * step, overhang = origin + last + size - length_;
    const i64 head = min(whole_blocks(-origin), starts);
    const i64 tail = overhang > 0
                         ? clamp(whole_blocks(last % span - overhang + 2 - size), head, starts)
                         : starts;
    if (head > 0) mark_inside(mask, origin, span, 0, head + size);
    if (tail < starts) mark_inside(mask, origin, span, tail, rows);

    Lookahead nothing;
    RollingTile tile{};
    tile.ahead = &nothing, tile.lanes = kRollLanes, tile.size = tile.block = size, tile.step = step,
    tile.unit = pass_.unit;
    tile.row = row, tile.out_row = kRollLanes * result, tile.suffixes = s.states;
    tile.how = what_.how, tile.origin = spec_.skipped * pass_.unit;
    const auto scan_rows = [&](i64 begin, i64 end, i64 mask_gap) {
      if (begin == end) return;
      const i64 done = step == 1 ? begin : divide_up(begin, step);
      tile.rows = end - begin, tile.first_output = done * step - begin;
      tile.leading = {staged + begin * row, mask_gap};
      tile.trailing = {staged + (begin + size) * row, mask_gap};
      tile.out = results + done * tile.out_row;
      r_.roll(tile);
    };
    const i64 gap = i64(std::uintptr_t(mask) - std::uintptr_t(staged));
    scan_rows(0, head, gap), scan_rows(head, tail, 0), scan_rows(tail, starts, gap);

    const bool fits = n == kRollLanes * windows_ && to_.reads_as(r_.result);
    char* const own = fits ? to_.in_place({line, 1}, {first, n}) : nullptr;
    microkernels->move.transpose(own ? own : staged, windows_ * result, results, tile.out_row,
                                 windows_, kRollLanes, result);
    for (i64 at = 0; !own && at < n; at += kTile)
      to_.write({line, 1}, {first + at, min(kTile, n - at)}, staged + at * result, r_.result, s);
  }

  // Rows begin .. end - 1 of the mask of a tile.
  void mark_inside(char* mask, i64 origin, i64 span, i64 begin, i64 end) const {
    const i64 item = size_of(r_.accumulator), row = kRollLanes * item;
    std::memset(mask + begin * row, kInsideByte, (end - begin) * row);
    for (i64 lane = 0; lane < kRollLanes; ++lane, origin += span) {
      const auto clear = [&](i64 low, i64 high) {
        constexpr char zero[kMaxItem] = {};
        if (low < high)
          microkernels->move.copy(mask + low * row + lane * item, row, zero, 0, high - low, item);
      };
      clear(begin, min(-origin, end)), clear(max(length_ - origin, begin), end);
    }
  }

  const Reducer& r_;
  const Trimmed& spec_;
  const RollingPass& pass_;
  const Reduction& what_;
  const Operand from_, to_;
  const i64 length_, count_, lines_;
  const i64 stretches_;  // per line
  const i64 windows_;    // per lane
};

}  // namespace

bool roll_short_lines(const Array& out, const Array& a, const Trimmed& spec,
                      const RollingPass& pass, const Reduction& what) {
  const Reducer& r = wide_reducer(what);
  if (!ShortLines::suit(out, a, spec, pass, r)) return false;
  ShortLines(out, a, spec, pass, what, r).run();
  return true;
}

}  // namespace fx
