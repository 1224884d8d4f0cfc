// Turning picked keys into results.
#pragma once
#include "keys.h"

namespace fx {

// The most frequent of some sorted keys, and how many distinct ones there are.
struct KeyRuns {
  u64 mode = 0;
  i64 longest = 0, distinct = 0;

  void add(u64 key, i64 count) {
    mode = count > longest ? key : mode;
    longest = max(longest, count), distinct += count > 0;
  }
  void add_sorted(const char* keys, i64 n, i64 stride, i64 size);
};

// `out`, whose first axis has the quantiles, as a matrix of results.
class Results {
 public:
  // The axes of `slots` are those of `out` without the first.
  Results(const Array& out, const Matrix& slots, const Keys&, const OrderSpec&);

  const Keys& keys;
  const OrderSpec& how;
  const Operand& out() const { return out_; }
  bool wants_runs() const { return how.statistic >= Statistic::mode; }
  Rank rank(i64 count, i64 q) const {
    return count <= tabulated_ ? ranks_[(count - 1) * how.quantiles + q]
                               : rank_of(count, how.q[q], how.method);
  }
  // Works the ranks out now, for up to this many values.
  void tabulate(i64 count);
  // The distinct ranks that the quantiles of so many values need, ascending.
  void list_ranks(i64 count, std::vector<i64>& ranks) const;

 private:
  friend class Picked;
  Operand out_;
  i64 slots_, tabulated_ = 0;
  std::vector<Rank> ranks_;
};

// One thread's next results: for each and for each quantile, the two keys that it lies between.
class Picked {
 public:
  Picked(const Results&, i64 capacity);

  i64 size() const { return size_; }
  i64 capacity() const { return capacity_; }

  // Adds a result if that needs no key, and returns whether it did.
  bool add_if_settled(const Census& census) {
    if (!census.spoilers && census.present >= results_.how.min_count) return false;
    for (i64 q = 0; q < results_.how.quantiles; ++q) put(q, 0, 0, 0);
    flags_[size_++] = census.spoilers ? kSpoils : kAbsent, flagged_ = true;
    return true;
  }
  // `neighbours(q, rank)` gives the two keys of each quantile of so many values.
  template <class Neighbours> void add_neighbours(i64 count, Neighbours neighbours) {
    for (i64 q = 0; q < results_.how.quantiles; ++q) {
      const Rank rank = results_.rank(count, q);
      const auto [low, high] = neighbours(q, rank);
      put(q, low, high, rank.share);
    }
    flags_[size_++] = kPresent;
  }
  // `key(rank)` gives the key of that rank, among so many.
  template <class Key> void add(i64 count, Key key) {
    add_neighbours(count,
                   [&](i64, Rank rank) { return std::pair(key(rank.low), key(rank.high())); });
  }
  // `find(q)` gives the two keys of each quantile, and its share.
  struct Found {
    u64 low, high;
    double share;
  };
  template <class Find> void add_found(Find find) {
    for (i64 q = 0; q < results_.how.quantiles; ++q) {
      const Found found = find(q);
      put(q, found.low, found.high, found.share);
    }
    flags_[size_++] = kPresent;
  }
  // For Statistic::rank, given the window's keys below its own plus those up to it.
  FX_INLINE void add_rank(i64 below_and_up_to, u8 own, const Census& census) {
    const bool is_short = census.present < results_.how.min_count || own != kPresent;
    const u8 flag = census.spoilers ? kSpoils : is_short ? kAbsent : kPresent;
    shares_[size_] = double(below_and_up_to + 1) / 2, flags_[size_++] = flag;
    flagged_ |= flag != kPresent;
  }
  // The same for n windows that lack nothing.
  void add_full_ranks(const u32* below, const u32* up_to, i64 n) {
    double* const ranks = &shares_[size_];
    for (i64 i = 0; i < n; ++i) ranks[i] = double(i32(below[i] + up_to[i]) + 1) / 2;
    std::memset(&flags_[size_], kPresent, n), size_ += n;
  }
  void add(const KeyRuns& runs) {
    put(0, runs.mode, runs.mode, 0);
    if (results_.how.statistic == Statistic::nunique)
      std::memcpy(shares(0) + size_, &runs.distinct, 8);
    flags_[size_++] = kPresent;
  }
  // Any statistic, of keys that are sorted and `stride` keys apart.
  void add_sorted(const char* keys, i64 stride, const Census&);

  // For n results that each have `count` values, the caller writes the keys here, in whole rows.
  // It may leave out the high ones if the share is 0.
  char* lows(i64 q) const { return lows_.get() + q * pitch_ * 8 + size_ * key_; }
  char* highs(i64 q) const { return highs_.get() + q * pitch_ * 8 + size_ * key_; }
  void add_written(i64 n, i64 count);

  // Reorders the results, which have come as a matrix of so many rows, to those of its transpose.
  void transpose(i64 rows);
  // Writes the first results to this rectangle, and forgets all.
  void write(Entries slots, Columns, Scratch&);

 private:
  double* shares(i64 q) const { return shares_.get() + q * pitch_; }
  // Each key is written as a whole word, which spills over the next ones, so they must go in order.
  void put(i64 q, u64 low, u64 high, double share) {
    spell_out();
    std::memcpy(lows(q), &low, 8), std::memcpy(highs(q), &high, 8);
    shares(q)[size_] = share;
  }
  // Gives the results so far shares and flags of their own.
  void spell_out() {
    if (uniform_) spell_out_uniform();
  }
  void spell_out_uniform();
  void fill(i64 first, i64 n, i64 count);
  // Whether the results of a quantile are the low values as they are.
  bool is_plain(i64 q) const;
  const char* finish(i64 q, i64 first, i64 n, Kind& kind, Scratch&) const;

  const Results& results_;
  i64 key_, capacity_, pitch_, size_ = 0;
  i64 uniform_ = 0;  // if not 0, every result has this many values, and no share or flag is stored
  bool flagged_ = false;
  Buffer<char> lows_, highs_, spare_;
  Buffer<double> shares_;
  Buffer<u8> flags_;
};

}  // namespace fx
