// Gives keys their codes, in the order of their first appearance.
#pragma once
#include "dictionary.h"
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
  // `most` is the number of keys in all chunks. No code depends on the seed.
  Factorizer(u64 seed, i64 most) : seed_(seed), dictionary_(seed, most) {}

  // Writes a code for each key, or -1. All chunks must hold numbers, or all strings. Returns false
  // if two strings had the same fingerprint: the work must then start again with another seed.
  // Throws BadIndex for a string that leaves its buffer.
  bool add(i64* codes, const KeyChunk&);

  i64 size() const { return dictionary_.size(); }
  // The keys, by their codes. A number's word is its value as an int64, a uint64 or a float64.
  const u64* words() const { return dictionary_.words(); }
  const StringList& strings() const { return strings_; }

 private:
  class Job;
  u64 seed_;
  Dictionary dictionary_;
  StringList strings_;
};

// codes[i] = numbers[codes[i]], for the codes that are in 0 .. count - 1; the others become -1.
void renumber(i64* codes, i64 n, const i64* numbers, i64 count);

}  // namespace fx
