// Reading keys of any layout as words of 64 bits, which are equal if the keys are.
#pragma once
#include "../core/operand.h"

namespace fx {

// Integers from `low` to `low + count - 1`. One below `low` is a missing key.
struct Digit {
  Array values;
  i64 low, count;
};

// Some consecutive keys.
struct KeyChunk {
  enum class Layout {
    numbers,  // the items are integers or floats; NaN is no key
    times,    // they are int64, and the lowest is no key
    digits,   // each key is a number made of `digits`, and so sorts as their tuple does
    padded,   // they are strings of one size
    offsets,  // they are int32 or int64: where each string starts in the one buffer, and the end
    views,    // they are Arrow's string views, into any of the buffers
  };
  Layout layout;
  Array items;                // dense for the last two layouts; for digits, only their shape counts
  const u8* valid = nullptr;  // if given, a bit for each key, which is 0 where it is missing
  i64 first_bit = 0;
  int character = 1;  // the bytes of one in a padded string
  std::vector<String> buffers;
  std::vector<Digit> digits;  // the product of their counts must fit in a word
};

class KeyReader {
 public:
  // A string's word is its fingerprint, which depends on the seed.
  KeyReader(const KeyChunk&, u64 seed);

  i64 count() const { return chunk_.items.size() - (chunk_.layout == Layout::offsets); }
  bool has_strings() const { return chunk_.layout >= Layout::padded; }
  // Whether the word kNoKey stands for a missing key.
  bool has_gaps() const { return floats_ || (chunk_.layout != Layout::numbers && !has_strings()); }
  bool has_nulls() const { return chunk_.valid; }
  bool is_valid(i64 entry) const {
    const i64 bit = chunk_.first_bit + entry;
    return !chunk_.valid || chunk_.valid[bit / 8] >> bit % 8 & 1;
  }

  // The next three take up to kTile entries. For strings, `words` also leaves them in listed().
  const char* words(Entries, Scratch&) const;
  const String* strings(Entries, Scratch&) const;
  const char* short_keys(Entries, Scratch&) const;  // of consecutive entries
  static String* listed(Scratch& s) { return reinterpret_cast<String*>(s.weights); }
  // Writes the ShortKey of each of some strings of this column.
  void shorten(char* to, const String*, i64 n) const;

  // Calls visit(locate), where locate(entry) gives that string, or throws BadIndex if it leaves its
  // buffer. The loops within then test no layout.
  template <class Visit> FX_INLINE void with_layout(Visit visit) const {
    const char* const items = chunk_.items.data;
    const i64 size = chunk_.items.type.size, stride = items_.entries().stride();
    const String* const buffers = chunk_.buffers.data();
    const auto within = [](const String& buffer, i64 offset, i64 length) {
      if ((offset | length) < 0 || length > buffer.size - offset) throw BadIndex{};
      return String{buffer.data + offset, length};
    };
    const auto by_offsets = [&](auto type) {
      using Offset = decltype(type);
      visit([=, data = buffers[0]](i64 entry) {
        const String ends{items + entry * sizeof(Offset), 0};
        const i64 begin = ends.at<Offset>(0);
        return within(data, begin, ends.at<Offset>(sizeof(Offset)) - begin);
      });
    };
    if (chunk_.layout == Layout::offsets) return size == 4 ? by_offsets(i32{}) : by_offsets(i64{});
    if (chunk_.layout == Layout::padded && items_.entries().linear())
      return visit([=](i64 entry) { return String{items + entry * stride, size}; });
    if (chunk_.layout == Layout::padded)
      return visit([&](i64 entry) { return String{items + items_.entries().offset(entry), size}; });
    visit([=, count = chunk_.buffers.size()](i64 entry) {
      StringView view;
      std::memcpy(&view, items + entry * sizeof view, sizeof view);
      if (u32(view.size) <= kShortString) return String{items + entry * sizeof view + 4, view.size};
      if (u32(view.buffer) >= count) throw BadIndex{};
      return within(buffers[view.buffer], view.offset, view.size);
    });
  }

 private:
  using Layout = KeyChunk::Layout;
  struct StringView {  // as Arrow defines it
    i32 size;
    char head[4];  // a short string goes on in place of the rest
    i32 buffer, offset;
  };

  const char* packed_digits(Entries, Scratch&) const;

  const KeyChunk& chunk_;
  const Operand items_;
  std::vector<Operand> digits_;
  u64 seed_;
  bool floats_;
};

}  // namespace fx
