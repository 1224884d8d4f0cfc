// The one place that starts threads, sets the floating-point mode and looks for Ctrl-C.
#pragma once
#include "memory.h"

namespace fx {

// How many threads work of about `bytes` of memory traffic deserves.
int workers_for(i64 bytes);

// Counts `elements` of work. Now and then throws, if Ctrl-C was pressed or another task has failed.
void checkpoint(i64 elements);

// For a loop whose steps are one element each, and are numbered in order.
inline void checkpoint_at(i64 step) {
  if (__builtin_expect(step % kWorkPerPiece == 0, false)) checkpoint(kWorkPerPiece);
}

// Calls piece(begin, end) in order on parts that cover 0 .. n - 1, with checkpoints between them.
template <class Piece> void in_pieces(i64 n, Piece piece) {
  for (i64 at = 0; at < n; at += kWorkPerPiece) {
    if (at > 0) checkpoint(kWorkPerPiece);
    piece(at, min(n, at + kWorkPerPiece));
  }
}

template <class T> void fill_in_pieces(T* to, i64 n, T value) {
  in_pieces(n, [=](i64 begin, i64 end) { std::fill(to + begin, to + end, value); });
}

// The two may overlap if `to` is the lower.
template <class T> void copy_in_pieces(T* to, const T* from, i64 n) {
  in_pieces(n, [=](i64 begin, i64 end) { std::copy(from + begin, from + end, to + begin); });
}

// Some of the workers of a pool: all of them, or the single one that runs an enclosing task.
struct Workers {
  const ScratchPool& pool;
  int first, size;
  Workers(const ScratchPool& all) : pool(all), first(0), size(all.size()) {}
  Workers(const ScratchPool& all, int worker) : pool(all), first(worker), size(1) {}
  Scratch& operator[](int worker) const { return pool[first + worker]; }
  // As many of them as work of about `bytes` deserves.
  Workers for_bytes(i64 bytes) const {
    Workers some = *this;
    return some.size = std::min(size, workers_for(bytes)), some;
  }
  // Into how many tasks to cut n things.
  i64 tasks(i64 n) const { return clamp(n, 1, size == 1 ? 1 : size * kTasksPerThread); }
};

void run_tasks(i64 tasks, int workers, void (*run)(const void*, i64, int), const void* context);
template <class Task> void run_task(const void* task, i64 k, int worker) {
  (*static_cast<const Task*>(task))(k, worker);
}

// Calls task(k, worker) for each k, in any order. The first exception ends the rest and is
// rethrown.
template <class Task> void parallel_for(const Workers& workers, i64 tasks, const Task& task) {
  if (tasks == 0) return;
  run_tasks(tasks, int(min(workers.size, tasks)), run_task<Task>, &task);
}

// Runs a little work on this thread, with the floating-point mode that every task has.
template <class Work> void in_standard_mode(const Work& work) {
  const auto task = [&](i64, int) { work(); };
  run_tasks(1, 1, run_task<decltype(task)>, &task);
}

// Calls range(begin, end, worker) on parts that cover 0 .. n - 1.
template <class Range> void parallel_shares(const Workers& workers, i64 n, const Range& range) {
  const i64 tasks = workers.tasks(n);
  parallel_for(workers, tasks, [&](i64 k, int worker) {
    range(share(n, k, tasks), share(n, k + 1, tasks), worker);
  });
}

// As parallel_shares, but `range` gets the worker's scratch in place of its number.
template <class Range> void parallel_ranges(const Workers& workers, i64 n, const Range& range) {
  parallel_shares(workers, n,
                  [&](i64 begin, i64 end, int worker) { range(begin, end, workers[worker]); });
}

// Calls block(first, count, scratch) on blocks of at most kTile that cover 0 .. n - 1.
template <class Block> void parallel_blocks(const Workers& workers, i64 n, const Block& block) {
  parallel_ranges(workers, n, [&](i64 begin, i64 end, Scratch& s) {
    for (i64 at = begin; at < end; at += tuning.block) {
      block(at, min(tuning.block, end - at), s);
      checkpoint(tuning.block);
    }
  });
}

}  // namespace fx
