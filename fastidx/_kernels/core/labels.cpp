#include "labels.h"

#include "bins.h"

namespace fx {
namespace {

int index_end(const Indexing& ix) { return ix.along ? ix.shape.ndim : ix.axis + ix.entry_dims; }

// The least stride, other than 0, of the axes first .. end - 1 of a space of `ndim` axes.
i64 least_stride(const Array& array, int first, int end, int ndim) {
  i64 least = 0;
  for (int axis = first; axis < end; ++axis) {
    const i64 stride = std::abs(array.stride(axis, ndim));
    if (stride && (!least || stride < least)) least = stride;
  }
  return least;
}

}  // namespace

IndexLayout::IndexLayout(const Array& array, const Indexing& ix, const Data& values, bool either,
                         const Data* weights)
    : work(ix.shape), table(array) {
  const int ndim = ix.shape.ndim, after = ix.axis + ix.entry_dims;
  const auto in_table = [&](int axis) {
    return axis < ix.axis ? axis : axis - ix.entry_dims + ix.axes;
  };
  const i64 per_entry =
      max(least_stride(values.array, ix.axis, after, ndim), std::abs(values.row_stride));
  const i64 per_slot = least_stride(array, ix.axis, ix.axis + ix.axes, array.ndim);
  // With one entry, all other axes become columns: setting up a batch for each item would cost far
  // more than moving it.
  const bool single = !ix.along && std::all_of(ix.shape.shape + ix.axis, ix.shape.shape + after,
                                               [](i64 n) { return n == 1; });
  Axes inner;
  for (int axis = 0; axis < ndim; ++axis) {
    if ((axis >= ix.axis && axis < after) || ix.shape.shape[axis] == 1) continue;
    const i64 in_values = std::abs(values.array.stride(axis, ndim)),
              own = std::abs(array.strides[in_table(axis)]);
    const bool by_values = in_values < per_entry,
               by_array = per_slot ? own < per_slot : axis >= after;
    const bool inside =
        single || (!in_values || !per_entry ? by_array : by_values || (either && by_array));
    const bool varies = (ix.along && ix.index->stride(axis, ndim)) ||
                        values.rows.stride(axis, ndim) ||
                        (weights && weights->rows.stride(axis, ndim));
    (!inside ? work.entries : varies ? inner : work.columns).push(axis);
    shared &= inside || !varies;
  }
  // Arg ops count positions in the entry axes alone, so only `along` may have axes inside them.
  if (!ix.along && inner.count) work.entries.push(inner), inner.count = 0, shared = false;
  batch_dims = work.entries.count;
  batches = work.entries.size(ix.shape);
  for (const int axis : work.entries) table.entries.push(in_table(axis));
  work.entries.push_range(ix.axis, after), table.entries.push_range(ix.axis, ix.axis + ix.axes);
  for (const int axis : inner) work.entries.push(axis), table.entries.push(in_table(axis));
  for (const int axis : work.columns) table.columns.push(in_table(axis));
  for (int k = batch_dims; k < work.entries.count; ++k)
    entries *= ix.shape.shape[work.entries.at[k]];
  for (int k = batch_dims; k < table.entries.count; ++k) slots *= array.shape[table.entries.at[k]];
}

Labels::Labels(const Array& array, const Indexing& ix, const IndexLayout& layout,
               const Source* source)
    : bounds_(ix.bounds), source_(source && source->drops() ? source : nullptr) {
  if (layout.shared && layout.batches > 1 && !source_)
    period_ = layout.entries, batch_slots_ = layout.slots;
  Matrix matrix(ix.shape);
  matrix.entries.push(layout.work.entries);
  // Slots count through the batch axes, the indexed axes and the inner axes, in that order.
  const int inner_from = layout.batch_dims + ix.entry_dims;
  i64 strides[kMaxDims], stride = 1;
  for (int k = matrix.entries.count - 1; k >= inner_from; --k) {
    strides[k] = stride, stride *= ix.shape.shape[matrix.entries.at[k]];
  }
  rest_.reserve(ix.terms - 1);
  for (int k = ix.terms - 1; k >= 0; --k) {
    const i64 extent = ix.extent(array, k);
    Term& term = first_ ? rest_.emplace_back(ix.index[k], matrix, index_end(ix), extent)
                        : first_.emplace(ix.index[k], matrix, index_end(ix), extent);
    term.factor = stride, stride *= extent;
  }
  for (int k = inner_from - 1; k >= 0; --k) {
    strides[k] = k < layout.batch_dims ? stride : 0;
    if (k < layout.batch_dims) stride *= ix.shape.shape[matrix.entries.at[k]];
  }
  for (int k = 0; k < matrix.entries.count; ++k)
    own_.push(ix.shape.shape[matrix.entries.at[k]], strides[k]);
}

Labels::Labels(const Array& index, i64 extent, Bounds bounds) : bounds_(bounds) {
  first_.emplace(index, Flat(index), index.ndim, extent);
  own_.push(index.size(), 0);
}

bool decode_index(const Operand& index, Entries e, Columns c, i64 extent, Bounds bounds, i64* to,
                  Scratch& s) {
  const IndexMicrokernels& loops = microkernels->index;
  const bool narrow = index.kind() == Kind::int32;
  const i64 n = e.count * c.count;
  if (const Bins* bins = index.bins()) {
    if (bins->count() > extent) throw BadIndex{};
    return bins->find(to, index.read(e, c, bins->kind(), s.converted, s), n);
  }
  const char* values = index.read(e, c, narrow ? Kind::int32 : Kind::int64,
                                  narrow ? s.converted : reinterpret_cast<char*>(to), s);
  if ((narrow ? loops.check32 : loops.check64)(to, values, n, extent)) return false;
  if (!loops.confine(to, n, extent, bounds, index.kind() == Kind::uint64)) throw BadIndex{};
  return bounds == Bounds::drop;
}

Labels::Slots Labels::decode(i64 first, i64 n, i64* buffer, Scratch& s) const {
  const IndexMicrokernels& index = microkernels->index;
  bool drops = decode_term(*first_, first, n, buffer, s);
  i64 scale = first_->factor, base = 0;
  for (const Term& term : rest_) {
    drops |= decode_term(term, first, n, s.part, s);
    index.combine(buffer, scale, s.part, term.factor, n, drops);
    scale = 1;
  }
  if (scale == 1 && own_.stride() == 0 && own_.run_ahead(first) >= n) {
    base = own_.offset(first);
  } else {
    own_.offsets(s.part, first, n);
    index.combine(buffer, scale, s.part, 1, n, drops);
  }
  if (source_) {
    const u8* dropped = source_->dropped({first, n}, s);
    for (i64 i = 0; i < n; ++i) buffer[i] = dropped[i] ? kDropped : buffer[i];
  }
  return {{base, n, buffer}, drops || source_};
}

Labels::DirectIndex Labels::direct_index(i64 first, i64 n, Scratch& s) const {
  const Operand& index = first_->index;
  const Kind kind = index.type().size == 8 ? Kind::int64 : Kind::int32;
  const bool widens = index.type().size < 4;
  const bool short_batches = !own_.linear() && own_.run() < min(kLongBatch, tuning.block);
  if (!is_direct() || short_batches || !(widens || index.reads_as(kind))) return {};
  n = min(min(n, own_.run_ahead(first)), widens ? kTile : index.dense_ahead(first));
  if (n < max(min(kShortestRun, tuning.block / 2), 1)) return {};
  const char* slots =
      index.read({first, n}, kOneColumn, kind, reinterpret_cast<char*>(s.narrow_slots), s);
  return {n, own_.offset(first), first_->extent, slots, kind};
}

Labels::DirectIndex Labels::direct_batches(const IndexLayout& layout) const {
  const Operand& index = first_->index;
  const i64 all = (layout.shared ? 1 : layout.batches) * layout.entries;
  if (!is_direct() || !is_integer(index.kind()) || index.type().swapped ||
      index.dense_ahead(0) < all || first_->extent != layout.slots)
    return {};
  return {all, 0, first_->extent, index.in_place({0, all}, kOneColumn), index.kind()};
}

Entries Labels::list_dropped(i64 first, Entries slots, Scratch& s) {
  i64 count = 0;
  for (i64 i = 0; i < slots.count; ++i) {
    s.list[count] = i;
    count += slots.list[i] == kDropped;
  }
  return {first, count, s.list};
}

Entries Labels::keep_present(i64 first, Entries& slots, Scratch& s) {
  i64 kept = 0;
  for (i64 i = 0; i < slots.count; ++i) {
    const i64 slot = s.slots[i];
    s.slots[kept] = slot, s.entries[kept] = i;
    kept += slot != kDropped;
  }
  slots.count = kept;
  return {first, kept, s.entries};
}

void Labels::validate(const Array& array, const Indexing& ix, const Workers& workers) {
  for (int k = 0; ix.bounds != Bounds::drop && k < ix.terms; ++k) {
    const i64 extent = ix.extent(array, k);
    if (extent > 0 && (ix.bounds == Bounds::wrap || ix.bounds == Bounds::clip)) continue;
    const Array& index = ix.index[k];
    Axes axes;  // in the order of memory, and without those that are only broadcast
    for (int d = 0; d < index.ndim; ++d) {
      if (index.strides[d] != 0 || index.shape[d] == 0) axes.push(d);
    }
    axes.sort([&](int d) { return std::abs(index.strides[d]); });
    Array distinct;
    distinct.given = true, distinct.data = index.data, distinct.type = index.type;
    for (const int d : axes)
      distinct.shape[distinct.ndim] = index.shape[d],
      distinct.strides[distinct.ndim++] = index.strides[d];
    const Labels labels(distinct, extent, ix.bounds);
    parallel_ranges(workers.for_bytes(mul_sat(distinct.size(), 8)), distinct.size(),
                    [&](i64 begin, i64 end, Scratch& s) {
                      labels.blocks(begin, end, tuning.block, s, [](i64, const Slots&) {});
                    });
  }
}

}  // namespace fx
