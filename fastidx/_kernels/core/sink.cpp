#include "sink.h"

#include <cstring>

namespace fx {

Sink::Sink(const Array& array, const Matrix& slots, const Reducer& r, const Reduction& what,
           Old old)
    : reducer(r),
      out(array, slots),
      old_(old),
      how_(what.how),
      initial_(what.initial, slots),
      fill_(what.fill, slots) {
  if (old != Old::overwritten) how_.zero = -0.0;
}

bool Sink::needs_marks() const {
  if (reducer.shows_empty || old_ == Old::included) return false;
  if (old_ == Old::excluded) return true;
  alignas(16) char state[kMaxStateBytes], result[kMaxItem], encoded[kMaxItem];
  u8 empty;
  reducer.clear(state, 1);
  reducer.finish(state, 1, how_, result, &empty);
  const char* identity = out.encode(result, reducer.result, 1, encoded);
  return std::memcmp(identity, fill_.in_place({0, 1}, kOneColumn), out.type().size) != 0;
}

void Sink::prefill(i64 first, i64 slots, const Crew& crew) const {
  if (old_ != Old::overwritten) return;
  parallel_ranges(crew, slots, [&](i64 begin, i64 end, Scratch& s) {
    const i64 width = min(out.width(), kTile), height = kTile / width;
    fill_.read_raw({0, min(height, end - begin) * width}, kOneColumn, s.values, s);
    for (i64 i = begin; i < end; i += height) {
      for (i64 j = 0; j < out.width(); j += width) {
        out.write_raw({first + i, min(height, end - i)}, {j, min(width, out.width() - j)}, s.values,
                      s);
        checkpoint(kTile);
      }
    }
  });
}

void Sink::store_rows(Entries slots, Columns c, const char* states, Scratch& s) const {
  const Places rows = out.locate(slots, s);
  const i64 size = out.type().size, bytes = min(c.count * size, 512);
  const auto row = [&](i64 i) { return rows.base + rows.offsets[i] * rows.scale + c.first * size; };
  for (i64 i = -4; i < slots.count; ++i) {
    for (i64 at = 0; i + 4 < slots.count && at < bytes + 60; at += 64)
      prefetch_line(row(i + 4) + at);
    if (i >= 0)
      reducer.finish_into(states + i * c.count * reducer.state_size, c.count, how_, row(i),
                          old_ == Old::included);
  }
}

void Sink::store_picked(Entries slots, i64 picked, const char* states, const Positions& positions,
                        Scratch& s) const {
  const i64 row = out.width() * reducer.state_size;
  char* const own =
      out.width() == 1 && finishes_in_place() ? out.in_place(slots, kOneColumn) : nullptr;
  if (own) return reducer.finish_picked(states, s.picks, picked, how_, own, old_ == Old::included);
  std::copy_n(s.picks, picked, s.list);
  leaves->move.take(s.states, row, {const_cast<char*>(states), s.list, row, picked}, row, false);
  store({slots.first, picked, s.list}, {0, out.width()}, s.states, nullptr, positions, s);
}

void Sink::store(Entries slots, Columns c, char* states, const u8* vacant,
                 const Positions& positions, Scratch& s) const {
  const i64 n = slots.count * c.count, size = out.type().size;
  if (finishes_in_place() && !vacant) {
    if (slots.list && c.count >= 32 && out.has_dense_rows()) return store_rows(slots, c, states, s);
    char* const own = out.in_place(slots, c);
    if (!own && old_ == Old::included) out.read_raw(slots, c, s.values, s);
    reducer.finish_into(states, n, how_, own ? own : s.values, old_ == Old::included);
    if (!own) out.write_raw(slots, c, s.values, s);
    return;
  }
  if (old_ == Old::included || initial_) {
    const Operand& old = initial_ ? initial_ : out;
    reducer.include(states, old.read(slots, c, reducer.accumulator, s.weights, s), n);
  }
  bool gaps = reducer.finish(states, n, how_, s.values, s.empty);
  if (reducer.seeks) {
    i64* found = reinterpret_cast<i64*>(s.values);
    for (i64 i = 0; i < n; ++i) found[i] = found[i] < 0 ? -1 : positions(found[i]);
  }
  if (vacant && !initial_) {
    if (!gaps) std::memset(s.empty, 0, n);
    for (i64 i = 0; c.count == 1 && i < n; ++i) s.empty[i] |= vacant[i];
    for (i64 i = 0; c.count > 1 && i < slots.count; ++i) {
      if (vacant[i]) std::memset(s.empty + i * c.count, 1, c.count);
    }
    gaps = true;
  }
  if (!gaps || (old_ == Old::overwritten && !fill_))
    return out.write(slots, c, s.values, reducer.result, s);

  char* results = const_cast<char*>(out.encode(s.values, reducer.result, n, s.mask));
  (old_ == Old::overwritten ? fill_ : out).read_raw(slots, c, s.weights, s);
  const i64 count = leaves->index.nonzero(s.picks, s.empty, n);
  std::copy_n(s.picks, count, s.part);
  leaves->move.take(s.raw, size, {s.weights, s.part, size, count}, size, false);
  leaves->move.put({results, s.part, size, count}, s.raw, size, size, false);
  out.write_raw(slots, c, results, s);
}

}  // namespace fx
