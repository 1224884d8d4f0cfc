// Indices of any type, layout and bounds mode, decoded a block at a time into checked slots.
#pragma once
#include <optional>

#include "../kernels.h"
#include "source.h"
#include "threads.h"

namespace fx {

// An indexed call as two matrices with the same columns: `work` has a row per entry and `table` a
// row per slot. Both start with the batch axes, and an entry's slot is in its own batch.
struct IndexLayout {
  Matrix work, table;
  i64 batches = 1, entries = 1, slots = 1;  // the last two per batch
  bool shared = true;                       // every batch has the same index
  int batch_dims = 0;

  // An axis that is not indexed becomes a column if it lies inside the entries of `values`, or
  // inside the slots of `array`; `values` alone decides if it can and `either` is false.
  IndexLayout(const Array& array, const Indexing&, const Data& values, bool either,
              const Data* weights = nullptr);
};

// Reads a rectangle of an index, of at most kTile entries, and applies the bounds mode or throws
// BadIndex. Returns whether any entry may be kDropped.
bool decode_index(const Operand& index, Entries, Columns, i64 extent, Bounds, i64* to, Scratch&);

// Some consecutive entries, and the range of slots that they can reach.
struct Part {
  i64 first, entries, base, slots;
  // Whether the range was found by reading the index, which another thread may change since.
  bool is_measured = false;
};

class Labels {
 public:
  // Entries that a view among the source's arrays has dropped are dropped here too.
  Labels(const Array& array, const Indexing&, const IndexLayout&, const Source* = nullptr);
  Labels(const Array& index, i64 extent, Bounds);

  bool is_binned() const { return first_->index.bins(); }

  struct Slots {
    Entries slots;
    bool drops;  // the list may hold kDropped
  };
  // The slots of up to kTile entries, listed in `buffer`.
  Slots decode(i64 first, i64 n, i64* buffer, Scratch&) const;
  // Lists the dropped entries of a block in scratch.list.
  static Entries list_dropped(i64 first, Entries slots, Scratch&);
  // Takes the dropped ones out of `slots`, which is in scratch.slots; returns the entries left.
  static Entries keep_present(i64 first, Entries& slots, Scratch&);

  // Entries whose slots are base + index[i] if that is in 0 .. extent - 1. It takes a single index.
  struct DirectIndex {
    i64 count, base, extent;
    const char* index;
    Kind kind;
  };
  // Up to n, as int32 or int64: in place, or for a narrower index in scratch.narrow_slots.
  DirectIndex direct_index(i64 first, i64 n, Scratch&) const;
  // The whole index where it lies, or a count of 0 if it cannot be read there. The batches must
  // share one index, or else their indices must follow each other in memory.
  DirectIndex direct_batches(const IndexLayout&) const;

  // Calls visit(first, Slots) for each block of the entries begin .. end - 1.
  template <class Visit> void blocks(i64 begin, i64 end, i64 most, Scratch& s, Visit visit) const {
    // Whole batches that share an index decode alike, so each block serves for the next.
    const bool whole = period_ > 0 && period_ <= most;
    Slots last{{0, 0}, true};
    for (i64 at = begin, n; at < end; at += n) {
      n = block_at(at, min(most, end - at));
      const i64 within = whole ? at % period_ : 1;
      if (whole && within + n > period_) n -= (within + n) % period_;
      if (within == 0 && !last.drops && last.slots.count == n)
        last.slots.first += n / period_ * batch_slots_;
      else last = decode(at, n, s.slots, s);
      visit(at, last);
      last.drops |= within != 0;
      checkpoint(n);
    }
  }

  // Throws BadIndex now, for callers that write as they decode.
  static void validate(const Array& array, const Indexing&, const Workers&);

 private:
  struct Term {
    Operand index;
    i64 extent, factor;
    Term(const Array& array, const Matrix& matrix, int end, i64 n)
        : index(array, matrix, end), extent(n), factor(1) {}
  };
  bool decode_term(const Term& term, i64 first, i64 n, i64* to, Scratch& s) const {
    return decode_index(term.index, {first, n}, kOneColumn, term.extent, bounds_, to, s);
  }
  bool is_direct() const {
    return rest_.empty() && !source_ && !is_binned() && first_->factor == 1 && own_.stride() == 0;
  }
  // A block that stays in one batch needs no offset added to each entry.
  i64 block_at(i64 at, i64 most) const {
    return own_.run() >= kLongBatch ? min(most, own_.run_ahead(at)) : most;
  }

  std::optional<Term> first_;  // apart from the rest, so that one index allocates nothing
  std::vector<Term> rest_;
  Walk own_;  // the part of a slot that follows from the entry's own position
  i64 period_ = 0, batch_slots_ = 0;  // entries and slots of a batch, if several share the index
  Bounds bounds_;
  const Source* source_ = nullptr;
};

// An array alone, as a matrix of one column.
struct Flat : Matrix {
  explicit Flat(const Shape& whole) : Matrix(whole) { entries.push_range(0, whole.ndim); }
};

}  // namespace fx
