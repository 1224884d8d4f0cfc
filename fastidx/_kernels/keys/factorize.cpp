// The keys are taken in rounds. All threads look a round's keys up in one table, which nobody
// changes meanwhile. Those that were not found are then numbered in order, and added. So codes are
// final as soon as they are written, no thread count changes them, and there is one table however
// many threads there are. A string is looked up by its fingerprint, and then compared with the one
// found.
//
// If the rounds show that many keys are still to come, the table is given up. The keys' words are
// then only stored, and numbered all at once, which gives the same codes.
#include "factorize.h"

#include <utility>

#include "../runtime.h"
#include "misses.h"
#include "tuning.h"

namespace fx {

class Factorizer::Job {
 public:
  Job(Factorizer& owner, const KeyChunk& chunk)
      : owner_(owner),
        keys_(chunk, owner.seed_),
        base_(owner.done_),
        count_(keys_.count()),
        pool_(workers_for(mul_sat(count_, keys_.has_strings() ? 128 : 32))) {}

  void run() const {
    if (count_ > owner_.count_ - base_) throw StartAgain{};  // the column has changed
    owner_.has_strings_ = keys_.has_strings();
    if (owner_.first_rows_) collect_strings(clamp(owner_.verified_ - base_, 0, count_));
    else store_words(owner_.is_key_.get() ? 0 : run_rounds());
    owner_.done_ += count_;
  }

 private:
  // Returns how many keys have been taken, which is all unless the table is given up.
  i64 run_rounds() const {
    const i64 task = tuning.key_task, most = min(kKeyTasksPerThread * pool_.size(), kMostKeyTasks);
    Misses misses(min(count_, most * task));
    // Rounds start short, since nearly all keys of the first one miss.
    for (i64 start = 0, tasks = 1 + base_ / task; start < count_;
         start += tasks * task, tasks *= 2) {
      tasks = min(min(tasks, most), divide_up(count_ - start, task));
      misses.start_round(tasks);
      parallel_for(pool_, tasks, [&](i64 k, int worker) {
        Miss* last = misses.begin(k);
        const i64 begin = start + k * task, end = min(count_, begin + task);
        for (i64 at = begin; at < end; at += tuning.block)
          last = look_up({at, min(tuning.block, end - at)}, start, last, pool_[worker]);
        misses.end_at(k, last);
        checkpoint(end - begin);
      });
      const i64 known = owner_.size(), end = min(count_, start + tasks * task), done = base_ + end;
      const i64 absent = add(misses, start, end);
      const double more = keys_to_come(end - start, absent, known, done);
      if (repay_splitting(more))
        return owner_.leave_dictionary(done, owner_.size() + more, pool_), end;
      if (keys_.has_strings())
        owner_.short_strings_.update(owner_.strings_, owner_.count_ - done, keys_, pool_);
    }
    return count_;
  }

  // Estimates the distinct keys in the rest of the column, after a round of `rows` rows of which
  // `absent` had none of the `known` keys.
  double keys_to_come(i64 rows, i64 absent, i64 known, i64 done) const {
    // New keys may go on at this rate; but if all are equally frequent, the hits show their number.
    const double at_this_rate = double(owner_.size() - known) / rows * (owner_.count_ - done);
    return std::min(at_this_rate, double(known + 1) * absent / (rows - absent + 1));
  }

  // Whether so many keys to come are numbered sooner by FirstRows than by the dictionary.
  bool repay_splitting(double keys) const {
    if (owner_.size() < tuning.split_keys || owner_.count_ > FirstRows::kMostRows) return false;
    const Dictionary& known = owner_.dictionary_;
    const double rows = owner_.count_ / std::max(keys, 1.0);
    if (known.is_direct_with(known.size() + i64(keys))) return rows < kRowsPerDirectKey;
    return rows < kRowsPerHashedKey || (rows < kRowsPerAscendingKey && known.ascends());
  }

  // Calls visit(entries, scratch) on blocks of the keys from `start` on, in parallel.
  template <class Visit> void each_block(i64 start, Visit visit) const {
    parallel_blocks(pool_, count_ - start,
                    [&](i64 first, i64 n, Scratch& s) { visit(Entries{start + first, n}, s); });
  }

  // Stores the words of the keys from `start` on in place of their codes, for `finish` to number.
  void store_words(i64 start) const {
    each_block(start, [&](Entries e, Scratch& s) {
      i64* const words = owner_.codes_.words() + base_ + e.first;
      u8* const is_key = owner_.is_key_.get() + base_ + e.first;
      const i64 n = e.count;
      std::memcpy(words, keys_.words(e, s), 8 * n);
      std::fill_n(is_key, n, 1);
      if (keys_.has_gaps()) {
        for (i64 i = 0; i < n; ++i) is_key[i] = u64(words[i]) != kNoKey;
      }
      for (i64 i = 0; keys_.has_nulls() && i < n; ++i) is_key[i] &= keys_.is_valid(e.first + i);
    });
  }

  // Copies the string of each first row from `start` on, and compares all rows with those.
  void collect_strings(i64 start) const {
    if (start == count_) return;
    const FirstRows& firsts = *owner_.first_rows_;
    const i64* const codes = owner_.codes_.words() + base_;
    StringList& known = owner_.strings_;
    const i64 tasks = Workers(pool_).tasks(count_ - start);
    const auto each_first = [&](i64 task, auto visit) {
      keys_.with_layout([&](auto locate) {
        const i64 end = start + share(count_ - start, task + 1, tasks);
        for (i64 entry = start + share(count_ - start, task, tasks); entry < end; ++entry) {
          checkpoint_at(entry);
          if (firsts.is_first(base_ + entry)) visit(codes[entry], locate(entry));
        }
      });
    };
    known.append(firsts.before(base_ + count_) - known.size(), pool_, tasks, each_first);
    each_block(start, [&](Entries e, Scratch& s) {
      verify(keys_.strings(e, s), codes + e.first, e.count, true);
    });
  }

  void verify(const String* found, const i64* codes, i64 n, bool large) const {
    const StringList& known = owner_.strings_;
    if (!microkernels->key.verify(found, codes, n, known.bytes(), known.starts(), large))
      throw StartAgain{};
  }

  // Writes the codes of a block, lists its misses from `next` on, and returns where they end.
  Miss* look_up(Entries e, i64 start, Miss* next, Scratch& s) const {
    i64* const codes = s.slots;
    if (!owner_.short_strings_.is_useful()) {
      next = look_up_words(codes, e, start, next, s);
    } else if (microkernels->key.look_up_short(codes, keys_.short_keys(e, s), e.count,
                                               owner_.short_strings_.table()) ||
               keys_.has_nulls()) {
      i64 left = 0;
      for (i64 i = 0; i < e.count; ++i) {
        const bool is_valid = keys_.is_valid(e.first + i);
        s.entries[left] = i, left += (codes[i] < 0) & is_valid, codes[i] |= i64(is_valid) - 1;
      }
      next = look_up_words(s.part, {e.first, left, s.entries}, start, next, s);
      for (i64 k = 0; k < left; ++k) codes[s.entries[k]] = s.part[k];
    }
    owner_.codes_.write(base_ + e.first, e.count, codes);
    return next;
  }

  Miss* look_up_words(i64* codes, Entries e, i64 start, Miss* next, Scratch& s) const {
    const String *const found = KeyReader::listed(s), words{keys_.words(e, s), 0};
    const KeyTable& table = owner_.dictionary_.table();
    const bool misses = microkernels->key.look_up(codes, words.data, e.count, table);
    for (i64 i = 0; keys_.has_nulls() && i < e.count; ++i)
      codes[i] |= i64(keys_.is_valid(e[i])) - 1;
    if (keys_.has_strings()) verify(found, codes, e.count, table.large);
    if (!misses) return next;

    i64 count = 0;
    const bool has_gaps = keys_.has_gaps();
    for (i64 i = 0; i < e.count; ++i) {
      s.picks[count] = u32(i);
      const bool is_gap = has_gaps & (words.at<u64>(8 * i) == kNoKey);
      count += (codes[i] < 0) & keys_.is_valid(e[i]) & !is_gap;  // without a branch
    }
    for (i64 k = 0; k < count; ++k) {
      const i64 i = s.picks[k];
      const u64 word = words.at<u64>(8 * i);
      const bool repeats = k > 0 && next[-1].word == word && e[s.picks[k - 1]] == e[i] - 1 &&
                           (!keys_.has_strings() || found[i] == found[i - 1]);
      if (repeats) ++next[-1].count;
      else *next++ = {word, u32(e[i] - start), 1};
    }
    return next;
  }

  // Adds the keys that the round from `start` to `end` has missed, and writes their codes. Returns
  // the number of their entries.
  i64 add(Misses& misses, i64 start, i64 end) const {
    if (!misses.add_to(owner_.dictionary_, pool_)) return 0;
    owner_.codes_.widen(owner_.size(), base_ + end, pool_);
    const i64 entries = misses.write_codes(owner_.codes_, base_ + start, pool_);
    if (keys_.has_strings()) misses.copy_strings(owner_.strings_, keys_, start, pool_);
    return entries;
  }

  Factorizer& owner_;
  const KeyReader keys_;
  const i64 base_, count_;  // the rows before this chunk, and its own
  const ScratchPool pool_;
};

bool Factorizer::add(const KeyChunk& chunk) {
  try {
    Job(*this, chunk).run();
  } catch (const StartAgain&) {
    return false;
  }
  return true;
}

void Factorizer::leave_dictionary(i64 rows, double keys, const Workers& workers) {
  is_key_ = Buffer<u8>(count_), verified_ = rows;
  codes_.widen(INT64_MAX, rows, workers);
  const u64* const words = dictionary_.words();
  parallel_blocks(workers, rows, [=, codes = codes_.words()](i64 first, i64 n, Scratch&) {
    for (i64 row = first; row < first + n; ++row)
      is_key_[row] = codes[row] >= 0, codes[row] = words[max(codes[row], 0)];
  });
  prefers_sorting_ =
      sorted_ != Kind::raw && keys * kSortedRepeats > count_ && !dictionary_.ascends();
  dictionary_ = Dictionary(seed_, 0), short_strings_ = ShortStrings(seed_);
}

bool Factorizer::finish() {
  if (!is_key_.get()) return false;
  const i64 rows = std::exchange(done_, 0);
  if (prefers_sorting_ && rows == count_ && !std::memchr(is_key_.get(), 0, rows))
    is_key_ = {}, sorted_numbers_ = number_by_sorting(codes_, rows, sorted_);
  else
    first_rows_.emplace(codes_.words(), is_key_.get(), rows, seed_,
                        ScratchPool(workers_for(mul_sat(rows, kNewKeyBytes))));
  is_key_ = {};
  return has_strings_;
}

i64 Factorizer::size() const {
  return sorted_numbers_ ? sorted_numbers_->size
         : first_rows_   ? first_rows_->size()
                         : dictionary_.size();
}

void Factorizer::write_numbers(u64* to) const {
  const u64* const words = sorted_numbers_ ? sorted_numbers_->words.get()
                           : first_rows_   ? first_rows_->words()
                                           : dictionary_.words();
  if (sorted_ != Kind::raw && !sorted_numbers_)
    return sort_distinct(to, words, size(), sorted_, codes_, count_);
  const ScratchPool pool(workers_for(mul_sat(size(), 16)));
  parallel_blocks(pool, size(),
                  [=](i64 first, i64 n, Scratch&) { std::copy_n(words + first, n, to + first); });
}

}  // namespace fx
