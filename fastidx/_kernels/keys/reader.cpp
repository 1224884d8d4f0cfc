#include "reader.h"

#include "../core/labels.h"

namespace fx {

static_assert(sizeof(String) <= kMaxItem && sizeof(ShortKey) <= kMaxItem);

KeyReader::KeyReader(const KeyChunk& chunk, u64 seed)
    : chunk_(chunk),
      items_(chunk.items, Flat(chunk.items)),
      seed_(seed),
      floats_(chunk.layout == Layout::numbers && items_.kind() > Kind::uint64) {
  digits_.reserve(chunk.digits.size());
  for (const Digit& digit : chunk.digits) digits_.emplace_back(digit.values, Flat(digit.values));
}

const char* KeyReader::words(Entries e, Scratch& s) const {
  if (chunk_.layout == Layout::digits) return packed_digits(e, s);
  if (!has_strings()) {
    const char* words =
        items_.read(e, kOneColumn, floats_ ? Kind::float64 : Kind::int64, s.values, s);
    if (!floats_) return words;
    microkernels->key.unify_floats(s.values, words, e.count);
    return s.values;
  }
  u64* const words = reinterpret_cast<u64*>(s.values);
  microkernels->key.fingerprint(words, strings(e, s), e.count, seed_);
  const u64 mask = seed_ & 1 ? ~0ull : ~0ull >> (64 - tuning.fingerprint_bits);
  for (i64 i = 0; ~mask && i < e.count; ++i) words[i] &= mask;
  return s.values;
}

const char* KeyReader::packed_digits(Entries e, Scratch& s) const {
  i64* const numbers = reinterpret_cast<i64*>(s.values);
  std::fill_n(numbers, e.count, 0);
  for (size_t k = 0; k < digits_.size(); ++k) {
    const char* const values = digits_[k].read(e, kOneColumn, Kind::int64, s.mask, s);
    microkernels->key.append_digit(numbers, values, e.count, chunk_.digits[k].low,
                                   chunk_.digits[k].count);
  }
  return s.values;
}

const String* KeyReader::strings(Entries e, Scratch& s) const {
  String* const found = listed(s);
  with_layout([=](auto locate) {
    if (!chunk_.valid && !e.list) {
      for (i64 i = 0; i < e.count; ++i) found[i] = locate(e.first + i);
    } else {
      for (i64 i = 0; i < e.count; ++i) found[i] = is_valid(e[i]) ? locate(e[i]) : String{};
    }
  });
  return found;
}

const char* KeyReader::short_keys(Entries e, Scratch& s) const {
  if (chunk_.layout == Layout::views) return chunk_.items.data + e.first * sizeof(ShortKey);
  shorten(s.mask, strings(e, s), e.count);
  return s.mask;
}

void KeyReader::shorten(char* to, const String* strings, i64 n) const {
  const bool is_padded = chunk_.layout == Layout::padded && chunk_.items.type.size > kShortString;
  microkernels->key.shorten(to, strings, n, is_padded ? chunk_.character : 0);
}

}  // namespace fx
