// Where a reducer's states end: finished, rounded once, and written to their slots of `out`.
#pragma once
#include "../kernels.h"
#include "operand.h"
#include "threads.h"

namespace fx {

// How the positions in states become those that an arg op reports.
struct Positions {
  i64 period = 1;  // states count on through all batches, each with this many positions
  i64 first = 0;
  const i64* order = nullptr;  // if given, a position is a place in this list of entries
  i64 length = 1;              // of the axes that results count along
  i64 operator()(i64 at) const {
    at = first + (at < period ? at : at % period);
    if (order) at = order[at];
    return at < length ? at : at % length;
  }
};

class Sink {
 public:
  Sink(const Array& out, const Matrix& slots, const Reducer&, const Reduction&, Old);

  const Reducer& reducer;
  const Operand out;

  bool overwrites() const { return old_ == Old::overwritten; }
  // Whether a slot whose values left its state at the identity differs from a slot without values.
  bool needs_marks() const;
  // Gives these slots the fill, if `out` is overwritten; for callers that store only some slots.
  void prefill(i64 first, i64 slots, const Crew&) const;
  // At most kTile states, which are spoiled. `vacant`, if given, flags slots that had no values.
  void store(Entries slots, Columns, char* states, const u8* vacant, const Positions&,
             Scratch&) const;
  // Stores those of these slots' states that are listed in scratch.picks.
  void store_picked(Entries slots, i64 picked, const char* states, const Positions&,
                    Scratch&) const;

 private:
  bool finishes_in_place() const {
    return reducer.finish_into && !initial_ && out.type().kind == reducer.input &&
           !out.type().swapped;
  }
  // Finishes straight into wide rows, wherever each lies.
  void store_rows(Entries slots, Columns, const char* states, Scratch&) const;

  Old old_;
  Finish how_;
  Operand initial_, fill_;
};

}  // namespace fx
