// Instantiates the vector loops of scans and ranges.
#include "scan.h"
#include "scan_run.h"
#include "tables.h"

namespace fx {
inline namespace FX_ISA {
namespace {

struct LaneLoops {
  template <template <class> class Op, class A>
  static void describe(LaneScanner& loops, const char*) {
    using Loops = Scans<Op, A, kLanes<A>>;
    if constexpr (can_scan<Op<A>, A> && (!is_complex<A> || Op<A>::paired))
      loops.scan_tile = Loops::scan_tile;
    if constexpr (can_scan<Op<A>, A> && merges_cheaply<Op<A>, A>)
      loops.scan_run = RunScan<Op, A>::scan;
    if constexpr (same<Op<A>, SkipNan<A, Last<A>>> && !is_complex<A>) {
      loops.fill_gaps = fill_gaps<A>;
      loops.gap = is_float<A> ? bit_cast<u64>(double(not_a_number())) : u64(lowest<i64>());
    }
    if constexpr ((same<A, double> || Op<A>::relates) && Op<A>::rolls && !Op<A>::positional)
      loops.reduce_ranges = Loops::template reduce_ranges<kRollLanes>;
  }
};

const LaneScanner* scanners() {
  static const ScannerList<LaneLoops, LaneScanner> list;
  return list.items;
}

// Each time that a block of windows may start at is compared with all of them at once. Even if
// the times change meanwhile, each start is within its group, and not after its own place.
template <class T> bool measure_as(const Measure& in) {
  using V = Vector<T>;
  constexpr int N = kLanes<T>, U = 16 / N;
  // Adding this makes unsigned times signed.
  const T bias = T(in.kind == Kind::uint64 ? lowest<i64>() : 0);
  const auto time = [&](i64 k) { return read<T>(in.times + 8 * k) + bias; };
  const auto is_outside = [&](T x, T last) {
    if constexpr (is_float<T>) return x <= window_edge(last, bit_cast<T>(in.length));
    else return u64(last) - u64(x) >= in.length;
  };
  u64 bad = time(in.begin) != time(in.begin) || (in.has_nat && !is_number(time(in.begin)));
  for (i64 k = in.begin + (in.begin == in.group); k < in.end; ++k) bad |= !(time(k) >= time(k - 1));
  if (bad) return false;

  i64 start = in.group, k = in.begin;
  for (i64 high = k; start < high;) {
    const i64 middle = start + (high - start) / 2;
    if (is_outside(time(middle), time(k))) start = middle + 1;
    else high = middle;
  }
  for (; k < in.end;) {
    // Blocks need the windows' far ends to be in range.
    bool in_block = k + N * U <= in.end;
    if constexpr (!is_float<T>) in_block &= u64(time(k)) - u64(lowest<T>()) >= in.length;
    if (!in_block) {
      while (start < k && is_outside(time(start), time(k))) ++start;
      in.starts[k++] = start;
      continue;
    }
    V ends[U];
    Vector<i64> starts[U];
    FX_UNROLL for (int u = 0; u < U; ++u) {
      const V last = read<V>(in.times + 8 * (k + u * N));
      if constexpr (is_float<T>) ends[u] = window_edge(last, bit_cast<T>(in.length));
      else ends[u] = last + (bias - bit_cast<T>(in.length));
      starts[u] = splat<Vector<i64>>(start);
    }
    const T furthest = ends[U - 1][N - 1];
    for (T x; start < k + N * U - 1 && (x = time(start)) <= furthest; ++start) {
      FX_UNROLL for (int u = 0; u < U; ++u)
        starts[u] -= Vector<i64>(splat<V>(x) <= ends[u]);
    }
    FX_UNROLL for (int u = 0; u < U; ++u, k += N) {
      const auto own = iota<Vector<i64>>() + k;
      write(in.starts + k, starts[u] < own ? starts[u] : own);
    }
  }
  return true;
}

bool measure(const Measure& in) {
  return in.kind == Kind::float64 ? measure_as<double>(in) : measure_as<i64>(in);
}

}  // namespace

const ScanMicrokernels scan_microkernels = {scanners, measure};

}  // namespace FX_ISA
}  // namespace fx
