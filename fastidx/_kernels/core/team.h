// The threads that help a calling thread with its parallel steps.
//
// OpenMP's threads have two habits that no single library can change. They spin for milliseconds
// after a step, which holds up BLAS. And a step waits for each of them, even for one that has no
// core and would find no task left.
#pragma once
#include <pthread.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>

#include "../runtime.h"
#include "tuning.h"

namespace fx {

// Lets one thread wait for a change that others make. It stays awake for a short time, during which
// it yields its core to any thread that wants it, and then it sleeps.
class Signal {
 public:
  // Returns whether `happened()` came true within about `milliseconds`.
  template <class Happened> bool wait(i64 milliseconds, Happened happened) {
    if (crowded_ > 0) --crowded_;
    else if (stays_awake_for(happened)) return true;
    std::unique_lock<std::mutex> held(lock_);
    asleep_ = true;
    const bool found = woken_.wait_for(held, std::chrono::milliseconds(milliseconds), happened);
    asleep_ = false;
    return found;
  }

  // To be called after the change.
  void notify() {
    if (!asleep_) return;
    const std::lock_guard<std::mutex> held(lock_);
    woken_.notify_one();
  }

 private:
  template <class Happened> bool stays_awake_for(Happened happened) {
    using Clock = std::chrono::steady_clock;
    constexpr std::chrono::microseconds awake(kAwakeMicroseconds);
    for (auto now = Clock::now(), end = now + awake; now < end;) {
      if (happened()) return true;
      const auto before = now;
      std::this_thread::yield();
      if ((now = Clock::now()) - before > awake) crowded_ = kCrowdedWaits;
    }
    return false;
  }

  int crowded_ = 0;  // waits that are still to begin with sleep
  std::atomic<bool> asleep_{false};
  std::mutex lock_;
  std::condition_variable woken_;
};

// The calling thread is worker 0, and its helpers are the workers from 1 on.
class Team {
 public:
  using Work = void (*)(void* context, int worker);

  // Each new helper calls `prepare` before its first step.
  explicit Team(void (*prepare)()) : prepare_(prepare) {}
  ~Team();

  // Offers `work`, which must not throw, to as many helpers as are wanted and can be started.
  void open(int workers, Work work, void* context);
  // Withdraws the offer from the helpers that have not taken it yet.
  void close();
  // Whether all helpers that took the offer have finished, or do so within `milliseconds`.
  bool finishes_within(i64 milliseconds);

 private:
  struct Helper {
    Team* team;
    int worker;
    pthread_t thread;
    Signal offered;
  };

  // The units of the fields of `offer_`: the helpers that have taken it, the workers that it is
  // open to, and its serial number.
  static constexpr u64 kTaker = 1, kWorker = 1 << 16, kSerial = u64(1) << 32;
  static int workers_in(u64 offer) { return int(offer % kSerial / kWorker); }

  static void* start(void* helper);
  bool add_helper();
  void wake_after(int worker, int workers);
  void help(Helper& helper);

  void (*const prepare_)();
  std::unique_ptr<Helper> helpers_[kMaxThreads];  // by worker
  int size_ = 1, takers_ = 0;
  Work work_ = nullptr;
  void* context_ = nullptr;
  std::atomic<bool> ending_{false};
  std::atomic<u64> offer_{0};
  std::atomic<int> ready_{1}, finished_{0};
  Signal answered_;
};

}  // namespace fx
