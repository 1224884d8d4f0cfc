#include "memory.h"

#include <sys/mman.h>

#include <atomic>

namespace fx {
namespace {

// Mappings for later calls. Each holds its own size in its first word.
std::atomic<i64*> kept[4];

void keep(i64* block) {
  for (auto& place : kept) {
    if (!(block = place.exchange(block))) return;
  }
  munmap(block, *block);
}

Allocation map(i64 size) {
  for (auto& place : kept) {
    i64* block = size <= kLargestKept ? place.exchange(nullptr) : nullptr;
    if (block && *block == size) return {block, Release{size}};
    if (block && (block = place.exchange(block))) keep(block);
  }
  void* block = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
  madvise(block, size, MADV_HUGEPAGE);
#endif
  return {block, Release{size}};
}

}  // namespace

void Release::operator()(void* block) const {
  if (!mapped) return std::free(block);
  if (mapped > kLargestKept) return void(munmap(block, mapped));
  *static_cast<i64*>(block) = mapped;
  keep(static_cast<i64*>(block));
}

Allocation allocate(i64 bytes, void*& data) {
#ifdef __SANITIZE_ADDRESS__
  // AddressSanitizer guards only malloc's blocks, and does that best if they have no spare bytes.
  const bool huge = false;
  const auto small = [](i64 size) { return std::aligned_alloc(64, size); };
#else
  const bool huge = bytes >= kHugePage;
  // glibc's aligned_alloc bypasses its cache of small blocks, and takes several times as long.
  const auto small = [](i64 size) { return std::malloc(size + 64); };
#endif
  const std::uintptr_t alignment = huge ? kHugePage : 64;
  Allocation block = huge ? map(round_up(bytes, kHugePage) + kHugePage)
                          : Allocation(small(round_up(bytes, 64)), Release{0});
  if (!block) throw std::bad_alloc();
  data = reinterpret_cast<void*>((std::uintptr_t(block.get()) + alignment - 1) & -alignment);
  return block;
}

}  // namespace fx
