// Small windows over two or three axes, in one pass over memory. A thread slides down one column of
// a tile, straight from global memory, and then along one row of it in shared memory.
#include "slide.cuh"
#include "sliding.cuh"

namespace fx {

// The operands `cell`, `position`, `index` and `mask` of `tiles` are a tile's first window along x,
// y and z, and its first channel. A channel is a place along the lanes that lie closest in memory.
struct Filter {
  Axes tiles;
  Slide x, y, z;
  Offsets channel;
  i64 channels, border;
  double min_count;
};

// A block has N rows of results, each with `Across` windows of `Channels`. `Deep` windows have a
// third axis.
template <int SizeY, int SizeX, int StepY, int StepX, int N_, int Across, int Channels, bool Deep>
struct Shape {
  static constexpr int size_y = SizeY, size_x = SizeX, step_y = StepY, step_x = StepX;
  static constexpr int N = N_, across = Across, channels = Channels;
  static constexpr bool deep = Deep;
};

constexpr int kFilterPlaces = 64;  // the most along y and z that a tile reads
constexpr int kFilterPitch = 260;  // room for a row of a tile, in items

// Shared memory has kFilterPlaces offsets, and then N + 1 rows of states, which later hold
// the results. With `Pads`, some places are outside the array, and have no border.
template <class R, class F, class To, class G, bool Pads>
FX_KERNEL filter(FX_FIXED Filter f, FX_FIXED Source source, FX_FIXED Sink sink) {
  using S = Sliding<R, typename F::T>;
  using State = typename S::State;
  using A = typename R::A;
  constexpr int N = G::N, C = G::channels, kRows = (N - 1) * G::step_y + G::size_y,
                kPitch = kBlock + 1;
  constexpr i64 kPad = 1ll << 62;
  i64* const offsets = shared<i64>();
  State* const tile = reinterpret_cast<State*>(offsets + kFilterPlaces);
  const Offsets at = f.tiles.locate(blockIdx.x);
  const i64 left = at[Operand::cell], top = at[Operand::position],
            front = f.z.start(at[Operand::index]);
  const int t = threadIdx.x, depth = G::deep ? int(f.z.size) : 0,
            channels = int(least(f.channels - at[Operand::mask], C));
  // Without pads, only places that no window has are outside, and any value will do for those.
  const auto offset_of = [&](const Slide& axis, i64 place) {
    const i64 own = folded(place, axis.length, f.border);
    return own >= 0 ? own * axis.stride : Pads ? kPad : 0;
  };
  if (t < kRows + depth)
    offsets[t] = t < kRows ? offset_of(f.y, f.y.start(top) + t) : offset_of(f.z, front + t - kRows);
  const i64 of_column = offset_of(f.x, f.x.start(left) + t / C);
  const bool has_column = !Pads || of_column != kPad;
  const char* const column = source.values.data + at[Operand::values] +
                             (has_column ? of_column : 0) +
                             (t % C < channels ? t % C : 0) * f.channel[Operand::values];
  __syncthreads();

  Batch<F, 1, kRows> batch(source);
  u64 kept = 0;
  const auto load = [&](i64 frame) {
    FX_UNROLL for (int k = 0; k < kRows; ++k) {
      const bool is_inside = !Pads || offsets[k] != kPad;
      batch.load(k, column + frame + (is_inside ? offsets[k] : 0), 0),
          kept |= u64(is_inside && has_column) << k;
    }
  };
  const auto read = [&](int k, int z) {
    const i64 position = z * f.z.unit + k * f.y.unit + t / C * f.x.unit;
    if constexpr (Pads) return S::of(batch.template value<A>(k), position, bool(kept >> k & 1));
    else return S::of(batch.template value<A>(k), position, Always{});
  };
  const auto keep = [&](int row, State state) { tile[row * kPitch + t] = state; };
  if constexpr (G::deep) {
    State states[kRows];
    FX_UNROLL for (State& state : states)
      state = State::identity();
    FX_ROLLED for (int z = 0; z < depth; ++z) {
      if (Pads && offsets[kRows + z] == kPad) continue;
      load(offsets[kRows + z]);
      FX_UNROLL for (int k = 0; k < kRows; ++k)
        states[k] = S::merged(states[k], read(k, z));
    }
    S::template slide<G::size_y, G::step_y, N>([&](int k) { return states[k]; }, keep);
  } else {
    load(0);
    S::template slide<G::size_y, G::step_y, N>([&](int k) { return read(k, 0); }, keep);
  }
  __syncthreads();

  // A thread takes N windows of one row and channel. Those beyond `across` read whatever follows.
  constexpr bool kStages = !same<To, Dynamic>;
  using Out = typename Choose<kStages, To, u8>::type;
  const int row = t % N, channel = t / N % C, first = t / N / C * N;
  const int rows = int(least(f.y.windows - top, N)),
            across = int(least(f.x.windows - left, G::across));
  const bool has_results = row < rows && channel < channels && first < across;
  const auto place_in_out = [&](int y, int x, int c) {
    return at[Operand::out] + y * f.y.out_stride + x * f.x.out_stride + c * f.channel[Operand::out];
  };
  Out results[N];
  if (has_results) {
    const State* const own = tile + row * kPitch + first * G::step_x * C + channel;
    const int behind = !G::deep ? 1 : Pads ? int(places_inside(front, depth, f.z.length)) : depth;
    const int down =
        Pads ? int(places_inside(f.y.start(top + row), G::size_y, f.y.length)) : G::size_y;
    S::template slide<G::size_x, G::step_x, N>(
        [&](int k) { return own[k * C]; },
        [&](int k, State state) {
          const int along =
              Pads ? int(places_inside(f.x.start(left + first + k), G::size_x, f.x.length))
                   : G::size_x;
          const i64 origin = row * G::step_y * f.y.unit + (first + k) * G::step_x * f.x.unit;
          const auto result =
              window_result(sink, S::whole(state, behind * down * along, origin), f.min_count);
          if constexpr (kStages) results[k] = convert<To>(result);
          else if (first + k < across)
            sink.out.store<To>(place_in_out(row, first + k, channel), result);
        });
  }

  if constexpr (kStages) {
    constexpr int kOutPitch = sizeof(To) < 4 ? kFilterPitch : kPitch;
    To* const staged = reinterpret_cast<To*>(tile);
    __syncthreads();
    FX_UNROLL for (int k = 0; k < N; ++k) {
      if (has_results && (G::across % N == 0 || first + k < G::across))
        staged[row * kOutPitch + (first + k) * C + channel] = results[k];
    }
    __syncthreads();
    if (t / C >= across || t % C >= channels) return;
    char* to = sink.out.data + place_in_out(0, t / C, t % C);
    FX_UNROLL for (int k = 0; k < N; ++k, to += f.y.out_stride) {
      if (k < rows) *reinterpret_cast<To*>(to) = staged[k * kOutPitch + t];
    }
  }
}

}  // namespace fx
