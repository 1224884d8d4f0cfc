#include "strings.h"

#include "../core/dispatch.h"
#include "../order/sorter.h"

namespace fx {
namespace {

// The strings order[begin] .. order[end - 1], which have the same bytes up to `offset`.
struct TiedStrings {
  i64 begin, end, offset;
};

// Sorts tied strings by their next few characters, and lists those that then still tie.
class TieSorter {
 public:
  // `pieces` has room for a word for each string.
  TieSorter(const StringList& strings, i64* order, u64* pieces, int character)
      : strings_(strings), order_(order), pieces_(pieces), character_(character) {}

  void sort(TiedStrings own, std::vector<TiedStrings>& ties, const Workers* workers = nullptr) {
    i64* const order = order_ + own.begin;
    u64* const pieces = pieces_ + own.begin;
    const i64 n = own.end - own.begin, tasks = workers ? workers->tasks(n) : 1;
    const auto each = [&](auto visit) {
      in_parts(workers, n, tasks, [=](i64, i64 begin, i64 end) {
        for (i64 i = begin; i < end; checkpoint_at(++i)) visit(i);
      });
    };
    each([&](i64 i) { pieces[i] = piece(strings_[order[i]], own.offset); });
    sorter_.sort(microkernels->order.int64s(), reinterpret_cast<char*>(pieces), n, false, workers);
    u64* const sorted = sorter_.spare();
    each([&](i64 rank) { sorted[rank] = order[sorter_.place(rank)]; });
    each([&](i64 rank) { order[rank] = sorted[rank], sorted[rank] = sorter_.key(rank); });
    const auto list_ties = [&](i64 begin, i64 end, std::vector<TiedStrings>& found) {
      for (i64 first = begin, last; first < end; checkpoint(last - first), first = last) {
        for (last = first + 1; last < n && sorted[last] == sorted[first];) ++last;
        if (last - first > 1 && sorted[first] != kEnded)
          found.push_back({own.begin + first, own.begin + last, own.offset + piece_bytes()});
      }
    };
    if (!workers) return list_ties(0, n, ties);
    std::vector<std::vector<TiedStrings>> found(tasks);
    in_parts(workers, n, tasks, [&](i64 k, i64 begin, i64 end) {
      while (begin > 0 && begin < end && sorted[begin] == sorted[begin - 1]) ++begin;
      list_ties(begin, end, found[k]);
    });
    for (const auto& part : found) ties.insert(ties.end(), part.begin(), part.end());
  }

 private:
  static constexpr u64 kEnded = u64(1) << 63;  // the piece of a string that has no more characters
  i64 piece_bytes() const { return character_ == 1 ? 7 : 8; }

  // A few characters, as a signed number that orders them. Bytes are followed by their count, so
  // that a string comes before any that it begins. Strings of wide characters are of one size.
  u64 piece(const String& string, i64 offset) const {
    const i64 n = clamp(string.size - offset, 0, piece_bytes());
    u64 word = 0;
    if (n) std::memcpy(&word, string.data + offset, n);
    if (character_ == 1) return (__builtin_bswap64(word) | n) ^ kEnded;
    return n ? ((word << 32 | word >> 32) << 1 | 1) ^ kEnded : kEnded;
  }

  const StringList& strings_;
  i64* order_;
  u64* pieces_;
  int character_;
  Sorter sorter_;
};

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

// All threads share each large set of tied strings, and then each takes whole sets.
void StringList::sort(i64* order, i64* ranks, int character) const {
  const ScratchPool pool(workers_for(mul_sat(size(), 256)));
  const Workers workers(pool);
  const auto make_sorter = [&] {
    return TieSorter(*this, order, reinterpret_cast<u64*>(ranks), character);
  };
  parallel_blocks(workers, size(), [=](i64 first, i64 n, Scratch&) {
    microkernels->index.ramp(order + first, n, first, 1);
  });
  std::vector<TiedStrings> left{{0, size(), 0}}, shorter;
  for (TieSorter sorter = make_sorter(); !left.empty();) {
    const TiedStrings own = left.back();
    const i64 n = own.end - own.begin;
    left.pop_back();
    if (n > tuning.tile && n * kBucketsPerThread * workers.size > size())
      sorter.sort(own, left, &workers);
    else shorter.push_back(own);
  }
  parallel_ranges(workers, shorter.size(), [&](i64 begin, i64 end, Scratch&) {
    TieSorter sorter = make_sorter();
    for (std::vector<TiedStrings> ties(shorter.begin() + begin, shorter.begin() + end);
         !ties.empty();) {
      const TiedStrings own = ties.back();
      ties.pop_back(), sorter.sort(own, ties);
    }
  });
  parallel_blocks(workers, size(), [=](i64 first, i64 n, Scratch&) {
    for (i64 rank = first; rank < first + n; ++rank) ranks[order[rank]] = rank;
  });
}

}  // namespace fx
