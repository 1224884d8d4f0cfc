// The chosen instruction set's microkernels, and which of its reducers serves a call.
#pragma once
#include "../microkernels.h"

namespace fx {

extern const Microkernels* microkernels;

// `domain` is what the op computes in: any integer kind, float64 or complex128. The reducer reads
// `element` directly if it can. `wide` asks for one that takes masks and weighted values.
const Reducer& find_reducer(int op, Kind domain, Kind element, bool wide);

}  // namespace fx
