// A list that holds a copy of each distinct string.
#pragma once
#include <cstring>
#include <vector>

#include "../key_search.h"

namespace fx {

class StringList {
 public:
  i64 size() const { return i64(starts_.size()) - 1; }
  String operator[](i64 k) const {
    return {bytes_.data() + starts_[k], starts_[k + 1] - starts_[k]};
  }
  const char* bytes() const { return bytes_.data(); }
  const i64* starts() const { return starts_.data(); }
  void push(const String& string) {
    bytes_.insert(bytes_.end(), string.data, string.data + string.size);
    starts_.push_back(i64(bytes_.size()));
  }

  // Lists the strings' numbers in ascending order. Their characters have 1 byte, or else 4.
  void sort(i64* order, int character) const;

 private:
  std::vector<char> bytes_;
  std::vector<i64> starts_{0};
};

}  // namespace fx
