// The ops that kernels are built for: X(name, op, the set of types that it gets). The sets
// are in simd/type_sets.h. They are spread over lists of about equal cost, which build in
// parallel.
#pragma once
#include "exact.h"
#include "moments.h"
#include "pairs.h"
#include "times.h"

#define FX_OPS_0(X)                             \
  X("sum", Sum, sums)                           \
  X("mean", Mean, means)                        \
  X("roundedmean", RoundedMean, integers)       \
  X("prod", Prod, numbers)                      \
  X("nansum", Nan<Sum>::Form, inexact_or_times) \
  X("nanmean", Nan<Mean>::Form, inexact)
#define FX_OPS_1(X)                                 \
  X("var", Var, variances)                          \
  X("nanvar", Nan<Var>::Form, inexact)              \
  X("nanprod", Nan<Prod>::Form, inexact)            \
  X("nancount", Nan<Count>::Form, inexact_or_times) \
  X("logsumexp", LogSumExp, doubles)                \
  X("softmax", SoftmaxScale, doubles)               \
  X("peaksum", PeakSum, pairs)
#define FX_OPS_2(X)                             \
  X("min", Min, ordered)                        \
  X("max", Max, ordered)                        \
  X("nanmin", Nan<Min>::Form, ordered_or_times) \
  X("nanmax", Nan<Max>::Form, ordered_or_times) \
  X("any", Any, booleans)                       \
  X("all", All, booleans)                       \
  X("and", And, words)                          \
  X("or", Or, words)                            \
  X("xor", Xor, words)
#define FX_OPS_3(X)                                  \
  X("argmin", ArgMin, searched)                      \
  X("argmax", ArgMax, searched)                      \
  X("nanargmin", Nan<ArgMin>::Form, floats_or_times) \
  X("nanargmax", Nan<ArgMax>::Form, floats_or_times) \
  X("first", First, numbers)                         \
  X("last", Last, numbers)                           \
  X("nanfirst", Nan<First>::Form, wide_or_times)     \
  X("nanlast", Nan<Last>::Form, wide_or_times)
#define FX_OPS_4(X)                                    \
  X("weightedmean", WeightedMean, pairs)               \
  X("nanweightedmean", Nan<WeightedMean>::Form, pairs) \
  X("weightedvar", WeightedVar, pairs)                 \
  X("nanweightedvar", Nan<WeightedVar>::Form, pairs)   \
  X("varabout", VarAbout, pairs)                       \
  X("nanvarabout", Nan<VarAbout>::Form, pairs)         \
  X("timesum", TimeSum, times)                         \
  X("timemean", TimeMean, times)                       \
  X("nanroundedmean", Nan<RoundedMean>::Form, times)   \
  X("timemax", TimeMax, times)                         \
  X("timeargmax", TimeArgMax, times)
#define FX_OPS_5(X)                                                                \
  X("estimatedsum", Exactly<Estimate>::Sum, inexact)                               \
  X("nanestimatedsum", Nan<Exactly<Estimate>::Sum>::Form, wide_inexact)            \
  X("estimatedmean", Exactly<Estimate>::Mean, inexact)                             \
  X("nanestimatedmean", Nan<Exactly<Estimate>::Mean>::Form, wide_inexact)          \
  X("estimatedweightedmean", Exactly<Estimate>::WeightedMean, pairs)               \
  X("nanestimatedweightedmean", Nan<Exactly<Estimate>::WeightedMean>::Form, pairs) \
  X("estimatedsplitsum", Exactly<Estimate>::SplitSum, pairs)                       \
  X("estimatedsplitmean", Exactly<Estimate>::SplitMean, pairs)
#define FX_OPS_6(X)                                                              \
  X("fixedsum", Exactly<FixedPoint>::Sum, inexact)                               \
  X("nanfixedsum", Nan<Exactly<FixedPoint>::Sum>::Form, wide_inexact)            \
  X("fixedmean", Exactly<FixedPoint>::Mean, inexact)                             \
  X("nanfixedmean", Nan<Exactly<FixedPoint>::Mean>::Form, wide_inexact)          \
  X("fixedweightedmean", Exactly<FixedPoint>::WeightedMean, pairs)               \
  X("nanfixedweightedmean", Nan<Exactly<FixedPoint>::WeightedMean>::Form, pairs) \
  X("fixedsplitsum", Exactly<FixedPoint>::SplitSum, pairs)                       \
  X("fixedsplitmean", Exactly<FixedPoint>::SplitMean, pairs)
#define FX_OPS_7(X)                          \
  X("powers", Powers, wide_reals)            \
  X("nanpowers", Nan<Powers>::Form, doubles) \
  X("comoments", Related<0>::Plain, pairs)   \
  X("nancomoments", Related<0>::Nan, pairs)
#define FX_OPS_8(X)                          \
  X("comoments1", Related<1>::Plain, pairs)  \
  X("nancomoments1", Related<1>::Nan, pairs) \
  X("comoments2", Related<2>::Plain, pairs)  \
  X("nancomoments2", Related<2>::Nan, pairs) \
  X("comoments3", Related<3>::Plain, pairs)
