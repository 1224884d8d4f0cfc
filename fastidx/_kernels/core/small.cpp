// Small calls on dense arrays go to the microkernels alone, with their buffers on the stack.
// Setting up operands and strategies would cost several times as much as the work.
#include <cstring>

#include "source.h"
#include "threads.h"

namespace fx {
namespace {

bool is_dense(const Array& a) {
  i64 stride = a.type.size;
  for (int d = a.ndim - 1; d >= 0; stride *= a.shape[d--]) {
    if (a.shape[d] != 1 && a.strides[d] != stride) return false;
  }
  return !a.type.swapped;
}

// Copies a dense index of 32 or 64 bits, and returns whether it is one and all of it is in range.
bool copy_in_range(i64* to, const Array& index, i64 entries, i64 extent) {
  const bool is_long = index.type.kind == Kind::int64;
  if ((!is_long && index.type.kind != Kind::int32) || index.size() != entries || !is_dense(index) ||
      index.bins)
    return false;
  const IndexMicrokernels& loops = microkernels->index;
  return (is_long ? loops.check64 : loops.check32)(to, index.data, entries, extent);
}

// A call whose index picks whole rows, as a count of entries and of slots.
struct Rows {
  i64 entries = 1, slots = 1, width = 1;

  Rows(const Array& table, const Indexing& ix) {
    for (int d = 0; d < ix.entry_dims; ++d) entries = mul_sat(entries, ix.shape.shape[d]);
    for (int d = 0; d < table.ndim; ++d) {
      i64& count = d < ix.axes ? slots : width;
      count = mul_sat(count, table.shape[d]);
    }
  }

  // Lists each entry's slot. Returns whether the call is small and no entry needs a bounds mode.
  bool list(i64* to, const Array& table, const Indexing& ix) const {
    if (ix.axis != 0 || ix.along || !ix.index || entries == 0 || width == 0 ||
        entries > min(tuning.small_entries, kSmallEntries) || !is_dense(table))
      return false;
    for (int term = 0; term < ix.terms; ++term) {
      i64 part[kSmallEntries];
      const i64 extent = ix.extent(table, term);
      if (!copy_in_range(term ? part : to, ix.index[term], entries, extent)) return false;
      if (term) microkernels->index.combine(to, extent, part, 1, entries, false);
    }
    return true;
  }
};

}  // namespace

bool resolve_small(i64* out, const Array& sizes, const Indexing& ix) {
  const i64 entries = ix.shape.size();
  return ix.index && ix.terms == 1 && entries > 0 &&
         entries <= kSmallResolveFactor * tuning.small_entries &&
         copy_in_range(out, ix.index[0], entries, ix.extent(sizes, 0));
}

bool gather_small(const Array& out, const Array& a, const Indexing& ix) {
  const Rows rows(a, ix);
  const i64 row = mul_sat(rows.width, a.type.size);
  i64 slots[kSmallEntries];
  if (a.type.kind != Kind::raw || mul_sat(rows.entries, row) > kSmallGatherBytes ||
      !is_dense(out) || !rows.list(slots, a, ix))
    return false;
  microkernels->move.take(out.data, row, {a.data, slots, row, rows.entries}, row, false);
  return true;
}

bool scatter_small(const Array& out, const Indexing& ix, const Input& in, const Reduction& what,
                   OutMode mode) {
  const Reducer& r = reducer_for(in, what);
  const Array& values = in.values.array;
  const Rows rows(out, ix);
  const i64 item = out.type.size, count = mul_sat(rows.entries, rows.width),
            n = mul_sat(rows.slots, rows.width);
  const bool repeated = values.size() == 1 && count <= kSmallStateBytes / item;
  i64 slots[kSmallEntries];
  if (in.weights.array.given || in.mask.given || in.values.rows.given || what.initial.given ||
      what.stateful() || (mode == OutMode::overwritten && !what.fill.given) || !r.finish_picked ||
      !same_bits(out.type.kind, r.input) || !same_bits(values.type.kind, r.input) ||
      (what.cast_to != Kind::raw && what.cast_to != r.input) || rows.width > kTableRow ||
      n > kSmallEntries || n * r.state_size > kSmallStateBytes ||
      (values.size() != count && !repeated) || !is_dense(values) || !rows.list(slots, out, ix))
    return false;
  in_standard_mode([&] {
    alignas(64) char states[kSmallStateBytes], copies[kSmallStateBytes];
    u8 named[kSmallEntries];
    u32 picks[kSmallEntries + 8];
    std::memset(named, 0, rows.slots);
    if (repeated) microkernels->move.copy(copies, item, values.data, 0, count, item);
    r.clear(states, n);
    r.update(
        {reinterpret_cast<const char*>(slots), true, rows.slots, repeated ? copies : values.data,
         rows.entries, rows.width, 0, nullptr, named, 0, nullptr},
        states);
    FinishOptions how = what.how;
    if (mode != OutMode::overwritten) how.zero = -0.0;
    if (!std::memchr(named, 0, rows.slots))
      return r.finish_into(states, n, how, out.data, mode == OutMode::included);
    if (mode == OutMode::overwritten)
      microkernels->move.copy(out.data, item, what.fill.data, 0, n, item);
    for (i64 slot = rows.slots - 1; rows.width > 1 && slot >= 0; --slot)
      std::memset(named + slot * rows.width, named[slot], rows.width);  // now one for each state
    const i64 picked = microkernels->index.nonzero(picks, named, n);
    r.finish_picked(states, picks, picked, how, out.data, mode == OutMode::included);
  });
  return true;
}

bool reduce_small(const Array& out, const Shape& shape, u64 axes, const Input& in,
                  const Reduction& what) {
  const Reducer& r = reducer_for(in, what);
  const Array& a = in.values.array;
  if (in.weights.array.given || in.mask.given || in.values.rows.given || what.initial.given ||
      r.positional || r.input != a.type.kind ||
      (what.cast_to != Kind::raw && what.cast_to != r.input) || r.takes_truth || what.stateful() ||
      a.ndim != shape.ndim || a.size() != shape.size())
    return false;
  i64 before = 1, length = 1, after = 1;
  for (int d = 0; d < a.ndim; ++d) {
    const bool reduced = axes >> d & 1;
    if (reduced && after > 1) return false;
    (reduced ? length : length > 1 ? after : before) *= a.shape[d];
  }
  const i64 n = before * after;
  if (n == 0 || n > kSmallResults || n * r.state_size > kSmallStateBytes || length == 0 ||
      before * length > (after > 1 ? kSmallRows : tuning.run_chunk) || !is_dense(a) ||
      !is_dense(out))
    return false;
  const auto work = [&] {
    alignas(64) char states[kSmallStateBytes], results[kSmallResults * kMaxItem];
    i64 bounds[kSmallResults + 1];
    const char* rows[kSmallRows + 1];
    u8 empty[kSmallResults];
    for (i64 k = 0; k <= before; ++k) bounds[k] = k * length;
    for (i64 k = 0; after > 1 && k <= before * length; ++k)
      rows[k] = a.data + k * after * a.type.size;
    if (after == 1) r.reduce_runs({a.data, bounds, before, 0, 0}, states);
    else r.reduce_rows({rows, bounds, before, after, 0, 1, 0, 0, nullptr, nullptr}, states);
    if (r.finish(states, n, what.how, results, empty)) return false;
    if (cast(results, r.result, out.type.kind, n, out.data) == results)
      std::memcpy(out.data, results, n * out.type.size);
    return true;
  };
  bool done;
  in_standard_mode([&] { done = work(); });
  return done;
}

}  // namespace fx
