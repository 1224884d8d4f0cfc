// Small boxes of a few axes, within an array or a buffer, as nested loops.
#pragma once
#include "dispatch.h"
#include "integers.h"

namespace fx {

constexpr int kBoxAxes = 6;

struct Extents {
  int axes;
  i64 at[kBoxAxes];
  i64& operator[](int d) { return at[d]; }
  i64 operator[](int d) const { return at[d]; }
  i64 volume() const {
    i64 n = 1;
    for (int d = 0; d < axes; ++d) n = mul_sat(n, at[d]);
    return n;
  }
  Extents with(int d, i64 n) const {
    Extents other = *this;
    return other[d] = n, other;
  }
};

// Where the items of a box lie.
struct Box {
  char* data;
  i64 item;
  Extents strides;

  static Box dense(char* data, i64 item, const Extents& n) {
    Box box{data, item, n};
    for (i64 d = n.axes - 1, stride = item; d >= 0; stride *= n[d--]) box.strides[d] = stride;
    return box;
  }
  // From place `first` of an axis on, with every `step`-th.
  Box sliced(int d, i64 first, i64 step = 1) const {
    return {data + first * strides[d], item, strides.with(d, step * strides[d])};
  }
  Box moved(const Extents& corner) const {
    Box box = *this;
    for (int d = 0; d < corner.axes; ++d) box.data += corner[d] * strides[d];
    return box;
  }
};

// The loops over two boxes of the same extents, with axes merged where both boxes allow.
class BoxLoops {
 public:
  struct Loop {
    i64 n, to, from;  // the two strides
  };

  BoxLoops(const Box& to, const Box& from, const Extents& n) : to_(to), from_(from) {
    loops_[0] = loops_[1] = {1, 0, 0};
    for (int d = 0; d < n.axes; ++d) {
      if (n[d] == 1) continue;
      Loop& outer = loops_[count_ - 1];
      const Loop own{n[d], to.strides[d], from.strides[d]};
      if (count_ > 2 && outer.to == own.n * own.to && outer.from == own.n * own.from)
        outer = {outer.n * own.n, own.to, own.from};
      else loops_[count_++] = own;
    }
  }

  // The length of the rows that are dense in both boxes.
  i64 dense_columns() const { return is_dense(loops_[count_ - 1]) ? loops_[count_ - 1].n : 1; }

  // Calls visit(to, from, rows, columns) on rectangles of such rows, in C order.
  template <class Visit> void dense_rows(Visit visit) const {
    const int rows = count_ - 1 - is_dense(loops_[count_ - 1]);
    const i64 columns = dense_columns();
    outside(rows, [&](char* to, const char* from) { visit(to, from, loops_[rows], columns); });
  }

  // For boxes of one size of item.
  void copy() {
    const MoveMicrokernels& move = microkernels->move;
    const i64 item = to_.item;
    Loop &inner = loops_[count_ - 1], &next = loops_[count_ - 2];
    for (int d = 2; d < count_ - 1 && !is_dense(inner); ++d) {
      const Loop own = loops_[d];
      const bool gathers = inner.to == item && own.from == item;
      if (!gathers && !(inner.from == item && own.to == item)) continue;
      std::swap(loops_[d], next);
      if (gathers) std::swap(inner, next);
      return outside(count_ - 2, [&](char* to, const char* from) {
        move.transpose(to, inner.to, from, next.from, next.n, inner.n, item);
      });
    }
    dense_rows([&](char* to, const char* from, const Loop& rows, i64 columns) {
      move.copy(to, rows.to, from, rows.from, rows.n, columns * item);
    });
  }

 private:
  bool is_dense(const Loop& loop) const { return loop.to == to_.item && loop.from == from_.item; }

  // Calls visit(to, from) for each turn of the loops before `end`.
  template <class Visit> void outside(int end, Visit visit) const {
    if (std::any_of(loops_, loops_ + count_, [](const Loop& loop) { return loop.n == 0; })) return;
    i64 at[kBoxAxes + 2] = {};
    char *to = to_.data, *from = from_.data;
    for (;;) {
      visit(to, from);
      int d = end - 1;
      for (; d >= 2 && ++at[d] == loops_[d].n; at[d--] = 0)
        to -= (loops_[d].n - 1) * loops_[d].to, from -= (loops_[d].n - 1) * loops_[d].from;
      if (d < 2) return;
      to += loops_[d].to, from += loops_[d].from;
    }
  }

  const Box &to_, &from_;
  int count_ = 2;  // two loops of one turn lead, so that there always are rows and columns
  Loop loops_[kBoxAxes + 2];
};

inline void copy_box(const Box& to, const Box& from, const Extents& n) {
  BoxLoops(to, from, n).copy();
}

}  // namespace fx
