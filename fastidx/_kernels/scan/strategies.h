// The strategies of scans. Which is taken follows from the shape and the layout alone, and none
// lets the number of threads change the order of its arithmetic.
#pragma once
#include <cstring>

#include "../core/labels.h"
#include "scanners.h"
#include "tuning.h"

namespace fx {

// A call as a matrix, with a column for each line.
struct ScanJob {
  const Scan& scan;
  const Loops loops;
  const Source source;
  const Operand out;
  ScanOptions options;
  const char* fill;
  i64 length, lines;
  bool side_by_side;         // neighbouring lines are nearer in memory than neighbouring places
  bool writes_side_by_side;  // the same, in the result

  // The n places from the k-th on, in the order of the scan.
  Entries places(i64 k, i64 n) const { return {scan.reverse ? length - k - n : k, n}; }
  Block read(Entries e, Columns c, Scratch& s) const { return source.read(e, c, s); }
  // The same, laid out by `move(to, from)` in buffers that only an Operand needs.
  template <class Move> Block read(Entries e, Columns c, Scratch& s, Move move) const {
    const Block found = read(e, c, s);
    move(s.raw, found.data);
    if (found.mask_gap) move(s.converted, found.data + found.mask_gap);
    return {s.raw, found.mask_gap ? s.converted - s.raw : 0};
  }
  // Where in `out` a microkernel can write these results itself, or null.
  char* target(Entries e, Columns c) const {
    return out.reads_as(loops.result) && !mirrors() ? out.in_place(e, c) : nullptr;
  }
  // That, or else a buffer; null if there is no `out`.
  char* room_for(Entries e, Columns c, Scratch& s) const {
    char* const own = out ? target(e, c) : nullptr;
    return own || !out ? own : s.states;
  }
  void store(Entries, Columns, char* results, Scratch&) const;
  // Whether positions, which count in the order of the scan, are to count from the other end.
  bool mirrors() const { return loops.seeks && scan.reverse; }
  // Gives the states that some lines start from, and takes those that they end in.
  void start(char* states, Columns c) const {
    if (scan.states) std::memcpy(states, kept(c), c.count * scan.slots * loops.state_size);
    else loops.clear(states, c.count * scan.slots);
  }
  void end(const char* states, Columns c) const {
    if (scan.states) std::memcpy(kept(c), states, c.count * scan.slots * loops.state_size);
  }
  char* kept(Columns c) const { return scan.states + c.first * scan.slots * loops.state_size; }
};

// A lane for each line.
void scan_across_lines(const ScanJob&, const Workers&);
// A lane for each stretch of a line. A first pass finds the state that each starts from.
void scan_by_stretches(const ScanJob&, const Workers&);
// Vectors run along each line. The second is for "nanlast" alone.
void scan_along_lines(const ScanJob&, const Workers&);
void scan_by_filling(const ScanJob&, const Workers&);
// A table of states, with one for each label. Long axes are cut into stripes, as above.
void scan_by_table(const ScanJob&, const Workers&);

}  // namespace fx
