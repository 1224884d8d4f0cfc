// Settings of the whole library, for the Cython boundary.
#pragma once
#include "types.h"

namespace fx {

// More than any machine has cores.
constexpr int kMaxThreads = 1024;
// As a quota: take OpenMP's thread count as it is, because the user has set it.
constexpr int kUnlimited = -1;

bool has_openmp();
// `cpu_quota` is a container's, or 0. `interrupted` is polled by every thread, without the GIL.
void start_threads(int cpu_quota, bool after_fork, bool (*interrupted)());
// To be called whenever a tensor's memory is borrowed. The steps that follow then share PyTorch's
// threads.
void note_tensor();
int get_threads();
void set_threads(int threads);
// Overrides the count for calls from this thread (0: no override), and returns the last override.
int swap_local_threads(int threads);

// Starts or ends a trace, for benchmarks. Returns the seconds that this thread's calls spent in
// parallel steps during the last one.
double trace_threads(bool on);

// The instruction sets that are built in and that this processor has, from the lowest up.
// No kernel may run before one is selected.
int isa_count();
const char* isa_name(int level);
int current_isa();
void select_isa(int level);

// The number by which kernels know an op, or -1.
int find_op(const char* name);
// A threshold of core/tuning.h, or null.
i64* find_threshold(const char* name);

}  // namespace fx
