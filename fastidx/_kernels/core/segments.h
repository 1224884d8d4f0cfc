// The engine behind reductions over axes, segments and sorted groups: each result reduces one
// stretch of a list of entries.
#pragma once
#include <deque>

#include "sink.h"
#include "source.h"

namespace fx {

// The same groups in each of several batches. Groups::unique may be null, for slots 0, 1, ...
struct Segments {
  Groups groups;
  i64 batches;
  i64 entries, slots;  // per batch
  i64 axis_length;     // arg positions are taken modulo this
};

// The bytes of traffic that reduce_all will cause, for choosing how many workers.
i64 cost_of(const Segments&, const Source&);

// With `prefill`, slots outside the groups get the sink's fill.
void reduce_all(const Segments&, const Source&, const Sink&, const Workers&, bool prefill = false);

// The arguments of reduce_all, kept for a JointPass.
struct SegmentJob {
  Segments segments;
  Source source;
  Sink sink;
  bool prefill;
  i64 offsets[2];
};
void reduce_jointly(const std::deque<SegmentJob>&);

}  // namespace fx
