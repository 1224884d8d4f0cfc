// Reading what an op takes in: values, perhaps through an indexed view, with weights and a mask.
#pragma once
#include "../_kernels/ops/lists.h"
#include "axes.cuh"
#include "elements.cuh"

namespace fx {

// An array, or an indexed view of one.
struct Data {
  const char* data;
  Type type;
  const char* rows;  // int64 row numbers, -1 where dropped; null for a plain array
  i64 row_stride;

  // Where an element is. A dropped one clears `kept`, and points to row 0, which can be read.
  template <bool MayBeView> FX_INLINE const char* find(i64 offset, i64 entry, u32& kept) const {
    if (!MayBeView || !rows) return data + offset;
    const i64 row = *reinterpret_cast<const i64*>(rows + entry);
    if (row < 0) kept = 0;
    return data + offset + most(row, 0) * row_stride;
  }
};

// The bytes from an array's first to its last, as offsets from its `data`.
struct Span {
  i64 begin, end;
};

struct Source {
  Data values, weights;
  Span of_values, of_weights;  // only for SourceTraits that `shift`
  const char* mask;
  i64 cast_to, conjugate;
  i64 unit;  // what an entry counts in a position
};

// The element type of an array of an op's states, which rolling windows hand from pass to pass.
struct States {};
template <int N> struct Pack<States, N> : Pack<Dynamic, N> {};

// What is known about a Source at compile time: the types of the values, of their cast and of the
// weights (void for none), whether there may be views or a mask, and whether packs that are not
// aligned are common enough to be put together from aligned ones.
template <class T_, class CastTo_, class W_, bool Sparse, bool Shifts = false> struct SourceTraits {
  using T = T_;
  using CastTo = CastTo_;
  using W = W_;
  static constexpr bool sparse = Sparse, weighted = !same<W, void>, shifts = Shifts;
  // Values of any type are read by a call each, so no two loads could be in flight together.
  static constexpr int in_flight = same<T, Dynamic> || same<T, States> ? 1 : kBatch;
};

// An op, what it accumulates in, and the room that the launch code leaves for its state.
template <class Op_, class A_, int Bytes> struct TypedOp {
  using Op = Op_;
  using A = A_;
  static constexpr int bytes = Bytes;
  static_assert(sizeof(Op) <= Bytes, "the state is larger than the launch code expects");
};

// Adds up the four bytes of a word, each times that of `factors`. A Bool counts as 0 or 1.
constexpr u32 kEveryByte = 0x01010101;
template <class T> FX_INLINE i32 add_bytes(u32 word, u32 factors, i32 sum) {
  constexpr u32 kLow = 0x7f7f7f7f;
  if constexpr (same<T, i8>) return __dp4a(i32(word), i32(factors), sum);
  else if constexpr (same<T, u8>) return __dp4a(word, factors, u32(sum));
  else return __dp4a((((word & kLow) + kLow) | word) >> 7 & kEveryByte, factors, u32(sum));
}
// The sum of 16 bytes, or how many of them are not 0.
template <class T> FX_INLINE i32 sum_of_bytes(Word16 bytes) {
  i32 sum = 0;
  FX_UNROLL for (const u32 word : bit_cast<Words<4>>(bytes).at)
    sum = add_bytes<T>(word, kEveryByte, sum);
  return sum;
}

// Gives an op what `Batch::input` has made of a value of type T.
template <class T, class Op, class A> FX_INLINE void feed(Op& op, A x, Real<A> position) {
  if constexpr (Op::centred && !same<T, Dynamic> && !has_wide_range<T>)
    op.update_unchecked(x, Always{});
  else op.update(x, position, Always{});
}

// U packs of N neighbouring elements each.
template <class F, int N, int U> struct Batch {
  using W = typename Choose<F::weighted, typename F::W, u8>::type;
  static constexpr u32 kWhole = (1u << N) - 1;
  const Source& source;
  Pack<typename F::T, N> values[U];
  Pack<W, N> weights[U];
  u32 kept[U];  // a bit for each element that takes part

  // Pack u has count[u] elements, `step` apart. An empty one must repeat the place of another.
  FX_INLINE Batch(const Source& from, const Offsets (&at)[U], const int (&count)[U],
                  Offsets step = {})
      : source(from) {
    const char* places[U];
    FX_UNROLL for (int u = 0; u < U; ++u) {
      kept[u] = (1u << count[u]) - 1;
      places[u] =
          from.values.find<F::sparse>(at[u][Operand::values], at[u][Operand::value_rows], kept[u]);
    }
    load_all(values, places, step[Operand::values], count, from.values, from.of_values);
    if (has_weights()) {
      FX_UNROLL for (int u = 0; u < U; ++u) {
        places[u] = from.weights.find<F::sparse>(at[u][Operand::weights],
                                                 at[u][Operand::weight_rows], kept[u]);
      }
      load_all(weights, places, step[Operand::weights], count, from.weights, from.of_weights);
    }
    if (F::sparse && from.mask) {
      FX_UNROLL for (int u = 0; u < U; ++u) {
        for (int i = 0; i < count[u]; ++i) {
          if (!from.mask[at[u][Operand::mask] + i * step[Operand::mask]]) kept[u] &= ~(1u << i);
        }
      }
    }
  }

  template <class T>
  static FX_INLINE void load_all(Pack<T, N> (&packs)[U], const char* const (&places)[U], i64 stride,
                                 const int (&count)[U], const Data& data, Span span) {
    if constexpr (F::shifts && !same<T, Dynamic> && sizeof(packs[0]) >= 8) {
      if (load_shifted(packs, places, stride, data.data + span.begin, data.data + span.end)) return;
    }
    load_packs(packs, places, stride, count);
  }

  // For a kernel that finds the places itself, and then calls `load` for each pack that it wants.
  FX_INLINE explicit Batch(const Source& from) : source(from) {}
  // A pack is dense and aligned, unless `one_weight` serves all of it.
  FX_INLINE void load(int u, const char* of_values, i64 weights_offset, bool one_weight = true) {
    if constexpr (N == 1) values[u].load(of_values, 0, 1);
    else values[u].load_wide(of_values);
    if (!has_weights()) return;
    if (N == 1 || one_weight) weights[u].load(source.weights.data + weights_offset, 0, N);
    else weights[u].load_wide(source.weights.data + weights_offset);
  }
  // Within a loop, this keeps the compiler from converting all the values before it, which takes
  // twice their registers.
  FX_INLINE void convert_late() {
    if constexpr (!same<typename F::T, Dynamic> && sizeof(values[0]) >= 4) {
      FX_UNROLL for (auto& pack : values)
        hide_from_compiler(pack);
    }
  }

  FX_INLINE bool has_weights() const {
    return F::weighted && (!same<W, Dynamic> || source.weights.data);
  }
  FX_INLINE bool has(int u, int i = 0) const { return kept[u] >> i & 1; }

  template <class A> FX_INLINE A value(int u, int i = 0) const {
    A x =
        values[u].template get<A, typename F::CastTo>(i, source.values.type, Kind(source.cast_to));
    if constexpr (F::weighted) {
      if (!has_weights()) return x;
      const Type& type = source.weights.type;
      if constexpr (is_complex<A>) {
        if (source.conjugate) x.im = -x.im;
        const A weight = weights[u].template get<A>(i, type);
        // A real weight scales each part, where a complex one would turn infinity into NaN.
        return Kind(type.kind) < Kind::complex64 ? x * weight.re : x * weight;
      } else {
        return x * weights[u].template get<A>(i, type);
      }
    } else {
      return x;
    }
  }

  // One number of a pair. If it is `Whole`, the double holds the bits of an int64; a uint64 is
  // moved into that range by taking 2^63 from it.
  template <bool Whole, class P>
  static FX_INLINE double part(const P& pack, int i, const Type& type) {
    [[maybe_unused]] const u64 top_bit = u64(Kind(type.kind) == Kind::uint64) << 63;
    if constexpr (Whole) return bit_cast<double>(pack.template get<u64>(i, type) ^ top_bit);
    else return pack.template get<double>(i, type);
  }
  // A value and its second number, for the ops of pairs.
  template <class Op> FX_INLINE Complex<double> pair(int u, int i) const {
    if constexpr (!F::weighted) {
      return {};
    } else if constexpr (Op::relates) {
      return {part<Op::whole_x>(values[u], i, source.values.type),
              part<Op::whole_y>(weights[u], i, source.weights.type)};
    } else {
      return {part<false>(values[u], i, source.values.type),
              part<false>(weights[u], i, source.weights.type)};
    }
  }

  // Element i of pack u, as the op takes it.
  template <class A, class Op> FX_INLINE A input(int u, int i = 0) const {
    if constexpr (Op::paired && Op::rounds_once && !Op::weighted) {
      const u64 bits = values[u].template get<u64>(i, source.values.type);
      const bool is_signed = Kind(source.values.type.kind) == Kind::int64;
      return is_signed ? split_integer(i64(bits)) : split_integer(bits);
    } else if constexpr (Op::paired) {
      return pair<Op>(u, i);
    } else {
      return value<A>(u, i);
    }
  }

  // Gives element i of pack u to `op`, which may so far have been given only earlier entries.
  template <class A, class Op> FX_INLINE void give(Op& op, int u, int i, i64 entry) const {
    const auto position = Real<A>(entry * source.unit);
    if constexpr (same<typename F::T, States>) {
      Op other = *reinterpret_cast<const Op*>(values[u].first + i * values[u].gap);
      if constexpr (Op::positional) other.shift(position);
      op.merge(other);
    } else {
      feed<typename F::T>(op, input<A, Op>(u, i), position);
    }
  }

  // Whether the packs are 16 bytes that only need adding up, and the type that those have.
  using Byte = typename Choose<same<typename F::CastTo, Bool>, Bool, typename F::T>::type;
  static constexpr bool kIsPlain =
      !F::weighted && (same<typename F::CastTo, void> || same<Byte, Bool>);
  template <class A, class Op>
  static constexpr bool adds_bytes =
      N == 16 && !same<typename F::T, Dynamic> && kIsPlain && Op::adds && !is_complex<A>;

  // Gives pack u to an estimate as one sum, if a double holds that exactly. Returns whether it did.
  template <class Op> FX_INLINE bool give_exact_sum(Op& op, int u) const {
    constexpr u32 kSpread = 24 << 23;  // of the exponents, which leaves bits for 8 values
    u32 least = ~0u, greatest = 0;
    double sum = -0.0;
    FX_UNROLL for (int i = 0; i < N; ++i) {
      const float x = value<float>(u, i);
      const u32 bits = bit_cast<u32>(magnitude(x));
      least = bits - 1 < least ? bits - 1 : least;  // a zero wraps around, and so is left out
      greatest = bits > greatest ? bits : greatest;
      sum += x;
    }
    if (greatest - least > kSpread) return false;
    op.update(sum, 0, Always{});
    if constexpr (Op::counts) op.n += N - 1;
    return true;
  }

  // Gives pack u to the partials. With `Across` its elements are N lanes of one entry, and element
  // i goes to `partial(i)`. Otherwise they are the entries from `entry` on, all for `partial(0)`.
  template <class A, bool Across, class Partials>
  FX_INLINE void give_pack(Partials partial, int u, i64 entry) const {
    using Op = decltype(partial(0).op);
    using T = typename F::T;
    const auto give_one = [&](int i) {
      give<A>(partial(Across ? i : 0).op, u, i, entry + (Across ? 0 : i));
      partial(Across ? i : 0).taken = 1;
    };
    if constexpr (!Across && N > 1 && kIsPlain && (same<T, float> || is_16_bit_float<T>) &&
                  same<A, double> && Op::rounds_once && !Op::associative && !Op::skips_nan) {
      if (kept[u] == kWhole && give_exact_sum(partial(0).op, u)) return void(partial(0).taken = 1);
    }
    // Testing each element would cost a small op more than its own work.
    if (N > 1 && sizeof(Op) <= 16 && kept[u] == kWhole) {
      if constexpr (!Across && adds_bytes<A, Op>) {
        // Their sum is exact in any accumulator, so the order cannot show.
        partial(0).op.merge(Op::of_total(A(sum_of_bytes<Byte>(values[u].bits)), N));
        partial(0).taken = 1;
      } else {
        FX_UNROLL for (int i = 0; i < N; ++i)
          give_one(i);
      }
    } else {
      FX_UNROLL for (int i = 0; i < N; ++i) {
        if (has(u, i)) give_one(i);
      }
    }
  }
};

}  // namespace fx
