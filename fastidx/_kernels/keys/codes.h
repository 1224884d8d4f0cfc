// The codes of a column, in the narrowest signed integers that hold them. They are read again by
// every call that groups by them, and most columns have few keys.
#pragma once
#include "../core/threads.h"

namespace fx {

class Codes {
 public:
  Codes() = default;
  explicit Codes(i64 count, i64 keys = 0);

  char* data() const { return memory_.get(); }
  i64 item() const { return size_of(kind_); }
  // The same memory, once the codes have 64 bits.
  i64* words() const { return reinterpret_cast<i64*>(data()); }

  // Makes room for the codes of so many keys, and keeps the first `used`.
  void widen(i64 keys, i64 used, const Workers&);
  // Up to kTile codes, where they lie or in `buffer`.
  const i64* read(i64 first, i64 n, i64* buffer) const;
  void write(i64 first, i64 n, const i64* codes) const;
  // Sets a few codes, one by one.
  void fill(i64 first, i64 n, i64 code) const {
    by_type([=](auto minus_one) {
      using Code = decltype(minus_one);
      std::fill_n(reinterpret_cast<Code*>(data()) + first, n, Code(code));
    });
  }
  void prefetch(i64 row) const { prefetch_line(data() + row * item()); }
  // Replaces each code but -1 by numbers[code]. Both are below `keys`.
  void renumber(const i64* numbers, i64 keys, const Workers&) const;

 private:
  // Calls use(-1), in the type of the codes.
  template <class Use> void by_type(const Use& use) const {
    if (kind_ == Kind::int8) use(i8(-1));
    else if (kind_ == Kind::int16) use(i16(-1));
    else if (kind_ == Kind::int32) use(i32(-1));
    else use(i64(-1));
  }
  static Kind kind_for(i64 keys);

  i64 count_ = 0;
  Kind kind_ = Kind::int8;
  Buffer<char> memory_;
};

}  // namespace fx
