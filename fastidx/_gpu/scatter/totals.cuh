// The exact totals of a cell, as long integers of words.cuh: sums, means, counts and variances.
//
// A cell has words for its marks, its count, the sum of each part of its values, and the sum of
// their squares, as far as the op needs them. A table keeps the same word of all its cells side by
// side. How many digits a sum has follows from the exponents of the values, and never changes a
// result.
#pragma once
#include "../sink.cuh"
#include "elements.cuh"
#include "words.cuh"

namespace fx {

// The least and the greatest of some floats, leaving out zeros and what is not finite. It starts
// as zero bytes, and both fields only grow.
struct Extent {
  u32 below;  // minus the least's leading bits
  i32 above;  // the greatest's, with an exponent that is 1 too high

  template <class V> FX_INLINE void take(V x) {
    if constexpr (is_complex<V>) {
      take(x.re), take(x.im);
    } else if constexpr (is_float<V>) {
      const u32 bits = Terms<V>::leading_bits(x) | u32(sizeof(V) == 8 && x != 0);
      const i32 raised = i32(bits + step<V>());  // negative if x is not finite
      below = -bits > below ? -bits : below, above = raised > above ? raised : above;
    }
  }
  template <class V> static FX_INLINE u32 step() { return sizeof(V) == 8 ? 1 << 20 : 1 << 23; }

  // Every lane of a warp calls this.
  FX_INLINE void add_to(Extent& all) {
    FX_UNROLL for (int gap = 1; gap < kWarp; gap *= 2) {
      const Extent other = shuffle(*this, lane() ^ gap);
      below = other.below > below ? other.below : below,
      above = other.above > above ? other.above : above;
    }
    if (lane() == 0) atomicMax(&all.below, below), atomicMax(&all.above, above);
  }
};

// What the digits of a sum cannot tell. Each part of a cell has four bits of these.
enum Mark : u32 { kMinusZero = 1, kOtherNumber = 2, kPlusInfinity = 4, kMinusInfinity = 8 };
template <class T> FX_INLINE u32 mark_of(T x) {
  if constexpr (is_float<T>) {
    if (!is_finite(x)) return (x < 0 ? 0u : kPlusInfinity) | (x > 0 ? 0u : kMinusInfinity);
    if (bit_cast<Unsigned<T>>(x) == bit_cast<Unsigned<T>>(T(-0.0))) return kMinusZero;
  }
  return kOtherNumber;
}

// Some cells: word w of cell k is `words[k + w * pitch]`.
struct Cells {
  u32* words;
  int pitch;

  FX_INLINE Cells from(int k) const { return {words + k, pitch}; }
};

// The words of a cell, for the TypedOp R on values of type V, whose exponents are in a given range.
template <class R, class V> struct Totals {
  using Op = typename R::Op;
  using A = typename R::A;
  using Value = V;
  using T = Real<V>;
  using Of = Terms<T>;
  static constexpr int kParts = Op::integral ? 0 : 1 + is_complex<V>;
  // The words of the count and of the first sum. Word 0 has the marks, if there are any sums.
  static constexpr int kCount = kParts > 0, kSums = kCount + Op::counts;

  static constexpr int kGrain = Op::centred ? 16 : 32;  // `low` starts a digit of the widest sum

  int low, high;  // the least and the greatest exponent that fits
  int digits, square_digits;

  // For up to 2^`count_bits` values in a cell.
  constexpr FX_INLINE Totals(int least, int greatest, int count_bits)
      : low(least & -kGrain),
        high(greatest),
        digits(length(low, high, Of::bits + count_bits, Of::digits)),
        square_digits(Op::centred * length(2 * low, 2 * high,
                                           2 * Of::bits + count_bits + kParts - 1,
                                           Of::square_digits)) {}
  static constexpr FX_INLINE int length(int low, int high, int bits, int reach) {
    const int for_total = (high + bits + 1) >> 5, for_term = (high >> 5) + reach - 1;
    return (for_total > for_term ? for_total : for_term) - (low >> 5) + 1;
  }
  static constexpr FX_INLINE Totals for_any_values() {
    return {Of::least_exponent, Of::most_exponent, 31};
  }
  // With room for exponents that are this much lower and higher than those of the extent.
  static FX_INLINE Totals covering(Extent extent, int count_bits, int lower = 0, int higher = 0) {
    if constexpr (!Of::floats) {
      return {0, 0, count_bits};
    } else {
      const u32 greatest = extent.above - Extent::step<T>();
      if (i32(greatest) <= 0)
        return {-Of::bits - lower, -Of::bits + higher, count_bits};  // around 1
      return {int(most(Of::exponent(-extent.below) - lower, Of::least_exponent)),
              int(least(Of::exponent(greatest) + higher, Of::most_exponent)), count_bits};
    }
  }

  constexpr FX_INLINE int words() const { return kSums + kParts * digits + square_digits; }
  // The word at which digit 0 of a sum, or of the sum of squares, is or would be.
  FX_INLINE int sum_at(int part) const { return kSums + part * digits - (low >> 5); }
  FX_INLINE int squares_at() const { return kSums + kParts * digits - (low >> 4); }

  // The value of an element of a batch. Returns false if the op skips it.
  template <class B> static FX_INLINE bool read(const B& batch, int u, V& x) {
    bool is_kept = true;
    if constexpr (Op::weighted) {
      const V pair = batch.template pair<Op>(u, 0);
      x = {pair.re * pair.im, pair.im}, is_kept = is_number(pair);
    } else {
      x = batch.template value<V>(u);
      if constexpr (Of::floats || !is_float<A>) is_kept = is_number(x);
    }
    return is_kept || !Op::skips_nan;
  }

  // Adds a part of a value whose exponent fits. Returns what one of the digits held before.
  FX_INLINE u32 add(Cells cell, int part, T x) const {
    const Term term = Of::of(x);
    const int above = term.exponent - low;
    if constexpr (Op::centred) {
      u32* const first = cell.words + (kSums + kParts * digits + (above >> 4)) * cell.pitch;
      Of::square_of(x).template add_to<Of::square_digits, Of::floats>(first, cell.pitch);
    }
    const int word = kSums + part * digits + ((above + (low & 31 & -kGrain)) >> 5);
    return term.add_to<Of::digits, Of::floats>(cell.words + word * cell.pitch, cell.pitch);
  }

  // Takes in a value. For a part whose exponent does not fit, it calls `spill(part, x)`.
  template <class Spill> FX_INLINE void take(Cells cell, V value, Spill spill) const {
    if constexpr (Op::counts) atomicAdd(cell.words + kCount * cell.pitch, 1u);
    FX_UNROLL for (int part = 0; part < kParts; ++part) {
      T x;
      if constexpr (is_complex<V>) x = part ? value.im : value.re;
      else x = value;
      // The first value that changes a sum finds its digit 0, so later ones need leave no mark.
      constexpr bool kNeedsMark = !Op::centred && (Of::floats || !Op::counts);
      if (!Of::floats || u32(Of::of(x).exponent - low) <= u32(high - low)) {
        if (add(cell, part, x) || !kNeedsMark) continue;
      } else if constexpr (Of::floats) {
        if (is_finite(x) && x != 0) spill(part, x);
      }
      atomicOr(cell.words, mark_of(x) << 4 * part);
    }
  }
  // For values that are known to fit. One that no longer does, as another stream has changed it,
  // is lost.
  FX_INLINE void take(Cells cell, V value) const {
    take(cell, value, [](int, T) {});
  }

  // Adds a cell to one of the totals `wider`, whose exponents include these.
  FX_INLINE void merge(Cells cell, const Totals& wider, Cells into) const {
    const auto own = [&](int word) { return cell.words[word * cell.pitch]; };
    if (is_untouched(cell)) return;
    if (kParts && own(0)) atomicOr(into.words, own(0));
    if constexpr (Op::counts) atomicAdd(into.words + kCount * into.pitch, own(kCount));
    FX_ROLLED for (int part = 0; part < kParts + Op::centred; ++part) {
      const bool squares = part == kParts;
      const int from = kSums + part * digits, end = from + (squares ? square_digits : digits);
      const int shift =
          squares ? wider.squares_at() - squares_at() : wider.sum_at(part) - sum_at(part);
      FX_ROLLED for (int word = from; word < end; ++word) {
        add_and_carry(into.words + (word + shift) * into.pitch, into.pitch, own(word));
      }
    }
  }

  FX_INLINE bool is_untouched(Cells cell) const {
    return !cell.words[Op::counts ? kCount * cell.pitch : 0];
  }
  FX_INLINE Integer sum(Cells cell, int part) const {
    return {cell.words, sum_at(part) * cell.pitch, cell.pitch, low >> 5,
            (low >> 5) + (part < kParts ? digits : 0)};
  }
  FX_INLINE Integer squares(Cells cell) const {
    return {cell.words, squares_at() * cell.pitch, cell.pitch, low >> 4,
            (low >> 4) + square_digits};
  }
};

}  // namespace fx
