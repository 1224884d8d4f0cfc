// From the exact totals of a cell to the state of its op, and so to its result.
#pragma once
#include "totals.cuh"

namespace fx {

// What a sum is if it has a value that is not finite; or else the zero that it starts from.
FX_INLINE double marked_value(u32 marks) {
  if (marks & kPlusInfinity) return marks & kMinusInfinity ? not_a_number() : highest<double>();
  return marks & kMinusInfinity                          ? lowest<double>()
         : marks & kMinusZero && !(marks & kOtherNumber) ? -0.0
                                                         : 0.0;
}

FX_INLINE double nearest_double(const Integer& sum, u32 marks) {
  const Head head = Head::of(sum);
  return head.is_zero() || marks & (kPlusInfinity | kMinusInfinity) ? marked_value(marks)
                                                                    : head.rounded();
}

// digit * 2^(32 place), which must not underflow.
FX_INLINE double digit_value(i32 digit, int place) {
  const double half = bit_cast<double>(u64(1023 + 16 * place) << 52);
  return digit * half * half;
}

// Gives a sum to a total of exact.h.
FX_INLINE void add_to(Estimate<double>& total, const Integer& sum) {
  FX_ROLLED for (int k = sum.end - 1; k >= sum.first; --k) {
    if (!sum.at(k)) continue;
    const double x = digit_value(sum.at(k), k);
    total.add(x);
    if (!is_finite(x)) total.slack = highest<double>();
  }
}
FX_INLINE void add_to(FixedPoint<double>& total, const Integer& sum) {
  FX_ROLLED for (int k = sum.first; k < sum.end; ++k) {
    if (!sum.at(k)) continue;
    total.digits.add(k < 0 ? digit_pair(digit_value(sum.at(k), k))
                           : digit_pair(double(sum.at(k)), 32 * k));
    total.count(1);
  }
}

// The field `second` of a Var whose centre is the mean itself. `scaled` is n times that sum.
FX_INLINE double second_moment(const Head& scaled, double n) {
  if (scaled.is_zero()) return 0;
  const double x = scaled.value().high,
               plain = scaled_and_rounded({x / n, 0}, scaled.exponent(), false);
  if (plain >= kLeastSquares && plain <= kMostSquares) return plain;
  return 0.0 - scaled_and_rounded({Lanes<double>::square_root(x) / n, 0}, scaled.exponent() / 2 - 1,
                                  false);
}

// A variance's state lacks its centre, so it can be finished but not merged.
template <class R, class V>
FX_INLINE Partial<typename R::Op> state_of(const Totals<R, V>& totals, Cells cell) {
  using Op = typename R::Op;
  using A = typename R::A;
  using Own = Totals<R, V>;
  Partial<Op> state = Partial<Op>::identity();
  if (totals.is_untouched(cell)) return state;
  state.taken = 1;
  Op& op = state.op;
  const u32 marks = cell.words[0], n = Op::counts ? cell.words[Own::kCount * cell.pitch] : 0;
  if constexpr (Op::counts) op.n = n;
  const auto part = [&](int k) { return nearest_double(totals.sum(cell, k), marks >> 4 * k); };

  if constexpr (Op::centred) {
    Integer sums[Own::kParts];
    FX_UNROLL for (int k = 0; k < Own::kParts; ++k)
      sums[k] = totals.sum(cell, k);
    op.second = marks & (kPlusInfinity | kMinusInfinity) * 0x11
                    ? not_a_number()
                    : second_moment(scaled_deviations(n, sums, totals.squares(cell)), n);
  } else if constexpr (Op::rounds_once) {
    FX_UNROLL for (int k = 0; k < int(sizeof op.parts / sizeof op.parts[0]); ++k) {
      const double start = marked_value(marks >> 4 * k);
      op.parts[k].add(start);
      if (start == 0) add_to(op.parts[k], totals.sum(cell, k));
    }
  } else if constexpr (Op::weighted) {
    op.total = part(0) + 0.0, op.weight = part(1) + 0.0;
  } else if constexpr (is_complex<A>) {
    op.total = {part(0), part(1)};
  } else if constexpr (is_float<A> && !Op::integral) {
    op.total = part(0);
  } else if constexpr (!Op::integral) {
    const Integer sum = totals.sum(cell, 0);
    u32 bits[4];  // in two's complement
    i64 carry = 0;
    FX_UNROLL for (int k = 0; k < 4; ++k)
      bits[k] = u32(carry += sum.digit(k)), carry >>= 32;
    const u64 low = u64(bits[1]) << 32 | bits[0], high = u64(bits[3]) << 32 | bits[2];
    if constexpr (Op::counts && sizeof(Op) > 16) op.low = low, op.high = high;  // a RoundedMean
    else op.total = A(low);
  }
  return state;
}

// Where the results go. `cells` leads from a cell's number to its place in `out`, of type To.
struct Results {
  Axes cells;
  Sink sink;

  template <class To, class R, class V>
  FX_INLINE void store(i64 number, const Totals<R, V>& totals, Cells cell) const {
    sink.store<To, typename R::A>(cells.locate(number)[Operand::out], state_of(totals, cell));
  }
};

// Sets the first `count` words of a block's shared memory to 0, or a few more.
FX_INLINE void clear(u32* words, int count) {
  for (int k = threadIdx.x; 4 * k < count; k += blockDim.x)
    reinterpret_cast<Word16*>(words)[k] = {};
}

}  // namespace fx
