// What comes before and after the reduction of the tiles.
#include "links.cuh"

namespace fx {

constexpr int kFanInBits = 6;

template <class T> FX_KERNEL find_tiles(FX_FIXED Segments segments, T* starts) {
  const i64 tile = thread_number(), item = tile * segments.size;
  if (tile > segments.tiles) return;
  i64 low = 0, high = segments.count + 1;
  while (high - low > 1) {
    const i64 middle = (low + high) / 2;
    (segments.item(middle) <= item ? low : high) = middle;
  }
  const i64 begin = segments.offsets[low];
  const bool is_cut = low < segments.count && segments.offsets[low + 1] - begin > segments.size;
  starts[tile] = {low, begin + (is_cut ? item - segments.item(low) : 0)};
}

// The row of a view at each place of a plan's order.
template <class T>
FX_KERNEL compose(const i64* order, i64 count, const void* places, i64 stride, T* rows) {
  for (i64 k = thread_number(); k < count; k += thread_count()) {
    rows[k] =
        T(*reinterpret_cast<const i64*>(static_cast<const char*>(places) + order[k] * stride));
  }
}

// Merges the states of each segment that was cut. Counted from its first tile, they are in every
// 2^shift-th one, and each launch leaves one of every 2^kFanInBits. The launch that leaves only one
// stores the result. A thread has one lane of the state that comes last before tile k * 2^shift.
template <class R, class Ends>
FX_KERNEL join(FX_FIXED Axes lanes, FX_FIXED Segments segments, FX_FIXED Listing listing, i64 shift,
               FX_FIXED Ends ends) {
  using State = Partial<typename R::Op>;
  const i64 gap = i64(1) << shift, reach = gap << kFanInBits;
  const i64 anchor = (thread_number() / lanes.size + 1) << shift,
            own = thread_number() % lanes.size;
  if (anchor >= segments.tiles) return;
  const auto [segment, place] = segments.starts[anchor];
  if (segments.offsets[segment] == place) return;
  const i64 first = segments.item(segment) / segments.size;
  const i64 last = (segments.item(segment + 1) - 1) / segments.size;
  const i64 leader = first + ((anchor - 1 - first) & -gap);
  if ((leader - first) & (reach - 1) || leader + gap > last) return;

  State& held = segments.partial<State>(leader, leader == first, lanes.size, own);
  State state = held;
  const int others = int(least(last - leader, reach - 1) >> shift);
  _Pragma("unroll (sizeof(State) <= 24 ? 8 : 1)") for (int k = 1; k <= others; ++k) {
    state.merge(State(segments.partial<State>(leader + k * gap, false, lanes.size, own)));
  }
  if (last - first >= reach) held = state;
  else finish<typename R::A>(ends, listing, segments.slot(segment), lanes.locate(own), state);
}

}  // namespace fx
