#include "bins.h"

#include <cmath>
#include <cstring>

#include "dispatch.h"
#include "threads.h"

namespace fx {

Bins::Bins(const char* edges, i64 count, Kind kind) : edges_(count + 1) {
  copy_in_pieces(reinterpret_cast<char*>(edges_.get()), edges, (count + 1) * 8);
  search_.kind = kind, search_.count = count;
  search_.edges = reinterpret_cast<const char*>(edges_.get());
  in_standard_mode([&] {
    if (kind == Kind::float64) prepare<double>();
    else if (kind == Kind::int64) prepare<i64>();
    else prepare<u64>();
  });
}

template <class T> void Bins::prepare() {
  const T* const edges = reinterpret_cast<const T*>(search_.edges);
  const i64 count = search_.count;
  i64 low = 0, high = count;  // the edges that are finite
  while (low < high && std::isinf(double(edges[low]))) ++low;
  while (low < high && std::isinf(double(edges[high]))) --high;
  search_.origin = search_.edges + low * 8;
  const auto spread_over = [&](i64 cells) {
    const double scale = double(cells) / search_.distance(edges[high]);
    search_.cells = cells, search_.scale = std::isfinite(scale) && scale > 0 ? scale : 0;
  };

  spread_over(count);
  for (i64 k = 0; k <= count; checkpoint_at(++k)) {
    const double off = std::abs(search_.place(edges[k]) - double(k));
    search_.margin = off < kEvenMargin ? std::max(search_.margin, off) : INFINITY;
  }
  if (search_.margin < kEvenMargin) return;

  const i64 cells = max(count, min(kCellsPerBin * count, kMostBinCells));
  candidates_ = Buffer<i64>(cells);
  const auto list_candidates = [&](i64 first, bool by_bits) {
    search_.origin = search_.edges + first * 8, search_.by_bits = by_bits, search_.depth = 0;
    spread_over(cells);
    for (i64 cell = 0, next = 1; cell < cells; checkpoint_at(++cell)) {
      candidates_[cell] = next - 1;
      while (next < count && search_.cell(edges[next]) <= cell) checkpoint_at(++next);
      search_.depth = int(max(search_.depth, log2_up(next - candidates_[cell])));
    }
    return search_.depth;
  };
  const int depth = list_candidates(low, false);
  const i64 positive = std::upper_bound(edges, edges + high, T{}) - edges;
  if (same<T, double> && depth > 1 && positive < high && list_candidates(positive, true) >= depth)
    list_candidates(low, false);
  search_.candidates = candidates_.get();
}

bool Bins::find(i64* to, const char* values, i64 n) const {
  return microkernels->key.bin(to, values, n, search_);
}

}  // namespace fx
