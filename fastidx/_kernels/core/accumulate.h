// Scatter of scalars and narrow rows, into tables of states.
#pragma once
#include <deque>

#include "labels.h"
#include "sink.h"

namespace fx {

struct Batches {
  i64 count;
  i64 entries, slots;  // of each
};

void accumulate(const Batches&, const Labels&, const Source&, const Sink&, const ScratchPool&);

// The same arguments, kept for a JointPass.
struct TableJob {
  Batches batches;
  Labels labels;
  Source source;
  Sink sink;
};
void accumulate_jointly(const std::deque<TableJob>&);

}  // namespace fx
