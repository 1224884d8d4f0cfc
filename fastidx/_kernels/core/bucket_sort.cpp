#include "bucket_sort.h"

namespace fx {
namespace {

using Piece = Partition<u64>::Piece;

// What is listed for a record: its entry's number, or else its payload.
i64 entry_of(const Piece& piece, i64 i) {
  return piece.places ? piece.first + piece.places[i] : i64(word_at(piece.payloads, i, 8));
}

template <class Visit> void for_each_piece(const Bucket& bucket, Visit visit) {
  bucket.partition.pieces(bucket.number, 0, bucket.partition.tiles(),
                          [&](const Piece piece) { visit(piece), checkpoint(piece.count); });
}

// Sorts stably by the low `bits` of the slot, and returns which of the two arrays holds the result.
Record* radix_sort(Record* records, Record* spare, i64 n, int bits, Scratch& s) {
  if (n <= kInsertionSort) {
    for (i64 i = 1; i < n; ++i) {
      for (i64 j = i; j > 0 && records[j - 1].slot > records[j].slot; --j)
        std::swap(records[j - 1], records[j]);
    }
    return records;
  }
  // A pass writes all over `spare` at once, and could then fault in a gigabyte between checkpoints.
  in_pieces(n, [=](i64 begin, i64 end) {
    for (i64 i = begin; i < end; i += 4096 / sizeof(Record)) spare[i].slot = 0;
  });
  const i64 passes = divide_up(bits, clamp(log2_up(n), kFewestDigitBits, kMostDigitBits)),
            digit = divide_up(bits, max(passes, 1));
  const i64 mask = (i64(1) << digit) - 1;
  for (i64 shift = 0; shift < bits; shift += digit) {
    i64 *const starts = s.slots, *const to = s.list;
    std::fill_n(starts, mask + 1, 0);
    in_pieces(n, [=](i64 begin, i64 end) {
      for (i64 i = begin; i < end; ++i) ++starts[records[i].slot >> shift & mask];
    });
    if (starts[records[0].slot >> shift & mask] == n) continue;
    for (i64 d = 0, total = 0; d <= mask; ++d) total += std::exchange(starts[d], total);
    in_pieces(n, [=](i64 begin, i64 end) {
      // In two loops, as in Partition::place.
      for (i64 at = begin; at < end; at += kPlacedRecords) {
        const i64 count = min(kPlacedRecords, end - at);
        for (i64 i = 0; i < count; ++i) to[i] = starts[records[at + i].slot >> shift & mask]++;
        for (i64 i = 0; i < count; ++i) spare[to[i]] = records[at + i];
      }
    });
    std::swap(records, spare);
    checkpoint(n);
  }
  return records;
}

}  // namespace

i64 BucketSorter::sort(const Bucket& bucket, Scratch& s) {
  const i64 slots = bucket.partition.bucket_slots();
  const bool counts = slots <= min(kCountedRatio * bucket.count, tuning.cached_bytes) &&
                      bucket.count * 8 <= tuning.private_bytes;
  return counts ? by_counting(bucket, s) : by_digits(bucket, s);
}

i64 BucketSorter::by_counting(const Bucket& bucket, Scratch& s) {
  const i64 slots = bucket.partition.bucket_slots();
  if (!counts_.get()) counts_ = Buffer<u32>(slots);
  u32* const next = counts_.get();
  std::fill_n(next, slots, 0);
  for_each_piece(bucket, [=](const Piece piece) {
    for (i64 i = 0; i < piece.count; ++i) ++next[piece.keys[i]];
  });
  i64 groups = 0, *const unique = bucket.unique, *const offsets = bucket.offsets;
  const i64 first_slot = bucket.first_slot, start = bucket.start, count = bucket.count;
  for (i64 slot = 0, total = 0; total < count; ++slot) {
    unique[groups] = first_slot + slot, offsets[groups] = start + total;
    const u32 own = std::exchange(next[slot], u32(total));
    groups += own > 0, total += own;
  }
  i64* const order = bucket.order + start;
  for (i64 i = 0; i < min(count, tuning.cached_bytes / 8); i += 8) prefetch_line(order + i);
  for_each_piece(bucket, [=, to = s.picks](const Piece piece) {
    for (i64 at = 0; at < piece.count; at += kTile) {  // in two loops, as in Partition::place
      const i64 n = min(kTile, piece.count - at);
      for (i64 i = 0; i < n; ++i) to[i] = next[piece.keys[at + i]]++;
      for (i64 i = 0; i < n; ++i) order[to[i]] = entry_of(piece, at + i);
    }
  });
  return groups;
}

i64 BucketSorter::by_digits(const Bucket& bucket, Scratch& s) {
  const i64 n = bucket.count;
  if (n > capacity_) capacity_ = n + n / 4, records_ = Buffer<Record>(2 * capacity_);
  Record *const first = records_.get(), *spare = first;
  for_each_piece(bucket, [&](const Piece piece) {
    for (i64 i = 0; i < piece.count; ++i) *spare++ = {i64(piece.keys[i]), entry_of(piece, i)};
  });
  const Record* const sorted = radix_sort(first, spare, n, bucket.partition.shift(), s);
  Record* const heads = sorted == first ? spare : first;
  i64 *const order = bucket.order + bucket.start, groups = 0;
  in_pieces(n, [&](i64 begin, i64 end) {
    i64 k = groups, last = begin ? sorted[begin - 1].slot : -1;
    for (i64 i = begin; i < end; last = sorted[i++].slot) {
      order[i] = sorted[i].entry;
      heads[k] = {sorted[i].slot, i};
      k += sorted[i].slot != last;
    }
    groups = k;
  });
  in_pieces(groups, [=](i64 begin, i64 end) {
    for (i64 k = begin; k < end; ++k) {
      bucket.unique[k] = bucket.first_slot + heads[k].slot;
      bucket.offsets[k] = bucket.start + heads[k].entry;
    }
  });
  return groups;
}

}  // namespace fx
