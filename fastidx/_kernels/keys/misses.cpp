#include "misses.h"

#include <atomic>

#include "tuning.h"

namespace fx {

Workers Misses::sharing(const Workers& all) const { return all.for_bytes(size_ * kNewKeyBytes); }

template <class Visit> FX_INLINE void Misses::each(i64 task, Visit visit) const {
  const Miss* const misses = begin(task);
  i64* const codes = codes_.get() + lists_[task].earlier;
  for (i64 k = 0, n = lists_[task].size; k < n; ++k) visit(misses[k], codes[k]);
  checkpoint(lists_[task].size);
}

bool Misses::add_to(Dictionary& dictionary, const Workers& workers) {
  size_ = 0, known_ = dictionary.size();
  for (List& list : lists_) list.earlier = size_, size_ += list.size;
  if (size_ == 0) return false;
  codes_ = {}, codes_ = Buffer<i64>(size_);
  parallel_for(sharing(workers), lists_.size(), [&](i64 task, int) {
    each(task, [](const Miss& miss, i64& code) { code = miss.word; });
  });
  dictionary.add(codes_.get(), size_, workers);
  return true;
}

i64 Misses::write_codes(const Codes& codes, i64 row, const Workers& workers) {
  std::atomic<i64> entries{0};
  parallel_for(sharing(workers), lists_.size(), [&](i64 task, int) {
    i64 own = 0, keys = known_;
    each(task, [&](const Miss& miss, i64 code) {
      codes.fill(row + miss.first, miss.count, code);
      own += miss.count, keys = max(keys, code + 1);
    });
    entries += own, lists_[task].keys = keys;
  });
  for (size_t k = 1; k < lists_.size(); ++k)
    lists_[k].keys = max(lists_[k].keys, lists_[k - 1].keys);
  return entries;
}

void Misses::copy_strings(StringList& strings, const KeyReader& reader, i64 entry,
                          const Workers& workers) const {
  // Calls visit(code, string) for the misses that are the first of their keys, or for the others.
  const auto each_string = [&](i64 task, bool firsts, auto visit) {
    reader.with_layout([&](auto locate) {
      i64 next = task ? lists_[task - 1].keys : known_;
      each(task, [&](const Miss& miss, i64 code) {
        if ((code == next) == firsts) visit(code, locate(entry + miss.first));
        next += code == next;
      });
    });
  };
  const auto each_first = [&](i64 task, auto visit) { each_string(task, true, visit); };
  strings.append(lists_.back().keys - known_, sharing(workers), lists_.size(), each_first);
  parallel_for(sharing(workers), lists_.size(), [&](i64 task, int) {
    each_string(task, false, [&](i64 code, String string) {
      if (!(strings[code] == string)) throw StartAgain{};
    });
  });
}

}  // namespace fx
