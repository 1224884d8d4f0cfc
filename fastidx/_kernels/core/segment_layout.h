// How the segment engine sees a call: its entries as one list, and the blocks that it cuts that
// into. Neither depends on the threads.
#pragma once

#include "segments.h"

namespace fx {

// The list of all batches' entries, one segment after another.
class SegmentList {
 public:
  explicit SegmentList(const Segments& segments)
      : s_(segments),
        g_(segments.groups),
        first_(g_.offsets[0]),
        length_(g_.offsets[g_.count] - first_) {}

  i64 segments() const { return s_.batches * g_.count; }
  i64 size() const { return s_.batches * length_; }
  bool uniform() const { return g_.count == 1; }
  i64 longest_possible() const { return length_; }
  bool in_order() const { return !g_.order && (s_.batches == 1 || length_ == s_.entries); }
  Positions positions() const {
    return {max(length_, 1), first_, g_.order, max(s_.axis_length, 1)};
  }
  i64 start(i64 segment) const {
    if (segment < g_.count) return g_.offsets[segment] - first_;
    return segment / g_.count * length_ + g_.offsets[segment % g_.count] - first_;
  }

  // Writes the ends of the segments from `segment` on, counted from its start, while each is at
  // most `longest` long, all are at most `total`, and there are at most `most`. Returns how many.
  i64 take(i64 segment, i64 most, i64 longest, i64 total, i64* ends) const {
    i64 n = 0, end = 0;
    if (g_.count == 1) {
      if (length_ > longest) return 0;
      n = most * length_ <= total ? most : total / length_;
      microkernels->index.ramp(ends, n, length_, length_);
      return n;
    }
    for (i64 k = segment % g_.count; n < most; k = 0) {
      const i64 *const offsets = g_.offsets + k, count = min(most - n, g_.count - k);
      const i64 start = offsets[0] - end;
      i64 i = 0;
      for (; i + 8 < count && offsets[i + 8] - start <= min(total, offsets[i] - start + longest);
           i += 8) {
        for (int j = 0; j < 8; ++j) ends[n + i + j] = offsets[i + j + 1] - start;
      }
      for (; i < count; ++i) {
        end = offsets[i + 1] - start;
        if (offsets[i + 1] - offsets[i] > longest || end > total) return n + i;
        ends[n + i] = end;
      }
      n += count;
    }
    return n;
  }

  Entries entries(i64 at, i64 n, i64* buffer) const {
    if (in_order() || n == 0) return {first_ + at, n};
    return span(at, n, length_, s_.entries, first_, g_.order, buffer);
  }
  Entries slots(i64 segment, i64 n, i64* buffer) const {
    if (!g_.unique) return {segment, n};
    const Entries found = span(segment, n, g_.count, s_.slots, 0, g_.unique, buffer);
    return found[n - 1] - found[0] == n - 1 ? Entries{found[0], n} : found;  // they ascend
  }

 private:
  // Items at .. at + n - 1 of batches that each take `used` items from `first` on, out of `stride`.
  static Entries span(i64 at, i64 n, i64 used, i64 stride, i64 first, const i64* list,
                      i64* buffer) {
    i64 base = at / used * stride, within = at % used;
    if (within + n <= used)
      return list ? Entries{base, n, list + first + within} : Entries{base + first + within, n};
    for (i64 i = 0; i < n; ++i) {
      buffer[i] = base + (list ? list[first + within] : first + within);
      if (++within == used) within = 0, base += stride;
    }
    return {0, n, buffer};
  }

  const Segments& s_;
  const Groups& g_;
  i64 first_, length_;
};

// The sizes of the blocks that microkernels are given. They follow from the layout alone.
struct SegmentBlocking {
  bool runs;                // the rows have one column, so vectors run along the entries
  bool direct;              // rows are read where they lie
  bool factors;             // with a weight each
  bool fills_itself;        // an empty segment's state finishes to the fill, and so needs no flag
  bool transposes = false;  // the results are dense across segments, so many are stored at once
  i64 group = 1;    // narrow rows of a long segment are taken this many at a time, as one row
  i64 chunk;        // entries per state before merging; a segment up to chunk / group is short
  i64 tile, tiles;  // columns at a time
  i64 ahead = 0;
  i64 item;  // of the values that microkernels read

  SegmentBlocking(const SegmentList& list, const Source& source, const Sink& sink) {
    const Reducer& r = sink.reducer;
    fills_itself = !list.uniform() && sink.fills_with_identity();
    const Operand& values = source.values();
    const i64 width = source.width();
    const bool dense = source.direct() && list.in_order() && values.entries().linear() &&
                       values.dense_ahead(0) > 0;
    runs = width == 1;
    factors =
        source.scaling() && values.has_dense_rows() && (width >= kVectorSumRow || values.is_view());
    runs &= !factors;
    item = factors ? values.type().size : source.item();
    direct = factors || (source.direct() && values.has_dense_rows() &&
                         (dense || width >= (r.scales ? kVectorSumRow : kVectorRow)));
    tile = tiles = 1;
    if (runs) {
      chunk =
          tuning.run_chunk *
          (dense && r.long_runs ? (r.seeks ? kLongSeekBytes : kLongRunBytes) / min(item, 8) : 1);
      return;
    }
    if (width < kGroupedRow / min(item, 2) && (dense || !direct) && !r.is_large())
      group = i64(1) << log2_up(divide_up(kGroupedRow, width));
    // Bytes of 3 channels then fill whole vectors, and their sums are merged half as often.
    if (group > 1 && item == 1 && dense && r.long_runs && r.state_size <= 16 && !r.positional)
      group *= 2;
    chunk =
        tuning.row_chunk * group * (r.long_runs && (group > 1 ? dense : direct) ? kLongRows : 1);
    // A merge of the moments of two arrays costs as much as taking in a hundred rows.
    const i64 longer = r.reduce_rows_beside[1] && group == 1 ? kLongRows : 1;
    const i64 staged =
        clamp(kTile / 2 / clamp(list.longest_possible(), 1, longer * tuning.row_chunk),
              kNarrowestStaged / longer, kWidestStaged);
    chunk *= factors && width == 1 ? kSingleValueRows : longer;
    transposes = sink.is_transposed() && list.longest_possible() <= kTransposedLength;
    const i64 longest = transposes ? kTransposedTile : kMaxRowWidth;
    const i64 fitting = kRowStateBytes / r.state_size, unit = r.is_large() || longer > 1 ? 16 : 64;
    const i64 widest = min(min(direct ? kMaxRowWidth : staged, longest), fitting) / unit * unit;
    tiles = divide_up(width, widest);
    tile = tiles == 1 ? width : round_up(divide_up(width, tiles), unit);
    tiles = divide_up(width, tile);
    // Clearing and merging a large state costs as much as taking in dozens of values.
    if (r.is_large()) chunk = max(chunk, min(tuning.run_chunk, min(kListedRows, kTile / tile)));
    if (direct) ahead = rows_ahead(tile * item);
  }
  Columns columns(i64 k, i64 width) const { return {k * tile, min(tile, width - k * tile)}; }
};

}  // namespace fx
