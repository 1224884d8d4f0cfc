// Deterministic scatter with a reducing op, and so also reductions by group.
#include "../core/joint.h"
#include "../core/sort.h"
#include "../core/tally.h"

namespace fx {
namespace {

__attribute__((noinline)) void scatter_values(const Array& out, const Indexing& ix, const Input& in,
                                              const Reduction& what, OutMode mode) {
  const Reducer& reducer = reducer_for(in, what);
  const IndexLayout layout(out, ix, in.values, false, &in.weights);
  Source source(in, layout.work, reducer, what);
  const bool fits_table =
      suits_table(layout.entries, layout.slots, source.width(), reducer.state_size);
  if (fits_table && ix.index) source.drop_masked_rows();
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
  // Where the index differs between batches, each op may number the entries in its own way.
  JointPass* const joint =
      layout.shared && !presence.flags() && !source.drops() ? what.joint : nullptr;
  const auto by_segments = [&](const Groups& groups, bool shared) {
    const Segments segments =
        shared ? Segments{groups, layout.batches, layout.entries, layout.slots, layout.entries}
               : Segments{groups, 1, entries, slots, layout.entries};
    const bool gaps = groups.count < segments.slots;
    if (joint) joint->add(segments, source, sink, gaps);
    else reduce_all(segments, source, sink, pool, gaps);
  };
  // Only the engine takes masks.
  const bool wide = !fits_table || source.has_mask();
  if (ix.plan.offsets && (wide || !ix.index)) return by_segments(ix.plan, true);

  // The engine leaves out what a view has dropped by itself, so a shared index stays shared.
  const Labels sortable(out, ix, layout);
  const Part part =
      layout.shared ? Part{0, layout.entries, 0, layout.slots} : Part{0, entries, 0, slots};
  std::optional<SortedLabels> own;
  std::optional<SortedLabels>& sorted = !joint ? own : wide ? joint->sorted : joint->runs;
  if (wide && !sorted) sorted = group_by_slot(sortable, part, pool);
  // Updates of one slot in a row would wait for each other in a table.
  if (SortedLabels runs; !sorted && layout.shared &&
                         looks_like_runs(sortable, part, shortest_segment_run(width), pool) &&
                         group_ascending(sortable, part, pool, runs))
    sorted = std::move(runs);
  if (sorted) return by_segments(sorted->groups, layout.shared);
  if (layout.batches > 1) Labels::validate(out, ix, pool);
  const Batches batches{layout.batches, layout.entries, layout.slots};
  if (joint) joint->add(batches, sortable, source, sink);
  else if (source.drops())
    accumulate(batches, Labels(out, ix, layout, &source), source, sink, pool);
  else accumulate(batches, sortable, source, sink, pool);
}

}  // namespace

void scatter(const Array& out, const Indexing& ix, const Input& in, const Reduction& what,
             OutMode mode) {
  if (!scatter_by_tally(out, ix, in, what, mode)) scatter_values(out, ix, in, what, mode);
}

}  // namespace fx
