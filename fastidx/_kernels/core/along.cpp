#include "along.h"

namespace fx {
namespace {

Matrix matrix_for(const Array& table, const Indexing& ix, const Array& values) {
  const int ndim = ix.shape.ndim;
  const auto gap = [=](const Array& a, int axis) { return std::abs(a.stride(axis, ndim)); };
  Matrix matrix(ix.shape);
  for (int axis = 0; axis < ndim; ++axis) {
    if (axis == ix.axis || ix.shape.shape[axis] == 1) continue;
    const auto inside = [&](const Array& a) {
      return gap(a, axis) && gap(a, axis) < gap(a, ix.axis);
    };
    (inside(table) || inside(*ix.index) || inside(values) ? matrix.columns : matrix.entries)
        .push(axis);
  }
  // The axes follow the index's layout where it has one, since it usually has the most bytes.
  const auto order = [&](int axis) { return gap(gap(*ix.index, axis) ? *ix.index : table, axis); };
  matrix.entries.sort(order), matrix.columns.sort(order);
  matrix.entries.push(ix.axis);
  return matrix;
}

}  // namespace

bool AlongTiles::suit(const Array& table, const Indexing& ix, const IndexLayout& layout,
                      const Data& values) {
  const i64 size = table.type.size;
  const bool several_lines = !layout.shared || layout.work.entries.count > layout.batch_dims + 1;
  return ix.along && several_lines && layout.work.columns.count == 0 && !values.rows.given &&
         ix.bounds != Bounds::drop && size <= kMaxItem && (size & (size - 1)) == 0;
}

AlongTiles::AlongTiles(const Array& table, const Indexing& ix, const Array& values)
    : matrix_(matrix_for(table, ix, values)),
      index_(*ix.index, matrix_),
      values_(values, matrix_),
      table_(table, matrix_),
      data_(table.data),
      bounds_(ix.bounds),
      length_(ix.shape.shape[ix.axis]),
      extent_(table.shape[ix.axis]),
      stride_(table.stride(ix.axis, table.ndim)),
      batches_(matrix_.entries.size(ix.shape) / length_) {
  for (const int axis : matrix_.entries) {
    if (axis != ix.axis) batch_walk_.push(ix.shape.shape[axis], table.stride(axis, table.ndim));
  }
  const i64 line = mul_sat(max(extent_, 1), table.type.size);
  width_ = min(strip_width(line), table_.width());
  strips_ = divide_up(table_.width(), width_);
  prefetches_ = mul_sat(table.size(), table.type.size) > nearly_cached_bytes() &&
                mul_sat(line, width_) > kUnfetchedBytes;
}

// A strip of the table should stay in cache, unless that makes it too narrow to be read well. A
// tile that must be transposed needs several rows too.
i64 AlongTiles::strip_width(i64 line_bytes) const {
  const i64 cached = nearly_cached_bytes() / line_bytes / kNarrowestStrip * kNarrowestStrip;
  if (transposes())
    return clamp(tile() / min(length_, kStridedTile), 1, max(cached, kNarrowestStrip));
  if (mul_sat(line_bytes, kAmpleRow) > resident_bytes()) return tuning.block;
  return min(max(cached, kAmpleRow), tuning.block);
}

// Where the line of each element of a tile starts in the table, from the first batch's offset on.
void AlongTiles::list_lines(i64* offsets, i64 batch, i64 count, i64 rows, Columns c,
                            Scratch& s) const {
  table_.columns().offsets(s.column_places, c.first, c.count);
  batch_walk_.offsets(s.places, batch, count);
  for (i64 k = 0; k < count; ++k) {
    const i64 start = s.places[k] - s.places[0];
    for (i64 r = 0; r < rows; ++r, offsets += c.count) {
      for (i64 j = 0; j < c.count; ++j) offsets[j] = start + s.column_places[j];
    }
  }
}

// Calls visit(entries, columns, their places in the table, scratch). A tile is a piece of one
// batch, or several whole ones.
template <class Visit>
void AlongTiles::for_each_tile(const Workers& workers, bool whole_lines, Visit visit) const {
  const i64 height = max(tile() / width_, 1), unit = whole_lines || length_ <= height ? length_ : 1;
  const i64 units = batches_ * length_ / unit;
  const i64 parts = clamp(divide_up(workers.tasks(mul_sat(units, strips_)), strips_), 1, units);
  parallel_for(workers, strips_ * parts, [&](i64 task, int worker) {
    Scratch& s = workers[worker];
    const i64 first = task / parts * width_, end = share(units, task % parts + 1, parts) * unit;
    const Columns c{first, min(width_, table_.width() - first)};
    i64 *const lines = s.list, listed = 0;  // rows of `lines` that serve for the next tile too
    for (i64 at = share(units, task % parts, parts) * unit, n; at < end; at += n) {
      const i64 batch = at / length_;
      const i64 count = length_ <= height ? min(height, end - at) / length_ : 1;
      n = length_ <= height ? count * length_
                            : min(min(height, end - at), (batch + 1) * length_ - at);
      const bool even = batch_walk_.run_ahead(batch) >= count;
      if (!even || listed < n)
        list_lines(lines, batch, count, n / count, c, s), listed = even ? n : 0;
      decode_index(index_, {at, n}, c, extent_, bounds_, s.slots, s);
      microkernels->index.combine(s.slots, stride_, lines, 1, n * c.count, false);
      visit(Entries{at, n}, c, Places{data_ + batch_walk_.offset(batch), s.slots, 1, n * c.count},
            s);
      checkpoint(n * c.count);
    }
  });
}

void AlongTiles::gather(const Workers& workers) const {
  const Type& type = table_.type();
  const bool unchanged = values_.reads_as(type.kind) && !type.swapped;
  for_each_tile(workers, false, [&](Entries entries, Columns c, const Places& items, Scratch& s) {
    char* const own = unchanged ? values_.in_place(entries, c) : nullptr;
    microkernels->move.take(own ? own : s.values, type.size, items, type.size, prefetches_);
    if (type.swapped) swap_bytes(s.values, items.count, type);
    if (!own) values_.write(entries, c, s.values, type.kind, s);
  });
}

void AlongTiles::assign(const Workers& workers) const {
  const Kind kind = values_.kind();
  const i64 size = table_.type().size;
  for_each_tile(workers, true, [&](Entries entries, Columns c, const Places& items, Scratch& s) {
    const char* values =
        table_.encode(values_.read(entries, c, kind, s.values, s), kind, items.count, s.mask);
    microkernels->move.put(items, values, size, size, prefetches_);
  });
}

}  // namespace fx
