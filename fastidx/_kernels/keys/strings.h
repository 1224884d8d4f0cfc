// A list that holds a copy of each distinct string.
#pragma once
#include <cstring>

#include "../core/threads.h"

namespace fx {

// Two strings have one fingerprint, or another thread has changed the column.
struct StartAgain {};

class StringList {
 public:
  StringList() : starts_(1) { starts_[0] = 0; }
  i64 size() const { return size_; }
  String operator[](i64 k) const { return {bytes() + starts_[k], starts_[k + 1] - starts_[k]}; }
  const char* bytes() const { return bytes_.get(); }
  const i64* starts() const { return starts_.get(); }
  void push(const String& string) {
    const i64 start = starts_[size_];
    extend(1, string.size), put(size_ - 1, start, string);
  }

  // Appends `count` strings. each(task, visit) calls visit(number, string) for a task's share of
  // them, in order. Throws StartAgain if the strings grew meanwhile.
  template <class Each> void append(i64 count, const Workers& workers, i64 tasks, Each each) {
    std::vector<i64> ends(tasks + 1, starts_[size_]);
    parallel_for(workers, tasks, [&](i64 k, int) {
      i64 bytes = 0;
      each(k, [&](i64, String string) { bytes += string.size; });
      ends[k + 1] = bytes;
    });
    for (i64 k = 0; k < tasks; ++k) ends[k + 1] += ends[k];
    extend(count, ends[tasks] - ends[0]);
    parallel_for(workers, tasks, [&](i64 k, int) {
      i64 at = ends[k];
      each(k, [&](i64 number, String string) {
        if (string.size > ends[k + 1] - at) throw StartAgain{};
        put(number, at, string), at += string.size;
      });
    });
  }

  // Lists the strings' numbers in ascending order, and the reverse: the rank of each. Their
  // characters have 1 byte, or else 4.
  void sort(i64* order, i64* ranks, int character) const;

 private:
  // Makes room for more strings, which threads may then `put`, each after the one before it.
  void extend(i64 strings, i64 bytes) {
    if (size_ + strings > room_ || starts_[size_] + bytes > byte_room_) grow(strings, bytes);
    size_ += strings;
  }
  void grow(i64 strings, i64 bytes);
  void put(i64 k, i64 start, const String& string) {
    if (string.size) std::memcpy(bytes_.get() + start, string.data, string.size);
    starts_[k + 1] = start + string.size;
  }

  Buffer<char> bytes_;
  Buffer<i64> starts_;
  i64 size_ = 0, room_ = 0, byte_room_ = 0;
};

}  // namespace fx
