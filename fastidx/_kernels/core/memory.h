// Scratch memory. A kernel takes all that it needs before its first write to the result.
#pragma once
#include <cstdint>
#include <cstring>
#include <memory>
#include <new>
#include <vector>

#include "../microkernels.h"
#include "integers.h"
#include "tuning.h"

namespace fx {

// Whether the process has a limit on its mapped bytes, such as that of `ulimit -v`.
bool is_memory_capped();

struct Release {
  i64 mapped;  // bytes, or 0 if the block is malloc's
  void operator()(void* block) const;
};
using Allocation = std::unique_ptr<void, Release>;
// Sets `data` to `bytes` of uninitialised storage on a cache line of its own; throws
// std::bad_alloc.
Allocation allocate(i64 bytes, void*& data);

template <class T> class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(i64 n) {
    if (n > 0) block_ = allocate(mul_sat(n, sizeof(T)), data_);
  }
  T* get() const { return static_cast<T*>(data_); }
  T& operator[](i64 i) const { return get()[i]; }

 private:
  Allocation block_{nullptr, Release{0}};
  void* data_ = nullptr;
};

// Item i of some dense items of up to 8 bytes, as the low bytes of a word. It reads a whole word,
// so a buffer of smaller items needs a spare word at its end.
inline u64 word_at(const char* items, i64 i, i64 size) {
  u64 word;
  std::memcpy(&word, items + i * size, sizeof word);
  return word & ~0ull >> (64 - 8 * size);
}

// One thread's staging buffers. Only the pages that a call touches take memory.
struct alignas(64) Scratch {
  // The odd padding keeps the buffers out of each other's cache sets, and holds look-ahead entries.
  using Values = char[kTile * kMaxItem + 320];
  using Offsets = i64[kTile + 40];
  Values raw, converted;          // an Operand's own
  Offsets places, column_places;  // an Operand's own
  Values values, weights, mask;   // what a Source or Sink stages
  Values states;
  char held[kHeldBytes];                          // a microkernel's own
  char stored[2][kStoredBlock * kMaxStateBytes];  // stored states, unpacked
  i64 positions[2][kStoredBlock];                 // and theirs
  char chunks[kChunkStateBytes];                  // the segment engine's own
  char grouped[2 * kGroupedRow * kMaxStateBytes];
  Offsets slots, part, entries, list, bounds;
  const char* rows[kTile + 40];
  u32 narrow_slots[kTile + 80], picks[kTile + 80];
  u8 empty[kTile + 64], vacant[kTile + 64];
  Scratch() {}
};

// A Scratch per worker. The calling thread keeps them for its next call, which would otherwise
// spend longer on page faults than a small call does on its work.
class ScratchPool {
 public:
  explicit ScratchPool(int workers) : size_(workers), kept_(spare()), scratch_(std::move(kept_)) {
    while (int(scratch_.size()) < workers) scratch_.push_back(std::make_unique<Scratch>());
  }
  ~ScratchPool() { kept_ = std::move(scratch_); }
  int size() const { return size_; }
  Scratch& operator[](int worker) const { return *scratch_[worker]; }

 private:
  using List = std::vector<std::unique_ptr<Scratch>>;
  static List& spare() {
    static thread_local List kept;
    return kept;
  }
  int size_;
  List& kept_;  // empty meanwhile, in case a signal handler makes a call of its own
  List scratch_;
};

}  // namespace fx
