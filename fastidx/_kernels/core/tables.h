// The two ways to hold the states of slots while updates arrive.
#pragma once
#include <cstring>

#include "sink.h"

namespace fx {

// What both kinds of table need to know of a call.
struct TableSpec {
  const Sink& sink;
  const Reducer& r;
  i64 width, row;  // states and bytes per slot
  bool marks;
  Positions positions;

  TableSpec(const Sink& to, i64 entries)
      : sink(to),
        r(to.reducer),
        width(to.width()),
        row(width * r.state_size),
        marks(to.needs_marks()),
        positions{entries, 0, nullptr, entries} {}
  i64 slots_at_a_time() const { return max(1, min(kFinishedStates / width, kRowStateBytes / row)); }
};

// A state for every slot of a range, and one more that dropped entries go to.
class DenseTable {
 public:
  static i64 bytes(const TableSpec& spec, i64 slots) {
    return round_up(mul_sat(slots + 1, spec.row + spec.marks), 64);
  }
  DenseTable(const TableSpec& spec, char* memory, i64 slots)
      : spec_(spec),
        slots_(slots),
        states_(memory),
        marks_(reinterpret_cast<u8*>(memory + (slots + 1) * spec.row)) {}

  void clear() const {
    spec_.r.clear(states_, (slots_ + 1) * spec_.width);
    if (spec_.marks) std::memset(marks_, 0, slots_ + 1);
    extreme_ = false;
  }

  // Takes in updates for the slots from `base` on, of 32 or 64 bits, up to the first that is
  // outside `extent`, and returns how many. `readable` slots are in memory.
  i64 add(const void* slots, bool long_slots, i64 readable, i64 base, i64 extent,
          const char* values, i64 n, i64 position, const u32* places = nullptr) const {
    const bool fetch = extent * spec_.row > nearly_cached_bytes();
    return spec_.r.update(
        {static_cast<const char*>(slots), long_slots, extent, values, n, spec_.width, position,
         places, spec_.marks ? marks_ + base : nullptr, fetch ? readable : 0, &extreme_},
        states_ + base * spec_.row);
  }

  void merge(const DenseTable& other, i64 first, i64 n) const {
    spec_.r.merge(states_ + first * spec_.row, other.states_ + first * spec_.row, n * spec_.width,
                  0);
    extreme_ = true;
    u8 *const marks = marks_ + first, *const others = other.marks_ + first;
    if (spec_.marks) {
      for (i64 i = 0; i < n; ++i) marks[i] |= others[i];
    }
  }

  // Stores up to slots_at_a_time() slots: all if `out` is overwritten, or else those that had
  // values. Slot 0 is slot `base` of `out`.
  void store(i64 first, i64 n, i64 base, Scratch& s) const {
    char* states = states_ + first * spec_.row;
    checkpoint(n);
    if (spec_.sink.overwrites()) {
      const u8* const marks = marks_ + first;
      const bool gaps = spec_.marks && std::memchr(marks, 0, n);
      for (i64 i = 0; gaps && i < n; ++i) s.vacant[i] = !marks[i];
      return spec_.sink.store({base + first, n}, {0, spec_.width}, states,
                              gaps ? s.vacant : nullptr, spec_.positions, s);
    }
    if (!spec_.marks && spec_.sink.store_changed({base + first, n}, states)) return;
    if (!spec_.marks) spec_.r.changed(states, n * spec_.width, s.empty);
    for (i64 i = 0; !spec_.marks && spec_.width > 1 && i < n; ++i) {
      u8 any = 0;
      for (i64 j = 0; j < spec_.width; ++j) any |= s.empty[i * spec_.width + j];
      s.empty[i] = any;
    }
    const i64 found =
        microkernels->index.nonzero(s.picks, spec_.marks ? marks_ + first : s.empty, n);
    if (found == n)
      return spec_.sink.store({base + first, n}, {0, spec_.width}, states, nullptr, spec_.positions,
                              s);
    if (found) spec_.sink.store_picked({base + first, n}, found, states, spec_.positions, s);
  }

 private:
  const TableSpec& spec_;
  i64 slots_;
  char* states_;
  u8* marks_;
  mutable bool extreme_ = true;  // see Updates; states that came another way may hold anything
};

// States for only the slots that occur, in order of first appearance; for few updates in a huge
// range. State 0 is where dropped entries go.
class HashTable {
 public:
  static i64 cells(i64 most) { return i64(1) << log2_up(4 * most); }
  static i64 bytes(const TableSpec& spec, i64 most) {
    return round_up(mul_sat(most + 1, round_up(spec.row, 8) + 8) + mul_sat(cells(most), 4), 64);
  }
  // For at most `most` different slots.
  HashTable(const TableSpec& spec, char* memory, i64 most)
      : spec_(spec),
        bits_(log2_up(cells(most))),
        states_(memory),
        slots_(reinterpret_cast<i64*>(memory + (most + 1) * round_up(spec.row, 8))),
        cells_(reinterpret_cast<u32*>(slots_ + most + 1)) {
    fill_in_pieces(cells_, cells(most), 0u);
    spec_.r.clear(states_, spec_.width);
  }

  // The slots are base + slots[i]. Uses scratch.picks.
  template <class Slot>
  void add(const Slot* slots, i64 base, const char* values, i64 n, i64 position, const u32* places,
           Scratch& s) {
    const u64 mask = (u64(1) << bits_) - 1;
    const int shift = 64 - bits_;
    i64 used = used_;
    for (i64 i = 0; i < n; ++i) {
      s.picks[i] = 0;
      if (i64(slots[i]) == kDropped) continue;
      const i64 slot = base + slots[i];
      u64 at = mixed(slot) >> shift;
      while (cells_[at] && slots_[cells_[at]] != slot) at = (at + 1) & mask;
      if (!cells_[at]) cells_[at] = u32(used), slots_[used++] = slot;
      s.picks[i] = cells_[at];
    }
    spec_.r.clear(states_ + used_ * spec_.row, (used - used_) * spec_.width);
    used_ = used;
    spec_.r.update({reinterpret_cast<char*>(s.picks), false, used, values, n, spec_.width, position,
                    places, nullptr, 0, &extreme_},
                   states_);
  }

  void store(Scratch& s) const {
    for (i64 at = 1; at < used_; at += spec_.slots_at_a_time()) {
      const Entries slots{0, min(spec_.slots_at_a_time(), used_ - at), slots_ + at};
      spec_.sink.store(slots, {0, spec_.width}, states_ + at * spec_.row, nullptr, spec_.positions,
                       s);
      checkpoint(4 * slots.count);
    }
  }

 private:
  // A hash that mixes twice, for the same reason as KeyTable::home.
  static u64 mixed(u64 slot) {
    constexpr u64 odd = 0x9e3779b97f4a7c15;
    slot *= odd;
    return (slot ^ slot >> 32) * odd;
  }

  const TableSpec& spec_;
  int bits_;
  char* states_;
  i64* slots_;
  u32* cells_;
  i64 used_ = 1;
  bool extreme_ = false;
};

}  // namespace fx
