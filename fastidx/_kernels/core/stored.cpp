#include "stored.h"

#include <cstring>
#include <stdexcept>

namespace fx {

const Reducer& wide_reducer(const Reduction& what) {
  const bool is_unsigned = what.cast_to == Kind::boolean ||
                           (what.cast_to >= Kind::uint8 && what.cast_to <= Kind::uint64);
  return find_reducer(what.op, what.domain, is_unsigned ? Kind::uint64 : what.domain, true);
}

StoredStates::StoredStates(const Array& records, const Matrix& matrix, const Reducer& wide)
    : r_(wide), records_(records, matrix) {
  if (records.given && (records.type.kind != Kind::raw || records.type.size != wide.state_size + 8))
    throw std::logic_error("fastidx was given an array that does not hold this op's states");
}

// A record is several columns of a raw array.
Columns StoredStates::words(Columns c) const {
  const i64 each = (r_.state_size + 8) / records_.type().size;
  return {c.first * each, c.count * each};
}

void StoredStates::read(Entries e, Columns c, const StateBlock& to, Scratch& s) const {
  const i64 size = r_.state_size;
  const char* records = records_.read(e, words(c), Kind::raw, s.values, s);
  microkernels->move.copy(to.states, size, records, size + 8, to.count, size);
  microkernels->move.copy(reinterpret_cast<char*>(to.positions), 8, records + size, size + 8,
                          to.count, 8);
}

void StoredStates::write(Entries e, Columns c, const StateBlock& from, Scratch& s) const {
  // The position inside a state depends on the strategy, and so must not be stored.
  for (i64 i = 0; i < from.count; ++i) s.part[i] = from.positions[i] == -1 ? -1 : 0;
  r_.set_positions(from.states, s.part, from.count);
  if (r_.has_lost && r_.has_lost(from.states, from.count)) throw NeedsSlowPass{};
  const i64 size = r_.state_size;
  char* const own = records_.in_place(e, words(c));
  char* const records = own ? own : s.values;
  microkernels->move.copy(records, size + 8, from.states, size, from.count, size);
  microkernels->move.copy(records + size, size + 8, reinterpret_cast<const char*>(from.positions),
                          8, from.count, 8);
  if (!own) records_.write_raw(e, words(c), records, s);
}

void merge_blocks(const Reducer& r, const StateBlock& into, const StateBlock& later,
                  bool by_position, Scratch& s) {
  const i64 size = r.state_size;
  const auto presence = [&](i64 i) {
    return (into.positions[i] != -1) + 2 * (later.positions[i] != -1);
  };
  for (i64 first = 0, n; first < into.count; first += n) {
    const int present = presence(first);
    for (n = 1; first + n < into.count && presence(first + n) == present;) ++n;
    char *const a = into.states + first * size, *const b = later.states + first * size;
    i64 *const at_a = into.positions + first, *const at_b = later.positions + first;
    if (present == 2) std::memcpy(a, b, n * size), std::copy_n(at_b, n, at_a);
    if (present != 3) continue;
    if (!r.positional) {
      r.merge(a, b, n, 0);
      continue;
    }
    // The op is told only which came first, since it may hold a position in a double.
    i64 *const rank_a = s.part, *const rank_b = rank_a + n, *const chosen = rank_b + n;
    for (i64 i = 0; i < n; ++i)
      rank_a[i] = by_position && at_b[i] < at_a[i], rank_b[i] = !rank_a[i];
    r.set_positions(a, rank_a, n), r.set_positions(b, rank_b, n);
    r.merge(a, b, n, 0);
    r.get_positions(chosen, a, n);
    for (i64 i = 0; i < n; ++i) at_a[i] = chosen[i] == rank_b[i] ? at_b[i] : at_a[i];
  }
}

}  // namespace fx
