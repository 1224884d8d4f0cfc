// Finding the bin of a value. bins.py makes the table.
#pragma once
#include "elements.cuh"

namespace fx {

// An index whose entries are the bins of values of type T, in D coordinates. A value is compared
// with the thresholds as a C, and its bin is guessed in the type G.
template <class T, class C, class G, int D> struct BinOf {
  T value;

  // A value is `(x - low) * scale` bins in, but for an error. If that is less than `clear` from the
  // middle of a bin, the error cannot matter.
  struct alignas(16) Guess {
    G low, scale, clear, count;

    template <class X> FX_INLINE G place(X x) const { return (convert<G>(x) - low) * scale; }
    template <class X> FX_INLINE bool is_sure(X x, int& bin) const {
      const G own = place(x);
      bin = own > 0 && own < count ? int(own) : 0;
      const G off = own - G(bin) - G(0.5);
      return off < clear && off > -clear;
    }
  };
  // The thresholds follow it. No guess is more than `reach` bins off.
  struct Table {
    Guess guess;
    i64 count, reach;
  };

  static __device__ __noinline__ i64 search(const Table* table, C x, G place) {
    const C* const thresholds = reinterpret_cast<const C*>(table + 1);
    const i64 count = table->count,
              guess = place > 0 ? i64(place < G(count) ? place : G(count)) : 0;
    if (!(x >= thresholds[0] && x <= thresholds[count])) return -1;
    i64 low = most(guess - table->reach, 0), high = least(guess + table->reach, count - 1);
    while (low < high) {
      const i64 middle = high - (high - low) / 2;
      if (thresholds[middle] <= x) low = middle;
      else high = middle - 1;
    }
    return low;
  }

  // Gives -1 for a value that has no bin.
  template <class X> static FX_INLINE i64 find(const Table* table, const Guess& guess, X x) {
    int bin;
    return guess.is_sure(x, bin) ? bin : search(table, convert<C>(x), guess.place(x));
  }
};

// The coordinates after the first have its type and its strides.
constexpr int kCoordinates = 3;
struct Binning {
  const void* tables[kCoordinates];
  const char* others[kCoordinates - 1];
  i64 lengths[kCoordinates - 1];

  template <class T, class C, class G, int D>
  FX_INLINE i64 slot(BinOf<T, C, G, D>*, const char* first, i64 offset, const Type& type) const {
    using Bin = BinOf<T, C, G, D>;
    Pack<T, 1> values[D];
    FX_UNROLL for (int d = 0; d < D; ++d)
      values[d].load((d ? others[d - 1] : first) + offset, 0, 1);
    i64 slot = 0;
    FX_UNROLL for (int d = 0; d < D; ++d) {
      const auto* const table = static_cast<const typename Bin::Table*>(tables[d]);
      i64 bin;
      if constexpr (same<T, Dynamic>)
        bin = Bin::find(table, table->guess, values[d].template get<C>(0, type));
      else bin = Bin::find(table, table->guess, bit_cast<T>(values[d].bits));
      slot = !d ? bin : (slot | bin) < 0 ? -1 : slot * lengths[d - 1] + bin;
    }
    return slot;
  }
};

template <class I> constexpr bool is_binned = false;
template <class T, class C, class G, int D> constexpr bool is_binned<BinOf<T, C, G, D>> = true;

}  // namespace fx
