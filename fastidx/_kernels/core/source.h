// The values that a reducer takes in: converted, weighted and masked, a rectangle at a time.
#pragma once
#include "../kernels.h"
#include "operand.h"

namespace fx {

const Reducer& reducer_for(const Input&, const Reduction&);

class Source {
 public:
  // Values come out as `kind`, after a cast to `cast_to` unless that is raw.
  Source(const Input&, const Matrix&, Kind kind, Kind cast_to);
  // With `pairs`, each is paired with its weight.
  Source(const Input&, const Matrix&, Kind kind, const Reduction&, bool pairs);
  Source(const Input&, const Matrix&, const Reducer&, const Reduction&);
  // For values alone, since an Input takes 5 KB of stack.
  Source(const Data& values, const Matrix&, Kind kind);

  const Operand& values() const { return values_; }
  const Operand& weights() const { return weights_; }
  i64 width() const { return values_.width(); }
  i64 item() const { return size_of(kind_); }
  // Whether a reducer can read the values where they lie.
  bool direct() const { return unconverted_ && !weights_ && !mask_ && !masks_drops_; }
  // A loop with the reducer's states that reads weighted rows where they lie, given a factor for
  // each; or null.
  auto scaling() const { return scaling_; }
  bool drops() const { return values_.drops() || weights_.drops() || row_mask_; }
  bool has_mask() const { return bool(mask_); }
  // If the mask is the same for all columns, the entries that it leaves out count as dropped.
  void drop_masked_rows();
  // Whether read() masks dropped entries out. It does where leaving them out would shift positions.
  bool masks_drops() const { return masks_drops_; }

  // Flags the entries that a view has dropped, in scratch.empty.
  const u8* dropped(Entries, Scratch&) const;
  Block read(Entries e, Columns c, Scratch& s) const { return read(e, e, c, s); }
  // For weights whose rows are numbered in another way.
  Block read(Entries, Entries of_weights, Columns, Scratch&) const;
  const double* factors(Entries, Scratch&) const;

 private:
  const char* weighted(Entries, Entries of_weights, Columns, Scratch&) const;
  const char* whole_pairs(Entries, Entries of_weights, Columns, Scratch&) const;
  const char* halves(Entries, Columns, Scratch&) const;

  Operand values_, weights_, mask_, row_mask_;
  Kind kind_, cast_to_;
  void (*scaling_)(const RowRuns&, char*) = nullptr;
  int whole_ = 0;  // as in Reduction
  bool conjugate_, unconverted_, masks_drops_ = false, pairs_ = false, positional_ = false;
};

}  // namespace fx
