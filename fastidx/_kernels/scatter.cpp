// Deterministic scatter with a reducing op, and so also reductions by group.
#include "core/accumulate.h"
#include "core/segments.h"
#include "core/sort.h"
#include "core/tally.h"

namespace fx {
namespace {

__attribute__((noinline)) void scatter_values(const Array& out, const Indexing& ix, const Input& in,
                                              const Reduction& what, OutMode mode) {
  const Reducer& reducer = reducer_for(in, what);
  const IndexLayout layout(out, ix, in.values, false, &in.weights);
  const Source source(in, layout.work, reducer, what);
  const Presence presence(out, in, reducer, what, [&](auto& flags, auto& mask, auto& count) {
    scatter(flags, ix, mask, count, OutMode::overwritten);
  });
  const Sink sink(out, layout.table, reducer, what, mode, presence.flags());
  const i64 width = source.width(), entries = layout.batches * layout.entries,
            slots = layout.batches * layout.slots;
  const i64 written = mode == OutMode::overwritten ? mul_sat(out.size(), out.type.size) : 0;
  const ScratchPool pool(workers_for(mul_sat(entries, 16 + width * source.item()) + written));
  if (entries == 0 || out.size() == 0) {
    Labels::validate(out, ix, pool);
    return out.size() ? sink.prefill(0, slots, pool) : void();
  }
  const auto by_segments = [&](const Groups& groups, bool shared) {
    const Segments segments =
        shared ? Segments{groups, layout.batches, layout.entries, layout.slots, layout.entries}
               : Segments{groups, 1, entries, slots, layout.entries};
    reduce_all(segments, source, sink, pool, groups.count < segments.slots);
  };
  // Only the engine takes masks.
  const bool wide =
      !suits_table(layout.entries, layout.slots, width, reducer.state_size) || in.mask.given;
  if (ix.plan.offsets && (wide || !ix.index)) return by_segments(ix.plan, true);

  // The engine leaves out what a view has dropped by itself, so a shared index stays shared.
  const Labels sortable(out, ix, layout);
  const Part part =
      layout.shared ? Part{0, layout.entries, 0, layout.slots} : Part{0, entries, 0, slots};
  if (wide) return by_segments(group_by_slot(sortable, part, pool).groups, layout.shared);
  // Updates of one slot in a row would wait for each other in a table.
  if (SortedLabels sorted; layout.shared && looks_like_runs(sortable, part, pool) &&
                           group_ascending(sortable, part, pool, sorted)) {
    return by_segments(sorted.groups, true);
  }
  if (layout.batches > 1) Labels::validate(out, ix, pool);
  if (source.drops()) accumulate(layout, Labels(out, ix, layout, &source), source, sink, pool);
  else accumulate(layout, sortable, source, sink, pool);
}

}  // namespace

void scatter(const Array& out, const Indexing& ix, const Input& in, const Reduction& what,
             OutMode mode) {
  if (!scatter_by_tally(out, ix, in, what, mode)) scatter_values(out, ix, in, what, mode);
}

}  // namespace fx
