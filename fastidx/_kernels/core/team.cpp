#include "team.h"

#include <sys/mman.h>

#include <new>

namespace fx {

Team::~Team() {
  ending_ = true;
  for (int worker = 1; worker < size_; ++worker) helpers_[worker]->offered.notify();
  for (int worker = 1; worker < size_; ++worker) pthread_join(helpers_[worker]->thread, nullptr);
}

void* Team::start(void* own) {
  Helper& helper = *static_cast<Helper*>(own);
  Team& team = *helper.team;
  team.prepare_();
  ++team.ready_;
  team.answered_.notify();
  team.help(helper);
  return nullptr;
}

// A new thread needs a little memory beyond its stack, and the C library ends the process if there
// is none. So this looks for room first, and waits until the thread has taken what it needs.
bool Team::add_helper() {
  constexpr i64 needed = kHelperStack + kHelperMargin;
  void* const room =
      mmap(nullptr, needed, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (room == MAP_FAILED) return false;
  std::unique_ptr<Helper>& helper = helpers_[size_];
  helper.reset(new (std::nothrow) Helper{this, size_, {}, {}});
  munmap(room, needed);
  pthread_attr_t attributes;
  if (!helper || pthread_attr_init(&attributes) != 0) return false;
  pthread_attr_setstacksize(&attributes, kHelperStack);
  const bool started = pthread_create(&helper->thread, &attributes, start, helper.get()) == 0;
  pthread_attr_destroy(&attributes);
  size_ += started;
  while (!answered_.wait(kNapMilliseconds, [&] { return ready_ == size_; })) continue;
  return started;
}

// Each worker wakes a few more, so that the caller need not wake them all.
void Team::wake_after(int worker, int workers) {
  const int first = worker * kWokenByEach + 1;
  for (int k = first; k < first + kWokenByEach && k < workers; ++k) helpers_[k]->offered.notify();
}

void Team::help(Helper& helper) {
  u64 taken = 0, offer = 0;
  const auto is_wanted = [&] {
    offer = offer_;
    return ending_ || (offer / kSerial != taken && helper.worker < workers_in(offer));
  };
  while (!ending_) {
    if (!helper.offered.wait(kHelperSleepMilliseconds, is_wanted) || ending_) continue;
    if (!offer_.compare_exchange_strong(offer, offer + kTaker)) continue;
    taken = offer / kSerial;
    wake_after(helper.worker, workers_in(offer));
    work_(context_, helper.worker);
    ++finished_;
    answered_.notify();
  }
}

void Team::open(int workers, Work work, void* context) {
  while (size_ < workers && add_helper()) continue;
  workers = std::min(workers, size_);
  work_ = work, context_ = context, finished_ = 0;
  offer_ = (offer_ / kSerial + 1) * kSerial + workers * kWorker;
  wake_after(0, workers);
}

void Team::close() { takers_ = int(offer_.fetch_and(~(kSerial - 1)) % kWorker); }

bool Team::finishes_within(i64 milliseconds) {
  return answered_.wait(milliseconds, [&] { return finished_ == takers_; });
}

}  // namespace fx
