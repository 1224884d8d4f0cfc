// The index is first counted. What is left is a scatter with an entry for each value that occurs,
// weighted by its count.
#include "tally.h"

#include <cstring>

#include "../runtime.h"
#include "labels.h"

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

// The scatter that is left, with an entry for each of `picks`. It is apart from its callers, so
// that its large descriptions take no stack in other scatters.
__attribute__((noinline)) void scatter_counts(const Array& out, const Indexing& ix, const Input& in,
                                              const Reduction& what, OutMode mode,
                                              const Array& picks, i64* counts) {
  struct Rest {
    Indexing ix;
    Input in;
    Reduction what;
  };
  const auto rest = std::make_unique<Rest>(Rest{ix, in, what});
  rest->ix.index = &picks, rest->ix.shape = picks, rest->ix.entry_dims = rest->ix.terms = 1;
  rest->in.values.array.ndim = 0,
  rest->in.weights.array = line_of(counts, Kind::int64, picks.size());
  rest->what.joint = nullptr;
  scatter(out, rest->ix, rest->in, rest->what, mode);
}

// Counts the slots themselves, in a table for each thread.
__attribute__((noinline)) void tally_slots(const Array& out, const Indexing& ix, const Input& in,
                                           const Reduction& what, OutMode mode) {
  const IndexLayout layout(out, ix, Data(), false);
  const Labels labels(out, ix, layout);
  const i64 slots = layout.slots, row = round_up(slots + 1, 8);
  const ScratchPool pool(
      int(min(workers_for(mul_sat(layout.entries, 16)), layout.entries / slots)));
  const Buffer<i64> counts(pool.size() * row), occurring(slots);
  std::fill_n(counts.get(), pool.size() * row, 0);
  parallel_shares(pool, layout.entries, [&](i64 begin, i64 end, int worker) {
    labels.blocks(begin, end, tuning.block, pool[worker], [&](i64, Labels::Slots block) {
      microkernels->index.count(counts.get() + worker * row, block.slots.list, block.slots.count,
                                slots);
    });
  });
  i64 n = 0;
  for (i64 slot = 0; slot < slots; ++slot) {
    i64 total = 0;
    for (int worker = 0; worker < pool.size(); ++worker) total += counts[worker * row + slot];
    occurring[n] = slot, counts[n] = total, n += total > 0;
  }
  scatter_counts(out, ix, in, what, mode, line_of(occurring.get(), Kind::int64, n), counts.get());
}

// Counts the values of a narrow index as they are, whatever its bounds or bins.
__attribute__((noinline)) void tally_values(const Array& out, const Indexing& ix, const Input& in,
                                            const Reduction& what, OutMode mode) {
  const Array& index = *ix.index;
  const i64 entries = index.size(), size = index.type.size, values = i64(1) << 8 * size;
  Matrix matrix(index);
  matrix.entries.push_range(0, index.ndim);
  matrix.entries.sort([&](int d) { return std::abs(index.strides[d]); });
  const Operand flat(index, matrix);

  const int workers = int(min(workers_for(mul_sat(entries, 8)), entries / values));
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
  Array picks = line_of(occurring, index.type.kind, n);
  picks.bins = index.bins;
  scatter_counts(out, ix, in, what, mode, picks, totals.get());
}

}  // namespace

bool scatter_by_tally(const Array& out, const Indexing& ix, const Input& in, const Reduction& what,
                      OutMode mode) {
  if (!ix.index || ix.plan.offsets || ix.along || ix.axes != out.ndim || in.weights.array.given ||
      in.mask.given || !is_constant(in.values) ||
      (what.cast_to != Kind::raw && what.cast_to != in.values.array.type.kind))
    return false;
  const Array& index = *ix.index;
  const i64 entries = ix.shape.size(), size = index.type.size;
  const bool narrow = ix.terms == 1 && size <= 2 && index.size() == entries &&
                      entries >= max(tuning.tally_entries, 256) << 8 * (size - 1);
  const bool binned =
      ix.index[ix.terms - 1].bins && out.size() > 0 &&
      entries >= max(tuning.tally_entries, mul_sat(out.size(), kEntriesPerSlotTally));
  if (!(narrow || binned) || what.op != find_op("sum")) return false;
  (narrow ? tally_values : tally_slots)(out, ix, in, what, mode);
  return true;
}

}  // namespace fx
