// Several axes of one array, taken as one: maps a flat C-order position to an offset.
#pragma once
#include <memory>

#include "dispatch.h"
#include "integers.h"
#include "tuning.h"

namespace fx {

class Walk {
 public:
  Walk() { dims_[0] = {1, 0}; }
  Walk(const Walk& other) { *this = other; }
  Walk& operator=(const Walk& other) {
    ndim_ = other.ndim_;
    if (ndim_ > kInline) spill();
    std::copy_n(other.dims_, ndim_, dims_);
    return *this;
  }

  // Appends an inner axis, merged with the one before it if the strides allow.
  void push(i64 n, i64 stride) {
    if (n == 1) return;
    if (n == 0) ndim_ = 1, dims_[0] = {0, 0};  // so that no inner axis has a length to divide by
    Dim& last = dims_[ndim_ - 1];
    if (last.n <= 1 || u64(last.stride) == u64(stride) * n) {
      last = {last.n * n, stride};
      return;
    }
    if (ndim_ == kInline) spill();
    dims_[ndim_++] = {n, stride};
  }

  bool linear() const { return ndim_ == 1; }
  bool constant() const { return linear() && stride() == 0; }
  // The length and the stride of the innermost axis.
  i64 run() const { return dims_[ndim_ - 1].n; }
  i64 stride() const { return dims_[ndim_ - 1].stride; }
  // How many positions from `at` on are in its run.
  i64 run_ahead(i64 at) const { return run() - (linear() ? at : at % run()); }
  // The distance between the lowest and the highest offset.
  i64 span() const {
    i64 total = 0;
    for (int d = 0; d < ndim_; ++d) total += (dims_[d].n - 1) * std::abs(dims_[d].stride);
    return total;
  }

  i64 offset(i64 at) const {
    i64 total = 0;
    for (int d = ndim_ - 1; d > 0; --d) {
      total += at % dims_[d].n * dims_[d].stride;
      at /= dims_[d].n;
    }
    return total + at * dims_[0].stride;
  }

  // Calls visit(done, offset, count) for each evenly spaced piece of first .. first + n - 1.
  template <class Visit> void runs(i64 first, i64 n, Visit visit) const {
    if (linear()) return visit(0, first * stride(), n);
    const Dim outer = dims_[ndim_ - 2];
    const i64 length = run();
    i64 within = first % length, row = first / length % outer.n, start = offset(first - within);
    for (i64 done = 0; done < n; within = 0) {
      const i64 count = min(length - within, n - done);
      visit(done, start + within * stride(), count);
      done += count;
      if (++row < outer.n) start += outer.stride;
      else row = 0, start = offset(first + done);
    }
  }

  void offsets(i64* to, i64 first, i64 n) const {
    const i64 step = stride();
    // Short runs repeat, for as long as the next axis lasts.
    const i64 period = run() * kShortestRun;
    if (!linear() && run() < kShortestRun && n > period) {
      const Dim outer = dims_[ndim_ - 2];
      if (first / run() % outer.n * run() + run() + n <= outer.n * run()) {
        offsets(to, first, period);
        for (i64 i = period; i < n; ++i) to[i] = to[i - period] + kShortestRun * outer.stride;
        return;
      }
    }
    runs(first, n, [=](i64 done, i64 start, i64 count) {
      if (count >= kShortestRun) return microkernels->index.ramp(to + done, count, start, step);
      for (i64 i = 0; i < count; ++i, start += step) to[done + i] = start;
    });
  }

  // The offsets of first + list[i]. Divides only when a position leaves the run of the last.
  void offsets(i64* to, i64 first, const i64* list, i64 n) const {
    const i64 length = run(), step = stride();
    if (ndim_ == 2 && mul_sat(dims_[0].n, length) >> 32 == 0) {
      // Below 2^32, multiplying by this inverse gives the exact quotient.
      const u64 inverse = ~0ull / length + 1;
      const i64 jump = dims_[0].stride - length * step;
      for (i64 i = 0; i < n; ++i) {
        const i64 at = first + list[i];
        to[i] = at * step + i64(static_cast<unsigned __int128>(inverse) * u64(at) >> 64) * jump;
      }
      return;
    }
    i64 begin = 0, start = 0;
    for (i64 i = 0; i < n; ++i) {
      const i64 at = first + list[i];
      if (u64(at - begin) >= u64(length)) begin = at - at % length, start = offset(begin);
      to[i] = start + (at - begin) * step;
    }
  }

 private:
  struct Dim {
    i64 n, stride;
  };
  // A call holds dozens of walks on a stack that may be small, and hardly any has more axes.
  static constexpr int kInline = 5;

  __attribute__((noinline, cold)) void spill() {
    if (spilled_) return;
    spilled_ = std::make_unique<Dim[]>(kMaxDims + 1);
    std::copy_n(inline_, kInline, spilled_.get());
    dims_ = spilled_.get();
  }

  int ndim_ = 1;
  Dim* dims_ = inline_;
  Dim inline_[kInline];
  std::unique_ptr<Dim[]> spilled_;
};

// Axes of a call's shape, outermost first.
struct Axes {
  int count = 0;
  int at[kMaxDims];
  Axes() {}
  void push(int axis) { at[count++] = axis; }
  void push(const Axes& more) {
    for (const int axis : more) push(axis);
  }
  void push_range(int first, int end) {
    for (int axis = first; axis < end; ++axis) push(axis);
  }
  const int* begin() const { return at; }
  const int* end() const { return at + count; }
  i64 size(const Shape& shape) const {
    i64 n = 1;
    for (const int axis : *this) n *= shape.shape[axis];
    return n;
  }
  // Orders the axes by falling key; ties keep their order.
  template <class Key> void sort(Key key) {
    for (int i = 1; i < count; ++i) {
      for (int j = i; j > 0 && key(at[j - 1]) < key(at[j]); --j) std::swap(at[j - 1], at[j]);
    }
  }
};

// Every kernel sees its arrays as matrices: some axes number the entries, the others the columns.
struct Matrix {
  const Shape& shape;
  Axes entries, columns;
  explicit Matrix(const Shape& whole) : shape(whole) {}
};

}  // namespace fx
