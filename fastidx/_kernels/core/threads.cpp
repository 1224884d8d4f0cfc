#include "threads.h"

#include <exception>
#include <new>
#include <utility>

#include "team.h"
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

using Clock = std::chrono::steady_clock;

std::atomic<int> chosen_threads{0}, quota{0};
std::atomic<bool> forked{false};
std::atomic<Clock::time_point> last_tensor{};
bool (*interrupt_hook)() = nullptr;
pthread_key_t own_team;  // each calling thread's Team, which ends with it

struct ThreadState {
  int chosen_threads = 0;
  i64 work = 0;
  bool tracing = false, has_used_openmp = false;
  double traced_seconds = 0;
  bool in_step = false;  // it is working in a parallel step, or in a signal handler within one
  std::atomic<bool>* failed = nullptr;  // whether that step has failed; null within the handler
  Clock::time_point polled{};
};
thread_local ThreadState self;

// The C library allocates a thread's storage for this module, and that for its exceptions, at their
// first use, and ends the process if it cannot. So this uses both before memory can have run out.
void claim_thread_storage() {
  [[maybe_unused]] const volatile int used = self.chosen_threads + std::uncaught_exceptions();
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

// Ends a task whose step has failed. Only Step catches it.
struct Cancelled {};

// Throws if Ctrl-C was pressed. It looks only now and then, since that takes the GIL.
void poll(ThreadState& state) {
  const auto now = Clock::now();
  if (now - state.polled < std::chrono::milliseconds(kPollMilliseconds)) return;
  state.polled = now;
  // A signal handler may make a call of its own, which a failure of this step must not cancel.
  std::atomic<bool>* const failed = std::exchange(state.failed, nullptr);
  const bool raised = interrupt_hook && interrupt_hook();
  state.failed = failed;
  if (raised) throw Interrupted{};
}

// One parallel step: its tasks, and what has gone wrong in them.
class Step {
 public:
  Step(i64 tasks, void (*run)(const void*, i64, int), const void* context)
      : tasks_(tasks), run_(run), context_(context) {}

  // Takes tasks until none is left.
  void work(int worker) noexcept {
    const StandardFloats mode;
    guarded([&] {
      for (i64 k; !failed_ && (k = next_++) < tasks_;) run_(context_, k, worker);
    });
  }
  // Only the calling thread can see Ctrl-C, and a task may last for seconds. So it goes on looking
  // while it waits for the others. `have_finished(milliseconds)` waits for a while.
  template <class Wait> void wait(Wait have_finished) noexcept {
    while (!have_finished(kNapMilliseconds)) guarded([&] { interrupted_ ? void() : poll(self); });
  }
  void rethrow() const {
    if (interrupted_) throw Interrupted{};
    if (error_) std::rethrow_exception(error_);
  }

 private:
  template <class Work> void guarded(Work work) noexcept {
    self.in_step = true, self.failed = &failed_;
    try {
      work();
    } catch (const Interrupted&) {
      interrupted_ = failed_ = true;
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
    self.in_step = false, self.failed = nullptr;
  }

  const i64 tasks_;
  void (*const run_)(const void*, i64, int);
  const void* const context_;
  std::atomic<bool> failed_{false};
  bool interrupted_ = false;
  std::exception_ptr error_;
  alignas(64) std::atomic<i64> next_{0};
};

void end_team(void* team) { delete static_cast<Team*>(team); }

void run_on_team(Step& step, int workers) {
  Team* team = static_cast<Team*>(pthread_getspecific(own_team));
  if (!team) {
    team = new (std::nothrow) Team(claim_thread_storage);
    if (!team || pthread_setspecific(own_team, team) != 0) return end_team(team), step.work(0);
  }
  team->open(
      workers, [](void* step, int worker) { static_cast<Step*>(step)->work(worker); }, &step);
  step.work(0);
  team->close();
  step.wait([=](i64 milliseconds) { return team->finishes_within(milliseconds); });
}

#ifdef _OPENMP
// Read on every call and never set: threadpoolctl and PyTorch change it for the whole runtime.
int usual_threads() { return omp_get_max_threads(); }
// The runtime has then narrowed this thread's affinity to a single place, which a helper would
// inherit.
bool binds_threads() { return omp_get_proc_bind() != omp_proc_bind_false; }

// PyTorch loads its runtime for the whole process to see.
bool is_runtime_of_pytorch() {
  static const bool is_same = dlsym(dlopen(nullptr, RTLD_LAZY), "omp_get_max_threads") ==
                              reinterpret_cast<void*>(omp_get_max_threads);
  return is_same;
}

// After each of PyTorch's ops its threads spin, and would take the cores from a Team. But OpenMP
// hangs in a forked child, and ends the process if it cannot start a thread.
bool suits_openmp(int workers) {
  const bool follows_tensor =
      Clock::now() - last_tensor.load() < std::chrono::milliseconds(kAfterTensorMilliseconds) &&
      workers <= usual_threads() && is_runtime_of_pytorch();
  return (follows_tensor || binds_threads()) && !forked && !is_memory_capped();
}

void run_on_openmp(Step& step, int workers) {
  std::atomic<int> finished{0};
  Signal signal;
  self.has_used_openmp = true;
  // GCC's runtime would end the threads that a step leaves out, and start them again for the next.
#pragma omp parallel num_threads(std::max(workers, usual_threads()))
  {
    const int worker = omp_get_thread_num(), helpers = std::min(workers, omp_get_num_threads()) - 1;
    if (worker <= helpers) step.work(worker);
    if (worker > 0 && worker <= helpers) ++finished, signal.notify();
    if (worker == 0) {
      step.wait([&](i64 milliseconds) {
        return signal.wait(milliseconds, [&] { return finished == helpers; });
      });
    }
  }
}

// Looked up by name, so that the module also loads with a runtime from before OpenMP 5.
const auto pause_runtime =
    reinterpret_cast<int (*)(omp_pause_resource_t)>(dlsym(RTLD_DEFAULT, "omp_pause_resource_all"));

void end_openmp_threads() {
  if (std::exchange(self.has_used_openmp, false) && pause_runtime) pause_runtime(omp_pause_soft);
}
#else
int usual_threads() {
  static const int cores = std::max(int(std::thread::hardware_concurrency()), 1);
  return cores;
}
[[maybe_unused]] bool binds_threads() { return false; }
bool suits_openmp(int) { return false; }
void run_on_openmp(Step&, int) {}
void end_openmp_threads() {}
#endif

int default_threads() {
  int threads = usual_threads();
  if (quota == kUnlimited) return threads;
#ifdef __linux__
  cpu_set_t allowed;
  if (!binds_threads() && sched_getaffinity(0, sizeof allowed, &allowed) == 0)
    threads = std::min(threads, CPU_COUNT(&allowed));
#endif
  return quota > 0 ? std::min<int>(threads, quota) : threads;
}

// A forked child has only the thread that forked it, and would wait for the others forever. So
// those that this thread's steps have started end first.
void end_threads() {
  if (self.in_step) return;  // a signal handler forks within a step
  end_team(pthread_getspecific(own_team)), pthread_setspecific(own_team, nullptr);
  end_openmp_threads();
}

void run_in_parallel(i64 tasks, int workers, void (*run)(const void*, i64, int),
                     const void* context) {
  Step step(tasks, run, context);
  (suits_openmp(workers) ? run_on_openmp : run_on_team)(step, workers);
  step.rethrow();
}

void run_traced(i64 tasks, int workers, void (*run)(const void*, i64, int), const void* context) {
  const auto start = Clock::now();
  run_in_parallel(tasks, workers, run, context);
  self.traced_seconds += std::chrono::duration<double>(Clock::now() - start).count();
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
  pthread_key_create(&own_team, end_team);
  pthread_atfork(end_threads, nullptr, [] { forked = true; });
}

void note_tensor() { last_tensor.store(Clock::now(), std::memory_order_relaxed); }

int get_threads() {
  const int chosen = self.chosen_threads ? self.chosen_threads : chosen_threads.load();
  return chosen ? chosen : std::min(default_threads(), kMaxThreads);
}

void set_threads(int threads) {
  if (self.chosen_threads) self.chosen_threads = threads;
  else chosen_threads = threads;
}

int swap_local_threads(int threads) {
  std::swap(threads, self.chosen_threads);
  return threads;
}

double trace_threads(bool on) {
  self.tracing = on;
  return std::exchange(self.traced_seconds, 0.0);
}

int workers_for(i64 bytes) {
  if (bytes < 2 * tuning.bytes_per_thread) return 1;
  return int(min(get_threads(), bytes / tuning.bytes_per_thread));
}

void checkpoint(i64 elements) {
  ThreadState& state = self;
  if ((state.work += elements + 64) < kWorkPerCheck) return;
  state.work = 0;
  if (state.failed && *state.failed) throw Cancelled{};
  poll(state);
}

void run_tasks(i64 tasks, int workers, void (*run)(const void*, i64, int), const void* context) {
  // A step within a step, such as that of a signal handler's call, finds the helpers busy.
  if (workers > 1 && !self.in_step)
    return (self.tracing ? run_traced : run_in_parallel)(tasks, workers, run, context);
  const StandardFloats mode;
  for (i64 k = 0; k < tasks; ++k) run(context, k, 0);
}

}  // namespace fx
