// The index is first counted as it is, whatever its bounds. What is left is a scatter with an entry
// for each value that occurs, weighted by its count.
#include "tally.h"

#include <cstring>

#include "../runtime.h"
#include "operand.h"
#include "threads.h"

namespace fx {
namespace {

// Adds how often each value occurs among the entries begin .. end - 1 to `totals`.
void count_values(i64* totals, u32* counts, const Operand& index, i64 begin, i64 end, Scratch& s) {
  const i64 size = index.type().size, values = i64(1) << 8 * size;
  const i64 tables = size == 1 ? kByteTallies : 1, length = size == 1 ? kByteTallyLength : values;
  for (i64 at = begin; at < end;) {
    std::fill_n(counts, tables * length, 0);
    for (const i64 stop = at + min(end - at, UINT32_MAX); at < stop;) {
      const i64 n = min(kTile, stop - at);
      microkernels->index.tally(counts, index.read({at, n}, kOneColumn, index.kind(), s.values, s),
                                n, size);
      checkpoint(n);
      at += n;
    }
    for (i64 k = 0; k < tables; ++k) {
      for (i64 value = 0; value < values; ++value) totals[value] += counts[k * length + value];
    }
  }
}

Array line_of(void* data, Kind kind, i64 n) {
  Array line;
  line.given = true, line.data = static_cast<char*>(data), line.type = native(kind);
  line.ndim = 1, line.shape[0] = n, line.strides[0] = size_of(kind);
  return line;
}

bool is_constant(const Data& data) {
  const Array& a = data.array;
  for (int d = 0; d < a.ndim; ++d) {
    if (a.stride(d, a.ndim) != 0) return false;
  }
  return !data.rows.given;
}

// Apart from its caller, so that its large descriptions take no stack in other scatters.
__attribute__((noinline)) void tally(const Array& out, const Indexing& ix, const Input& in,
                                     const Reduction& what, OutMode mode) {
  const Array& index = *ix.index;
  const i64 entries = index.size(), size = index.type.size, values = i64(1) << 8 * size;
  Matrix matrix(index);
  matrix.entries.push_range(0, index.ndim);
  matrix.entries.sort([&](int d) { return std::abs(index.strides[d]); });
  const Operand flat(index, matrix);

  const int workers = int(min(workers_for(mul_sat(entries, 4)), entries / values));
  const i64 room = max(values, kByteTallies * kByteTallyLength);
  const Buffer<i64> totals(workers * values);
  const Buffer<u32> counts(workers * room);
  std::fill_n(totals.get(), workers * values, 0);
  {
    const ScratchPool pool(workers);
    const i64 tasks =
        clamp(entries / values / kEntriesPerTally, workers, Workers(pool).tasks(entries));
    parallel_for(pool, tasks, [&](i64 task, int worker) {
      count_values(totals.get() + worker * values, counts.get() + worker * room, flat,
                   share(entries, task, tasks), share(entries, task + 1, tasks), pool[worker]);
    });
  }
  char* const occurring = reinterpret_cast<char*>(counts.get());
  i64 n = 0;
  for (i64 value = 0; value < values; ++value) {
    i64 total = 0;
    for (int worker = 0; worker < workers; ++worker) total += totals[worker * values + value];
    std::memcpy(occurring + n * size, &value, size);
    totals[n] = total, n += total > 0;
  }

  struct Rest {
    Array index;
    Indexing ix;
    Input in;
  };
  const auto rest = std::make_unique<Rest>(Rest{line_of(occurring, index.type.kind, n), ix, in});
  rest->ix.index = &rest->index, rest->ix.shape = rest->index, rest->ix.entry_dims = 1;
  rest->in.values.array.ndim = 0, rest->in.weights.array = line_of(totals.get(), Kind::int64, n);
  scatter(out, rest->ix, rest->in, what, mode);
}

}  // namespace

bool scatter_by_tally(const Array& out, const Indexing& ix, const Input& in, const Reduction& what,
                      OutMode mode) {
  if (!ix.index || ix.terms != 1 || ix.index->type.size > 2 || ix.plan.offsets || ix.along ||
      ix.axes != out.ndim || ix.index->size() != ix.shape.size() ||
      ix.shape.size() < tuning.tally_entries << 8 * (ix.index->type.size - 1) ||
      ix.shape.size() < i64(1) << 8 * ix.index->type.size || in.weights.array.given ||
      in.mask.given || !is_constant(in.values) || what.op != find_op("sum") ||
      (what.cast_to != Kind::raw && what.cast_to != in.values.array.type.kind))
    return false;
  tally(out, ix, in, what, mode);
  return true;
}

}  // namespace fx
