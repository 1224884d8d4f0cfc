#include "threads.h"

#include <pthread.h>
#include <sys/mman.h>

#include <atomic>
#include <cctype>
#include <chrono>
#include <condition_variable>
#include <cstring>
#include <ctime>
#include <exception>
#include <mutex>
#include <utility>

#include "../runtime.h"
#ifdef _OPENMP
#include <dlfcn.h>
#include <omp.h>
#endif
#ifdef __linux__
#include <sched.h>
#endif
#ifdef __SSE2__
#include <xmmintrin.h>
#endif

namespace fx {
namespace {

std::atomic<int> chosen_threads{0}, quota{0};
std::atomic<bool> forked{false};
bool (*interrupt_hook)() = nullptr;

using Clock = std::chrono::steady_clock;

// Weighs the time that threads save against the time that is lost in waiting for them to start or
// to stop. While they do not pay, small calls go without them.
class ThreadBackoff {
 public:
  bool paused() {
    paused_ = paused_ && Clock::now() < until_;
    return paused_;
  }

  // Notes a parallel step that lasted `elapsed`, and whose tasks took `busy` of processor time in
  // all.
  void note(Clock::duration busy, Clock::duration elapsed) {
    using std::chrono::microseconds;
    const Clock::duration lost = elapsed - busy;
    const Clock::duration most = microseconds(kMostCreditMicroseconds);
    credit_ = std::min(credit_ - lost, most);
    if (credit_ == most) factor_ = kLeastPauseFactor;
    if (credit_ >= Clock::duration{}) return;
    until_ = Clock::now() +
             std::min<Clock::duration>(lost * factor_, microseconds(tuning.longest_pause));
    paused_ = true, credit_ = {}, factor_ = min(2 * factor_, kMostPauseFactor);
  }

 private:
  bool paused_ = false;
  i64 factor_ = kLeastPauseFactor;
  Clock::duration credit_ = std::chrono::microseconds(kMostCreditMicroseconds);
  Clock::time_point until_{};
};

struct ThreadState {
  ThreadBackoff workers;
  int chosen_threads = 0;
  int thread_pool = 1, most = kMaxThreads, idle_steps = 0;  // see thread_pool_for
  i64 work = 0;
  bool tracing = false;
  ThreadTrace trace{};
  std::atomic<bool>* failed = nullptr;  // of the parallel_for that this thread is working in
  Clock::time_point polled{};
};
thread_local ThreadState self;

// The C library allocates a thread's storage for this module, and that for its exceptions, at their
// first use, and ends the process if it cannot. So this uses both before memory can have run out.
void claim_thread_storage() {
  [[maybe_unused]] const volatile int used = self.most + std::uncaught_exceptions();
}

// Round to nearest, with subnormals, whatever another library has set for this thread.
class StandardFloats {
 public:
  StandardFloats() : saved_(get()) {
    if (differs()) set(kStandard);
  }
  ~StandardFloats() {
    if (differs()) set(saved_);
  }

 private:
#if defined(__SSE2__)
  static constexpr u64 kStandard = 0x1f80, kFlags = 0x3f;
  static u64 get() { return _mm_getcsr(); }
  static void set(u64 mode) { _mm_setcsr(unsigned(mode)); }
#elif defined(__aarch64__)
  static constexpr u64 kStandard = 0, kFlags = 0;
  static u64 get() {
    u64 mode;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void set(u64 mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
  static constexpr u64 kStandard = 0, kFlags = 0;
  static u64 get() { return 0; }
  static void set(u64) {}
#endif
  bool differs() const { return (saved_ & ~kFlags) != kStandard; }
  u64 saved_;
};

struct Cancelled {};

// Throws if Ctrl-C was pressed. It looks only now and then, since that takes the GIL.
void poll(ThreadState& state) {
  const auto now = Clock::now();
  if (now - state.polled < std::chrono::milliseconds(kPollMilliseconds)) return;
  state.polled = now;
  if (interrupt_hook && interrupt_hook()) throw Interrupted{};
}

#ifdef _OPENMP
int default_threads() {
  // Read on every call and never set: threadpoolctl and PyTorch change it for the whole runtime.
  int threads = omp_get_max_threads();
  if (quota == kUnlimited) return threads;
#ifdef __linux__
  // A runtime that binds threads has narrowed this one's affinity to a single place.
  cpu_set_t allowed;
  if (omp_get_proc_bind() == omp_proc_bind_false &&
      sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
    threads = std::min(threads, CPU_COUNT(&allowed));
  }
#endif
  return quota > 0 ? std::min<int>(threads, quota) : threads;
}

// The bytes in a variable such as "512M" or " 20 k ", or 0. `unit` applies if it names none.
i64 size_in(const char* variable, char unit) {
  const char* text = std::getenv(variable);
  if (!text) return 0;
  char* rest;
  const i64 n = std::strtoll(text, &rest, 10);
  while (std::isspace(u8(*rest))) ++rest;
  constexpr char units[] = "bkmgt";
  const char* found = std::strchr(units, *rest ? std::tolower(u8(*rest)) : unit);
  return found && n > 0 ? mul_sat(n, i64(1) << 10 * (found - units)) : 0;
}

// The stack that OpenMP gives a thread, or 0 for the system's default. Runtimes differ in which
// variable wins, so the largest counts; and like them, this reads the environment once, on loading.
const i64 stack_bytes = std::max({size_in("OMP_STACKSIZE", 'k'), size_in("OMP_STACKSIZE_ALL", 'k'),
                                  size_in("GOMP_STACKSIZE", 'k'), size_in("KMP_STACKSIZE", 'b')});

// Whether the system's limits allow so many more threads. OpenMP's runtimes end the process if they
// fail to start one, and each needs more than its stack, so near a limit none is added.
bool can_start(int wanted) {
  const i64 margin = thread_margin(wanted);
  void* const held =
      mmap(nullptr, margin, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (held == MAP_FAILED) return false;
  const auto unmap = [=](void* block) { munmap(block, margin); };
  const std::unique_ptr<void, decltype(unmap)> spare(held, unmap);
  const std::unique_ptr<pthread_t[]> threads(new (std::nothrow) pthread_t[wanted]);
  pthread_attr_t attributes;
  if (!threads || pthread_attr_init(&attributes) != 0) return false;
  // A size that is refused leaves the default, as it does in the runtimes.
  if (stack_bytes) pthread_attr_setstacksize(&attributes, stack_bytes);
  std::mutex gate;
  const auto wait = [](void* gate) -> void* {
    const std::lock_guard<std::mutex> passed(*static_cast<std::mutex*>(gate));
    return nullptr;
  };
  gate.lock();
  int started = 0;
  while (started < wanted && pthread_create(&threads[started], &attributes, wait, &gate) == 0)
    ++started;
  gate.unlock();
  for (int k = 0; k < started; ++k) pthread_join(threads[k], nullptr);
  pthread_attr_destroy(&attributes);
  return started == wanted;
}

// The threads to ask for. GCC's runtime ends those that a step leaves out, and starts them again
// for the next, so the pool shrinks only when it has long been too large.
int thread_pool_for(int workers) {
  ThreadState& state = self;
  workers = std::min(workers, state.most);
  if (workers > state.thread_pool) {
    if (can_start(workers - state.thread_pool)) {
      state.thread_pool = workers;
      // In a step of its own, since the first threads' tasks could leave no memory for the last.
#pragma omp parallel num_threads(workers)
      claim_thread_storage();
    } else {
      state.most = state.thread_pool;
    }
  }
  state.idle_steps = workers < state.thread_pool ? state.idle_steps + 1 : 0;
  if (state.idle_steps > kIdleSteps || (state.idle_steps && state.thread_pool > get_threads()))
    state.thread_pool = workers;
  return state.thread_pool;
}

// Only the calling thread can see Ctrl-C, so it must not wait for the others at OpenMP's barrier:
// one of them may have a task that lasts for seconds.
class Stragglers {
 public:
  void arrive() {
    ++arrived_;
    if (!asleep_) return;
    const std::lock_guard<std::mutex> held(lock_);
    woken_.notify_one();
  }

  void wait_for(int count) {
    using namespace std::chrono;
    if (arrived_ == count) return;
    const auto end = Clock::now() + microseconds(kSpinMicroseconds);
    while (Clock::now() < end) {
      if (arrived_ == count) return;
    }
    asleep_ = true;
    for (;; poll(self)) {
      std::unique_lock<std::mutex> held(lock_);
      if (woken_.wait_for(held, milliseconds(kNapMilliseconds), [&] { return arrived_ == count; }))
        return;
    }
  }

 private:
  std::atomic<int> arrived_{0};
  std::atomic<bool> asleep_{false};
  std::mutex lock_;
  std::condition_variable woken_;
};

// The processor time that this thread has used.
std::chrono::nanoseconds thread_time() {
  timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

void run_in_parallel(i64 tasks, int workers, void (*run)(const void*, i64, int),
                     const void* context) {
  std::atomic<i64> next{0}, busy{0};
  std::atomic<bool> failed{false};
  std::exception_ptr error;
  bool interrupted = false;
  Stragglers others;
  const int threads = thread_pool_for(workers);
  const auto start = Clock::now();
#pragma omp parallel num_threads(threads)
  {
    const StandardFloats mode;
    const int worker = omp_get_thread_num();
    std::atomic<bool>* const outer = self.failed;
    self.failed = &failed;
    try {
      const auto before = thread_time();
      for (i64 k; worker < workers && !failed && (k = next++) < tasks;) run(context, k, worker);
      busy += (thread_time() - before).count();
      // The runtime may give fewer threads than were asked for.
      if (worker == 0) others.wait_for(std::min(workers, omp_get_num_threads()) - 1);
    } catch (const Interrupted&) {
      interrupted = failed = true;
    } catch (...) {
      if (!failed.exchange(true)) error = std::current_exception();
    }
    if (worker > 0 && worker < workers) others.arrive();
    self.failed = outer;
  }
  if (interrupted) throw Interrupted{};
  if (error) std::rethrow_exception(error);
  self.workers.note(std::chrono::nanoseconds(busy), Clock::now() - start);
}

double seconds(Clock::duration time) { return std::chrono::duration<double>(time).count(); }

void run_traced(i64 tasks, int workers, void (*run)(const void*, i64, int), const void* context) {
  std::mutex lock;
  double total = 0, longest = 0;
  const auto timed = [&](i64 k, int worker) {
    const auto start = thread_time();
    run(context, k, worker);
    const double taken = seconds(thread_time() - start);
    const std::lock_guard<std::mutex> held(lock);
    total += taken, longest = std::max(longest, taken);
  };
  const auto start = Clock::now();
  run_in_parallel(tasks, workers, run_task<decltype(timed)>, &timed);
  self.trace.elapsed += seconds(Clock::now() - start);
  self.trace.shortest += std::max(longest, total / workers);
}
#endif

#ifdef _OPENMP
// Looked up by name, so that the module also loads with a runtime from before OpenMP 5.
const auto pause_runtime =
    reinterpret_cast<int (*)(omp_pause_resource_t)>(dlsym(RTLD_DEFAULT, "omp_pause_resource_all"));
#endif

// GCC's OpenMP runtime would wait in a forked child for threads that only the parent has, also in
// another library's steps. So the threads that our steps have started end before a fork.
void end_threads() {
#ifdef _OPENMP
  ThreadState& state = self;
  if (forked || state.thread_pool == 1 || !pause_runtime) return;
  if (pause_runtime(omp_pause_soft) == 0) state.thread_pool = 1;
#endif
}

}  // namespace

bool has_openmp() {
#ifdef _OPENMP
  return true;
#else
  return false;
#endif
}

void start_threads(int cpu_quota, bool after_fork, bool (*interrupted)()) {
  quota = cpu_quota;
  forked = after_fork;
  interrupt_hook = interrupted;
  claim_thread_storage();
  // The child stays on one thread, since another library may have left the runtime with threads.
  pthread_atfork(end_threads, nullptr, [] { forked = true; });
}

int get_threads() {
#ifdef _OPENMP
  if (forked) return 1;
  const int chosen = self.chosen_threads ? self.chosen_threads : chosen_threads.load();
  return chosen ? chosen : std::min(default_threads(), kMaxThreads);
#else
  return 1;
#endif
}

void set_threads(int threads) {
  if (self.chosen_threads) self.chosen_threads = threads;
  else chosen_threads = threads;
}

int swap_local_threads(int threads) {
  std::swap(threads, self.chosen_threads);
  return threads;
}

ThreadTrace trace_threads(bool on) {
  self.tracing = on;
  return std::exchange(self.trace, {});
}

int workers_for(i64 bytes) {
  if (bytes < 2 * tuning.bytes_per_thread) return 1;
  if (ThreadState& state = self; bytes < kUnpausedBytes && !state.tracing && state.workers.paused())
    return 1;
  return int(min(get_threads(), bytes / tuning.bytes_per_thread));
}

void checkpoint(i64 elements) {
  ThreadState& state = self;
  if ((state.work += elements + 64) < kWorkPerCheck) return;
  state.work = 0;
  if (state.failed && *state.failed) throw Cancelled{};
  poll(state);
}

void run_tasks(i64 tasks, [[maybe_unused]] int workers, void (*run)(const void*, i64, int),
               const void* context) {
#ifdef _OPENMP
  if (workers > 1)
    return (self.tracing ? run_traced : run_in_parallel)(tasks, workers, run, context);
#endif
  const StandardFloats mode;
  for (i64 k = 0; k < tasks; ++k) run(context, k, 0);
}

}  // namespace fx
