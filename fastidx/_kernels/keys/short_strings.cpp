#include "short_strings.h"

#include "tuning.h"

namespace fx {

void ShortStrings::update(const StringList& known, i64 rows, const KeyReader& reader,
                          const Workers& workers) {
  known_ = known.size();
  const bool are_long = seen_ >= tuning.block && 2 * held_ < seen_;
  if (known_ == seen_ || known_ > kMostShortStrings || rows < kRowsPerShortString * known_ ||
      are_long)
    return;
  if (known_ > capacity_) rebuild(known_, workers);
  Scratch& s = workers[0];
  String* const strings = KeyReader::listed(s);
  const ShortKey* const keys = reinterpret_cast<ShortKey*>(s.mask);
  for (i64 n; seen_ < known_; seen_ += n) {
    n = min(kTile, known_ - seen_);
    for (i64 i = 0; i < n; ++i) strings[i] = known[seen_ + i];
    reader.shorten(s.mask, strings, n);
    for (i64 i = 0; i < n; ++i) {
      if (i + kKeysAhead < n) prefetch_line(table_.buckets + table_.home(keys[i + kKeysAhead]));
      insert(keys[i], seen_ + i);
    }
  }
}

void ShortStrings::rebuild(i64 strings, const Workers& workers) {
  const bool cached = 4 * strings * i64(sizeof(KeyBucket)) <= tuning.cached_bytes;
  const int bits = log2_up(cached ? 2 * strings : divide_up(2 * strings, 3) + 1);
  table_.size = u64(1) << bits, table_.shift = 64 - bits;
  capacity_ = cached ? table_.size : table_.size / 2 * 3, seen_ = held_ = 0;
  buckets_ = {}, buckets_ = Buffer<KeyBucket>(table_.size), table_.buckets = buckets_.get();
  table_.large = i64(table_.size * sizeof(KeyBucket)) > nearly_cached_bytes();
  parallel_blocks(
      table_.large ? workers : Workers(workers.pool, workers.first), table_.size,
      [&](i64 first, i64 n, Scratch&) { std::fill_n(table_.buckets + first, n, KeyBucket{}); });
}

void ShortStrings::insert(const ShortKey& key, i64 code) {
  KeyBucket& bucket = table_.buckets[table_.home(key)];
  int used = 0;
  for (const i64 number : bucket.numbers) used += number != 0;
  if (used == 4 || u32(key.head) > kShortString) return;
  bucket.keys[used] = key.rest, bucket.numbers[used] = key.head | (code + 1) << kShortCodeShift;
  ++held_;
}

}  // namespace fx
