// The words are split by their hash, stably, into parts whose tables fit the L2 cache. Each part
// finds the first row of each of its words. The rows then fetch those answers in the order in which
// they were split. Words that ascend need none of that.
#include "first_rows.h"

#include <atomic>
#include <utility>

#include "tuning.h"

namespace fx {

class FirstRows::Job {
 public:
  Job(FirstRows& owner, i64* words, const u8* is_key, i64 n, u64 seed, const Workers& workers)
      : owner_(owner),
        words_(words),
        is_key_(is_key),
        n_(n),
        workers_(workers.for_bytes(mul_sat(n, kNewKeyBytes))),
        stripe_(round_up(divide_up(n + 1, workers_.size * kSplitStripesPerThread), 64)),
        stripes_(divide_up(n + 1, stripe_)),
        bits_(int(clamp(log2_up(divide_up(n, tuning.part_keys)), 1, kMostSplitBits))),
        parts_(i64(1) << bits_),
        hash_{nullptr, nullptr, 0, 0, seed, 0, false} {}

  void run() {
    owner_.marks_ = Buffer<Marks>(n_ / 64 + 1);
    if (ascends()) {
      mark(
          [&](i64) { return [&](i64 row) { return row == 0 || words_[row] != words_[row - 1]; }; });
      return number([](i64, i64 firsts) { return firsts - 1; });
    }
    split();
    parallel_for(workers_, parts_, [&](i64 part, int) { find_first_rows(part); });
    split_words_ = {};
    fetch_first_rows();
    split_rows_ = {};
    number([&](i64 first_row, i64) { return owner_.before(first_row); });
  }

 private:
  // Calls visit(stripe, begin, end) for each stripe, in parallel.
  template <class Visit> void each_stripe(Visit visit) const {
    parallel_for(workers_, stripes_,
                 [&](i64 k, int) { visit(k, k * stripe_, min(n_, (k + 1) * stripe_)); });
  }

  template <class Visit> static FX_INLINE void each_row(i64 begin, i64 end, Visit visit) {
    for (i64 at = begin; at < end; at += kWorkPerPiece) {
      for (i64 row = at, stop = min(end, at + kWorkPerPiece); row < stop; ++row) visit(row);
      checkpoint(kWorkPerPiece);
    }
  }

  // A function from a row to its part. Rows without a key go to one more part, which is not read.
  auto part_finder() const {
    return [words = words_, is_key = is_key_, hash = hash_, bits = bits_](i64 row) {
      return is_key[row] ? hash.home(words[row]) >> (64 - bits) : u64(1) << bits;
    };
  }

  std::vector<u32> cursors(i64 stripe) const {
    const u32* const starts = starts_.get() + stripe * (parts_ + 1);
    return {starts, starts + parts_ + 1};
  }

  bool ascends() const {
    std::atomic<bool> falls{false};
    each_stripe([&](i64, i64 begin, i64 end) {
      for (i64 at = begin; at < end && !falls; at += kTile) {
        bool found = false;
        each_row(at, min(end, at + kTile), [&](i64 row) {
          found |= !is_key_[row] | (words_[row] < words_[max(row - 1, 0)]);
        });
        if (found) falls = true;
      }
    });
    return !falls;
  }

  void split() {
    const i64 width = parts_ + 1;
    starts_ = Buffer<u32>(stripes_ * width);
    each_stripe([&](i64 stripe, i64 begin, i64 end) {
      u32* const counts = starts_.get() + stripe * width;
      std::fill_n(counts, width, 0);
      each_row(begin, end, [=, part_of = part_finder()](i64 row) { ++counts[part_of(row)]; });
    });
    for (i64 part = 0, total = 0; part < width; ++part) {
      for (i64 stripe = 0; stripe < stripes_; ++stripe)
        total += std::exchange(starts_[stripe * width + part], u32(total));
    }
    split_words_ = Buffer<u64>(n_), split_rows_ = Buffer<u32>(n_);
    each_stripe([&](i64 stripe, i64 begin, i64 end) {
      std::vector<u32> next = cursors(stripe);
      each_row(begin, end,
               [next = next.data(), part_of = part_finder(), from = words_,
                words = split_words_.get(), rows = split_rows_.get()](i64 row) {
                 const u32 to = next[part_of(row)]++;
                 prefetch_line(words + to + 16), prefetch_line(rows + to + 32);
                 words[to] = from[row], rows[to] = u32(row);
               });
    });
  }

  // Replaces each row of a part by the first that has its word.
  void find_first_rows(i64 part) const {
    const i64 count = starts_[part + 1] - starts_[part];
    // A part far above the mean owes that to a few frequent words, and needs no larger table.
    int bits = log2_up(4 * min(count, 2 * divide_up(n_, parts_)) + 4);
    while (!find_first_rows(starts_[part], count, bits)) ++bits;
  }

  // Returns false if a table of 2^bits places is too small. The work can then be done again.
  bool find_first_rows(i64 start, i64 count, int bits) const {
    const Buffer<u32> places(i64(1) << bits);  // each has the number of a record plus 1, or 0
    fill_in_pieces(places.get(), i64(1) << bits, 0u);
    const u64 mask = (u64(1) << bits) - 1, *const words = split_words_.get() + start;
    u32 *const table = places.get(), *const rows = split_rows_.get() + start;
    const KeyTable hash = hash_;
    const int skipped = bits_;
    for (i64 k = 0, room = mask / 2; k < count; ++k) {
      checkpoint_at(k + 1);
      u64 at = hash.home(words[k]) << skipped >> (64 - bits);
      // A word meets itself where its place is free, so new and known words take one branch.
      u32 found;
      for (;; at = (at + 1) & mask) {
        found = table[at] | (u32(k + 1) & -u32(table[at] == 0));
        if (__builtin_expect(words[found - 1] == words[k], true)) break;
      }
      table[at] = found, rows[k] = rows[found - 1];
      if ((room -= found == k + 1) < 0) return false;
    }
    checkpoint(count);
    return true;
  }

  // A first row keeps its word, and any other gets the number of its first row.
  void fetch_first_rows() const {
    mark([&](i64 stripe) {
      return [next = cursors(stripe), part_of = part_finder(), words = words_,
              rows = split_rows_.get(), is_key = is_key_](i64 row) mutable {
        const u32 from = next[part_of(row)]++;
        prefetch_line(rows + from + 32);
        const i64 first = rows[from], keeps = -i64((first == row) & is_key[row]);
        words[row] = (words[row] & keeps) | (first & ~keeps);
        return keeps & 1;
      };
    });
  }

  // Notes which rows are first, by the function that test_for(stripe) gives, and counts them.
  template <class TestFor> void mark(TestFor test_for) const {
    Marks* const marks = owner_.marks_.get();
    std::vector<i64> totals(stripes_);
    const auto stop = [&](i64 stripe) { return min(n_ + 1, (stripe + 1) * stripe_); };
    each_stripe([&](i64 stripe, i64 begin, i64 end) {
      auto is_first = test_for(stripe);
      i64 total = 0;
      for (i64 at = begin; at < stop(stripe); at += 64) {
        checkpoint_at(at);
        u64 bits = 0;
        for (i64 row = at; row < min(end, at + 64); ++row) bits |= u64(is_first(row)) << (row - at);
        marks[at / 64] = {bits, total}, total += count_bits(bits);
      }
      totals[stripe] = total;
    });
    for (i64& total : totals) owner_.size_ += std::exchange(total, owner_.size_);
    each_stripe([&](i64 stripe, i64 begin, i64) {
      for (i64 at = begin; at < stop(stripe); at += 64) marks[at / 64].before += totals[stripe];
    });
  }

  // code_of(word, first rows so far) gives the code of a row that is not first.
  template <class CodeOf> void number(CodeOf code_of) const {
    owner_.words_ = Buffer<u64>(owner_.size_);
    each_stripe([&](i64, i64 begin, i64 end) {
      i64 *const words = words_, firsts = owner_.before(begin);
      u64* const distinct = owner_.words_.get();
      for (i64 at = begin; at < end; at += 64) {
        checkpoint_at(at);
        const u64 bits = owner_.marks_[at / 64].bits;
        for (u64 left = ~bits & ~0ull >> (64 - min(64, end - at)), passed = 0; left;
             left &= left - 1, ++passed) {
          const i64 i = __builtin_ctzll(left), row = at + i;
          words[row] = code_of(words[row], firsts + i - passed) | (i64(is_key_[row]) - 1);
        }
        for (u64 left = bits; left; left &= left - 1, ++firsts)
          distinct[firsts] = std::exchange(words[at + __builtin_ctzll(left)], firsts);
      }
    });
  }

  FirstRows& owner_;
  i64* const words_;
  const u8* const is_key_;
  const i64 n_;
  const Workers workers_;
  const i64 stripe_, stripes_;  // they also cover row n, for `before`
  const int bits_;
  const i64 parts_;
  const KeyTable hash_;
  Buffer<u32> starts_;  // of each stripe's piece of each part
  Buffer<u64> split_words_;
  Buffer<u32> split_rows_;
};

FirstRows::FirstRows(i64* words, const u8* is_key, i64 n, u64 seed, const Workers& workers) {
  Job(*this, words, is_key, n, seed, workers).run();
}

}  // namespace fx
