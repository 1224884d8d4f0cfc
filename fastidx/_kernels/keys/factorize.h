// Gives keys their codes: in the order of their first appearance, or numbers in ascending order.
#pragma once
#include <optional>

#include "codes.h"
#include "dictionary.h"
#include "first_rows.h"
#include "reader.h"
#include "short_strings.h"
#include "sorted_numbers.h"
#include "strings.h"

namespace fx {

class Factorizer {
 public:
  // It makes `count` codes, with -1 for a missing key. No code depends on the seed. To number the
  // keys in ascending order, `sorted` is their kind: int64, uint64 or float64. Otherwise it is raw.
  Factorizer(u64 seed, i64 count, Kind sorted)
      : seed_(seed),
        count_(count),
        sorted_(sorted),
        codes_(count),
        dictionary_(seed, count),
        short_strings_(seed) {}

  // Takes the next chunk. All must hold numbers, or all strings, of one layout. Returns false if
  // two strings had the same fingerprint: the work must then start again with another seed. Throws
  // BadIndex for a string that leaves its buffer.
  bool add(const KeyChunk&);
  // Follows the last chunk. Returns whether all must be added once more, for their strings.
  bool finish();

  i64 size() const;
  // Lists the keys that are numbers. If they are to be sorted, this makes the codes final.
  void write_numbers(u64* to) const;
  // Each leaves its member empty, so nothing but the other may be called afterwards.
  Codes* take_codes() { return new Codes(std::move(codes_)); }
  StringList* take_strings() { return new StringList(std::move(strings_)); }

 private:
  class Job;
  // Gives up the dictionary: the codes of the first `rows` become their keys' words again. `keys`
  // estimates the distinct ones in the whole column.
  void leave_dictionary(i64 rows, double keys, const Workers&);

  u64 seed_;
  i64 count_, done_ = 0;
  Kind sorted_;
  bool has_strings_ = false;
  Codes codes_;
  Dictionary dictionary_;
  StringList strings_;
  ShortStrings short_strings_;
  // Where many keys are new, the members below take the dictionary's place.
  Buffer<u8> is_key_;
  bool prefers_sorting_ = false;
  std::optional<FirstRows> first_rows_;
  std::optional<SortedNumbers> sorted_numbers_;
  i64 verified_ = 0;  // the rows whose strings are known to be those of their codes
};

}  // namespace fx
