#include "scanners.h"

#include <cstring>
#include <stdexcept>

#include "../core/stored.h"
#include "../simd/scan.h"

namespace fx {
namespace {

struct ScalarLoops {
  template <template <class> class Op, class A>
  static void describe(Scanner& loops, const char* name) {
    using Own = Scans<Op, A, 1>;
    loops.name = name, loops.accumulator = kind_of<A>, loops.result = kind_of<typename Own::Result>;
    loops.state_size = sizeof(Op<A>), loops.adds = Own::adds, loops.paired = Op<A>::paired;
    loops.seeks = Op<A>::positional && Op<A>::integral;
    if constexpr (can_scan<Op<A>, A>)
      loops.clear = Own::clear, loops.merge = Own::merge, loops.scan_entries = Own::scan_entries;
    if constexpr (!Op<A>::decays) loops.reduce_ranges = Own::template reduce_ranges<1>;
  }
};

}  // namespace

Loops loops_for(const char* name, const Reduction& what) {
  static const ScannerList<ScalarLoops, Scanner> list;
  const Kind kind = what.op < 0 ? what.domain : wide_reducer(what).accumulator;
  for (int k = 0; k < list.count; ++k) {
    if (list.items[k].accumulator == kind && std::strcmp(list.items[k].name, name) == 0)
      return {list.items[k], microkernels->scan.scanners()[k]};
  }
  throw std::logic_error("fastidx has no kernel for this op and type");
}

}  // namespace fx
