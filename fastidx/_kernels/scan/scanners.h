// Finding the loops that scan an op, or reduce it over ranges.
#pragma once
#include "../kernels.h"
#include "microkernels.h"

namespace fx {

// The vector loops are null for the rarer ops and types.
struct Loops : Scanner {
  LaneScanner lanes;
};

// `name` is as the lists of ops spell it.
Loops loops_for(const char* name, const Reduction&);

}  // namespace fx
