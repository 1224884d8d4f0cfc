// The parts of this instruction set's table of leaves, each defined beside its loops.
#pragma once
#include "../leaves.h"

namespace fx {
inline namespace FX_ISA {

extern const MoveLeaves move_leaves;
extern const IndexLeaves index_leaves;
extern const ValueLeaves value_leaves;
extern const ProductLeaves product_leaves;

template <int Part> ReducerList reducer_list();
template <> ReducerList reducer_list<0>();
template <> ReducerList reducer_list<1>();
template <> ReducerList reducer_list<2>();
template <> ReducerList reducer_list<3>();

}  // namespace FX_ISA
}  // namespace fx
