// A cache of the codes of short strings. It holds the strings themselves, so one look at one cache
// line replaces a fingerprint, a search and a comparison. It may leave any string out.
#pragma once
#include "reader.h"
#include "strings.h"

namespace fx {

class ShortStrings {
 public:
  explicit ShortStrings(u64 seed) { table_.seed = seed; }

  // Whether it holds so many of the known strings that it is worth asking first.
  bool is_useful() const { return held_ > 0 && 2 * held_ >= known_; }
  const KeyTable& table() const { return table_; }

  // Takes in the strings that are new to it, if the `rows` still to come can repay that.
  void update(const StringList& known, i64 rows, const KeyReader&, const Workers&);

 private:
  void rebuild(i64 strings, const Workers&);
  // Takes in strings with consecutive codes, and returns how many of them found a place.
  i64 insert(const ShortKey*, i64 n, i64 first_code) const;

  // The distinct strings so far, those of them that it has been offered, and those that it holds.
  i64 known_ = 0, seen_ = 0, held_ = 0;
  i64 capacity_ = 0;  // the strings that its table is made for
  Buffer<KeyBucket> buckets_;
  KeyTable table_{};
};

}  // namespace fx
