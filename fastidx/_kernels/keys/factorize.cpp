// The keys are taken in rounds. All threads look a round's keys up in one table, which nobody
// changes meanwhile. One thread then adds those that were not found, in order. So codes are final
// as soon as they are written, no thread count changes them, and there is one table however many
// threads there are. A string is looked up by its fingerprint, and then compared with the one
// found.
//
// If the rounds show that many keys are still to come, the table is given up. The keys' words are
// then only stored, and numbered all at once by FirstRows, which gives the same codes.
#include "factorize.h"

#include <atomic>
#include <utility>

#include "../core/labels.h"
#include "../order/sorter.h"
#include "../runtime.h"

namespace fx {
namespace {

using Layout = KeyChunk::Layout;

struct Collision {};

// A run of entries with one key that the table lacks.
struct Miss {
  u64 word;
  u32 first, count;  // `first` counts from the start of the round
};

struct StringView {  // as Arrow defines it
  i32 size;
  char head[4];  // a string of up to 12 bytes goes on in place of the rest
  i32 buffer, offset;
};

}  // namespace

class Factorizer::Job {
 public:
  Job(Factorizer& owner, const KeyChunk& chunk)
      : owner_(owner),
        chunk_(chunk),
        items_(chunk.items, Flat(chunk.items)),
        codes_(owner.codes_ + owner.done_),
        count_(chunk.items.size() - (chunk.layout == Layout::offsets)),
        strings_(chunk.layout != Layout::numbers && chunk.layout != Layout::times),
        floats_(chunk.layout == Layout::numbers && items_.kind() > Kind::uint64) {}

  void run() const {
    if (count_ > owner_.count_ - owner_.done_) throw Collision{};  // the column has changed
    const ScratchPool pool(workers_for(mul_sat(count_, strings_ ? 128 : 32)));
    owner_.has_strings_ = strings_;
    if (owner_.first_rows_)
      collect_strings(clamp(owner_.verified_ - owner_.done_, 0, count_), pool);
    else store_words(owner_.is_key_.get() ? 0 : run_rounds(pool), pool);
    owner_.done_ += count_;
  }

 private:
  // Returns how many keys have been taken, which is all unless the table is given up.
  i64 run_rounds(const ScratchPool& pool) const {
    const i64 task = tuning.key_task, most = min(kKeyTasksPerThread * pool.size(), kMostKeyTasks);
    const Buffer<Miss> misses(min(count_, most * task));
    std::vector<i64> missed(most);
    // Rounds start short, since nearly all keys of the first one miss.
    for (i64 start = 0, tasks = 1; start < count_; start += tasks * task, tasks *= 2) {
      tasks = min(min(tasks, most), divide_up(count_ - start, task));
      parallel_for(pool, tasks, [&](i64 k, int worker) {
        Miss *const first = misses.get() + k * task, *last = first;
        const i64 begin = start + k * task, end = min(count_, begin + task);
        for (i64 at = begin; at < end; at += tuning.block)
          last = look_up({at, min(tuning.block, end - at)}, start, last, pool[worker]);
        missed[k] = last - first;
        checkpoint(end - begin);
      });
      const i64 known = owner_.size(), end = min(count_, start + tasks * task);
      i64 absent = 0;
      for (i64 k = 0; k < tasks; ++k) absent += add(misses.get() + k * task, missed[k], start);
      if (!are_many_to_come(end - start, absent, known, owner_.done_ + end)) continue;
      owner_.leave_dictionary(owner_.done_ + end, pool);
      return end;
    }
    return count_;
  }

  // After a round of some rows, of which `absent` had none of the `known` keys.
  bool are_many_to_come(i64 rows, i64 absent, i64 known, i64 done) const {
    if (owner_.size() < tuning.split_keys || owner_.count_ > FirstRows::kMostRows) return false;
    // New keys may go on at this rate; but if all are equally frequent, the hits show their number.
    const double at_this_rate = double(owner_.size() - known) / rows * (owner_.count_ - done);
    const double unseen = double(known + 1) * absent / (rows - absent + 1);
    const double cost = owner_.dictionary_.table().buckets ? kHashedKeyCost : kDirectKeyCost;
    return std::min(at_this_rate, unseen) * cost * get_threads() > owner_.count_;
  }

  // Calls visit(entries, scratch) on blocks of the keys from `start` on, in parallel.
  template <class Visit> void each_block(i64 start, const ScratchPool& pool, Visit visit) const {
    if (start == count_) return;
    parallel_ranges(pool, count_ - start, [&](i64 begin, i64 end, Scratch& s) {
      for (i64 at = start + begin; at < start + end; at += tuning.block) {
        visit(Entries{at, min(tuning.block, start + end - at)}, s);
        checkpoint(tuning.block);
      }
    });
  }

  void store_words(i64 start, const ScratchPool& pool) const {
    each_block(start, pool, [&](Entries e, Scratch& s) {
      i64* const words = codes_ + e.first;
      u8* const is_key = owner_.is_key_.get() + owner_.done_ + e.first;
      const i64 n = e.count;
      std::memcpy(words, words_of(e, s), 8 * n);
      std::fill_n(is_key, n, 1);
      if (has_gaps()) {
        for (i64 i = 0; i < n; ++i) is_key[i] = u64(words[i]) != kNoKey;
      }
      for (i64 i = 0; chunk_.valid && i < n; ++i) is_key[i] &= is_valid(e.first + i);
    });
  }

  // Copies the string of each first row from `start` on, and compares all rows with those.
  void collect_strings(i64 start, const ScratchPool& pool) const {
    if (start == count_) return;
    const FirstRows& firsts = *owner_.first_rows_;
    StringList& known = owner_.strings_;
    const i64 base = owner_.done_, tasks = Workers(pool).tasks(count_ - start);
    const auto each_first = [&](i64 task, auto visit) {
      with_layout([&](auto locate) {
        const i64 end = start + share(count_ - start, task + 1, tasks);
        for (i64 entry = start + share(count_ - start, task, tasks); entry < end; ++entry) {
          checkpoint_at(entry);
          if (firsts.is_first(base + entry)) visit(codes_[entry], locate(entry));
        }
      });
    };
    std::vector<i64> starts(tasks + 1, known.starts()[known.size()]);
    parallel_for(pool, tasks, [&](i64 k, int) {
      i64 bytes = 0;
      each_first(k, [&](i64, String string) { bytes += string.size; });
      starts[k + 1] = bytes;
    });
    for (i64 k = 0; k < tasks; ++k) starts[k + 1] += starts[k];
    known.extend(firsts.before(base + count_) - known.size(), starts[tasks] - starts[0]);
    parallel_for(pool, tasks, [&](i64 k, int) {
      i64 at = starts[k];
      each_first(k, [&](i64 code, String string) {
        if (string.size > starts[k + 1] - at) throw Collision{};  // the column has changed
        known.put(code, at, string), at += string.size;
      });
    });
    each_block(start, pool, [&](Entries e, Scratch& s) { verify(e, list_strings(e, s), true); });
  }

  bool has_gaps() const { return floats_ || chunk_.layout == Layout::times; }

  bool is_valid(i64 entry) const {
    const i64 bit = chunk_.first_bit + entry;
    return !chunk_.valid || chunk_.valid[bit / 8] >> bit % 8 & 1;
  }

  // Calls visit(locate), where locate(entry) gives that string. The loops within then test no
  // layout.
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
      if (u32(view.size) <= 12) return String{items + entry * sizeof view + 4, view.size};
      if (u32(view.buffer) >= count) throw BadIndex{};
      return within(buffers[view.buffer], view.offset, view.size);
    });
  }

  String string_at(i64 entry) const {
    String found{};
    with_layout([&](auto locate) { found = locate(entry); });
    return found;
  }

  const char* words_of_numbers(Entries e, Scratch& s) const {
    const char* words =
        items_.read(e, kOneColumn, floats_ ? Kind::float64 : Kind::int64, s.values, s);
    if (!floats_) return words;
    microkernels->key.unify_floats(s.values, words, e.count);
    return s.values;
  }

  static String* listed(Scratch& s) {
    static_assert(sizeof(String) <= kMaxItem);
    return reinterpret_cast<String*>(s.weights);
  }

  const String* list_strings(Entries e, Scratch& s) const {
    String* const found = listed(s);
    const i64 first = e.first, n = e.count;
    with_layout([=](auto locate) {
      if (!chunk_.valid) {
        for (i64 i = 0; i < n; ++i) found[i] = locate(first + i);
      } else {
        for (i64 i = 0; i < n; ++i) found[i] = is_valid(first + i) ? locate(first + i) : String{};
      }
    });
    return found;
  }

  // It leaves any strings listed.
  const char* words_of(Entries e, Scratch& s) const {
    if (!strings_) return words_of_numbers(e, s);
    const i64 n = e.count;
    u64* const words = reinterpret_cast<u64*>(s.values);
    microkernels->key.fingerprint(words, list_strings(e, s), n, owner_.seed_);
    const u64 mask = owner_.seed_ & 1 ? ~0ull : ~0ull >> (64 - tuning.fingerprint_bits);
    for (i64 i = 0; ~mask && i < n; ++i) words[i] &= mask;
    return s.values;
  }

  void verify(Entries e, const String* found, bool large) const {
    const StringList& known = owner_.strings_;
    if (!microkernels->key.verify(found, codes_ + e.first, e.count, known.bytes(), known.starts(),
                                  large))
      throw Collision{};
  }

  // Writes the codes of a block, lists its misses from `next` on, and returns where they end.
  Miss* look_up(Entries e, i64 start, Miss* next, Scratch& s) const {
    const String *const found = listed(s), words{words_of(e, s), 0};
    i64* const codes = codes_ + e.first;
    const bool misses =
        microkernels->key.look_up(codes, words.data, e.count, owner_.dictionary_.table());
    for (i64 i = 0; chunk_.valid && i < e.count; ++i) codes[i] |= i64(is_valid(e.first + i)) - 1;
    if (strings_) verify(e, found, owner_.dictionary_.table().large);
    if (!misses) return next;

    i64 count = 0;
    for (i64 i = 0; i < e.count; ++i) {
      s.picks[count] = u32(i);
      const bool is_key = is_valid(e.first + i), is_gap = words.at<u64>(8 * i) == kNoKey;
      count += (codes[i] < 0) & is_key & !(has_gaps() & is_gap);  // without a branch
    }
    for (i64 k = 0; k < count; ++k) {
      const i64 i = s.picks[k];
      const u64 word = words.at<u64>(8 * i);
      const bool repeats = k > 0 && next[-1].word == word && s.picks[k - 1] == i - 1 &&
                           (!strings_ || found[i] == found[i - 1]);
      if (repeats) ++next[-1].count;
      else *next++ = {word, u32(e.first + i - start), 1};
    }
    return next;
  }

  // Returns the number of their entries.
  i64 add(const Miss* misses, i64 n, i64 start) const {
    i64 entries = 0;
    Dictionary& dictionary = owner_.dictionary_;
    StringList& known = owner_.strings_;
    for (i64 k = 0; k < min(n, kKeysAhead); ++k) dictionary.prefetch(misses[k].word);
    for (i64 k = 0; k < n; ++k) {
      if (k + kKeysAhead < n) dictionary.prefetch(misses[k + kKeysAhead].word);
      const i64 entry = start + misses[k].first, code = dictionary.add(misses[k].word);
      if (strings_ && code == known.size()) known.push(string_at(entry));
      else if (strings_ && !(known[code] == string_at(entry))) throw Collision{};
      codes_[entry] = code, entries += misses[k].count;
      if (misses[k].count > 1) std::fill_n(codes_ + entry, misses[k].count, code);
    }
    checkpoint(4 * n);
    return entries;
  }

  Factorizer& owner_;
  const KeyChunk& chunk_;
  const Operand items_;
  i64* codes_;
  i64 count_;
  bool strings_, floats_;
};

bool Factorizer::add(const KeyChunk& chunk) {
  try {
    Job(*this, chunk).run();
  } catch (const Collision&) {
    return false;
  }
  return true;
}

void Factorizer::leave_dictionary(i64 rows, const Workers& workers) {
  is_key_ = Buffer<u8>(count_), verified_ = rows;
  const u64* const words = dictionary_.words();
  parallel_ranges(workers, rows, [&](i64 begin, i64 end, Scratch&) {
    for (i64 row = begin; row < end; ++row) {
      checkpoint_at(row);
      is_key_[row] = codes_[row] >= 0, codes_[row] = words[max(codes_[row], 0)];
    }
  });
  dictionary_ = Dictionary(seed_, 0);
}

bool Factorizer::finish() {
  if (!is_key_.get()) return false;
  first_rows_.emplace(codes_, is_key_.get(), std::exchange(done_, 0), seed_);
  is_key_ = {};
  return has_strings_;
}

void Factorizer::write_numbers(u64* to, Kind kind, bool sort) const {
  const u64* const words = first_rows_ ? first_rows_->words() : dictionary_.words();
  const i64 n = size();
  Sorter sorter;
  {
    const ScratchPool pool(workers_for(mul_sat(n, sort ? 128 : 16)));
    const Workers workers(pool);
    const auto each_key = [&](auto visit) {
      parallel_ranges(workers, n, [=](i64 begin, i64 end, Scratch&) {
        in_pieces(end - begin, [=](i64 from, i64 stop) {
          for (i64 k = begin + from; k < begin + stop; ++k) visit(k);
        });
      });
    };
    // As signed numbers, these are in the order of the keys.
    const u64 flip = kind == Kind::uint64 ? kNoKey : 0,
              of_negative = kind == Kind::float64 ? ~kNoKey : 0;
    const auto ordered = [=](i64 k) {
      return i64(words[k] ^ flip ^ (of_negative & i64(words[k]) >> 63));
    };
    std::atomic<bool> falls{false};
    each_key([=, &falls](i64 k) {
      if (sort && k > 0 && ordered(k) < ordered(k - 1) && !falls.load(std::memory_order_relaxed))
        falls = true;
      to[k] = words[k];
    });
    if (!falls) return;
    if (flip | of_negative) each_key([=](i64 k) { to[k] = ordered(k); });
    sorter.sort(microkernels->order.integers[3], reinterpret_cast<char*>(to), n, false, &workers);
    each_key([=, &sorter](i64 rank) {
      const i64 later = sorter.place(min(rank + kKeysAhead, n - 1)), code = sorter.place(rank);
      prefetch_line(words + later), prefetch_line(sorter.spare() + later);
      to[rank] = words[code], sorter.spare()[code] = rank;
    });
  }
  renumber(codes_, count_, reinterpret_cast<const i64*>(sorter.spare()), n);
}

void renumber(i64* codes, i64 n, const i64* numbers, i64 count) {
  const ScratchPool pool(workers_for(mul_sat(n, 16)));
  const bool large = count * 8 > nearly_cached_bytes();
  parallel_ranges(pool, count ? n : 0, [&](i64 begin, i64 end, Scratch&) {
    in_pieces(end - begin, [=](i64 from, i64 to) {
      for (i64 i = begin + from; i < begin + to; ++i) {
        if (large && i + kKeysAhead < end) prefetch_line(numbers + max(codes[i + kKeysAhead], 0));
        const i64 code = codes[i], has_key = -i64(u64(code) < u64(count));
        codes[i] = numbers[code & has_key] | ~has_key;
      }
    });
  });
  if (count == 0) fill_in_pieces(codes, n, i64(-1));
}

}  // namespace fx
