// Runs a kernel's threads as fibers, a block at a time, and watches each access to memory. The
// kernels are compiled with -fsanitize=thread,alignment, whose hooks are defined here.
#include <ucontext.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <numeric>
#include <random>
#include <vector>

constexpr int kMostThreads = 1024, kWarp = 32, kSharedBytes = 227 << 10;
// An odd number of cache lines, so that the tops of the stacks do not evict each other.
constexpr int kStackBytes = (128 << 10) + 7 * 64;

namespace fx {
alignas(16) char shared_memory[kSharedBytes];
}

namespace {

enum Access { kRead, kWrite, kAtomic };
const char* const kAccessNames[] = {"read", "write", "atomic"};

// An access: by which thread of the launch, and after how many barriers. Time 0 is none.
struct Stamp {
  uint32_t thread, time : 30, access : 2;
};
// The last write of a byte, and two of the reads or atomics since.
struct History {
  Stamp write, others[2];
};

struct Region {
  uintptr_t begin, end;
  History* history = nullptr;
};

// Accesses of other blocks that are known to be over: for a thread, a warp or a block, all that it
// made before some time. A fence and then an atomic hand this on; an atomic and then a fence get
// it.
struct Known {
  enum Scope { kThread, kWholeWarp, kBlock };
  std::map<std::pair<Scope, uint32_t>, uint32_t> before;

  void add(Scope scope, uint32_t number, uint32_t time) {
    uint32_t& own = before[{scope, number}];
    own = std::max(own, time);
  }
  void add(const Known& other) {
    for (const auto& [who, time] : other.before) add(who.first, who.second, time);
  }
  bool has(Scope scope, uint32_t number, uint32_t time) const {
    const auto found = before.find({scope, number});
    return found != before.end() && time < found->second;
  }
};

struct Barrier {
  Known known;          // to all the threads that have passed it
  uint32_t passed = 0;  // the time at which it last let its threads go
  std::vector<int> waiting;
};
struct Warp : Barrier {
  unsigned values[2][kWarp], votes[2], turn = 0;
};

using Context = void* [5];  // of __builtin_setjmp, which saves less than the C library's

struct Fiber {
  Context context;
  bool fresh = true;               // must start from the top of its stack
  Known known, released, offered;  // since its last fence; at that fence; and from its next on
};

std::map<uintptr_t, Region> allocations;  // by their end
std::vector<Region*> touched;
std::map<uintptr_t, Known> released_at;  // by the address of an atomic
Region shared{}, *recent = &shared;
Fiber fibers[kMostThreads];
alignas(64) char stacks[kMostThreads][kStackBytes];
Warp warps[kMostThreads / kWarp];
Barrier block;
std::vector<int> runnable;
std::minstd_rand shuffler;
Context host;
unsigned builtins[4], &thread = builtins[0], &block_number = builtins[1], &threads = builtins[2];
uint32_t now, finished, looks;
void (*kernel)(void**);
void** arguments;
char fault[256];

[[noreturn, gnu::noinline]] void run_another();

void yield() {
  if (!__builtin_setjmp(fibers[thread].context)) run_another();
}

template <class... T> [[noreturn]] void fail(const char* format, T... values) {
  const int n = std::snprintf(fault, sizeof fault, "block %u, thread %u: ", block_number, thread);
  std::snprintf(fault + n, sizeof fault - n, format, values...);
  runnable.clear();
  run_another();
}

void fiber_main() {
  for (;;) {
    kernel(arguments);
    ++finished;
    yield();
  }
}

// Goes on with a thread that is drawn from those that can run. If none can, the block is over.
void run_another() {
  if (runnable.empty()) __builtin_longjmp(host, 1);
  std::swap(runnable[uint32_t(shuffler()) % uint32_t(runnable.size())], runnable.back());
  thread = runnable.back();
  runnable.pop_back();
  Fiber& fiber = fibers[thread];
  if (!fiber.fresh) __builtin_longjmp(fiber.context, 1);
  static ucontext_t start;
  getcontext(&start);
  start.uc_stack.ss_sp = stacks[thread], start.uc_stack.ss_size = kStackBytes;
  makecontext(&start, fiber_main, 0);
  fiber.fresh = false;
  setcontext(&start);
  std::abort();
}

// Returns whether this thread was the last to come.
bool wait_at(Barrier& barrier, size_t members, bool orders_memory) {
  barrier.waiting.push_back(thread);
  const bool last = barrier.waiting.size() == members;
  if (last) {
    for (const int member : barrier.waiting) {
      if (orders_memory) barrier.known.add(fibers[member].known);
    }
    runnable.insert(runnable.end(), barrier.waiting.begin(), barrier.waiting.end());
    barrier.waiting.clear();
    if (orders_memory) barrier.passed = ++now;
  }
  return last;
}

// Every lane hands in a value; returns which of the two sets of them to read.
[[gnu::always_inline]] inline unsigned exchange(unsigned mask, unsigned value) {
  if (mask != ~0u) fail("%s", "only whole warps are emulated");
  Warp& warp = warps[thread / kWarp];
  const unsigned turn = warp.turn;
  warp.values[turn][thread % kWarp] = value;
  if (wait_at(warp, kWarp, false)) {
    warp.votes[turn] = 0, warp.turn ^= 1;
    for (int k = 0; k < kWarp; ++k) warp.votes[turn] |= unsigned(warp.values[turn][k] != 0) << k;
  }
  yield();
  return turn;
}

// For an access by another block.
bool is_known(Stamp earlier) {
  for (const Known* known : {&fibers[thread].known, &warps[thread / kWarp].known, &block.known}) {
    if (known->has(Known::kThread, earlier.thread, earlier.time) ||
        known->has(Known::kWholeWarp, earlier.thread / kWarp, earlier.time) ||
        known->has(Known::kBlock, earlier.thread / threads, earlier.time)) {
      return true;
    }
  }
  return false;
}

inline bool is_ordered(Stamp earlier, uint32_t self) {
  if (!earlier.time || earlier.thread == self) return true;
  if (earlier.thread - block_number * threads >= threads) return is_known(earlier);
  return earlier.time < block.passed ||
         (earlier.thread / kWarp == self / kWarp && earlier.time < warps[thread / kWarp].passed);
}

// An atomic may reach to the end of the last 32-bit word, since real allocations are whole words.
Region& region_of(uintptr_t at, size_t size, Access access) {
  const auto holds = [&](const Region& r) {
    return at >= r.begin && at + size <= (access == kAtomic ? (r.end + 3) & ~uintptr_t(3) : r.end);
  };
  if (holds(*recent)) return *recent;
  const auto next = allocations.upper_bound(at);
  if (holds(shared)) recent = &shared;
  else if (next != allocations.end() && holds(next->second)) recent = &next->second;
  else fail("%s of %zu bytes out of bounds", kAccessNames[access], size);
  return *recent;
}

void watch_region(uintptr_t at, size_t size, Access access) {
  Region& region = region_of(at, size, access);
  if (!region.history) {
    region.history = (History*)std::calloc(region.end - region.begin + 3, sizeof(History));
    touched.push_back(&region);
  }
  const Stamp own{block_number * threads + thread, now, access};
  const auto check = [&](Stamp earlier) {
    if (is_ordered(earlier, own.thread)) return;
    fail("race in %s memory between this %s and a %s by thread %u of block %u",
         &region == &shared ? "shared" : "global", kAccessNames[access],
         kAccessNames[earlier.access], earlier.thread % threads, earlier.thread / threads);
  };
  for (History *h = region.history + (at - region.begin), *end = h + size; h < end;) {
    History* unlike = h + 1;  // bytes with the same history are checked as one
    while (unlike < end && !std::memcmp(unlike, h, sizeof *h)) ++unlike;
    check(h->write);
    for (const Stamp other : h->others) {
      if (access == kWrite || other.access != access) check(other);
    }
    const int replaced = !is_ordered(h->others[0], own.thread);
    for (; h < unlike; ++h) {
      if (access == kWrite) *h = {own, {}};
      else h->others[replaced] = own;
    }
  }
}

inline void watch(const void* place, size_t size, Access access) {
  const uintptr_t at = uintptr_t(place);
  if (at - uintptr_t(stacks[thread]) >= kStackBytes) watch_region(at, size, access);
}

// Now and then another thread gets in first, so that a compare-and-swap can fail.
void watch_atomic(const void* place, size_t size, bool reads, bool writes) {
  if (uintptr_t(place) % size) fail("misaligned atomic of %zu bytes", size);
  watch(place, size, kAtomic);
  if (shuffler() % 4 == 0) runnable.push_back(thread), yield();
  // Blocks run one after another, so a thread that waits for a later one would do so for ever.
  looks = writes ? 0 : looks + 1;
  if (looks > 1 << 24) fail("%s", "it waits for a word that nobody writes");
  if (uintptr_t(place) - shared.begin < kSharedBytes) return;
  Fiber& own = fibers[thread];
  const auto found = released_at.find(uintptr_t(place));
  if (found != released_at.end()) {
    if (reads) own.offered.add(found->second);
    else released_at.erase(found);
  }
  if (writes && !own.released.before.empty()) released_at[uintptr_t(place)].add(own.released);
}

void forget(Region& region) { std::free(region.history), region.history = nullptr; }

void run_block(size_t shared_bytes) {
  uint64_t noise = shuffler();
  for (size_t k = 0; k < shared_bytes; k += 8) {
    std::memcpy(fx::shared_memory + k, &(noise = noise * 0x5851f42d4c957f2d + 1), 8);
  }
  forget(shared);
  block = {}, finished = looks = 0, ++now;
  for (unsigned w = 0; w < threads / kWarp; ++w) warps[w].waiting.clear(), warps[w].known = {};
  for (Fiber* f = fibers; f < fibers + threads; ++f) f->known = f->released = f->offered = {};
  runnable.resize(threads);
  std::iota(runnable.begin(), runnable.end(), 0);
  if (!__builtin_setjmp(host)) run_another();
  if (!*fault && finished < threads) {
    std::snprintf(fault, sizeof fault, "block %u: %u threads wait for others that never come",
                  block_number, threads - finished);
  }
}

}  // namespace

extern "C" {

void emulator_allocated(uintptr_t begin, size_t size) {
  allocations[begin + size] = {begin, begin + size};
}
void emulator_freed(uintptr_t begin, size_t size) {
  recent = &shared, allocations.erase(begin + size);
}

// Returns what went wrong, or an empty string.
const char* emulator_launch(void (*entry)(void**), void** given, unsigned blocks, unsigned size,
                            size_t shared_bytes, unsigned seed) {
  if (size > kMostThreads || size % kWarp || shared_bytes > kSharedBytes) {
    return "the block is too large, or not whole warps, or has too much shared memory";
  }
  kernel = entry, arguments = given, threads = size, builtins[3] = blocks, now = 0, *fault = 0;
  shared.begin = uintptr_t(fx::shared_memory), shared.end = shared.begin + shared_bytes;
  for (Warp& warp : warps) warp.passed = 0;
  shuffler.seed(seed);
  std::vector<unsigned> order(blocks);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), shuffler);
  for (size_t k = 0; k < blocks && !*fault; ++k) block_number = order[k], run_block(shared_bytes);
  for (Region* region : touched) forget(*region);
  touched.clear(), released_at.clear();
  for (Fiber& fiber : fibers) fiber.fresh |= *fault != 0;
  return fault;
}

unsigned emulator_builtin(int which) { return builtins[which]; }
void emulator_sync_block() { wait_at(block, threads, true), yield(); }
void emulator_sync_warp() { wait_at(warps[thread / kWarp], kWarp, true), yield(); }

void emulator_fence() {
  Fiber& own = fibers[thread];
  const Warp& warp = warps[thread / kWarp];
  const uint32_t self = block_number * threads + thread;
  own.known.add(own.offered);
  own.released = own.known, own.released.add(warp.known), own.released.add(block.known);
  own.released.add(Known::kThread, self, ++now);
  own.released.add(Known::kWholeWarp, self / kWarp, warp.passed);
  own.released.add(Known::kBlock, block_number, block.passed);
}

void emulator_trap() { fail("%s", "it has stopped at a trap"); }

unsigned emulator_shuffle(unsigned mask, unsigned value, int lane) {
  if (lane < 0 || lane >= kWarp) fail("shuffle from lane %d", lane);
  const unsigned turn = exchange(mask, value);
  return warps[thread / kWarp].values[turn][lane];
}
unsigned emulator_ballot(unsigned mask, bool vote) {
  const unsigned turn = exchange(mask, vote);
  return warps[thread / kWarp].votes[turn];
}
bool emulator_atomic(void* place, int size) {
  watch_atomic(place, size, true, true);
  return uintptr_t(place) - shared.begin >= kSharedBytes;
}

#define HOOKS(size)                                                                        \
  void __tsan_read##size(void* place) { watch(place, size, kRead); }                       \
  void __tsan_write##size(void* place) { watch(place, size, kWrite); }                     \
  void __tsan_volatile_read##size(void* place) { watch_atomic(place, size, true, false); } \
  void __tsan_volatile_write##size(void* place) { watch_atomic(place, size, false, true); }
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16) void __tsan_read_range(void* place, size_t size) {
  watch(place, size, kRead);
}
void __tsan_write_range(void* place, size_t size) { watch(place, size, kWrite); }
void __tsan_init() {}
void __ubsan_handle_type_mismatch_v1(void*, void*) { fail("%s", "misaligned access"); }
}
