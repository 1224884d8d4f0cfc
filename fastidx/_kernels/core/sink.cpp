#include "sink.h"

#include <cstring>
#include <stdexcept>

#include "../runtime.h"

namespace fx {
namespace {

const Array kNoArray;

// Calls visit(first row, rows, columns) on blocks of a rectangle that are consecutive in C order.
template <class Visit> void for_each_block(const Reducer& wide, i64 rows, Columns c, Visit visit) {
  const i64 width = min(c.count, stored_block(wide)), height = stored_block(wide) / width;
  for (i64 i = 0; i < rows; i += height) {
    for (i64 j = 0; j < c.count; j += width)
      visit(i, min(height, rows - i), Columns{c.first + j, min(width, c.count - j)});
  }
}

bool same_memory(const Array& a, const Array& b) {
  return b.given && a.data == b.data && a.ndim == b.ndim &&
         std::equal(a.strides, a.strides + a.ndim, b.strides);
}

// Weighted float32 values are reduced as doubles, but the reducer for float32 has the same states.
const Reducer* writer_for(const Type& out, const Reducer& finisher, const Reduction& what) {
  if (!finisher.finish_into || what.initial.given || out.swapped) return nullptr;
  const bool narrows = out.kind == Kind::float32 && finisher.input == Kind::float64;
  const Reducer& r = narrows ? find_reducer(what.op, what.domain, out.kind, false) : finisher;
  return r.input == out.kind && r.accumulator == finisher.accumulator ? &r : nullptr;
}

}  // namespace

Presence::Count::Count(const Array& out, const Input& masked) : memory(out.size() + 1) {
  static_cast<Shape&>(flags) = out;
  flags.given = true, flags.data = memory.get() + 1, flags.type = native(Kind::boolean);
  for (i64 d = out.ndim - 1, stride = 1; d >= 0; stride *= out.shape[d--])
    flags.strides[d] = stride;
  // The mask stands in for each array, and drops the entries that the array does.
  const auto stand_in = [&](Data& to, const Data& data) {
    to.array = masked.mask;
    if (data.drops) to.rows = data.rows, to.drops = true;
  };
  stand_in(in.values, masked.values);
  if (masked.weights.drops) stand_in(in.weights, masked.weights);
  what.op = find_op("sum"), what.domain = Kind::int64;
  memory[0] = false;
  what.fill.given = true, what.fill.data = memory.get(), what.fill.type = flags.type;
}

Sink::Sink(const Array& array, const Matrix& slots, const Reducer& r, const Reducer& finisher,
           const Reduction& what, OutMode mode)
    : reducer(r),
      finisher_(finisher),
      out(array, slots),
      width_(slots.columns.size(slots.shape)),
      mode_(mode),
      how_(what.how),
      initial_(what.initial, slots),
      writer_(writer_for(array.type, finisher, what)),
      fill_(what.fill.given ? what.fill.data : nullptr) {
  if (mode != OutMode::overwritten) how_.zero = -0.0;
}

Sink::Sink(const Array& array, const Matrix& slots, const Reducer& r, const Reduction& what,
           OutMode mode, const Array* presence)
    : Sink(array, slots, r, what.stateful() ? wide_reducer(what) : r, what, mode) {
  dry_run_ = what.dry_run;
  if (!what.stateful()) return;
  if (mode != OutMode::overwritten)
    throw std::logic_error("fastidx cannot take both stored states and the old values of out");
  stored_.emplace(Stored{{what.start, slots, finisher_},
                         {what.to_states ? array : kNoArray, slots, finisher_},
                         {presence ? *presence : kNoArray, slots},
                         what.cast_to,
                         what.first_position,
                         what.to_states && same_memory(array, what.start)});
}

Sink::Sink(const Array& array, const Matrix& slots, const Array& states, const Reduction& what,
           OutMode mode)
    : Sink(array, slots, wide_reducer(what), wide_reducer(what), what, mode) {
  stored_.emplace(
      Stored{{states, slots, reducer}, {kNoArray, slots, reducer}, {}, what.cast_to, 0, false});
}

bool Sink::needs_marks() const {
  return !reducer.shows_empty && mode_ != OutMode::included && !fills_with_identity();
}

bool Sink::fills_with_identity() const {
  if (!overwrites() || stored_ || reducer.shows_empty || reducer.is_large() || !fill_) return false;
  alignas(16) char state[kMaxStateBytes], result[kMaxItem], encoded[kMaxItem];
  u8 empty;
  reducer.clear(state, 1);
  reducer.finish(state, 1, how_, result, &empty);
  const char* identity = out.encode(result, reducer.result, 1, encoded);
  return std::memcmp(identity, fill_, out.type().size) == 0;
}

void Sink::prefill(i64 first, i64 slots, const Workers& workers) const {
  if (mode_ != OutMode::overwritten || (stored_ && stored_->in_place)) return;
  if (stored_) return store_start(first, slots, workers);
  parallel_ranges(workers, slots, [&](i64 begin, i64 end, Scratch& s) {
    const i64 width = min(out.width(), kTile), height = kTile / width, size = out.type().size;
    microkernels->move.copy(s.values, size, fill_, 0, min(height, end - begin) * width, size);
    for (i64 i = begin; i < end; i += height) {
      for (i64 j = 0; j < out.width(); j += width) {
        out.write_raw({first + i, min(height, end - i)}, {j, min(width, out.width() - j)}, s.values,
                      s);
        checkpoint(kTile);
      }
    }
  });
}

void Sink::store_start(i64 first, i64 slots, const Workers& workers) const {
  parallel_ranges(workers, slots, [&](i64 begin, i64 end, Scratch& s) {
    for_each_block(finisher_, end - begin, {0, width_}, [&](i64 i, i64 n, Columns c) {
      store_block({first + begin + i, n}, c, nullptr, s);
    });
  });
}

StateBlock Sink::widen(Entries slots, Columns c, char* states, const u8* vacant,
                       const Positions& positions, Scratch& s) const {
  const i64 n = slots.count * c.count;
  i64* const at = s.positions[1];
  reducer.get_positions(at, states, n);
  for (i64 i = 0; reducer.positional && i < n; ++i)
    at[i] = at[i] < 0 ? -1 : positions(at[i]) + stored_->first_position;
  for (i64 i = 0; vacant && c.count == 1 && i < n; ++i) at[i] |= -i64(vacant[i] != 0);
  for (i64 i = 0; vacant && c.count > 1 && i < slots.count; ++i) {
    if (vacant[i]) std::fill_n(at + i * c.count, c.count, -1);
  }
  if (stored_->presence) {
    const char* present = stored_->presence.read(slots, c, Kind::boolean, s.values, s);
    for (i64 i = 0; i < n; ++i) at[i] = present[i] ? at[i] : -1;
  }
  if (reducer.state_size == finisher_.state_size) return {states, at, n};
  // A narrow state is just its result. That of a bitwise op has the sign of `cast_to`.
  reducer.finish(states, n, how_, s.values, s.empty);
  const Kind kind = same_bits(reducer.result, stored_->cast_to) ? stored_->cast_to : reducer.result;
  finisher_.clear(s.stored[1], n);
  finisher_.include(s.stored[1], cast(s.values, kind, finisher_.accumulator, n, s.weights), n);
  return {s.stored[1], at, n};
}

void Sink::store_block(Entries slots, Columns c, const StateBlock* own, Scratch& s) const {
  const i64 n = slots.count * c.count;
  checkpoint(4 * n);
  StateBlock all{s.stored[0], s.positions[0], n};
  if (stored_->start) {
    stored_->start.read(slots, c, all, s);
    if (own) merge_blocks(finisher_, all, *own, false, s);
  } else if (own) {
    all = *own;
  } else {
    std::fill_n(all.positions, n, -1);
  }
  if (stored_->end) return stored_->end.write(slots, c, all, s);
  // Each state gets its place in the block as its position, which then leads to the true one.
  u8 empty[kStoredBlock], any = 0;
  for (i64 i = 0; i < n; ++i) any |= empty[i] = all.positions[i] == -1;
  for (i64 i = 0; i < n; ++i) s.part[i] = empty[i] ? -1 : i;
  finisher_.set_positions(all.states, s.part, n);
  finish(slots, c, all.states, {any ? empty : nullptr, true}, {n, 0, all.positions, INT64_MAX}, s);
}

void Sink::store_rows(Entries slots, Columns c, const char* states, Scratch& s) const {
  const Places rows = out.locate(slots, s);
  const i64 size = out.type().size, bytes = min(c.count * size, kRowHeadBytes);
  const auto row = [&](i64 i) { return rows.base + rows.offsets[i] * rows.scale + c.first * size; };
  for (i64 i = -kRowWritesAhead; i < slots.count; ++i) {
    for (i64 at = 0; i + kRowWritesAhead < slots.count && at < bytes + 60; at += 64)
      prefetch_line(row(i + kRowWritesAhead) + at);
    if (i >= 0)
      writer_->finish_into(states + i * c.count * finisher_.state_size, c.count, how_, row(i),
                           mode_ == OutMode::included);
  }
}

bool Sink::store_changed(Entries slots, const char* states) const {
  const bool suits =
      writer_ && writer_->finish_changed && out.width() == 1 && mode_ == OutMode::included;
  char* const own = suits ? out.in_place(slots, kOneColumn) : nullptr;
  if (own) writer_->finish_changed(states, slots.count, how_, own);
  return own;
}

void Sink::store_picked(Entries slots, i64 picked, const char* states, const Positions& positions,
                        Scratch& s) const {
  const i64 row = out.width() * reducer.state_size;
  char* const own = out.width() == 1 && writer_ ? out.in_place(slots, kOneColumn) : nullptr;
  if (own)
    return writer_->finish_picked(states, s.picks, picked, how_, own, mode_ == OutMode::included);
  std::copy_n(s.picks, picked, s.list);
  microkernels->move.take(s.states, row, {const_cast<char*>(states), s.list, row, picked}, row,
                          false);
  store({slots.first, picked, s.list}, {0, out.width()}, s.states, nullptr, positions, s);
}

void Sink::store(Entries slots, Columns c, char* states, const u8* vacant,
                 const Positions& positions, Scratch& s) const {
  if (!stored_) return finish(slots, c, states, {vacant, false}, positions, s);
  for_each_block(finisher_, slots.count, c, [&](i64 i, i64 n, Columns part) {
    const StateBlock own =
        widen(slots.slice(i, n), part, states, vacant ? vacant + i : nullptr, positions, s);
    store_block(slots.slice(i, n), part, &own, s);
    states += own.count * reducer.state_size;
  });
}

void Sink::finish(Entries slots, Columns c, char* states, Vacant vacant, const Positions& positions,
                  Scratch& s) const {
  const i64 n = slots.count * c.count, size = out.type().size;
  const Reducer& r = finisher_;
  if (writer_ && !vacant.flags) {
    if (slots.list && c.count >= kAmpleRow && out.has_dense_rows())
      return store_rows(slots, c, states, s);
    char* const own = out.in_place(slots, c);
    if (!own && mode_ == OutMode::included) out.read_raw(slots, c, s.values, s);
    writer_->finish_into(states, n, how_, own ? own : s.values, mode_ == OutMode::included);
    if (!own) out.write_raw(slots, c, s.values, s);
    return;
  }
  if (mode_ == OutMode::included || initial_) {
    const Operand& earlier = initial_ ? initial_ : out;
    r.include(states, earlier.read(slots, c, r.accumulator, s.weights, s), n);
  }
  bool gaps = r.finish(states, n, how_, s.values, s.empty);
  if (dry_run_) return;
  if (r.seeks) {
    i64* found = reinterpret_cast<i64*>(s.values);
    for (i64 i = 0; i < n; ++i) found[i] = found[i] < 0 ? -1 : positions(found[i]);
  }
  if (vacant.flags && !initial_) {
    if (!gaps) std::memset(s.empty, 0, n);
    const bool each = c.count == 1 || vacant.by_column;
    for (i64 i = 0; each && i < n; ++i) s.empty[i] |= vacant.flags[i];
    for (i64 i = 0; !each && i < slots.count; ++i) {
      if (vacant.flags[i]) std::memset(s.empty + i * c.count, 1, c.count);
    }
    gaps = true;
  }
  if (!gaps || (mode_ == OutMode::overwritten && !fill_))
    return out.write(slots, c, s.values, r.result, s);

  char* results = const_cast<char*>(out.encode(s.values, r.result, n, s.mask));
  if (!overwrites()) out.read_raw(slots, c, s.weights, s);
  const i64 count = microkernels->index.nonzero(s.picks, s.empty, n);
  std::copy_n(s.picks, count, s.part);
  const Places holes{results, s.part, size, count};
  if (overwrites()) {
    microkernels->move.put(holes, fill_, 0, size, false);
  } else {
    microkernels->move.take(s.raw, size, {s.weights, s.part, size, count}, size, false);
    microkernels->move.put(holes, s.raw, size, size, false);
  }
  out.write_raw(slots, c, results, s);
}

}  // namespace fx
