// Several narrow keys as the digits of one number, which sorts as their tuple does.
#pragma once
#include <vector>

#include "../core/operand.h"

namespace fx {

// Integers from `low` to `low + count - 1`. One below `low` is a missing key.
struct Digit {
  Array values;
  i64 low, count;
};

// Writes each entry's number, or kNoKey if any of its keys is missing. `to` may be the values of a
// digit. The product of the counts must fit.
void pack_digits(i64* to, i64 n, const std::vector<Digit>&);

}  // namespace fx
