// Sums over links, with a few vectors of each row's sums in registers.
#include "tables.h"
#include "vector.h"

namespace fx {
inline namespace FX_ISA {
namespace {

template <Link What, class T> struct LinkLoops {
  // Takes U vectors of N columns, from the byte `at` of each row on.
  template <int N, int U>
  static FX_INLINE void sum_columns(const LinkTables& in, const LinkRuns& runs, i64 k, i64 at) {
    using V = Pack<double, N>;
    constexpr i64 step = N * sizeof(T);
    const i64 row = in.width * sizeof(T), place = runs.slots[k] * row + at, column = at / sizeof(T);
    const auto value = [&](const char* from) {
      return link_value<What>(load<double, N, T>(from), in.nan_as);
    };
    V own[U], sums[U];
    FX_UNROLL for (int u = 0; u < U; ++u) {
      own[u] = value(in.own + place + u * step);
      sums[u] = runs.start ? read<V>(runs.start + column + u * N) : V{};
    }
    for (i64 i = runs.bounds[k], end = runs.bounds[k + 1]; i < end; ++i) {
      const i64 other = runs.partners[i] * row + at,
                ahead = runs.partners[i + kLinksAhead] * row + at;
      prefetch<U * step>(in.others + ahead), prefetch<1>(in.others + ahead + U * step - 1);
      if (What != Link::shares)
        prefetch<U * step>(in.terms + ahead), prefetch<1>(in.terms + ahead + U * step - 1);
      FX_UNROLL for (int u = 0; u < U; ++u) {
        const V x = value(in.others + other + u * step);
        const V term =
            What == Link::shares ? one<V>() : load<double, N, T>(in.terms + other + u * step);
        sums[u] = add_link<What>(sums[u], own[u], x, term);
      }
    }
    FX_UNROLL for (int u = 0; u < U; ++u) {
      if (runs.end) {
        write(runs.end + column + u * N, sums[u]);
        continue;
      }
      if constexpr (What == Link::shares) {
        const V term = in.one_term ? splat<V>(read<T>(in.terms))
                                   : load<double, N, T>(in.terms + place + u * step);
        sums[u] = share_of(term, sums[u]);
      }
      if constexpr (N == 1) write(in.out + place + u * step, T(sums[u]));
      else write(in.out + place + u * step, __builtin_convertvector(sums[u], Pack<T, N>));
    }
  }

  static void sum(const LinkTables in, const LinkRuns runs) {
    constexpr int N = kLanes<double>;
    for (i64 k = 0; k < runs.count; ++k) {
      i64 j = 0;
      for (; j + 4 * N <= in.width; j += 4 * N) sum_columns<N, 4>(in, runs, k, j * sizeof(T));
      for (; j + N <= in.width; j += N) sum_columns<N, 1>(in, runs, k, j * sizeof(T));
      for (; j < in.width; ++j) sum_columns<1, 1>(in, runs, k, j * sizeof(T));
    }
  }
};

template <class T> void sum_links_of(const LinkTables& in, const LinkRuns& runs) {
  if (in.what == Link::shares) LinkLoops<Link::shares, T>::sum(in, runs);
  else if (in.what == Link::ties) LinkLoops<Link::ties, T>::sum(in, runs);
  else LinkLoops<Link::deviations, T>::sum(in, runs);
}

}  // namespace

void sum_links(const LinkTables& in, const LinkRuns& runs) {
  (in.kind == Kind::float32 ? sum_links_of<float> : sum_links_of<double>)(in, runs);
}

}  // namespace FX_ISA
}  // namespace fx
