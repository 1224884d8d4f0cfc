#include "strings.h"

#include "../core/threads.h"

namespace fx {
namespace {

// A few characters of a string, as a number that orders them. Its lowest bits say how many there
// are, so that a string comes before any that it begins.
struct Piece {
  u64 characters;
  i64 string;
  bool operator<(const Piece& other) const { return characters < other.characters; }
};

u64 characters_at(const String& string, i64 offset, int character) {
  const i64 most = character == 1 ? 7 : 1, n = clamp((string.size - offset) / character, 0, most);
  if (character == 4) return n ? string.at<u32>(offset) << 8 | 1 : 0;
  u64 word = 0;
  if (n) std::memcpy(&word, string.data + offset, n);
  return __builtin_bswap64(word) | n;
}

// A long stretch is sorted with a checkpoint now and then, which costs a count of the comparisons.
void sort_pieces(Piece* begin, Piece* end) {
  i64 compared = 0;
  const auto counting = [&](const Piece& a, const Piece& b) {
    checkpoint_at(++compared);
    return a < b;
  };
  if (end - begin <= kWorkPerCheck) {
    if (!std::is_sorted(begin, end)) std::sort(begin, end);
  } else if (!std::is_sorted(begin, end, counting)) {
    std::sort(begin, end, counting);
  }
}

}  // namespace

void StringList::grow(i64 strings, i64 bytes) {
  const auto enlarge = [](auto& buffer, i64& room, i64 used, i64 wanted, i64 spare) {
    if (wanted <= room) return;
    std::remove_reference_t<decltype(buffer)> larger((room = max(wanted, 2 * room + 256)) + spare);
    copy_in_pieces(larger.get(), buffer.get(), used + spare);
    buffer = std::move(larger);
  };
  enlarge(bytes_, byte_room_, starts_[size_], starts_[size_] + bytes, 0);
  enlarge(starts_, room_, size_, size_ + strings, 1);
}

// Sorts by the first characters, and then each stretch of ties by the next ones.
void StringList::sort(i64* order, int character) const {
  struct Stretch {
    Piece *begin, *end;
    i64 offset;
  };
  const Buffer<Piece> pieces(size());
  in_pieces(size(), [&](i64 from, i64 to) {
    for (i64 k = from; k < to; ++k) pieces[k].string = k;
  });
  std::vector<Stretch> left{{pieces.get(), pieces.get() + size(), 0}};
  while (!left.empty()) {
    Piece *const begin = left.back().begin, *const end = left.back().end;
    const i64 offset = left.back().offset;
    left.pop_back();
    in_pieces(end - begin, [&](i64 from, i64 to) {
      for (Piece* piece = begin + from; piece < begin + to; ++piece)
        piece->characters = characters_at((*this)[piece->string], offset, character);
    });
    sort_pieces(begin, end);
    checkpoint(16 * (end - begin));
    for (Piece *first = begin, *last = begin; first < end; first = last) {
      while (last < end && last->characters == first->characters) ++last;
      if (last - first > 1 && first->characters != 0)
        left.push_back({first, last, offset + (character == 1 ? 7 : 4)});
    }
  }
  in_pieces(size(), [&](i64 from, i64 to) {
    for (i64 k = from; k < to; ++k) order[k] = pieces[k].string;
  });
}

}  // namespace fx
