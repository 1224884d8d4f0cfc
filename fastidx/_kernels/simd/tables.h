// The parts of this instruction set's table of microkernels, each defined beside its loops.
#pragma once
#include "../microkernels.h"

namespace fx {
inline namespace FX_ISA {

void transpose(char* to, i64 to_stride, const char* from, i64 from_stride, i64 rows, i64 columns,
               i64 size);
void sum_links(const LinkTables&, const LinkRuns&);
extern const MoveMicrokernels move_microkernels;
extern const IndexMicrokernels index_microkernels;
extern const ValueMicrokernels value_microkernels;
extern const ProductMicrokernels product_microkernels;
extern const KeyMicrokernels key_microkernels;
extern const OrderMicrokernels order_microkernels;
extern const ScanMicrokernels scan_microkernels;

template <int Part> ReducerList reducer_list();
template <> ReducerList reducer_list<0>();
template <> ReducerList reducer_list<1>();
template <> ReducerList reducer_list<2>();
template <> ReducerList reducer_list<3>();
template <> ReducerList reducer_list<4>();
template <> ReducerList reducer_list<5>();
template <> ReducerList reducer_list<6>();
template <> ReducerList reducer_list<7>();
template <> ReducerList reducer_list<8>();
ReducerList small_sums();

// For each reducer of such a list.
template <int Part> const Filters* filter_list();
template <> const Filters* filter_list<0>();
template <> const Filters* filter_list<1>();
template <> const Filters* filter_list<2>();
template <> const Filters* filter_list<3>();
template <> const Filters* filter_list<4>();
template <> const Filters* filter_list<5>();
template <> const Filters* filter_list<6>();
template <> const Filters* filter_list<7>();
template <> const Filters* filter_list<8>();

}  // namespace FX_ISA
}  // namespace fx
