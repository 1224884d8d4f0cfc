#include "dictionary.h"

#include <atomic>
#include <mutex>

#include "../core/dispatch.h"
#include "first_rows.h"
#include "tuning.h"

namespace fx {

Dictionary::Dictionary(u64 seed, i64 most) : most_(most) {
  table_.seed = seed;
  rebuild(ScratchPool(1));
}

bool Dictionary::is_direct_with(i64 words) const {
  const i64 longest = max(min(most_, tuning.direct_keys), kDirectRatio * words);
  return range() < u64(min(longest, INT32_MAX / 3));
}

bool Dictionary::ascends() const {
  const i64* const own = reinterpret_cast<const i64*>(words());
  return std::is_sorted(own, own + size_);
}

void Dictionary::add(i64* words, i64 n, const Workers& workers) {
  const int threads = workers.for_bytes(n * kNewKeyBytes).size;
  if (threads >= (is_direct_with(size_ + n) ? kDirectKeyThreads : kHashedKeyThreads))
    add_at_once(words, n, workers);
  else add_in_turn(words, n, workers);
}

FX_INLINE void Dictionary::prefetch(u64 word) const {
  if (table_.buckets) prefetch_line(table_.buckets + table_.home(word));
  else if (word - table_.low < table_.size) prefetch_line(table_.direct + (word - table_.low));
}

FX_INLINE i64 Dictionary::insert(u64 word, i64 code) const {
  if (!table_.buckets) {
    if (word - table_.low >= table_.size) return code;
    u32& number = table_.direct[word - table_.low];
    if (number == 0) number = u32(code + 1);
    return number - 1;
  }
  for (u64 at = table_.home(word);; at = table_.after(at)) {
    KeyBucket& bucket = table_.buckets[at];
    i64 number = 0, used = 0;  // without branches, which would be mispredicted
    for (int i = 0; i < 4; ++i)
      number |= bucket.numbers[i] & -i64(bucket.keys[i] == word), used += bucket.numbers[i] != 0;
    if (number) return number - 1;
    if (used == 4) continue;
    bucket.keys[used] = word, bucket.numbers[used] = code + 1;
    return code;
  }
}

FX_INLINE bool Dictionary::has_outgrown_table() const {
  if (table_.buckets) return size_ > capacity_;
  return std::max({range(), lowest_ - table_.low, highest_ - table_.low}) >= table_.size;
}

void Dictionary::add_in_turn(i64* words, i64 n, const Workers& workers) {
  for (i64 k = 0; k < n; checkpoint_at(++k)) {
    if (k + kKeysAhead < n) prefetch(words[k + kKeysAhead]);
    const i64 word = words[k];
    if ((words[k] = insert(word, size_)) < size_) continue;
    if (size_ == room_) make_room(1);
    words_[size_++] = word;
    lowest_ = min(lowest_, word), highest_ = max(highest_, word);
    if (has_outgrown_table()) rebuild(workers);
  }
}

void Dictionary::add_at_once(i64* words, i64 n, const Workers& workers) {
  const Buffer<u8> is_key(n);
  std::atomic<bool> knows_any{false};
  const Workers sharing = workers.for_bytes(n * kNewKeyBytes);
  parallel_blocks(sharing, n, [&](i64 first, i64 count, Scratch& s) {
    microkernels->key.look_up(s.slots, reinterpret_cast<char*>(words + first), count, table_);
    i64 signs = -1;
    for (i64 i = 0; i < count; ++i) signs &= s.slots[i];
    if (signs >= 0) knows_any = true;
    std::fill_n(is_key.get() + first, count, 1);
  });
  // Another thread has then changed the column. No word may be in the table twice.
  if (knows_any) return add_in_turn(words, n, workers);
  const FirstRows firsts(words, is_key.get(), n, table_.seed, workers);
  const i64 known = size_;
  if (size_ + firsts.size() > room_) make_room(firsts.size());
  std::mutex mutex;
  parallel_ranges(sharing, n, [&, known](i64 begin, i64 end, Scratch&) {
    i64 low = INT64_MAX, high = INT64_MIN;
    for (i64 k = firsts.before(begin), stop = firsts.before(end); k < stop; ++k) {
      const i64 word = words_[known + k] = firsts.words()[k];
      low = min(low, word), high = max(high, word);
    }
    for (i64 k = begin; k < end; ++k) words[k] += known;
    const std::lock_guard lock(mutex);
    lowest_ = min(lowest_, low), highest_ = max(highest_, high);
  });
  size_ += firsts.size();
  if (has_outgrown_table()) rebuild(workers);
  else place_from(known, workers);
}

// Only the pages that are written take memory.
void Dictionary::make_room(i64 words) {
  Buffer<u64> larger(room_ = clamp(most_, size_ + words, 8 * size_ + words + 1024));
  copy_in_pieces(larger.get(), words_.get(), size_);
  words_ = std::move(larger);
}

void Dictionary::rebuild(const Workers& workers) {
  const bool direct = is_direct_with(size_);
  i64 bytes;
  if (direct) {
    // Most of the spare room is on the side that the keys have just left, as sorted ones will
    // again.
    const bool falls = size_ > 0 && i64(words_[size_ - 1]) == lowest_;
    table_.size = 3 * range() + 2;
    table_.low = u64(lowest_) - (falls ? 2 * range() - range() / 4 : range() / 4);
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
  parallel_ranges(workers.for_bytes(bytes), bytes, [&](i64 begin, i64 end, Scratch&) {
    fill_in_pieces(memory_.get() + begin, end - begin, '\0');
  });
  table_.buckets = direct ? nullptr : reinterpret_cast<KeyBucket*>(memory_.get());
  table_.direct = reinterpret_cast<u32*>(memory_.get());
  table_.large = bytes > nearly_cached_bytes();
  place_from(0, workers);
}

// The threads decide which place of the table a word gets, but not its code.
void Dictionary::place_from(i64 first, const Workers& all) const {
  const Workers workers = all.for_bytes((size_ - first) * kNewKeyBytes);
  parallel_blocks(workers, size_ - first, [&, first](i64 begin, i64 n, Scratch&) {
    for (i64 code = first + begin; code < first + begin + n; ++code) {
      if (code + kKeysAhead < size_) prefetch(words_[code + kKeysAhead]);
      const u64 word = words_[code];
      if (!table_.buckets) {
        table_.direct[word - table_.low] = u32(code + 1);
        continue;
      }
      u64 at = table_.home(word);
      while (!table_.buckets[at].claim(word, code + 1)) at = table_.after(at);
    }
  });
}

}  // namespace fx
