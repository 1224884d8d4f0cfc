#include "memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <utility>

namespace fx {
namespace {

// Whole huge pages.
struct Pages {
  char* start;
  i64 size;
};

void unmap(Pages block) {
  if (block.size) munmap(block.start, block.size);
}

// Null if the system refuses. If a large block uses under half of its last huge page, that is made
// of small pages, so that the rest takes no memory.
char* map(i64 size, [[maybe_unused]] i64 used) {
  void* const found =
      mmap(nullptr, size + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (found == MAP_FAILED) return nullptr;
  const i64 before = -std::uintptr_t(found) % kHugePage;
  char* const start = static_cast<char*>(found) + before;
  unmap({start - before, before}), unmap({start + size, kHugePage - before});
#ifdef MADV_HUGEPAGE
  madvise(start, size, MADV_HUGEPAGE);
  if (used >= kSmallBlock && size - used > kHugePage / 2)
    madvise(start + size - kHugePage, kHugePage, MADV_NOHUGEPAGE);
#endif
  return start;
}

// Whether Linux counts every mapped byte against the memory that it has.
bool never_overcommits() {
  char mode = 0;
  const int file = open("/proc/sys/vm/overcommit_memory", O_RDONLY | O_CLOEXEC);
  const bool strict = file >= 0 && read(file, &mode, 1) == 1 && mode == '2';
  if (file >= 0) close(file);
  return strict;
}

const i64 most_kept =
    never_overcommits()
        ? 0
        : min(kMostKept, sysconf(_SC_PHYS_PAGES) / kKeptShare * sysconf(_SC_PAGESIZE));

// Blocks for later calls, which then need not wait for the system to clear new pages.
class KeptBlocks {
 public:
  // The start of the smallest block that is large enough, or null.
  char* take(i64 size) {
    Pages* best = nullptr;
    used_ += size;
    for (Pages& block : blocks_) {
      if (block.size >= size && (!best || block.size < best->size)) best = &block;
    }
    if (!best) return make_room(size), nullptr;
    best->start += size, best->size -= size, total_ -= size;
    return best->start - size;
  }

  void keep(Pages added, i64 most) {
    used_ -= added.size;
    if (added.size > most) return unmap(added), shrink_to(most);
    shrink_to(most - added.size);
    total_ += added.size;
#ifdef MADV_FREE
    if (total_ > kFirmlyKept && madvise(added.start, added.size, MADV_FREE) != 0)
      return total_ -= added.size, unmap(added);
#endif
    Pages* smallest = blocks_;
    for (Pages& block : blocks_) {
      if (block.size &&
          (block.start + block.size == added.start || added.start + added.size == block.start)) {
        added = {std::min(block.start, added.start), block.size + added.size}, block = {};
      }
      if (block.size < smallest->size) smallest = &block;
    }
    unmap(*smallest), total_ -= smallest->size, *smallest = added;
  }

  // The smallest blocks go first.
  void shrink_to(i64 most) {
    while (total_ > most) {
      Pages* smallest = nullptr;
      for (Pages& block : blocks_) {
        if (block.size && (!smallest || block.size < smallest->size)) smallest = &block;
      }
      const i64 cut = min(smallest->size, round_up(total_ - most, kHugePage));
      smallest->size -= cut, total_ -= cut;
      unmap({smallest->start + smallest->size, cut});
    }
  }

 private:
  // Lets go as much as is about to be mapped, so that keeping blocks hardly raises the peak. Blocks
  // of several sizes could then push each other out for ever. So small ones get some slack, and
  // nothing is let go for the same request with as much in use as before, which marks a loop.
  void make_room(i64 size) {
    const Request request{size, used_};
    if (std::count(unmet_, unmet_ + kKeptBlocks, request)) return;
    unmet_[misses_++ % kKeptBlocks] = request;
    shrink_to(max(total_ - size, size < kSmallBlock ? kFirmlyKept : 0));
  }

  using Request = std::pair<i64, i64>;
  Request unmet_[kKeptBlocks] = {};  // the latest
  i64 misses_ = 0, used_ = 0;
  Pages blocks_[kKeptBlocks] = {};
  i64 total_ = 0;
};

KeptBlocks kept_blocks;
std::atomic<bool> busy{false};

// Calls use(blocks) and returns true, unless another thread has them. Nobody waits, so a child that
// was forked meanwhile cannot hang.
template <class Use> bool with_kept(Use use) {
  if (busy.exchange(true)) return false;
  use(kept_blocks);
  busy = false;
  return true;
}

Allocation huge_pages(i64 bytes) {
  const i64 size = round_up(bytes, kHugePage);
  char* start = nullptr;
  with_kept([&](KeptBlocks& kept) { start = kept.take(size); });
  if (!start) start = map(size, bytes);
  if (!start && with_kept([](KeptBlocks& kept) { kept.shrink_to(0); })) start = map(size, bytes);
  return {start, Release{size}};
}

}  // namespace

bool is_memory_capped() {
  rlimit limit;
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY) return true;
  }
  return false;
}

void Release::operator()(void* start) const {
  if (!mapped) return std::free(start);
  const Pages block{static_cast<char*>(start), mapped};
  // Under a cap, what is kept could make another allocation fail.
  const i64 most = is_memory_capped() ? 0 : most_kept;
  if (!with_kept([=](KeptBlocks& kept) { kept.keep(block, most); })) unmap(block);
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
  if (bytes > INT64_MAX / 2) throw std::bad_alloc();
  Allocation block = huge ? huge_pages(bytes) : Allocation(small(round_up(bytes, 64)), Release{0});
  if (!block) throw std::bad_alloc();
  data = reinterpret_cast<void*>((std::uintptr_t(block.get()) + 63) & -std::uintptr_t(64));
  return block;
}

}  // namespace fx
