#include "short_strings.h"

#include <atomic>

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
  std::atomic<i64> held{held_};
  const i64 fresh = known_ - seen_;
  parallel_blocks(workers.for_bytes(fresh * kNewKeyBytes), fresh, [&](i64 at, i64 n, Scratch& s) {
    String* const strings = KeyReader::listed(s);
    for (i64 i = 0; i < n; ++i) strings[i] = known[seen_ + at + i];
    reader.shorten(s.mask, strings, n);
    held += insert(reinterpret_cast<ShortKey*>(s.mask), n, seen_ + at);
  });
  seen_ = known_, held_ = held;
}

void ShortStrings::rebuild(i64 strings, const Workers& workers) {
  const bool cached = 4 * strings * i64(sizeof(KeyBucket)) <= tuning.cached_bytes;
  const int bits = log2_up(cached ? 2 * strings : divide_up(2 * strings, 3) + 1);
  table_.size = u64(1) << bits, table_.shift = 64 - bits;
  capacity_ = cached ? table_.size : table_.size / 2 * 3, seen_ = held_ = 0;
  buckets_ = {}, buckets_ = Buffer<KeyBucket>(table_.size), table_.buckets = buckets_.get();
  table_.large = i64(table_.size * sizeof(KeyBucket)) > nearly_cached_bytes();
  parallel_blocks(
      workers.for_bytes(table_.size * sizeof(KeyBucket)), table_.size,
      [&](i64 first, i64 n, Scratch&) { std::fill_n(table_.buckets + first, n, KeyBucket{}); });
}

i64 ShortStrings::insert(const ShortKey* keys, i64 n, i64 first_code) const {
  const auto bucket = [&](i64 i) { return table_.buckets + table_.home(keys[i]); };
  i64 held = 0;
  for (i64 i = 0; i < min(n, kKeysAhead); ++i) prefetch_line(bucket(i));
  for (i64 i = 0; i < n; ++i) {
    if (i + kKeysAhead < n) prefetch_line(bucket(i + kKeysAhead));
    const i64 number = keys[i].head | (first_code + i + 1) << kShortCodeShift;
    held += u32(keys[i].head) <= kShortString && bucket(i)->claim(keys[i].rest, number);
  }
  return held;
}

}  // namespace fx
