// Matrix products whose first factor and result may be views of rows, with no copy of either.
#include "../elements.cuh"

namespace fx {

// The rows of a matrix, each of them dense.
struct Rows {
  char* data;
  const char* places;  // the int64 row of each entry, or -1; null for a plain matrix
  i64 place_stride, stride;

  FX_INLINE i64 row(i64 entry) const {
    return places ? *reinterpret_cast<const i64*>(places + entry * place_stride) : entry;
  }
  template <class T> FX_INLINE T* at(i64 row) const {
    return reinterpret_cast<T*>(data + row * stride);
  }
};

// out = a @ b, or with `adds` out += a @ b. A dropped row of `a` makes zeros.
struct Product {
  Rows a, b, out;
  i64 rows, inner, columns, adds;
  const i32* winners;  // the entry that writes each row of `out`; null if none is named twice

  // Negative if the entry writes nothing.
  FX_INLINE i64 row_of_out(i64 entry) const {
    const i64 row = entry < rows ? out.row(entry) : -1;
    return row < 0 || (winners && winners[row] != entry) ? -1 : row;
  }
};

// Neighbours in a row. If `Aligned`, each row is whole vectors at an aligned address.
template <class T, bool Aligned> struct alignas(16) Vector {
  static constexpr int N = 16 / sizeof(T);
  T at[N];

  // What lies from the row's `length` on reads as 0, and is not written.
  static FX_INLINE Vector load(const T* row, int first, int length) {
    Vector x{};
    if constexpr (Aligned) {
      if (first < length) x = *reinterpret_cast<const Vector*>(row + first);
    } else {
      FX_UNROLL for (int i = 0; i < N; ++i) {
        if (first + i < length) x.at[i] = row[first + i];
      }
    }
    return x;
  }
  FX_INLINE void store(T* row, int first, int length, bool adds) const {
    Vector x = *this;
    if (adds) {
      const Vector old = load(row, first, length);
      FX_UNROLL for (int i = 0; i < N; ++i)
        x.at[i] += old.at[i];
    }
    if constexpr (Aligned) {
      if (first < length) *reinterpret_cast<Vector*>(row + first) = x;
    } else {
      FX_UNROLL for (int i = 0; i < N; ++i) {
        if (first + i < length) row[first + i] = x.at[i];
      }
    }
  }
  // The only fused multiply-adds of any kernel. As in BLAS, they are most of a product's speed.
  FX_INLINE void add_multiple(T factor, const Vector& x) {
    FX_UNROLL for (int i = 0; i < N; ++i) {
      if constexpr (same<T, float>) at[i] = FX_BUILTIN(fmaf)(factor, x.at[i], at[i]);
      else at[i] = FX_BUILTIN(fma)(factor, x.at[i], at[i]);
    }
  }
};

// A short inner axis, where the stores are all that costs. A warp has 32 rows, of which each thread
// finds one, and a strip of 2^across vectors of each. A thread keeps its vector of each row of `b`.
template <class T, bool Aligned, int Inner>
FX_KERNEL multiply_thin(FX_FIXED Product p, i64 across, FX_FIXED Divisor strips) {
  using V = Vector<T, Aligned>;
  const u32 own = u32(thread_number() / kWarp), group = strips.quotient(own), width = 1 << across;
  const int column = ((own - group * u32(strips.value)) * width + (lane() & (width - 1))) * V::N,
            columns = int(p.columns);
  V of_b[Inner];
  FX_UNROLL for (int k = 0; k < Inner; ++k)
    of_b[k] = V::load(p.b.at<T>(k), column, columns);
  const i64 entry = i64(group) * kWarp + lane(), source = entry < p.rows ? p.a.row(entry) : -1;
  const i64 target = p.row_of_out(entry), offset = target * p.out.stride;
  T of_a[Inner];
  FX_UNROLL for (int k = 0; k < Inner; ++k)
    of_a[k] = source < 0 ? 0 : p.a.at<T>(source)[k];
  const u32 kept = __ballot_sync(kWholeWarp, source >= 0),
            written = __ballot_sync(kWholeWarp, target >= 0);

  const auto write_rows = [&](bool is_plain) {
    _Pragma("unroll 8") for (u32 step = 0; step < width; ++step) {
      const int r = step * (kWarp >> across) + (lane() >> across);
      V sum{};
      FX_UNROLL for (int k = 0; k < Inner; ++k)
        sum.add_multiple(shuffle(of_a[k], r), of_b[k]);
      T* const row = reinterpret_cast<T*>(p.out.data + shuffle(offset, r));
      if (!is_plain && !(kept >> r & 1)) sum = {};
      if (is_plain || written >> r & 1) sum.store(row, column, columns, !is_plain && p.adds);
    }
  };
  if ((kept & written) == kWholeWarp && !p.adds) write_rows(true);
  else write_rows(false);
}

constexpr int kDepth = 16;  // the places of the inner axis that a block holds at once

// A block has a tile of 32 vectors' worth of rows, by `Halves` times 16 vectors. Each thread has
// two vectors' worth of those rows, by `Halves` vectors. The next stretch of the inner axis loads
// meanwhile.
template <class T, bool Aligned, int Halves> FX_KERNEL multiply_tiles(FX_FIXED Product p) {
  using V = Vector<T, Aligned>;
  constexpr int N = V::N, kHeight = 32 * N, kAcross = 16 * Halves;
  // A thread's loads from each factor.
  constexpr int kOfA = kHeight * kDepth / N / kBlock, kOfB = kDepth * kAcross / kBlock;
  V(*const of_a)[32] = shared<V[32]>();
  V(*const of_b)[kAcross] = reinterpret_cast<V(*)[kAcross]>(of_a + kDepth);
  const int t = threadIdx.x, across = t % 16, down = t / 16, inner = int(p.inner),
            columns = int(p.columns);
  const u32 strips = (columns + kAcross * N - 1) / (kAcross * N);
  const int left = blockIdx.x % strips * kAcross * N;
  const i64 top = i64(blockIdx.x / strips) * kHeight;

  const i64 source = top + t % kHeight < p.rows ? p.a.row(top + t % kHeight) : -1;
  const T* const from_a = p.a.at<T>(most(source, 0));
  const int length = source < 0 ? 0 : inner, depth = t / kHeight * kOfA * N;
  V next_a[kOfA], next_b[kOfB];
  const auto fetch = [&](int done) {
    FX_UNROLL for (int j = 0; j < kOfA; ++j)
      next_a[j] = V::load(from_a, done + depth + j * N, length);
    FX_UNROLL for (int j = 0; j < kOfB; ++j) {
      const int k = done + (j * kBlock + t) / kAcross;
      next_b[j] = V::load(p.b.at<T>(k), left + t % kAcross * N, k < inner ? columns : 0);
    }
  };
  V sums[2 * N][Halves] = {};
  fetch(0);
  FX_ROLLED for (int done = 0; done < inner; done += kDepth) {
    __syncthreads();
    FX_UNROLL for (int k = 0; k < kOfA * N; ++k)
      of_a[depth + k][t % kHeight / N].at[t % N] = next_a[k / N].at[k % N];
    FX_UNROLL for (int j = 0; j < kOfB; ++j)
      of_b[(j * kBlock + t) / kAcross][t % kAcross] = next_b[j];
    __syncthreads();
    if (done + kDepth < inner) fetch(done + kDepth);
    FX_UNROLL for (int k = 0; k < kDepth; ++k) {
      const V x[] = {of_a[k][down], of_a[k][16 + down]};
      FX_UNROLL for (int half = 0; half < Halves; ++half) {
        const V y = of_b[k][16 * half + across];
        FX_UNROLL for (int i = 0; i < 2 * N; ++i)
          sums[i][half].add_multiple(x[i / N].at[i % N], y);
      }
    }
  }
  FX_UNROLL for (int i = 0; i < 2 * N; ++i) {
    const i64 entry = top + (i / N * 16 + down) * N + i % N, target = p.row_of_out(entry);
    if (target < 0) continue;
    const bool is_dropped = p.a.row(entry) < 0;
    FX_UNROLL for (int half = 0; half < Halves; ++half) {
      const V sum = is_dropped ? V{} : V(sums[i][half]);
      sum.store(p.out.at<T>(target), left + (16 * half + across) * N, columns, p.adds);
    }
  }
}

}  // namespace fx
