#include "dispatch.h"

#include <cstring>
#include <stdexcept>
#include <vector>

#include "../runtime.h"
#include "tuning.h"
#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace fx {

namespace baseline {
extern const Microkernels table;
}
namespace avx2 {
extern const Microkernels table;
}
namespace avx512 {
extern const Microkernels table;
}

const Microkernels* microkernels = nullptr;

namespace {

#ifdef __x86_64__
[[maybe_unused]] bool has_avx2() {
  unsigned a, b, c, d;
  return __get_cpuid(1, &a, &b, &c, &d) && (c & bit_F16C) && (c & bit_FMA) &&
         __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2");
}

[[maybe_unused]] bool has_avx512() {
#ifdef FX_EMULATE_AVX512
  return has_avx2();
#else
  return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
         __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
#endif
}
#endif

// The instruction sets of this build, from the lowest up. Each needs all that the one before does.
const struct {
  const Microkernels& table;
  bool (*is_supported)();
} kBuilt[] = {
#ifdef FX_HAS_BASELINE
    {baseline::table, [] { return true; }},
#endif
#ifdef FX_HAS_AVX2
    {avx2::table, has_avx2},
#endif
#ifdef FX_HAS_AVX512
    {avx512::table, has_avx512},
#endif
};

int level = 0;

struct OpReducers {
  const char* name;
  // By numeric kind, element type and whether it must be wide.
  const Reducer* best[3][kKinds + 1][2];
};
std::vector<OpReducers> ops;  // in the same order for every level

int numeric_kind(Kind kind) { return has_two_parts(kind) ? 2 : kind <= Kind::uint64 ? 0 : 1; }

// How well a reducer suits the element type; 0 if it cannot take it.
int fitness(const Reducer& r, Kind element) {
  const bool short_float = element == Kind::float16 || element == Kind::bfloat16;
  if (r.input == element) return 4;
  if (r.wide && same_bits(r.input, element)) return 3;
  if (r.input == Kind::float32 && short_float) return 2;
  if (r.input == Kind::uint8 && element == Kind::boolean) return 2;
  return r.wide && size_of(r.input) >= 8;
}

// Notes the reducer for each kind of call that it suits better than the op's earlier ones.
void offer(OpReducers& op, const Reducer& r) {
  for (int k = 0; k <= kKinds; ++k) {
    for (int wide = 0; wide <= int(r.wide); ++wide) {
      const Reducer*& best = op.best[numeric_kind(r.accumulator)][k][wide];
      if (fitness(r, Kind(k)) > (best ? fitness(*best, Kind(k)) : 0)) best = &r;
    }
  }
}

}  // namespace

int isa_count() {
  int count = 0;
  for (const auto& built : kBuilt) count += built.is_supported();
  return count;
}

const char* isa_name(int at) { return kBuilt[at].table.isa; }
int current_isa() { return level; }

void select_isa(int chosen) {
  level = chosen;
  microkernels = &kBuilt[level].table;
  ops.clear();
  for (const auto list : microkernels->reducers) {
    const auto [items, count] = list();
    for (int i = 0; i < count; ++i) {
      if (i == 0 || std::strcmp(items[i].name, items[i - 1].name) != 0)
        ops.push_back({items[i].name, {}});
      offer(ops.back(), items[i]);
    }
  }
}

int find_op(const char* name) {
  for (int op = 0; op < int(ops.size()); ++op) {
    if (std::strcmp(ops[op].name, name) == 0) return op;
  }
  return -1;
}

const Reducer& find_reducer(int op, Kind domain, Kind element, bool wide) {
  const Reducer* best = ops.at(op).best[numeric_kind(domain)][int(element)][wide];
  if (!best) throw std::logic_error("fastidx has no kernel for this op and type");
  return *best;
}

i64* find_threshold(const char* wanted) {
#define FX_MATCH(name, value) \
  if (std::strcmp(wanted, #name) == 0) return &tuning.name;
  FX_TUNING(FX_MATCH)
  return nullptr;
}

}  // namespace fx
