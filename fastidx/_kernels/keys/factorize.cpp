// The keys are taken in rounds. All threads look a round's keys up in one table, which nobody
// changes meanwhile. One thread then adds those that were not found, in order. So codes are final
// as soon as they are written, no thread count changes them, and there is one table however many
// threads there are. A string is looked up by its fingerprint, and then compared with the one
// found.
#include "factorize.h"

#include "../core/labels.h"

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
  Job(Factorizer& owner, i64* codes, const KeyChunk& chunk)
      : owner_(owner),
        chunk_(chunk),
        items_(chunk.items, Flat(chunk.items)),
        codes_(codes),
        count_(chunk.items.size() - (chunk.layout == Layout::offsets)),
        strings_(chunk.layout != Layout::numbers && chunk.layout != Layout::times),
        floats_(chunk.layout == Layout::numbers && items_.kind() > Kind::uint64) {}

  void run() const {
    const ScratchPool pool(workers_for(mul_sat(count_, strings_ ? 128 : 32)));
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
      for (i64 k = 0; k < tasks; ++k) add(misses.get() + k * task, missed[k], start);
    }
  }

 private:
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

  // It also lists the strings, in `found`.
  const char* words_of_strings(Entries e, String* found, Scratch& s) const {
    const i64 first = e.first, n = e.count;
    with_layout([=](auto locate) {
      if (!chunk_.valid) {
        for (i64 i = 0; i < n; ++i) found[i] = locate(first + i);
      } else {
        for (i64 i = 0; i < n; ++i) found[i] = is_valid(first + i) ? locate(first + i) : String{};
      }
    });
    u64* const words = reinterpret_cast<u64*>(s.values);
    microkernels->key.fingerprint(words, found, n, owner_.seed_);
    const u64 mask = owner_.seed_ & 1 ? ~0ull : ~0ull >> (64 - tuning.fingerprint_bits);
    for (i64 i = 0; ~mask && i < n; ++i) words[i] &= mask;
    return s.values;
  }

  // Writes the codes of a block, lists its misses from `next` on, and returns where they end.
  Miss* look_up(Entries e, i64 start, Miss* next, Scratch& s) const {
    static_assert(sizeof(String) <= kMaxItem);
    String* const found = reinterpret_cast<String*>(s.weights);
    const String words{strings_ ? words_of_strings(e, found, s) : words_of_numbers(e, s), 0};
    i64* const codes = codes_ + e.first;
    const bool misses =
        microkernels->key.look_up(codes, words.data, e.count, owner_.dictionary_.table());
    for (i64 i = 0; chunk_.valid && i < e.count; ++i) codes[i] |= i64(is_valid(e.first + i)) - 1;
    const StringList& known = owner_.strings_;
    const bool large = owner_.dictionary_.table().large;
    if (strings_ &&
        !microkernels->key.verify(found, codes, e.count, known.bytes(), known.starts(), large))
      throw Collision{};
    if (!misses) return next;

    const bool has_gaps = floats_ || chunk_.layout == Layout::times;
    i64 count = 0;
    for (i64 i = 0; i < e.count; ++i) {
      s.picks[count] = u32(i);
      const bool is_key = is_valid(e.first + i), is_gap = words.at<u64>(8 * i) == kNoKey;
      count += (codes[i] < 0) & is_key & !(has_gaps & is_gap);  // without a branch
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

  void add(const Miss* misses, i64 n, i64 start) const {
    Dictionary& dictionary = owner_.dictionary_;
    StringList& known = owner_.strings_;
    for (i64 k = 0; k < min(n, kKeysAhead); ++k) dictionary.prefetch(misses[k].word);
    for (i64 k = 0; k < n; ++k) {
      if (k + kKeysAhead < n) dictionary.prefetch(misses[k + kKeysAhead].word);
      const i64 entry = start + misses[k].first, code = dictionary.add(misses[k].word);
      if (strings_ && code == known.size()) known.push(string_at(entry));
      else if (strings_ && !(known[code] == string_at(entry))) throw Collision{};
      codes_[entry] = code;
      if (misses[k].count > 1) std::fill_n(codes_ + entry, misses[k].count, code);
    }
    checkpoint(4 * n);
  }

  Factorizer& owner_;
  const KeyChunk& chunk_;
  const Operand items_;
  i64* codes_;
  i64 count_;
  bool strings_, floats_;
};

bool Factorizer::add(i64* codes, const KeyChunk& chunk) {
  try {
    Job(*this, codes, chunk).run();
  } catch (const Collision&) {
    return false;
  }
  return true;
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
