#include "sorted_numbers.h"

#include <atomic>
#include <utility>

#include "../core/dispatch.h"
#include "../order/sorter.h"

namespace fx {
namespace {

// Maps a word to a signed number that is in the order of the keys, and back.
struct Ordering {
  u64 flip, of_negative;
  explicit Ordering(Kind kind)
      : flip(kind == Kind::uint64 ? kNoKey : 0), of_negative(kind == Kind::float64 ? ~kNoKey : 0) {}
  i64 operator()(u64 word) const { return i64(word ^ flip ^ (of_negative & i64(word) >> 63)); }
};

// Leaves each of the n words as its signed number.
void sort_words(Sorter& sorter, u64* words, i64 n, Ordering ordered, const Workers& workers) {
  parallel_blocks(workers, ordered.flip | ordered.of_negative ? n : 0,
                  [=](i64 first, i64 count, Scratch&) {
                    for (i64 k = first; k < first + count; ++k) words[k] = ordered(words[k]);
                  });
  sorter.sort(microkernels->order.int64s(), reinterpret_cast<char*>(words), n, false, &workers);
}

}  // namespace

void sort_distinct(u64* to, const u64* words, i64 n, Kind kind, const Codes& codes, i64 rows) {
  const ScratchPool pool(workers_for(mul_sat(n, 128) + mul_sat(rows, 16)));
  const Workers workers = Workers(pool).for_bytes(mul_sat(n, 128));
  const Ordering ordered(kind);
  std::atomic<bool> falls{false};
  parallel_blocks(workers, n, [&](i64 first, i64 count, Scratch&) {
    bool found = false;
    for (i64 k = max(first, 1); k < first + count; ++k)
      found |= ordered(words[k]) < ordered(words[k - 1]);
    if (found && !falls) falls = true;
    std::copy_n(words + first, count, to + first);
  });
  if (!falls) return;
  Sorter sorter;
  sort_words(sorter, to, n, ordered, workers);
  u64* const ranks = sorter.spare();
  parallel_blocks(workers, n, [=, &sorter](i64 first, i64 count, Scratch&) {
    for (i64 rank = first; rank < first + count; ++rank) {
      const i64 later = sorter.place(min(rank + kKeysAhead, n - 1)), code = sorter.place(rank);
      prefetch_line(words + later), prefetch_line(ranks + later);
      to[rank] = words[code], ranks[code] = rank;
    }
  });
  codes.renumber(reinterpret_cast<const i64*>(ranks), n, pool);
}

SortedNumbers number_by_sorting(Codes& codes, i64 rows, Kind kind) {
  const ScratchPool pool(workers_for(mul_sat(rows, 128)));
  const Workers workers(pool);
  const Ordering ordered(kind);
  u64* const words = reinterpret_cast<u64*>(codes.words());
  Sorter sorter;
  sort_words(sorter, words, rows, ordered, workers);

  u64* const sorted = sorter.spare();
  const i64 tasks = workers.tasks(rows);
  std::vector<i64> starts(tasks);  // the code of each task's first new word
  in_parts(&workers, rows, tasks, [&, words, sorted, rows](i64 task, i64 begin, i64 end) {
    u64 last = begin ? words[sorter.place(begin - 1)] : ~words[sorter.place(0)];
    i64 found = 0;
    for (i64 rank = begin; rank < end; checkpoint_at(++rank)) {
      prefetch_line(words + sorter.place(min(rank + kKeysAhead, rows - 1)));
      const u64 word = sorted[rank] = words[sorter.place(rank)];
      found += word != last, last = word;
    }
    starts[task] = found;
  });
  SortedNumbers result;
  for (i64& start : starts) result.size += std::exchange(start, result.size);

  codes = {}, codes = Codes(rows, result.size), result.words = Buffer<u64>(result.size);
  in_parts(&workers, rows, tasks, [&, sorted, rows](i64 task, i64 begin, i64 end) {
    u64* const distinct = result.words.get();
    u64 last = begin ? sorted[begin - 1] : ~sorted[0];
    i64 rank = begin, code = starts[task] - 1;
    // The task before writes the word that this one starts in.
    for (; rank < end && sorted[rank] == last; checkpoint_at(++rank))
      codes.fill(sorter.place(rank), 1, code);
    for (; rank < end; checkpoint_at(++rank)) {
      codes.prefetch(sorter.place(min(rank + kKeysAhead, rows - 1)));
      const u64 word = sorted[rank];
      code += word != last, last = word;
      distinct[code] = ordered(word), codes.fill(sorter.place(rank), 1, code);
    }
  });
  return result;
}

}  // namespace fx
