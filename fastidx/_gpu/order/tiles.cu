// Small windows over up to three axes. A block stages a tile of keys, and a thread ranks a window.
#include "../windows/slide.cuh"
#include "networks.cuh"

namespace fx {

// How a tile lies along one axis. Each of its threads takes `Run` neighbouring windows.
template <int Size, int Step, int Threads, int Run> struct Side {
  static constexpr int size = Size, step = Step, threads = Threads, run = Run;
  static constexpr int places = (Threads * Run - 1) * Step + Size;
};

// The operands `cell`, `position` and `index` of `tiles` are a tile's first window along x, y and
// z. With `pads`, some windows have places that are outside the array, and have no border.
struct Tiles {
  Axes tiles;
  Slide x, y, z;
  i64 border, pads;
  i64 is_near;  // the offsets within a tile fit in 32 bits
};

// Shared memory has the offset of each place along each axis, a byte for each warp, and the keys.
template <class A, class F, class To, class Z, class Y, class X, bool IsMedian>
FX_KERNEL rank_tiles(FX_FIXED Tiles f, FX_FIXED Source source, FX_FIXED OrderSpec how) {
  using K = Unsigned<A>;
  constexpr int kRow = X::places, kFrame = Y::places * kRow, kKeys = Z::places * kFrame;
  constexpr int N = Z::size * Y::size * X::size, kRun = Z::run * Y::run * X::run;
  constexpr i64 kPad = 1ll << 61;
  i64 *const of_x = shared<i64>(), *const of_y = of_x + X::places, *const of_z = of_y + Y::places;
  u8* const gaps = reinterpret_cast<u8*>(of_z + Z::places);
  K* const tile = reinterpret_cast<K*>(of_z + Z::places + 1);
  const Offsets at = f.tiles.locate(blockIdx.x);
  const u32 t = threadIdx.x;

  // `offset_of(k, row, frame)` counts from `base`. Without `pads` it is never that of a pad.
  bool has_gap = false;
  const auto stage = [&](i64 base, bool pads, auto offset_of) {
    constexpr int U = least_of<(kKeys + kBlock - 1) / kBlock, 8>;
    FX_ROLLED for (int first = 0; first < kKeys; first += U * kBlock) {
      const auto number = [&](int u) { return u32(first + u * kBlock + t); };
      i64 offsets[U];
      FX_UNROLL for (int u = 0; u < U; ++u) {
        const u32 k = number(u) < kKeys ? number(u) : kKeys - 1;
        offsets[u] = offset_of(k, k / kRow, Z::places > 1 ? k / kFrame : 0);
      }
      K keys[U];
      read_keys<A, F, U>(
          keys, source, how.keying, [&](int u) { return Offsets{base + offsets[u]}; },
          [&](int u) { return !pads || offsets[u] < kPad / 2; });
      FX_UNROLL for (int u = 0; u < U; ++u) {
        if (number(u) < kKeys) tile[number(u)] = keys[u];
        has_gap |= keys[u] == kGap<K>;
      }
    }
  };
  const i64 x0 = f.x.start(at[Operand::cell]), y0 = f.y.start(at[Operand::position]),
            z0 = f.z.start(at[Operand::index]);
  if (f.is_near && (x0 | y0 | z0) >= 0 && x0 + X::places <= f.x.length &&
      y0 + Y::places <= f.y.length && z0 + Z::places <= f.z.length) {
    const u32 by_x = u32(f.x.stride), by_y = u32(f.y.stride), by_z = u32(f.z.stride);
    stage(at[Operand::values] + z0 * f.z.stride + y0 * f.y.stride + x0 * f.x.stride, false,
          [&](u32 k, u32 row, u32 frame) {
            return i32(k * by_x + row * (by_y - kRow * by_x) + frame * (by_z - Y::places * by_y));
          });
  } else {
    const auto list = [&](i64* offsets, int count, const Slide& axis, i64 first) {
      FX_ROLLED for (int k = t; k < count; k += kBlock) {
        const i64 place = folded(first + k, axis.length, f.border);
        offsets[k] = place >= 0 ? place * axis.stride : f.pads ? kPad : 0;
      }
    };
    list(of_x, X::places, f.x, x0), list(of_y, Y::places, f.y, y0), list(of_z, Z::places, f.z, z0);
    __syncthreads();
    stage(at[Operand::values], true, [&](u32 k, u32 row, u32 frame) {
      return of_z[frame] + of_y[row - frame * Y::places] + of_x[k - row * kRow];
    });
  }
  has_gap = __ballot_sync(kWholeWarp, has_gap);
  if (lane() == 0) gaps[warp()] = has_gap;
  __syncthreads();

  const int x = t % X::threads * X::run, y = t / X::threads % Y::threads * Y::run,
            z = t / (X::threads * Y::threads) * Z::run;
  const i64 left = at[Operand::cell] + x, top = at[Operand::position] + y,
            front = at[Operand::index] + z;
  if (z >= Z::threads * Z::run || left >= f.x.windows || top >= f.y.windows || front >= f.z.windows)
    return;
  const Slide& along = Z::run > 1 ? f.z : Y::run > 1 ? f.y : f.x;
  const i64 first_window = Z::run > 1 ? front : Y::run > 1 ? top : left;
  const int count = int(least(along.windows - first_window, kRun));
  const K* const corner = tile + z * Z::step * kFrame + y * Y::step * kRow + x * X::step;
  const i64 out = at[Operand::out] + z * f.z.out_stride + y * f.y.out_stride + x * f.x.out_stride;
  constexpr int kNext = Z::run > 1 ? kFrame : Y::run > 1 ? kRow : 1;

  // A key keeps its place in the network for all windows of a run, which so share comparisons.
  const auto network_of = [&](const K* keys, int r) {
    const auto turned = [&](auto side, int k) {
      return side.run > 1 ? r + (k + kRun * side.size - r) % side.size : k;
    };
    Network<N, K> network;
    FX_UNROLL for (int k = 0; k < N; ++k) {
      network.keys[k] = keys[turned(Z{}, k / (Y::size * X::size)) * kFrame +
                             turned(Y{}, k / X::size % Y::size) * kRow + turned(X{}, k % X::size)];
    }
    return network;
  };
  if (IsMedian && !*reinterpret_cast<const u64*>(gaps) && count == kRun) {
    FX_UNROLL for (int r = 0; r < kRun; ++r)
      network_of(corner, r).template store_median<A, To>(how, out + r * along.out_stride);
    return;
  }
  FX_ROLLED for (int r = 0; r < count; ++r) {
    const auto inside = [&](auto side, const Slide& axis, i64 window) {
      return int(
          places_inside(axis.start(window + (side.run > 1 ? r : 0)), side.size, axis.length));
    };
    const int places =
        f.pads ? inside(Z{}, f.z, front) * inside(Y{}, f.y, top) * inside(X{}, f.x, left) : N;
    network_of(corner + r * kNext, 0)
        .template store<A, To>(how, out + r * along.out_stride, places);
  }
}

}  // namespace fx
