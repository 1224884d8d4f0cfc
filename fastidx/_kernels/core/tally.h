// Sums of one value by a narrow index, such as the histogram of an image.
#pragma once
#include "../kernels.h"

namespace fx {

// Does such a scatter and returns true; or returns false, if it is of another kind.
bool scatter_by_tally(const Array& out, const Indexing&, const Input&, const Reduction&, OutMode);

}  // namespace fx
