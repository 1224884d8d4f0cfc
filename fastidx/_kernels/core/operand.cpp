#include "operand.h"

#include <cstring>
#include <stdexcept>

#include "threads.h"

namespace fx {

void Operand::describe(const Array& array, const Matrix& matrix, int end) {
  given_ = true, data_ = array.data, type_ = array.type;
  const Shape& shape = matrix.shape;
  for (const int axis : matrix.entries) entries_.push(shape.shape[axis], array.stride(axis, end));
  for (const int axis : matrix.columns) columns_.push(shape.shape[axis], array.stride(axis, end));
  width_ = matrix.columns.size(shape);
  if (type_.kind == Kind::raw) {
    const i64 word = clamp(type_.size & -type_.size, 1, kMaxItem),
              words = type_.size >> log2_up(word);
    columns_.push(words, word);
    width_ *= words, type_.size = word;
  }
  large_ = entries_.span() > tuning.cached_bytes, bins_ = array.bins;
}

void Operand::describe_rows(const Data& data, const Matrix& matrix) {
  row_numbers_ = reinterpret_cast<const i64*>(data.rows.data);
  row_stride_ = data.row_stride, drops_ = data.drops, large_ = true;
  for (const int axis : matrix.entries) {
    row_walk_.push(matrix.shape.shape[axis],
                   data.rows.stride(axis, matrix.shape.ndim) / i64(sizeof(i64)));
  }
}

char* Operand::in_place(Entries e, Columns c) const {
  if (e.list || is_view()) return nullptr;
  if (c.count > 1 && (columns_.stride() != type_.size || columns_.run_ahead(c.first) < c.count))
    return nullptr;
  if (e.count > 1 &&
      (entries_.stride() != c.count * type_.size || entries_.run_ahead(e.first) < e.count)) {
    return nullptr;
  }
  return data_ + entries_.offset(e.first) + columns_.offset(c.first);
}

const i64* Operand::row_numbers(Entries e, i64* buffer) const {
  if (!e.list && row_walk_.stride() == 1 && row_walk_.run_ahead(e.first) >= e.count) {
    return row_numbers_ + row_walk_.offset(e.first);
  }
  if (e.list && row_walk_.linear()) {
    const i64 step = row_walk_.stride(), *const numbers = row_numbers_ + e.first * step;
    for (i64 i = 0; i < e.count; ++i) buffer[i] = numbers[e.list[i] * step];
    return buffer;
  }
  if (e.list) row_walk_.offsets(buffer, e.first, e.list, e.count);
  else row_walk_.offsets(buffer, e.first, e.count);
  for (i64 i = 0; i < e.count; ++i) buffer[i] = row_numbers_[buffer[i]];
  return buffer;
}

Places Operand::locate(Entries e, Scratch& s) const {
  if (!is_view() && e.list && entries_.linear()) {
    return {data_ + e.first * entries_.stride(), e.list, entries_.stride(), e.count};
  }
  if (is_view() && !drops_ && entries_.constant())
    return {data_, row_numbers(e, s.places), row_stride_, e.count};
  const i64* rows = is_view() ? row_numbers(e, s.column_places) : nullptr;
  if (e.list) entries_.offsets(s.places, e.first, e.list, e.count);
  else entries_.offsets(s.places, e.first, e.count);
  // A dropped entry reads row 0, which the front end makes sure exists.
  for (i64 i = 0; rows && i < e.count; ++i) s.places[i] += max(rows[i], 0) * row_stride_;
  return {data_, s.places, 1, e.count};
}

void Operand::prefetch(Entries e) const {
  if (dense_ahead(e.first) < e.count) return;
  const char* first = data_ + entries_.offset(e.first);
  for (i64 at = 0, end = e.count * entries_.stride(); at < end; at += 64) prefetch_line(first + at);
}

void Operand::mark_dropped(Entries e, u8* flags, Scratch& s) const {
  if (!drops_) return;
  const i64* rows = row_numbers(e, s.column_places);
  for (i64 i = 0; i < e.count; ++i) flags[i] |= rows[i] < 0;
}

template <bool Write> void Operand::transfer(Entries e, Columns c, char* dense, Scratch& s) const {
  const MoveMicrokernels& move = microkernels->move;
  const i64 size = type_.size, row = c.count * size;
  const auto strided = [&](char* packed, i64 step, char* own, i64 stride, i64 n, i64 item) {
    if (Write) move.copy(own, stride, packed, step, n, item);
    else move.copy(packed, step, own, stride, n, item);
  };
  const auto listed = [&](char* packed, i64 step, const Places& own, i64 item, bool fetch) {
    if (Write) move.put(own, packed, step, item, fetch);
    else move.take(packed, step, own, item, fetch);
  };
  const bool even = !e.list && !is_view(), one_run = columns_.run_ahead(c.first) >= c.count;
  const i64 start = columns_.offset(c.first);

  if (c.count == 1 || (one_run && columns_.stride() == size)) {  // a row is one item
    if (!Write && !is_view() && entries_.constant())
      return strided(dense, row, data_ + start, 0, e.count, row);
    if (even && (entries_.linear() || entries_.run() >= kShortestRun)) {
      return entries_.runs(e.first, e.count, [&](i64 done, i64 offset, i64 n) {
        strided(dense + done * row, row, data_ + start + offset, entries_.stride(), n, row);
      });
    }
    if (!e.list && is_view() && row_walk_.stride() == 0 && row_walk_.run() % entries_.run() == 0 &&
        entries_.run() >= kRowRun) {  // the entries run along the rows of a view
      return entries_.runs(e.first, e.count, [&](i64 done, i64 offset, i64 n) {
        const i64 number = max(row_numbers_[row_walk_.offset(e.first + done)], 0);
        strided(dense + done * row, row, data_ + start + offset + number * row_stride_,
                entries_.stride(), n, row);
      });
    }
    Places rows = locate(e, s);
    rows.base += start;
    return listed(dense, row, rows, row, large_);
  }
  if (even && one_run && entries_.stride() == size && entries_.run_ahead(e.first) >= e.count) {
    char* corner = data_ + start + entries_.offset(e.first);
    if (Write) return move.transpose(corner, columns_.stride(), dense, row, e.count, c.count, size);
    return move.transpose(dense, row, corner, columns_.stride(), c.count, e.count, size);
  }

  const Places rows = locate(e, s);
  const bool along_rows = is_view() || std::abs(columns_.stride()) <= std::abs(entries_.stride());
  const bool by_row =
      c.count >= e.count * (along_rows ? 1 : kRowRun) || (along_rows && c.count >= kRowRun);
  const bool by_runs = by_row && (one_run || columns_.run() >= kShortestRun);
  if (!by_runs) columns_.offsets(s.column_places, c.first, c.count);
  for (i64 i = 0; by_row && i < e.count; ++i) {
    char *packed = dense + i * row, *own = rows.base + rows.offsets[i] * rows.scale;
    if (by_runs) {
      columns_.runs(c.first, c.count, [&](i64 done, i64 offset, i64 n) {
        strided(packed + done * size, size, own + offset, columns_.stride(), n, size);
      });
    } else {
      listed(packed, size, {own, s.column_places, 1, c.count}, size, false);
    }
  }
  for (i64 j = 0; !by_row && j < c.count; ++j) {
    listed(dense + j * size, row,
           {rows.base + s.column_places[j], rows.offsets, rows.scale, e.count}, size, false);
  }
}

void Operand::read_raw(Entries e, Columns c, char* to, Scratch& s) const {
  transfer<false>(e, c, to, s);
}

void Operand::write_raw(Entries e, Columns c, const char* from, Scratch& s) const {
  transfer<true>(e, c, const_cast<char*>(from), s);
}

void swap_bytes(char* data, i64 n, const Type& type) {
  const int parts = has_two_parts(type.kind) ? 2 : 1;
  microkernels->move.swap(data, n * parts, type.size / parts);
}

const char* cast(const char* values, Kind from, Kind to, i64 n, char* buffer) {
  if (same_bits(from, to)) return values;
  const Cast convert =
      from == Kind::raw || to == Kind::raw ? nullptr : microkernels->value.find_cast(to, from);
  if (!convert) throw std::logic_error("fastidx has no conversion between these types");
  convert(buffer, values, n);
  return buffer;
}

const char* Operand::read(Entries e, Columns c, Kind kind, char* buffer, Scratch& s,
                          Kind cast_to) const {
  const i64 n = e.count * c.count;
  if (cast_to == Kind::raw) cast_to = type_.kind;
  const bool first_cast = !same_bits(type_.kind, cast_to), second_cast = !same_bits(cast_to, kind);
  const char* values = type_.swapped ? nullptr : in_place(e, c);
  // A conversion is over too soon for the processor to find the stream, and the next block is
  // likely to be wanted.
  if (values && (first_cast || second_cast) && large_ && c.count == width_ &&
      n * type_.size <= kPrefetchedBlock)
    prefetch({e.first + e.count, e.count});
  if (!values) {
    char* raw = first_cast || second_cast ? s.raw : buffer;
    read_raw(e, c, raw, s);
    if (type_.swapped) swap_bytes(raw, n, type_);
    values = raw;
  }
  return cast(cast(values, type_.kind, cast_to, n, second_cast ? s.converted : buffer), cast_to,
              kind, n, buffer);
}

const char* Operand::encode(const char* values, Kind kind, i64 n, char* buffer) const {
  values = cast(values, kind, type_.kind, n, buffer);
  if (!type_.swapped) return values;
  if (values != buffer) std::memcpy(buffer, values, n * type_.size);
  swap_bytes(buffer, n, type_);
  return buffer;
}

void Operand::write(Entries e, Columns c, const char* values, Kind kind, Scratch& s) const {
  char* own = in_place(e, c);
  values = encode(values, kind, e.count * c.count, own ? own : s.raw);
  if (values != own) write_raw(e, c, values, s);
}

void copy_rows(const Operand& to, Entries there, const Operand& from, Entries here, Columns all,
               Scratch& s) {
  const bool unchanged = to.reads_as(from.kind()) && !from.type().swapped;
  // Square tiles suit an array whose rows are not dense.
  const bool dense = to.has_dense_rows() && from.has_dense_rows();
  const i64 width = min(all.count, dense ? kTile : max(kStridedTile, kTile / max(here.count, 1)));
  if (width == 0) return;
  const i64 height = kTile / width;
  for (i64 j = 0; j < all.count; j += width) {
    const Columns c{all.first + j, min(width, all.count - j)};
    for (i64 i = 0; i < here.count; i += height) {
      const i64 n = min(height, here.count - i);
      const Entries source = here.slice(i, n), target = there.slice(i, n);
      if (char* own = unchanged ? to.in_place(target, c) : nullptr)
        from.read_raw(source, c, own, s);
      else to.write(target, c, from.read(source, c, from.kind(), s.values, s), from.kind(), s);
      checkpoint(n * c.count);
    }
  }
}

}  // namespace fx
