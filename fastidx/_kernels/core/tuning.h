// Every threshold that picks a strategy, with the reason for its value. Tests lower them so that
// small inputs reach every path. None may make the order of a float sum depend on the thread count.
#pragma once
#include "../types.h"

namespace fx {

// X(name, value)
#define FX_TUNING(X)                                                                             \
  /* Bytes of work per thread: about 10 us, several times the cost of waking one. */             \
  X(bytes_per_thread, 192 << 10)                                                                 \
  /* Values and rows that are summed in order before pairwise merging takes over. 2048 / 16 */   \
  /* lanes and 64 both stay within the 256 roundings that the error bound allows. */             \
  X(run_chunk, 2048)                                                                             \
  X(row_chunk, 64)                                                                               \
  /* Up to this many rolling windows, a few lines are taken one by one, with less set-up. */     \
  X(short_lines, 64 << 10)                                                                       \
  /* Entries decoded at a time: index, slots and values then share the L1 cache. */              \
  X(block, 1024)                                                                                 \
  /* Entries that a partition sorts at a time, within the L2 cache. */                           \
  X(tile, 32 << 10)                                                                              \
  /* States that count as being in the L2 cache; larger tables are prefetched. */                \
  X(cached_bytes, 256 << 10)                                                                     \
  /* The largest table of states per thread: beyond the L3 cache, partitioning first wins. */    \
  X(private_bytes, 16 << 20)                                                                     \
  /* A table is worth clearing and scanning up to this many slots per update; then a hash is. */ \
  X(sparse_ratio, 8)                                                                             \
  /* The fewest entries for which it pays to test whether labels are already sorted. */          \
  X(sorted_entries, 16 << 10)                                                                    \
  /* The most states for which a plan's narrow rows are read in order, into a table. */          \
  X(plan_states, 128 << 10)                                                                      \
  /* A bound on the scratch that any kernel takes on one thread, whatever its input. */          \
  X(kernel_scratch, 24 << 20)                                                                    \
  /* Bytes of states in one slab of windows over several axes. */                                \
  X(slab_bytes, 4 << 20)                                                                         \
  /* Elements of a matrix in a tile: enough for BLAS to reach full speed, and still in cache. */ \
  X(matrix_tile, 1 << 20)                                                                        \
  /* With fewer multiplications for each matrix, a call of BLAS costs more than it saves. */     \
  X(blas_work, 1 << 18)                                                                          \
  /* Up to this inner size and these bytes of the second factor, thin_matmul, which works on */  \
  /* the rows of views in place, beats BLAS with its copies. */                                  \
  X(thin_inner, 256)                                                                             \
  X(thin_bytes, 256 << 10)                                                                       \
  /* Up to this inner size, a product is bound by writing its result. */                         \
  X(tiny_inner, 4)

struct Tuning {
#define FX_FIELD(name, value) i64 name = value;
  FX_TUNING(FX_FIELD)
#undef FX_FIELD
};
inline Tuning tuning;

// Elements in a staging buffer.
constexpr i64 kTile = 8192;
// A lane of rolling windows spans this many window sizes, to repay its overlap with the next.
constexpr i64 kSpanSizes = 4;
// The span of a short line's lanes: with the first, a tile and its results fit the L1 cache, and
// with the second, a tile fits a staging buffer.
constexpr i64 kShortSpan = 128, kLongestShortSpan = 1000;
// Short lines are taken one by one if each has this many windows for every other line. Each has a
// set-up of its own, and many lines fill the lanes of a tile by themselves.
constexpr i64 kWindowsPerLine = 6;
// Stored states that are unpacked at a time: two such blocks about fill the L1 cache.
constexpr i64 kStoredBlock = 256;
// Chunks of single values that go to a leaf at once, to share the cost of the call.
constexpr i64 kChunksAtOnce = 128;
// Narrow rows of a long segment are taken as one of at least this width, which fills whole vectors.
constexpr i64 kGroupedRow = 64;
// Values that a softmax scales at a time: they, their scales and results share the L1 cache.
constexpr i64 kSoftmaxBlock = 1024;
// Rows up to this width are cheap enough to copy into a partition's records.
constexpr i64 kNarrowRow = 8;
// Up to this width, adding each row to a table in cache beats sorting the rows first.
constexpr i64 kTableRow = 32;
// More buckets than this thrash the write buffers and the TLB while a tile is sorted.
constexpr i64 kMaxBuckets = 256;
// A reduction of fewer elements is over before another Python thread could make use of the GIL.
constexpr u64 kKeepsGil = 2048;
// Tasks per thread, so that one slow core does not hold up the rest.
constexpr i64 kTasksPerThread = 16;

}  // namespace fx
