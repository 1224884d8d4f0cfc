// Scratch memory. A kernel takes all that it needs before its first write to the result.
#pragma once
#include <sys/mman.h>

#include <cstdint>
#include <memory>
#include <new>
#include <vector>

#include "integers.h"
#include "tuning.h"

namespace fx {

// Uninitialised storage on a cache line of its own; throws std::bad_alloc.
template <class T> class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(i64 n) {
    const i64 bytes = times(n, sizeof(T));
    if (bytes == 0) return;
#ifdef MADV_HUGEPAGE
    // Small pages would cost more in faults and TLB misses than the work that is done in them, and
    // memory that malloc has used before may already be made of them.
    if (bytes >= kHugePage) {
      const i64 size = round_up(bytes, kHugePage) + kHugePage;
      void* mapped =
          mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      adopt(mapped == MAP_FAILED ? nullptr : mapped, size, kHugePage);
      madvise(data_, size - kHugePage, MADV_HUGEPAGE);
      return;
    }
#endif
    adopt(std::malloc(bytes + 64), 0, 64);
  }
  T* get() const { return data_; }
  T& operator[](i64 i) const { return data_[i]; }

 private:
  static constexpr i64 kHugePage = 2 << 20;
  struct Free {
    i64 mapped;
    void operator()(void* block) const { mapped ? void(munmap(block, mapped)) : std::free(block); }
  };
  void adopt(void* block, i64 mapped, std::uintptr_t alignment) {
    if (!block) throw std::bad_alloc();
    block_ = {block, Free{mapped}};
    data_ = reinterpret_cast<T*>((std::uintptr_t(block) + alignment - 1) & -alignment);
  }
  std::unique_ptr<void, Free> block_{nullptr, Free{0}};
  T* data_ = nullptr;
};

// One thread's staging buffers. Only the pages that a call touches take memory.
struct alignas(64) Scratch {
  // The odd padding keeps the buffers out of each other's cache sets, and holds look-ahead entries.
  using Values = char[kTile * kMaxItem + 320];
  using Offsets = i64[kTile + 40];
  Values raw, via;                // an Operand's own
  Offsets places, column_places;  // an Operand's own
  Values values, weights, mask;   // what a Source or Sink stages
  Values states;
  Offsets slots, part, entries, list, bounds;
  const char* rows[kTile + 40];
  u32 keys[kTile + 80], picks[kTile + 80];
  u8 empty[kTile + 64], vacant[kTile + 64];
  Scratch() {}
};

// A Scratch per worker. The calling thread keeps them for its next call, which would otherwise
// spend longer on page faults than a small call does on its work.
class Team {
 public:
  explicit Team(int workers) : size_(workers), kept_(spare()), scratch_(std::move(kept_)) {
    while (int(scratch_.size()) < workers) scratch_.push_back(std::make_unique<Scratch>());
  }
  ~Team() { kept_ = std::move(scratch_); }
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
