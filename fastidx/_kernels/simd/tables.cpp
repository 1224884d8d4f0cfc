#include "tables.h"

#define FX_QUOTE(word) #word
#define FX_NAME(word) FX_QUOTE(word)

namespace fx {
inline namespace FX_ISA {

// Constant data: importing the module runs no instruction that the processor may lack.
extern const Leaves table = {
    FX_NAME(FX_ISA), move_leaves,
    index_leaves,    value_leaves,
    product_leaves,  {reducer_list<0>, reducer_list<1>, reducer_list<2>, reducer_list<3>}};

}  // namespace FX_ISA
}  // namespace fx
