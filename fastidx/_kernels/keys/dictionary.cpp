#include "dictionary.h"

#include "../core/threads.h"
#include "tuning.h"

namespace fx {

Dictionary::Dictionary(u64 seed, i64 most) : most_(most) {
  table_.seed = seed;
  rebuild();
}

// Only the pages that are written take memory.
void Dictionary::make_room() {
  Buffer<u64> larger(room_ = clamp(most_, size_ + 1, 8 * size_ + 1024));
  copy_in_pieces(larger.get(), words_.get(), size_);
  words_ = std::move(larger);
}

void Dictionary::rebuild() {
  const u64 range = size_ == 0 ? 0 : u64(highest_) - u64(lowest_);
  const i64 longest = max(min(most_, tuning.direct_keys), kDirectRatio * size());
  const bool direct = range < u64(min(longest, INT32_MAX / 3));
  i64 bytes;
  if (direct) {
    // Most of the spare room is on the side that the keys have just left, as sorted ones will
    // again.
    const bool falls = size_ > 0 && i64(words_[size_ - 1]) == lowest_;
    table_.size = 3 * range + 2;
    table_.low = u64(lowest_) - (falls ? 2 * range - range / 4 : range / 4);
    bytes = (table_.size + 1) * sizeof(u32);
  } else {
    const bool cached = size() * i64(sizeof(KeyBucket)) < tuning.cached_bytes;
    const i64 wanted = min(size() * (size() < kQuicklyGrownKeys ? 4 : 2) - 4, most_);
    const i64 load = cached ? 1 : 2;
    const int bits = log2_up(max(divide_up(max(wanted, size()), load), 16));
    table_.size = u64(1) << bits, table_.shift = 64 - bits, capacity_ = table_.size * load;
    bytes = table_.size * sizeof(KeyBucket);
  }
  memory_ = Buffer<char>();  // the words are all that is needed, so two tables are never held
  memory_ = Buffer<char>(bytes);
  const ScratchPool pool(workers_for(bytes / 8));
  parallel_ranges(pool, bytes, [&](i64 begin, i64 end, Scratch&) {
    fill_in_pieces(memory_.get() + begin, end - begin, '\0');
  });
  table_.buckets = direct ? nullptr : reinterpret_cast<KeyBucket*>(memory_.get());
  table_.direct = reinterpret_cast<u32*>(memory_.get());
  table_.large = bytes > nearly_cached_bytes();
  in_pieces(size(), [&](i64 begin, i64 end) {
    for (i64 code = begin; code < end; ++code) {
      if (code + kKeysAhead < size()) prefetch(words_[code + kKeysAhead]);
      insert(words_[code], code);
    }
  });
}

}  // namespace fx
