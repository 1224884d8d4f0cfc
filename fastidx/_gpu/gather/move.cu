// Copies through an index, which serve gather, set and conversions.
#include "../index.cuh"
#include "../source.cuh"

namespace fx {

// The second index of a copy that has one on each side.
struct Destinations {
  const i64* slots;  // at the places that the operand `cell` gives
  Axes axes;
};

// out[element] = values[element + slots(index[element])], where the mask allows it. Where there is
// no slot, `out` gets 0 if `zeros`, or else keeps its bits. A copy that converts nothing sees its
// arrays as words of up to 16 bytes. With `Sparse` there may be a view, a mask or destinations.
template <class From, class To, class I, bool Sparse>
FX_KERNEL move(FX_FIXED Axes elements, FX_FIXED Index index, FX_FIXED Axes slots,
               FX_FIXED Source source, FX_FIXED Destinations destinations, FX_FIXED Target out,
               i64 zeros) {
  FX_EACH_BATCH(start, elements) {
    Entries<I> e(elements, index, start);
    if constexpr (!same<I, void>) e.enter(slots);
    Pack<From, 1> values[kBatch];
    const char* places[kBatch];
    i64 offsets[kBatch];
    u32 kept[kBatch];
    FX_UNROLL for (int u = 0; u < kBatch; ++u) {
      const Offsets& at = e.at[u];
      kept[u] = e.slot[u] >= 0, offsets[u] = at[Operand::out];
      if (Sparse && !kept[u]) continue;
      places[u] = source.values.find<Sparse>(at[Operand::values], at[Operand::value_rows], kept[u]);
      if (Sparse && source.mask && !source.mask[at[Operand::mask]]) kept[u] = 0;
      if (Sparse && destinations.slots) {
        offsets[u] += destinations.axes.locate(destinations.slots[at[Operand::cell]])[Operand::out];
      }
    }
    FX_UNROLL for (int u = 0; u < kBatch; ++u) {
      if (kept[u]) values[u].load(places[u], 0, 1);
    }
    FX_UNROLL for (int u = 0; u < kBatch; ++u) {
      if (kept[u]) out.store_from<To>(offsets[u], values[u], source.values.type);
      else if (zeros && e.count[u]) out.store_bytes<To>(offsets[u], 0, 0);
    }
  }
}

}  // namespace fx
