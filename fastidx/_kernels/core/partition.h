// Sorts entries into buckets of neighbouring slots, so that each bucket can be finished in cache
// and by one thread. Tiles of entries are sorted apart and stably: walking a bucket's piece of each
// tile in turn gives its entries in their first order. The index is read and checked only once.
#pragma once
#include <cstring>
#include <utility>

#include "labels.h"

namespace fx {

// A record is a Key, the slot within the bucket, and optionally a payload and a place in the tile.
template <class Key> class Partition {
 public:
  // A bucket has 2^shift slots, or more if that would make too many.
  Partition(i64 entries, i64 slots, int shift, i64 payload_size, bool places, int workers)
      : shift_(int(
            clamp(log2_up(divide_up(slots, kMaxBuckets)), shift, min(8 * sizeof(Key) - 1, 62)))),
        buckets_(max(1, divide_up(slots, bucket_slots()))),
        tile_(clamp(entries, 1, tuning.tile)),
        payload_size_(payload_size),
        keys_(entries),
        places_(places ? entries : 0),
        payloads_(mul_sat(entries, payload_size)),
        starts_(mul_sat(divide_up(entries, tile_), buckets_ + 2)),
        decoded_(workers * tile_),
        cursors_(workers * cursor_row()) {}

  i64 buckets() const { return buckets_; }
  i64 bucket_slots() const { return i64(1) << shift_; }
  int shift() const { return shift_; }
  i64 tiles() const { return divide_up(part_.entries, tile_); }

  // `payload(entries, scratch)` gives the dense payloads of at most `block` entries.
  template <class Payload>
  void fill(const Labels& labels, const Part& part, i64 block, const Workers& workers,
            Payload payload) {
    part_ = part;
    parallel_for(workers, tiles(), [&](i64 t, int worker) {
      Scratch& s = workers[worker];
      const i64 first = t * tile_, n = min(tile_, part.entries - first);
      i64* slots = decoded_.get() + worker * tile_;
      u32* const cursors = cursors_.get() + worker * cursor_row();
      count(labels, t, n, slots, cursors, s);
      for (i64 at = 0; at < n; at += block) {
        const i64 size = min(block, n - at);
        const char* payloads =
            payload_size_ ? payload(Entries{part.first + first + at, size}, s) : nullptr;
        if (payload_size_ == 4) place<4>(slots + at, size, cursors, first, payloads, s.list);
        else if (payload_size_ == 8) place<8>(slots + at, size, cursors, first, payloads, s.list);
        else place<0>(slots + at, size, cursors, first, payloads, s.list);
        u32* const places = places_.get();
        for (i64 i = 0; places && i < size; ++i) places[first + s.list[i]] = u32(at + i);
      }
      checkpoint(n);
    });
  }

  struct Piece {
    const Key* keys;
    const char* payloads;
    const u32* places;
    i64 count, first;  // `first` is the entry at place 0
  };

  // Calls visit(Piece) for the bucket's records in the tiles begin .. end - 1.
  template <class Visit> void pieces(i64 bucket, i64 begin, i64 end, Visit visit) const {
    for (i64 t = begin; t < end; ++t) {
      const i64 near = t + kPiecesAhead, far = near + kPiecesAhead;
      if (far < end) prefetch_line(starts_.get() + far * (buckets_ + 2) + bucket);
      if (near < end) ask_for(piece(bucket, near));
      if (const Piece found = piece(bucket, t); found.count) visit(found);
    }
  }

  i64 records(i64 bucket) const {
    i64 total = 0;
    for (i64 t = 0; t < tiles(); ++t) total += piece(bucket, t).count;
    return total;
  }

 private:
  i64 cursor_row() const { return round_up(buckets_ + 2, 32); }  // no two workers share a line

  // Decodes a tile, and finds where each bucket starts in it. Dropped entries go last.
  void count(const Labels& labels, i64 t, i64 n, i64* slots, u32* cursors, Scratch& s) const {
    std::fill_n(cursors, buckets_ + 2, 0);
    const int shift = shift_;
    const i64 spare = u64(buckets_) << shift, payload_size = payload_size_;
    const Key* const keys = keys_.get() + t * tile_;
    const char* const payloads = payloads_.get() + t * tile_ * payload_size;
    for (i64 at = 0; at < n; at += tuning.block) {
      const i64 end = min(at + tuning.block, n);
      const auto decoded = labels.decode(part_.first + t * tile_ + at, end - at, slots + at, s);
      const i64 base = decoded.slots.first - part_.base;
      for (i64 i = at; (decoded.drops || base || part_.is_measured) && i < end; ++i) {
        const u64 slot = u64(slots[i]) + u64(base);  // of a dropped entry, beyond the part
        slots[i] = slot < u64(part_.slots) ? i64(slot) : spare;
      }
      i64 i = at;
      for (; i + 8 <= end; i += 8) {
        // The records' lines are asked for in order now, since they will be written in no order.
        prefetch_line(keys + i);
        for (i64 k = 0; k < 8 * payload_size; k += 64)
          prefetch_line(payloads + i * payload_size + k);
        u64 buckets[8];  // read first, so that none waits for a count's store
        for (int k = 0; k < 8; ++k) buckets[k] = u64(slots[i + k]) >> shift;
        for (int k = 0; k < 8; ++k) ++cursors[buckets[k]];
      }
      for (; i < end; ++i) ++cursors[u64(slots[i]) >> shift];
    }
    for (i64 b = 0, total = 0; b < buckets_ + 2; ++b)
      total += std::exchange(cursors[b], u32(total));
    std::copy_n(cursors, buckets_ + 2, starts_.get() + t * (buckets_ + 2));
  }

  // Writes records, and lists where each went. Size is that of a payload, or 0 for any.
  template <int Size>
  void place(const i64* slots, i64 n, u32* cursors, i64 first, const char* from, i64* list) const {
    const int shift = shift_;
    const i64 mask = bucket_slots() - 1;
    Key* const keys = keys_.get() + first;
    char* const payloads = payloads_.get() + first * payload_size_;
    // Two loops: in one, each load of a cursor would wait to learn where the last record went.
    i64 done = 0;
    for (; done + 8 <= n; done += 8) {
      if (Size > 0) prefetch_line(from + done * Size);
      u64 buckets[8];
      for (int k = 0; k < 8; ++k) buckets[k] = u64(slots[done + k]) >> shift;
      for (int k = 0; k < 8; ++k) list[done + k] = cursors[buckets[k]]++;
    }
    for (; done < n; ++done) list[done] = cursors[u64(slots[done]) >> shift]++;
#pragma GCC unroll 4
    for (i64 i = 0; i < n; ++i) {
      const i64 to = list[i];
      keys[to] = Key(slots[i] & mask);
      if constexpr (Size > 0) std::memcpy(payloads + to * Size, from + i * Size, Size);
    }
    if (Size == 0 && from)
      microkernels->move.put({payloads, list, payload_size_, n}, from, payload_size_, payload_size_,
                             false);
  }

  Piece piece(i64 bucket, i64 t) const {
    const u32* starts = starts_.get() + t * (buckets_ + 2) + bucket;
    const i64 at = t * tile_ + starts[0];
    return {keys_.get() + at, payloads_.get() + at * payload_size_,
            places_.get() ? places_.get() + at : nullptr, starts[1] - starts[0],
            part_.first + t * tile_};
  }

  void ask_for(const Piece& piece) const {
    const i64 n = min(piece.count, kPieceHead);
    for (i64 i = 0; i < n; i += 64 / sizeof(Key)) prefetch_line(piece.keys + i);
    for (i64 i = 0; i < n * payload_size_; i += 64) prefetch_line(piece.payloads + i);
  }

  int shift_;
  i64 buckets_, tile_, payload_size_;
  Part part_{};
  Buffer<Key> keys_;
  Buffer<u32> places_;
  Buffer<char> payloads_;
  Buffer<u32> starts_;
  Buffer<i64> decoded_;
  Buffer<u32> cursors_;
};

}  // namespace fx
