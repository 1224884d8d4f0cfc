#include "tables.h"

#define FX_QUOTE(word) #word
#define FX_NAME(word) FX_QUOTE(word)

namespace fx {
inline namespace FX_ISA {

// Constant data: importing the module runs no instruction that the processor may lack.
extern const Microkernels table = {
    FX_NAME(FX_ISA),
    move_microkernels,
    index_microkernels,
    value_microkernels,
    product_microkernels,
    key_microkernels,
    order_microkernels,
    scan_microkernels,
    {reducer_list<0>, reducer_list<1>, reducer_list<2>, reducer_list<3>, reducer_list<4>,
     reducer_list<5>, reducer_list<6>, reducer_list<7>, reducer_list<8>, small_sums}};

}  // namespace FX_ISA
}  // namespace fx
