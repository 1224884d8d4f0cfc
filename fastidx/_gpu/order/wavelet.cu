// Any rank of any range, in a time that does not depend on its length: a wavelet matrix. For each
// bit from the top, the keys are split in a stable way into those with a 0 and those with a 1, and
// a level records which went where. A range then follows the side that holds its rank.
#include "../borders.cuh"
#include "../ranges/ranges.cuh"
#include "spec.cuh"

namespace fx {

constexpr int kWaveletBlock = 512;
constexpr int kTileBytes = 16384;  // of the keys that a block splits at once
constexpr int kWordPlaces = 16;

// The lines, laid end to end. Both Axes have the lines and then an axis whose operand `cell` counts
// a line's places or its ranges. The operand `position` of `results` is the line's first place.
struct Listing {
  Axes places, results;
  Offsets along;
  i64 line, count;  // the places and the ranges of each line
  Ranges ranges;
  // Without `starts`, the ranges are windows, and place p is `before` places earlier on the axis.
  i64 length, size, step, before, border;
  i64 own_place;  // for a rank: how far that is from a window's start, or -1 if it is place k

  FX_INLINE i64 own(i64 k) const { return own_place < 0 ? k : start(k) + own_place; }
  FX_INLINE i64 start(i64 k) const { return ranges.starts ? ranges.starts[k] : k * step; }
  FX_INLINE i64 stop(i64 k) const { return ranges.starts ? ranges.stop(k) : k * step + size; }
  // The first result whose range starts at or after a place, if the starts ascend.
  FX_INLINE i64 first_from(i64 place) const {
    const i64 within = place % line;
    const i64 earlier =
        ranges.starts ? count_up_to(ranges.starts, count, within - 1) : (within + step - 1) / step;
    return least(place / line * count + least(earlier, count), results.size);
  }
  // Returns whether the place is not absent.
  template <class A, class F>
  FX_INLINE bool read(Unsigned<A>& key, i64 number, const Source& source,
                      const Keying& keying) const {
    Offsets at = places.locate(least(number, places.size - 1));
    const i64 k = at[Operand::cell];
    const i64 place = ranges.starts ? ranges.place(k) : folded(k - before, length, border);
    at.add(along, place);
    return read_keys<A, F, 1>(
        &key, source, keying, [&](int) { return at; }, [&](int) { return place >= 0; });
  }
};

// A level has a word for every 16 places, and one for its end. A word has a flag for each place,
// and above those the number of the flags that are set before them. The first two levels flag the
// places that are present and those that are inside, and the others the keys whose bit is 0.
template <class W> struct Matrix {
  W* words;
  W pitch;

  FX_INLINE W* level(int number) const { return words + number * pitch; }
  static FX_INLINE W before(const W* level, W place) {
    const W word = level[place / kWordPlaces];
    return (word >> kWordPlaces) + __popc(u32(word) & ((1u << place % kWordPlaces) - 1));
  }

  template <class K> FX_INLINE K find(W low, W high, W rank, int bits) const {
    K key = 0;
    const W* own = level(2);
    _Pragma("unroll 4") for (int bit = 0; bit < bits; ++bit, own += pitch) {
      const W a = before(own, low), b = before(own, high), zeros = own[pitch - 1] >> kWordPlaces;
      const bool is_one = rank >= b - a;
      low = is_one ? low + zeros - a : a, high = is_one ? high + zeros - b : b;
      rank -= is_one ? b - a : 0, key = 2 * key + is_one;
    }
    return key;
  }

  // How many keys of a range are below that at the place `own`. It leaves the equal ones in range.
  FX_INLINE W count_below(W& low, W& high, W own, int bits) const {
    W below = 0;
    const W* flags = level(2);
    _Pragma("unroll 2") for (int bit = 0; bit < bits; ++bit, flags += pitch) {
      const W a = before(flags, low), b = before(flags, high), c = before(flags, own);
      const W zeros = flags[pitch - 1] >> kWordPlaces;
      const bool is_one = !(flags[own / kWordPlaces] >> own % kWordPlaces & 1);
      low = is_one ? low + zeros - a : a, high = is_one ? high + zeros - b : b;
      own = is_one ? own + zeros - c : c, below += is_one ? b - a : 0;
    }
    return below;
  }

  // Stores a result. The matrix starts at the place `origin`.
  template <class A, class To>
  FX_INLINE void store(const Listing& listing, i64 number, i64 origin, const OrderSpec& how) const {
    using K = Unsigned<A>;
    const Offsets at = listing.results.locate(number);
    const i64 range = at[Operand::cell], first = at[Operand::position] - origin;
    const i64 out = at[Operand::out] + listing.ranges.target(range) * listing.along[Operand::out];
    const W low = W(first + listing.start(range)), high = W(first + listing.stop(range));
    const W inside = before(level(1), high) - before(level(1), low);
    const W present = how.keying.has_gaps ? before(level(0), high) - before(level(0), low) : inside;
    if (Statistic(how.statistic) == Statistic::rank) {
      const W own = W(first + listing.own(range));
      const bool has_own = level(!how.keying.has_gaps)[own / kWordPlaces] >> own % kWordPlaces & 1;
      W from = low, to = high;
      const W below = count_below(from, to, own, int(how.keying.bits));
      // The greatest integer has the key of the places that are absent.
      return how.store_rank<To>(out, has_own, below, least(to - from, present - below), present,
                                inside);
    }
    FX_ROLLED for (int k = 0; k < how.quantiles; ++k) {
      how.store<A, To>(out, k, present, inside, [&](Rank rank) {
        Neighbours<K> found{};
        FX_ROLLED for (i64 own = rank.high(); own >= rank.low; --own) {
          found = {find<K>(low, high, W(own), int(how.keying.bits)), found.low};
        }
        return found;
      });
    }
  }
};

// The keys of a tile in the registers of a block, and one level's flags for them.
template <class K> struct Tile {
  static constexpr int kKeys = kTileBytes / sizeof(K), U = kKeys / kWaveletBlock;
  K keys[U];
  u32 flags[U], earlier, total;  // the last two count flags: of the earlier warps, and of all

  static FX_INLINE int place(int u) { return (warp() * U + u) * kWarp + lane(); }

  // `room` is shared, and has a place for each warp. There must be a barrier before its next use.
  template <class IsSet> FX_INLINE void flag(u32* room, IsSet is_set) {
    u32 own = 0;
    FX_UNROLL for (int u = 0; u < U; ++u)
      own += __popc(flags[u] = __ballot_sync(kWholeWarp, is_set(u)));
    if (lane() == 0) room[warp()] = own;
    __syncthreads();
    const u32 through = sum_through_lane(lane() < kWaveletBlock / kWarp ? room[lane()] : 0);
    total = shuffle(through, kWarp - 1), earlier = shuffle(through, warp()) - own;
  }
  // Writes the tile's words of a level, which has `set` flags before them and `zeros` in all. If
  // `to` is not null, the keys go to their places there. The tile starts at the place `first`.
  template <class W> FX_INLINE void split(W* level, K* to, W first, W set, W zeros) const {
    set += earlier;
    FX_UNROLL for (int u = 0; u < U; set += __popc(flags[u++])) {
      const W own = first + place(u), before = set + __popc(flags[u] & earlier_lanes());
      const u32 later = flags[u] >> lane();
      if (lane() % kWordPlaces == 0)
        level[own / kWordPlaces] = before << kWordPlaces | (later & 0xffff);
      if (to) to[later & 1 ? before : zeros + own - before] = keys[u];
    }
  }
};

// Ranges whose starts ascend, and which have at most `longest` places. A block builds the matrix of
// a tile, and answers those that start early enough in it. Shared memory has the keys, a word for
// each warp, and the matrix.
template <class A, class F, class To>
FX_KERNEL rank_in_tiles(FX_FIXED Listing listing, i64 longest, FX_FIXED Source source,
                        FX_FIXED OrderSpec how) {
  using K = Unsigned<A>;
  using Own = Tile<K>;
  K* const moved = shared<K>();
  u32* const room = reinterpret_cast<u32*>(moved + Own::kKeys);
  const Matrix<u32> matrix{room + kWarp, Own::kKeys / kWordPlaces + 1};
  const i64 owned = Own::kKeys + 1 - longest, origin = blockIdx.x * owned;
  Own tile;
  u32 inside = 0;
  FX_UNROLL for (int u = 0; u < Own::U; ++u)
    inside |= listing.read<A, F>(tile.keys[u], origin + Own::place(u), source, how.keying) << u;

  const auto add_level = [&](int number, K* to, auto is_set) {
    tile.flag(room, is_set);
    tile.split(matrix.level(number), to, 0u, 0u, tile.total);
    if (threadIdx.x == 0) matrix.level(number + 1)[-1] = tile.total << kWordPlaces;
    __syncthreads();
  };
  add_level(0, nullptr, [&](int u) { return tile.keys[u] != kGap<K>; });
  add_level(1, nullptr, [&](int u) { return inside >> u & 1; });
  K bit = K(1) << (how.keying.bits - 1);
  FX_ROLLED for (int number = 2; bit; ++number, bit >>= 1) {
    add_level(number, moved, [&](int u) { return !(tile.keys[u] & bit); });
    FX_UNROLL for (int u = 0; u < Own::U; ++u)
      tile.keys[u] = moved[Own::place(u)];
  }
  const i64 end = listing.first_from(origin + owned);
  FX_ROLLED for (i64 k = listing.first_from(origin) + threadIdx.x; k < end; k += kWaveletBlock) {
    matrix.store<A, To>(listing, k, origin, how);
  }
}

// The other kernels build one matrix of all the places, in global memory, with two launches for
// each level. `absent` gets the key of a gap at each absent place, and 0 elsewhere. Both arrays
// have whole tiles.
template <class A, class F>
FX_KERNEL list_keys(Unsigned<A>* keys, Unsigned<A>* absent, i64 count, FX_FIXED Listing listing,
                    FX_FIXED Source source, FX_FIXED Keying keying) {
  for (i64 k = thread_number(); k < count; k += thread_count())
    absent[k] = listing.read<A, F>(keys[k], k, source, keying) ? 0 : kGap<Unsigned<A>>;
}

// Each block has `span` of the keys. A key is flagged unless it has all the bits of `mask`.
struct Level {
  i64 keys, span;
  u64 mask;

  FX_INLINE i64 begin() const { return blockIdx.x * span; }
  FX_INLINE i64 end() const { return least(begin() + span, keys); }
  template <class K> FX_INLINE void flag(Tile<K>& tile, const K* from, u32* room) const {
    FX_UNROLL for (int u = 0; u < tile.U; ++u)
      tile.keys[u] = from[tile.place(u)];
    tile.flag(room, [&](int u) { return K(~tile.keys[u] & mask) != 0; });
    __syncthreads();
  }
};

template <class K> FX_KERNEL count_level(FX_FIXED Level level, const K* keys, u64* counts) {
  u64 count = 0;
  Tile<K> tile;
  for (i64 first = level.begin(); first < level.end(); first += tile.kKeys)
    level.flag(tile, keys + first, shared<u32>()), count += tile.total;
  if (threadIdx.x == 0) counts[blockIdx.x] = count;
}

template <class K>
FX_KERNEL split_level(FX_FIXED Level level, const K* keys, const u64* counts, K* moved,
                      FX_FIXED Matrix<u64> matrix, i64 number) {
  u64 before = 0, all = 0, set, zeros;
  for (u32 block = threadIdx.x; block < gridDim.x; block += kWaveletBlock)
    all += counts[block], before += block < blockIdx.x ? counts[block] : 0;
  sum_before<kWaveletBlock>(before, set, shared<u64>());
  sum_before<kWaveletBlock>(all, zeros, shared<u64>());
  if (thread_number() == 0) matrix.level(number + 1)[-1] = zeros << kWordPlaces;
  Tile<K> tile;
  for (i64 first = level.begin(); first < level.end(); first += tile.kKeys, set += tile.total) {
    level.flag(tile, keys + first, shared<u32>());
    tile.split(matrix.level(number), moved, u64(first), set, zeros);
  }
}

template <class A, class To>
FX_KERNEL rank_in_matrix(FX_FIXED Listing listing, FX_FIXED Matrix<u64> matrix,
                         FX_FIXED OrderSpec how) {
  for (i64 k = thread_number(); k < listing.results.size; k += thread_count())
    matrix.store<A, To>(listing, k, 0, how);
}

}  // namespace fx
