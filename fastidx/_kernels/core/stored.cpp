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

namespace {

// For states of which none is empty.
void merge_all(const Reducer& r, const StateBlock& a, const StateBlock& b, bool by_position,
               Scratch& s) {
  const i64 n = a.count;
  if (!r.positional) return r.merge(a.states, b.states, n, 0);
  // The op is told only which came first, since it may hold a position in a double.
  i64 *const rank_a = s.part, *const rank_b = rank_a + n, *const chosen = rank_b + n;
  for (i64 i = 0; i < n; ++i)
    rank_a[i] = by_position && b.positions[i] < a.positions[i], rank_b[i] = !rank_a[i];
  r.set_positions(a.states, rank_a, n), r.set_positions(b.states, rank_b, n);
  r.merge(a.states, b.states, n, 0);
  r.get_positions(chosen, a.states, n);
  for (i64 i = 0; i < n; ++i)
    a.positions[i] = chosen[i] == rank_b[i] ? b.positions[i] : a.positions[i];
}

// Some of a block's states, which are moved to and from a dense block.
struct Listed {
  const i64* places;
  i64 count, size;
  StateBlock take(const StateBlock& from, char* states, i64* positions) const {
    microkernels->move.take(states, size, {from.states, places, size, count}, size, false);
    for (i64 i = 0; i < count; ++i) positions[i] = from.positions[places[i]];
    return {states, positions, count};
  }
  void put(const StateBlock& to, const StateBlock& from) const {
    microkernels->move.put({to.states, places, size, count}, from.states, size, size, false);
    for (i64 i = 0; i < count; ++i) to.positions[places[i]] = from.positions[i];
  }
};

}  // namespace

// Empty states may follow no pattern, so the others are listed without a branch.
void merge_blocks(const Reducer& r, const StateBlock& into, const StateBlock& later,
                  bool by_position, Scratch& s) {
  static_assert(2 * kStoredBlock * kMaxStateBytes <= kHeldBytes && 7 * kStoredBlock <= kTile);
  i64 *const in_both = s.part + 3 * kStoredBlock, *const in_later = in_both + kStoredBlock;
  i64 shared = 0, added = 0;
  for (i64 i = 0; i < into.count; ++i) {
    const bool has_first = into.positions[i] != -1, has_later = later.positions[i] != -1;
    in_both[shared] = in_later[added] = i;
    shared += has_first & has_later, added += !has_first & has_later;
  }
  if (shared == into.count) return merge_all(r, into, later, by_position, s);
  char *const first = s.held, *const second = first + kStoredBlock * kMaxStateBytes;
  i64 *const first_at = in_later + kStoredBlock, *const second_at = first_at + kStoredBlock;
  const Listed copied{in_later, added, r.state_size}, merged{in_both, shared, r.state_size};
  copied.put(into, copied.take(later, first, first_at));
  const StateBlock own = merged.take(into, first, first_at);
  merge_all(r, own, merged.take(later, second, second_at), by_position, s);
  merged.put(into, own);
}

}  // namespace fx
