// Where a reducer's states end: finished, rounded once, and written to their slots of `out`. On the
// way they may be merged into stored states, or be stored themselves.
#pragma once
#include <optional>

#include "stored.h"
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

// Which slots of `out` a mask leaves any value for. Stored states must tell, and the states of most
// ops cannot, so it takes a reduction of the mask itself.
class Presence {
 public:
  // `kernel(out, input, reduction)` is the caller, with its own grouping.
  template <class Kernel>
  Presence(const Array& out, const Input& in, const Reducer& r, const Reduction& what,
           Kernel kernel) {
    if (!what.stateful() || !in.mask.given || r.shows_empty) return;
    count_ = std::make_unique<Count>(out, in);
    kernel(count_->flags, count_->in, count_->what);
  }
  // Booleans of the shape of `out`, or null if there is no need for them.
  const Array* flags() const { return count_ ? &count_->flags : nullptr; }

 private:
  struct Count {
    Count(const Array& out, const Input&);
    Buffer<char> memory;
    Array flags;
    Input in;
    Reduction what;
  };
  std::unique_ptr<Count> count_;
};

class Sink {
 public:
  Sink(const Array& out, const Matrix& slots, const Reducer&, const Reduction&, OutMode,
       const Array* presence = nullptr);
  // For finishing stored states, with store_start.
  Sink(const Array& out, const Matrix& slots, const Array& states, const Reduction&, OutMode);

  const Reducer& reducer;

  i64 width() const { return width_; }
  bool is_transposed() const {
    return !out.has_dense_rows() && out.entries().stride() == out.type().size;
  }
  bool stateful() const { return stored_.has_value(); }
  bool overwrites() const { return mode_ == OutMode::overwritten; }
  // Whether a slot whose values left its state at the identity differs from a slot without values.
  bool needs_marks() const;
  // Whether the identity finishes to what a slot without values is to hold.
  bool fills_with_identity() const;
  // Gives these slots the fill, if `out` is overwritten; for callers that store only some slots.
  void prefill(i64 first, i64 slots, const Workers&) const;
  // Stores these slots as having no values but those of the states that they start from.
  void store_start(i64 first, i64 slots, const Workers&) const;
  // At most kTile states, which are spoiled. `vacant`, if given, flags slots that had no values.
  void store(Entries slots, Columns, char* states, const u8* vacant, const Positions&,
             Scratch&) const;
  // Stores those of these slots' states that differ from the identity, if it has a quick way to.
  bool store_changed(Entries slots, const char* states) const;
  // Stores those of these slots' states that are listed in scratch.picks.
  void store_picked(Entries slots, i64 picked, const char* states, const Positions&,
                    Scratch&) const;

 private:
  struct Stored {
    StoredStates start, end;
    Operand presence;
    Kind cast_to;
    i64 first_position;
    bool in_place;  // `start` is `end`
  };
  // Flags of slots without values: one for each slot, or for each of its columns too.
  struct Vacant {
    const u8* flags;
    bool by_column;
  };

  Sink(const Array& out, const Matrix& slots, const Reducer&, const Reducer& finisher,
       const Reduction&, OutMode);

  void finish(Entries slots, Columns, char* states, Vacant, const Positions&, Scratch&) const;
  // The reducer's states in the form of stored ones.
  StateBlock widen(Entries slots, Columns, char* states, const u8* vacant, const Positions&,
                   Scratch&) const;
  // Merges `own`, if there are any, into the states that these slots start from, and stores those.
  void store_block(Entries slots, Columns, const StateBlock* own, Scratch&) const;
  // Finishes straight into wide rows, wherever each lies.
  void store_rows(Entries slots, Columns, const char* states, Scratch&) const;

  const Reducer& finisher_;  // the wide reducer if there are stored states
  const Operand out;
  i64 width_;
  OutMode mode_;
  FinishOptions how_;
  Operand initial_;
  const Reducer* writer_;  // one that finishes these states straight into `out`, or null
  const char* fill_;       // one item of `out`, or null
  bool dry_run_ = false;
  std::optional<Stored> stored_;
};

}  // namespace fx
