// One array of a call, as a matrix of any layout, type and byte order. It moves rectangles to and
// from dense buffers, and hands out the array's own memory where that is dense already. An indexed
// view is only another way to find a row, so every kernel reads through one.
#pragma once
#include "memory.h"
#include "walk.h"

namespace fx {

// Rows first + list[i], or first + i if there is no list.
struct Entries {
  i64 first, count;
  const i64* list = nullptr;
  i64 operator[](i64 i) const { return first + (list ? list[i] : i); }
  Entries slice(i64 from, i64 n) const {
    return list ? Entries{first, n, list + from} : Entries{first + from, n};
  }
};

struct Columns {
  i64 first, count;
};
constexpr Columns kOneColumn{0, 1};

class Operand {
 public:
  Operand() {}
  // The array broadcasts to the matrix's shape, or to its axes before `end`. An item of a raw type
  // whose size is not 1, 2, 4, 8 or 16 bytes takes several columns.
  Operand(const Array& array, const Matrix& matrix, int end = -1) {
    if (array.given) describe(array, matrix, end < 0 ? matrix.shape.ndim : end);
  }
  Operand(const Data& data, const Matrix& matrix) : Operand(data.array, matrix) {
    if (data.rows.given) describe_rows(data, matrix);
  }

  explicit operator bool() const { return given_; }
  Kind kind() const { return type_.kind; }
  const Type& type() const { return type_; }
  i64 width() const { return width_; }
  const Walk& entries() const { return entries_; }
  const Walk& columns() const { return columns_; }
  const Bins* bins() const { return bins_; }
  bool is_view() const { return row_numbers_ != nullptr; }
  bool drops() const { return drops_; }
  bool reads_as(Kind kind) const { return !type_.swapped && same_bits(type_.kind, kind); }
  bool has_dense_rows() const {
    return width_ == 1 || (columns_.linear() && columns_.stride() == type_.size);
  }
  // How many whole rows, from this one on, lie densely in memory.
  i64 dense_ahead(i64 entry) const {
    const bool dense = !is_view() && has_dense_rows() && entries_.stride() == width_ * type_.size;
    return dense ? entries_.run_ahead(entry) : 0;
  }

  // The address of the rectangle if it is dense in the array, or null.
  char* in_place(Entries, Columns) const;
  // Where each row starts. Valid until the next use of `scratch` by an operand.
  Places locate(Entries, Scratch&) const;
  // Asks for these consecutive rows, if they are dense.
  void prefetch(Entries) const;
  // What is read to find the rows from this one on: a view's row numbers, or else the rows.
  RowRuns::Stream stream(i64 entry) const {
    if (!is_view()) return {data_ + entries_.offset(entry), entries_.stride()};
    return {reinterpret_cast<const char*>(row_numbers_ + row_walk_.offset(entry)),
            row_walk_.stride() * 8};
  }
  // Says that rows will be in cache when they are picked, so that asking for each would be a waste.
  void assume_cached() { large_ = false; }
  // Sets flags[i] if a view has dropped that entry.
  void mark_dropped(Entries, u8* flags, Scratch&) const;

  // Copy the bytes as they are.
  void read_raw(Entries, Columns, char* to, Scratch&) const;
  void write_raw(Entries, Columns, const char* from, Scratch&) const;

  // The rectangle as native `kind`, in place or in `buffer`; first cast to `cast_to`, unless that
  // is raw.
  const char* read(Entries, Columns, Kind kind, char* buffer, Scratch&,
                   Kind cast_to = Kind::raw) const;
  // Converts n native values to this array's type and byte order, in `buffer` if they need it.
  const char* encode(const char* values, Kind kind, i64 n, char* buffer) const;
  void write(Entries, Columns, const char* values, Kind kind, Scratch&) const;

 private:
  void describe(const Array&, const Matrix&, int end);
  void describe_rows(const Data&, const Matrix&);
  template <bool Write> void transfer(Entries, Columns, char* dense, Scratch&) const;
  const i64* row_numbers(Entries, i64* buffer) const;

  bool given_ = false, drops_ = false, large_ = false;
  char* data_ = nullptr;
  Type type_{};
  i64 width_ = 0, row_stride_ = 0;
  const i64* row_numbers_ = nullptr;
  const Bins* bins_ = nullptr;
  Walk entries_, columns_, row_walk_;
};

// Reverses the byte order of n dense values.
void swap_bytes(char* data, i64 n, const Type&);
// Converts n dense values; the result is in `buffer`, or is `values` if no bit changes.
const char* cast(const char* values, Kind from, Kind to, i64 n, char* buffer);

// Copies rows in order, converting the type if it differs. They may have any size.
void copy_rows(const Operand& to, Entries there, const Operand& from, Entries here, Columns,
               Scratch&);

}  // namespace fx
