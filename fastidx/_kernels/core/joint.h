// Several ops over the same values, in one pass. Each is set up as if it were alone, and so keeps
// its bits. Their tasks are then cut small and take turns, so that only the first reads memory.
#pragma once
#include <deque>

#include "accumulate.h"
#include "segments.h"

namespace fx {

// A kernel whose Reduction names one may leave its work to it. The arrays must outlive `run`.
class JointPass {
 public:
  void add(const Segments& segments, const Source& source, const Sink& sink, bool prefill) {
    SegmentJob& job = segment_jobs_.emplace_back(SegmentJob{segments, source, sink, prefill, {}});
    if (segments.groups.count != 1) return;
    std::copy_n(segments.groups.offsets, 2, job.offsets);  // the caller's may be on its stack
    job.segments.groups.offsets = job.offsets;
  }
  void add(const Batches& batches, const Labels& labels, const Source& source, const Sink& sink) {
    table_jobs_.push_back({batches, labels, source, sink});
  }
  // Groups that all the ops share, so that their labels are sorted once.
  std::optional<SortedLabels> sorted, runs;

  void run() const {
    reduce_jointly(segment_jobs_);
    accumulate_jointly(table_jobs_);
  }

 private:
  std::deque<SegmentJob> segment_jobs_;
  std::deque<TableJob> table_jobs_;
};

}  // namespace fx
