// Scatter of scalars and narrow rows, into tables of states.
#pragma once
#include "labels.h"
#include "sink.h"

namespace fx {

void accumulate(const IndexLayout&, const Labels&, const Source&, const Sink&, const ScratchPool&);

}  // namespace fx
