// Factorizing by a hash table. An entry's code is first its key's place in the table. Only the
// distinct keys are then sorted, so the final codes do not depend on which thread came first.
#include "../keys.cuh"
#include "../source.cuh"

namespace fx {

// The table has 2^bits places, which hold the key of a gap while they are free, and one more for
// the greatest integer, which has that key. `keys` and `firsts` start as bytes of 0xff.
struct KeyTable {
  void* keys;
  u64* firsts;  // null, or the first entry that has each key
  i64 bits;
  u64 seed;
  // How many keys it holds. Beyond `most`, or after so many `probes` for one key, it is given up.
  u64* count;
  i64 most, probes;

  FX_INLINE u64 end() const { return 1ull << bits; }
  template <class K> FX_INLINE u64 home(K key) const {
    const u64 mixed = (key ^ seed) * 0x9e3779b97f4a7c15ull;
    return (mixed ^ mixed >> 32) * 0xd6e8feb86659fd93ull >> (64 - bits);
  }
  // A cached word may be stale, but only as free, which the atomic then corrects.
  template <class K> FX_INLINE K cached(u64 place) const {
    return __ldca(static_cast<K*>(keys) + place);
  }

  // Finds or claims the place of a key, from its home on, where `held` was seen.
  template <class K> FX_INLINE u64 insert(K key, u64 place, K held, u64& claimed) const {
    const bool is_greatest = key == kGap<K>;
    if (is_greatest) key = 0, place = end(), held = cached<K>(place);
    for (i64 left = probes; left; --left) {
      if (held == kGap<K>) held = atomicCAS(static_cast<K*>(keys) + place, kGap<K>, key);
      if (held == key || held == kGap<K>) return claimed += held != key, place;
      place = (place + 1) & (end() - 1), held = cached<K>(place);
    }
    return claimed += most + 1, 0;
  }
};

// Writes the place of each entry's key, or -1. With `minor`, the values are codes, and a key is the
// number of a pair of them: `value * size + minor`.
template <class A, class F, class P, bool Paired>
FX_KERNEL insert_keys(FX_FIXED Axes entries, FX_FIXED Source source, FX_FIXED Keying keying,
                      const i64* minor, i64 size, FX_FIXED KeyTable table, P* places) {
  using K = Unsigned<A>;
  constexpr int U = F::in_flight;
  u64 claimed = 0;
  for (i64 start = i64(blockIdx.x) * U * kBlock; start < entries.size;
       start += U * thread_count()) {
    const bool is_given_up = look_at(*table.count) > u64(table.most);
    const auto number = [&](int u) {
      return least(start + u * kBlock + threadIdx.x, entries.size - 1);
    };
    Batch<F, 1, U> batch(source);
    FX_UNROLL for (int u = 0; u < U; ++u)
      batch.load(u, source.values.data + entries.locate(number(u))[Operand::values], 0);
    K keys[U], held[U];
    FX_UNROLL for (int u = 0; u < U; ++u) {
      keys[u] = keying.key(batch.template value<A>(u));
      if constexpr (Paired) {
        const i64 second = minor[number(u)];
        keys[u] = (i64(keys[u]) | second) < 0 ? kGap<K> : keys[u] * size + second;
      }
      held[u] = table.cached<K>(table.home(keys[u]));
    }
    if (__ballot_sync(kWholeWarp, is_given_up)) return;
    FX_UNROLL for (int u = 0; u < U; ++u) {
      if (start + u * kBlock + threadIdx.x >= entries.size) break;
      u64 place = table.home(keys[u]);
      if (keys[u] == kGap<K> && keying.has_gaps) {
        place = ~0ull;
      } else {
        if (held[u] != keys[u] || keys[u] == kGap<K>)
          place = table.insert(keys[u], place, held[u], claimed);
        if (table.firsts && u64(number(u)) < __ldca(table.firsts + place))
          atomicMin(table.firsts + place, u64(number(u)));
      }
      places[number(u)] = P(place);
    }
    if (__ballot_sync(kWholeWarp, claimed != 0)) {
      claimed = sum_through_lane(claimed);
      if (lane() == kWarp - 1) atomicAdd(table.count, claimed);
      claimed = 0;
    }
  }
}

// Lists the places that are taken, in any order, with what each is to be sorted by.
template <class K> FX_KERNEL list_taken(FX_FIXED KeyTable table, u64* count, i64* by, i64* places) {
  for (u64 first = thread_number() - lane(); first <= table.end(); first += thread_count()) {
    const u64 place = first + lane();
    const K key = place <= table.end() ? static_cast<const K*>(table.keys)[place] : kGap<K>;
    const u32 taken = __ballot_sync(kWholeWarp, key != kGap<K>);
    if (!taken) continue;
    const u64 k = shuffle(lane() ? 0 : atomicAdd(count, u64(__popc(taken))), 0) +
                  __popc(taken & earlier_lanes());
    if (key == kGap<K>) continue;
    by[k] = table.firsts ? table.firsts[place] : place < table.end() ? key : kGap<K>;
    places[k] = place;
  }
}

// Gives each place its code, and each code its key.
template <class A, class P>
FX_KERNEL number_keys(FX_FIXED KeyTable table, FX_FIXED Keying keying, const i64* places, i64 count,
                      P* codes, FX_FIXED Target distinct) {
  using K = Unsigned<A>;
  for (i64 k = thread_number(); k < count; k += thread_count()) {
    const K key =
        u64(places[k]) < table.end() ? static_cast<const K*>(table.keys)[places[k]] : kGap<K>;
    codes[places[k]] = P(k);
    distinct.store<Dynamic>(k * distinct.type.size, keying.value<A>(key));
  }
}

template <class P> FX_KERNEL write_codes(const P* places, const P* codes, i64 count, i64* out) {
  constexpr int U = 2 * kBatch;
  for (i64 start = i64(blockIdx.x) * U * kBlock + threadIdx.x; start < count;
       start += U * thread_count()) {
    P own[U];
    FX_UNROLL for (int u = 0; u < U; ++u)
      own[u] = start + u * kBlock < count ? places[start + u * kBlock] : -1;
    FX_UNROLL for (P& place : own)
      place = place < 0 ? -1 : codes[place];
    FX_UNROLL for (int u = 0; u < U; ++u) {
      if (start + u * kBlock < count) out[start + u * kBlock] = own[u];
    }
  }
}

}  // namespace fx
