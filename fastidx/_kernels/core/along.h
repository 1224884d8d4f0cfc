// Gather and `set` of single items, where each line of an array has an index of its own. They go
// in tiles that suit the layouts of the array, the index and the values alike.
#pragma once
#include "labels.h"

namespace fx {

class AlongTiles {
 public:
  // `values` has the shape of the index: a gather's result, or what is assigned.
  static bool suit(const Array& table, const Indexing&, const IndexLayout&, const Data& values);
  AlongTiles(const Array& table, const Indexing&, const Array& values);

  // How many threads can assign at once: no two may share a line.
  i64 independent_parts() const { return mul_sat(batches_, strips_); }
  void gather(const Workers&) const;
  // The index must have been validated.
  void assign(const Workers&) const;

 private:
  bool transposes() const {
    return !index_.has_dense_rows() || !(values_.has_dense_rows() || values_.columns().constant());
  }
  i64 tile() const { return tuning.block * (transposes() ? kTransposedBlocks : 1); }
  i64 strip_width(i64 line_bytes) const;
  template <class Visit> void for_each_tile(const Workers&, bool whole_lines, Visit) const;
  void list_lines(i64* offsets, i64 batch, i64 count, i64 rows, Columns, Scratch&) const;

  // The entries are the batch axes and then the indexed one. The columns are the axes that lie
  // inside the indexed one in any of the arrays, and are cut into strips.
  const Matrix matrix_;
  const Operand index_, values_, table_;
  char* const data_;
  const Bounds bounds_;
  const i64 length_, extent_, stride_;  // of the indexed axis: in the index, and in the table
  Walk batch_walk_;                     // in the table
  i64 batches_, width_, strips_;
  bool prefetches_;
};

}  // namespace fx
