// Gives keys their codes, in the order of their first appearance.
#pragma once
#include <optional>

#include "dictionary.h"
#include "first_rows.h"
#include "strings.h"

namespace fx {

// Some consecutive keys.
struct KeyChunk {
  enum class Layout {
    numbers,  // the items are integers or floats; NaN is no key
    times,    // they are int64, and the lowest is no key
    padded,   // they are strings of one size
    offsets,  // they are int32 or int64: where each string starts in the one buffer, and the end
    views,    // they are Arrow's string views, into any of the buffers
  };
  Layout layout;
  Array items;                // dense for the last two layouts
  const u8* valid = nullptr;  // if given, a bit for each key, which is 0 where it is missing
  i64 first_bit = 0;
  std::vector<String> buffers;
};

class Factorizer {
 public:
  // It writes `count` codes, with -1 for a missing key. No code depends on the seed.
  Factorizer(u64 seed, i64* codes, i64 count)
      : seed_(seed), codes_(codes), count_(count), dictionary_(seed, count) {}

  // Takes the next chunk. All must hold numbers, or all strings. Returns false if two strings had
  // the same fingerprint: the work must then start again with another seed. Throws BadIndex for a
  // string that leaves its buffer.
  bool add(const KeyChunk&);
  // Follows the last chunk. Returns whether all must be added once more, for their strings.
  bool finish();

  i64 size() const { return first_rows_ ? first_rows_->size() : dictionary_.size(); }
  const StringList& strings() const { return strings_; }
  // Lists the keys, as int64, uint64 or float64. With `sort` they ascend, and the codes follow.
  void write_numbers(u64* to, Kind, bool sort) const;

 private:
  class Job;
  // Of each key so far, `codes_` holds its word instead, as it will for the others.
  void leave_dictionary(i64 rows, const Workers&);

  u64 seed_;
  i64* codes_;
  i64 count_, done_ = 0;
  bool has_strings_ = false;
  Dictionary dictionary_;
  StringList strings_;
  // Where many keys are new, these take the dictionary's place.
  Buffer<u8> is_key_;
  std::optional<FirstRows> first_rows_;
  i64 verified_ = 0;  // the rows whose strings are known to be those of their codes
};

// codes[i] = numbers[codes[i]], for the codes that are in 0 .. count - 1; the others become -1.
void renumber(i64* codes, i64 n, const i64* numbers, i64 count);

}  // namespace fx
