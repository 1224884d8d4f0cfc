// The thresholds that pick a strategy, each with the reason for its value. None may make the order
// of a float sum depend on the thread count.
//
// FX_TUNING lists those that tests lower, so that small inputs reach every path. The constants
// after it are those of core/ and of the families built on it; keys/, order/, rolling/, fold/ and
// scan/ each have a tuning.h for theirs. The numbers that shape a microkernel's loops, such as its
// lanes and unrolling, stand beside that microkernel.
#pragma once
#include "integers.h"

namespace fx {

// X(name, value)
#define FX_TUNING(X)                                                                               \
  /* Bytes of work per thread: about 20 us, to repay waking one and moving data to its cache. */   \
  X(bytes_per_thread, 512 << 10)                                                                   \
  /* Values and rows that are summed in order before pairwise merging takes over. 2048 / 16 */     \
  /* lanes and 64 both stay within the 256 roundings that the error bound allows. */               \
  X(run_chunk, 2048)                                                                               \
  X(row_chunk, 64)                                                                                 \
  /* Up to this many rolling windows, a few lines are taken one by one, with less set-up. */       \
  X(short_lines, 64 << 10)                                                                         \
  /* Windows that vectors take along a line at a time. Converted, they fit the L1 cache. */        \
  X(line_windows, 2048)                                                                            \
  /* The longest of those windows, whose states fit a microkernel's own room. */                   \
  X(line_window_size, 2048)                                                                        \
  /* Rolling goes by whole rows if they have this many lanes, which repay a step's set-up. */      \
  X(rolled_row, 128)                                                                               \
  /* The most bytes of a window of such rows: a core's share of the L3 cache. */                   \
  X(rolled_bytes, 2 << 20)                                                                         \
  /* What scans along one axis cost, in a filter's merges of wide states for each value. */        \
  X(filter_cost, 15)                                                                               \
  /* Bytes of states in a filter's tile. Smaller ones do not repay their set-up. */                \
  X(filter_tile, 40 << 10)                                                                         \
  /* Entries decoded at a time: index, slots and values then share the L1 cache. */                \
  X(block, 1024)                                                                                   \
  /* Entries that a partition sorts at a time, within the L2 cache. */                             \
  X(tile, 32 << 10)                                                                                \
  /* States that count as being in the L2 cache; larger tables are prefetched. */                  \
  X(cached_bytes, 256 << 10)                                                                       \
  /* The largest table of states per thread: beyond the L3 cache, partitioning first wins. */      \
  X(private_bytes, 16 << 20)                                                                       \
  /* A table is worth clearing and scanning up to this many slots per update; then a hash is. */   \
  X(sparse_ratio, 8)                                                                               \
  /* The fewest entries for which it pays to test whether labels are already sorted. */            \
  X(sorted_entries, 16 << 10)                                                                      \
  /* In runs of one label this long, updates of a table wait for each other. In shorter ones, */   \
  /* segments would lose more, by mispredicting the end of each. */                                \
  X(segment_run, 48)                                                                               \
  /* The fewest entries of one byte, and 256 times as many of two, that repay a tally of them. */  \
  X(tally_entries, 2048)                                                                           \
  /* A partition goes in rounds if each thread's share of the states is at most this. */           \
  X(round_bytes, 2 << 20)                                                                          \
  /* Rounds also need this many threads: fewer do not fill the memory's bandwidth. */              \
  X(round_threads, 8)                                                                              \
  /* The most states for which a plan's narrow rows are read in order, into a table. */            \
  X(plan_states, 128 << 10)                                                                        \
  /* The most entries of a gather or scatter that skips the strategies, up to kSmallEntries. */    \
  X(small_entries, 512)                                                                            \
  /* Keys that a thread looks up between two looks at the list of tasks. */                        \
  X(key_task, 8192)                                                                                \
  /* From this many distinct keys on, a column with many more to come is split by their hash. */   \
  X(split_keys, 32 << 10)                                                                          \
  /* The keys of such a part: they and their table fit the L2 cache. */                            \
  X(part_keys, 24 << 10)                                                                           \
  /* Integer keys in this range get a place each, however few occur: they fit the L2 cache. */     \
  X(direct_keys, 32 << 10)                                                                         \
  /* Bits kept of a string's fingerprint if the seed is even. Tests lower it, for collisions. */   \
  X(fingerprint_bits, 64)                                                                          \
  /* The least bytes of a task that several ops share. It and their states fit the L2 cache. */    \
  X(joint_bytes, 256 << 10)                                                                        \
  /* Fewer values than this stay in the cache, so several ops gain nothing by sharing a pass. */   \
  X(joint_values, 1 << 19)                                                                         \
  /* The largest table of states with which an op takes turns with others. */                      \
  X(joint_table, 256 << 10)                                                                        \
  /* The longest slices that are sorted side by side by a network, whose rows fit the L1 cache. */ \
  /* It is halved for keys of 8 bytes, and for one quantile of 4 or 8, which is soon selected. */  \
  X(network_rows, 448)                                                                             \
  /* From this length on, a slice is not copied: a sample brackets the wanted values. */           \
  X(bracketed_length, 128 << 10)                                                                   \
  /* Half the width of a bracket, in standard deviations. One in 16,000 then misses. */            \
  X(bracket_margin, 4)                                                                             \
  /* Slices of bytes are counted from this length on, and 16-bit integers from 256 times it. */    \
  X(counted_length, 512)                                                                           \
  /* The most values of a window that a network sorts. */                                          \
  X(network_window, 81)                                                                            \
  /* For a rolling rank, up to this many values are each compared with the window's own. */        \
  X(compared_window, 1024)                                                                         \
  /* The most bytes of a window that is kept sorted. */                                            \
  X(sorted_window, 1024)                                                                           \
  /* From this many values on, histograms beat a network for 2-D windows of bytes. */              \
  X(counted_window, 75)                                                                            \
  /* Values in a tile of windows, or a chunk of ranges, beyond what their overlap asks for. */     \
  X(order_tile, 8192)                                                                              \
  /* Places in a lane of a scan of one line. It is no power of two, whose rows would clash. */     \
  X(scan_stretch, 136)                                                                             \
  /* A bound on the scratch that any kernel takes on one thread, whatever its input. */            \
  X(kernel_scratch, 24 << 20)                                                                      \
  /* Bytes of states in one slab of windows over several axes. */                                  \
  X(slab_bytes, 4 << 20)                                                                           \
  /* Elements of a matrix in a tile: enough for BLAS to reach full speed, and still in cache. */   \
  X(matrix_tile, 1 << 20)                                                                          \
  /* With fewer multiplications for each matrix, a call of BLAS costs more than it saves. */       \
  X(blas_work, 1 << 18)                                                                            \
  /* Up to this inner size and these bytes of the second factor, thin_matmul, which works on */    \
  /* the rows of views in place, beats BLAS with its copies. */                                    \
  X(thin_inner, 256)                                                                               \
  X(thin_bytes, 256 << 10)                                                                         \
  /* Up to this inner size, a product is bound by writing its result. */                           \
  X(tiny_inner, 4)

struct Tuning {
#define FX_FIELD(name, value) i64 name = value;
  FX_TUNING(FX_FIELD)
#undef FX_FIELD
};
inline Tuning tuning;

// Elements in a staging buffer.
constexpr i64 kTile = 8192;
// Stored states that are unpacked at a time: two such blocks about fill the L1 cache.
constexpr i64 kStoredBlock = 256;
// Chunks that go to a microkernel at once, to share the cost of the call, and their states' bytes.
constexpr i64 kChunksAtOnce = 128, kChunkStateBytes = 16 << 10;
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
// Work on fewer elements is over before another Python thread could make use of the GIL.
constexpr u64 kKeepsGil = 2048;
// Tasks per thread, so that one slow core does not hold up the rest.
constexpr i64 kTasksPerThread = 16;

// ---- Threads and Ctrl-C

// Elements of work between looks at the clock, and the most that one loop does without counting.
constexpr i64 kWorkPerCheck = 1 << 20, kWorkPerPiece = 1 << 16;
// Looking for Ctrl-C takes the GIL, so it happens only about as often as a person would notice. A
// thread that waits for the others wakes several times as often, so as not to be late for it.
constexpr i64 kPollMilliseconds = 100, kNapMilliseconds = 25;
// Waking takes tens of microseconds, so a waiting thread stays awake for this long. That also spans
// the Python between two calls.
constexpr i64 kAwakeMicroseconds = 300;
// If yielding gives the core away for longer than that, another library's thread is spinning on it.
// Only a sleeper gets it back in time, so a thread then sleeps at once in this many of its waits.
constexpr int kCrowdedWaits = 32;
// A helper that has no work sleeps until it is woken, or for this long.
constexpr i64 kHelperSleepMilliseconds = 3'600'000;
// The helpers that each worker wakes. Each takes a few microseconds of its time.
constexpr int kWokenByEach = 4;
// A helper's stack, and the bytes that must be free beside it. Where its heap cannot grow, malloc
// maps 1 MB at a time.
constexpr i64 kHelperStack = 1 << 20, kHelperMargin = 2 << 20;
// For this long after a tensor was passed, steps run on PyTorch's threads, which may be spinning.
constexpr i64 kAfterTensorMilliseconds = 200;

// ---- Memory, operands and indices

// From this size on, blocks are mapped: small pages would cost more in faults and TLB misses than
// the work that is done in them, and memory that malloc has used may already be made of them.
constexpr i64 kHugePage = 2 << 20;
// Freed blocks are kept, since clearing new pages can take most of a call: so many, of so many
// bytes in all, and at most this share of the machine's memory.
constexpr i64 kKeptBlocks = 16, kMostKept = 1 << 30, kKeptShare = 8;
// Beyond this many bytes of them, the system may take their pages. Offering those costs a little.
constexpr i64 kFirmlyKept = 64 << 20;
// A new block below this size pushes out none of those bytes, and has only huge pages.
constexpr i64 kSmallBlock = 16 << 20;
// Results from this size on are made of those blocks. malloc would give their memory back to the
// system whenever several are deleted together, as at the end of a training step.
constexpr i64 kReusedResult = 4 << 20;
// A table up to this size is served by the L2 cache often enough to do without prefetching.
inline i64 nearly_cached_bytes() { return 2 * tuning.cached_bytes; }
// How far ahead the places of scattered writes are asked for, to cover the latency of memory. An
// atomic update and the write of a whole row take longer, so fewer of them cover it.
constexpr i64 kWritesAhead = 32, kAtomicsAhead = 16, kRowWritesAhead = 4;
// The most bytes that are asked for at once, while the block before them is worked on.
constexpr i64 kPrefetchedBlock = 8 << 10;
// After this many bytes of a row, the processor's own prefetcher has found the stream.
constexpr i64 kRowHeadBytes = 512;
// Evenly spaced items repay a call of a microkernel from this many on; fewer are listed with the
// rest.
constexpr i64 kShortestRun = 16;
// The same for the items of a row, which the other way would read far apart.
constexpr i64 kRowRun = 8;
// The least width of a tile of rows that are not dense, so that it uses whole cache lines.
constexpr i64 kStridedTile = 64;
// From this many entries per batch on, it is cheaper to end a block of labels with each batch than
// to add an offset to each label.
constexpr i64 kLongBatch = 64;

// ---- Gather

// Items that a microkernel picks in one call, so that Ctrl-C is seen.
constexpr i64 kPicksAtOnce = 32 * kTile;
// A table whose rows are not dense is first put in order if each is picked this often.
constexpr i64 kPicksToReorder = 2;
// The most bytes of such a copy, or of a strip of a table, that can be counted on to stay in cache.
inline i64 resident_bytes() { return tuning.private_bytes / 4; }
// The widths of those strips: narrower ones decode the index too often, and wider gain nothing.
constexpr i64 kNarrowestStrip = 16, kWidestStrip = 256;
// A result of this size leaves the cache before it can be used, so its rows are streamed to memory
// if each has at least the second number of bytes.
inline i64 streamed_bytes() { return 2 * tuning.private_bytes; }
constexpr i64 kStreamedRow = 32;
// Dense rows are cut only beyond this width, so that threads can share a few huge ones.
constexpr i64 kDenseStrip = 16 * kTile;
// A small batch is read ahead in order if it has this many entries, and one for each cache line.
constexpr i64 kStreamedEntries = 64;
// Entries of a mask that are listed at a time. Their items, and the next block's, fit the L1 cache.
constexpr i64 kMaskBlock = 1024;
// An index that batches share is decoded once if it fits a block, so that may be this much longer.
constexpr i64 kSharedBlocks = 4;

// A tile of an index for each line has this many blocks if it is transposed, so that its pieces are
// several cache lines long both ways.
constexpr i64 kTransposedBlocks = 4;
// A tile that reaches no more of the table than this reads most of it, and nearly in order.
constexpr i64 kUnfetchedBytes = 512;

// ---- Scatter and `set`

// Values that are staged for a table at a time: as doubles, they fit the L1 cache.
constexpr i64 kStagedValues = 4096;
// States that are finished at a time, while their results stay in the L1 cache.
constexpr i64 kFinishedStates = 2048;
// A task of a tally has this many entries for each value, to repay clearing and summing its counts.
constexpr i64 kEntriesPerTally = 64;
// Bins are counted in a table for each thread if they have this many entries each.
constexpr i64 kEntriesPerSlotTally = 8;
// A hash table's set-up costs about as much as this many updates.
constexpr i64 kHashSetUp = 16;
// After an entry that needs its bounds mode, this many blocks are decoded before the index is read
// in place again, since more such entries are likely.
constexpr i64 kDecodedBlocks = 4;
// A bucket has a short piece in each tile, so this many pieces ahead are asked for, each up to this
// many records; the processor's own prefetcher finds the rest.
constexpr i64 kPiecesAhead = 4, kPieceHead = 128;
// Stripes beat a partition, which moves every entry, while each has at most this many threads.
constexpr i64 kThreadsPerStripe = 4;
// The tiles of each thread in one round of a partition: their records stay in its L2 cache.
constexpr i64 kRoundTiles = 2;
// Buckets per thread, so that uneven ones even out.
constexpr i64 kBucketsPerThread = 4;
// Whether rows are added to a table of states, rather than sorted first. Beyond the L2 cache, that
// pays for two cache lines of states if there are several stripes, and for more if the table is
// well within the L3 cache and has many rows for each slot.
inline bool suits_table(i64 entries, i64 slots, i64 width, i64 state_size) {
  if (width <= kNarrowRow || width > kTableRow) return width <= kNarrowRow;
  const i64 row = width * state_size, bytes = mul_sat(slots, row);
  return bytes <= nearly_cached_bytes() ||
         (row <= 128 && bytes <= tuning.private_bytes && entries / 4 >= slots) ||
         (bytes <= tuning.private_bytes / 4 && entries / 16 >= slots);
}
// Stripes give threads tables of their own. Each must be long enough to pay for clearing and
// merging its table, which also keeps all tables together in proportion to the index.
inline i64 stripes_for(i64 entries, i64 slots, i64 width) {
  if (entries < 2 * tuning.tile) return 1;
  const i64 each = entries / slots;
  // Beyond 16 stripes, more are taken only if they cost next to nothing.
  const i64 affordable = each < 4 ? 1 : max(clamp(each / 8, 2, 16), each / 256);
  return floor_power_of_two(min(
      min(affordable, 256), min(entries / tuning.tile, mul_sat(entries, width) / tuning.tile / 2)));
}
// Two threads cannot fill the memory's bandwidth, so up to twice `private_bytes` they lose less by
// a table's cache misses than by the second pass of a partition.
inline bool may_miss_cache(int workers, i64 stripes, i64 table_bytes) {
  return workers <= min(stripes, 2) && table_bytes <= 2 * tuning.private_bytes;
}
// The states of a range of ascending slots leave most of the cache to the values that stream by.
inline i64 range_bytes() { return tuning.cached_bytes / 4; }
// Small batches share the set-up of a table, up to these many blocks of entries and of slots.
constexpr i64 kBatchedEntryBlocks = 2, kBatchedSlotBlocks = 16;
// With this many parts per thread, each takes whole ones; with fewer, some would stand idle.
constexpr i64 kPartsPerThread = 2;
// Rows of more bytes than this cost more to copy than their slot's winner does to find.
constexpr i64 kWideSetRow = 32;
// A table of winners repays its scan up to this many slots per wide row, or from this many narrow
// rows per slot on.
constexpr i64 kWinnersRatio = 4;
// Threads share a row in strips of at least a page, so that they seldom meet in a cache line.
constexpr i64 kSetStripBytes = 4096;
// One thread that writes directly is as fast as this many that partition, while `out` is in cache.
// A partition on one thread pays only far beyond that.
constexpr i64 kDirectSetThreads = 4;
inline i64 direct_set_bytes(int threads) {
  return tuning.private_bytes * (threads > 1 ? 1 : 8) / 2;
}

// ---- Sorting labels

// Up to this many records, insertion beats clearing and summing the counts of a radix sort.
constexpr i64 kInsertionSort = 24;
// Bits of a digit: fewer take more passes, and more write to more lines than the L1 cache has.
constexpr i64 kFewestDigitBits = 6, kMostDigitBits = 11;
// Records whose places are found before any is moved: they stay in the L1 cache meanwhile.
constexpr i64 kPlacedRecords = 256;
// Sorted labels are read in tasks of this many, as long as that makes no more than this many tasks,
// so that no task's list of groups takes noticeable time to grow.
constexpr i64 kLabelsPerTask = 1 << 20, kMostLabelTasks = 1 << 12;
// One counting sort repays its scan of the counts up to this many slots per entry.
constexpr i64 kCountedRatio = 4;
// Stretches of an index, and labels in each, that show at little cost whether it may be sorted.
constexpr i64 kSamples = 16, kSampleLength = 64;
// The mean length of runs of one label from which they are reduced as segments. A wide row repays
// the end of its run sooner, and `set`, which copies one row of each run, sooner still.
inline i64 shortest_segment_run(i64 width) {
  return width > kNarrowRow ? min(tuning.segment_run, 8) : tuning.segment_run;
}
constexpr i64 kShortestSetRun = 4;
// Words that are split by their hash or their highest bits go to at most 2^kMostSplitBits parts, or
// the lines being written would leave the L2 cache.
constexpr i64 kMostSplitBits = 10;
// The stripes of such a split for each thread, so that one slow core does not hold up the rest.
constexpr i64 kSplitStripesPerThread = 4;

// ---- Bins

// Bins count as even while no edge is this share of a bin from its place.
constexpr double kEvenMargin = 0.25;
// Other bins get this many cells each, so that few share one, while the cells fit the L2 cache.
constexpr i64 kCellsPerBin = 8, kMostBinCells = 32 << 10;
// ---- Several ops at once

// A shared task reads at least this many times the bytes of the states that it leaves, and there
// are at most this many tasks.
constexpr i64 kJointStateRatio = 256, kMostJointTasks = 1 << 14;

// ---- Small calls

// A call within these limits goes to the microkernels alone, with its buffers on the stack.
constexpr i64 kSmallResults = 128, kSmallRows = 64, kSmallStateBytes = 4 << 10, kSmallEntries = 512;
// A gather of this much takes a few microseconds, for which it may keep the GIL.
constexpr i64 kSmallGatherBytes = 64 << 10;
// An index that is only resolved needs no stack, so it may have this many times `small_entries`.
constexpr i64 kSmallResolveFactor = 8;

// ---- Reductions over axes and segments

// Rows of this width fill vectors, so a further axis joins the columns only if they stay dense.
constexpr i64 kAmpleRow = 32;
// Narrower rows than this fill no vector, so reading each where it lies gains nothing. Float sums
// have a microkernel that pays sooner.
constexpr i64 kVectorRow = 8, kVectorSumRow = 4;
// Below this many values or bytes for such a row of results, vectors run across the results.
constexpr i64 kFewValues = 32, kFewBytes = 72;
// Shorter dot products than this leave most of a vector empty.
constexpr i64 kShortestDot = 4;
// Dot products whose rows are listed at a time: the lists and the sums fit the L1 cache.
constexpr i64 kDotBlock = 512;
// Chunks are this much longer where rounding allows, to merge less often. The first two are per
// byte of an item; an arg op reads a chunk twice, the second time from the L1 cache.
constexpr i64 kLongRunBytes = 32, kLongSeekBytes = 8, kLongRows = 4;
// The same for single values with a factor each, which are summed in 8 lanes.
constexpr i64 kSingleValueRows = 16;
// Widths of a staged tile: narrower rows break the stream of reads, and wider ones leave the cache.
constexpr i64 kNarrowestStaged = 128, kWidestStaged = 512;
// Up to this many values for each result, writing results in another order than that of their
// memory costs as much as reading the values. Tiles are then this narrow, so that many rows of them
// are held.
constexpr i64 kTransposedLength = 64, kTransposedTile = 128;
// An arg op over all of a transposed array takes this many places of its first axis at a time, if
// each has at least the second number of values.
constexpr i64 kSearchedPlaces = 4096, kSearchedValues = 16;
// How many rows ahead to ask for: a few KB, and none where a row is a stream by itself.
constexpr i64 rows_ahead(i64 bytes) { return bytes <= 512 ? 24 : bytes <= 2048 ? 9 : 0; }
// The same for narrow rows that are taken as one.
constexpr i64 kGroupedRowsAhead = 16;
// Rows that a microkernel reads in place in one call: their addresses stay in the L1 cache.
constexpr i64 kListedRows = 1024;
// Dense values are read in place from the first count on, which repays a call of the microkernel,
// and up to the second at a time, so that Ctrl-C is seen.
constexpr i64 kShortestDense = 64, kLongestDense = 1 << 18;

// ---- Products

// Up to this inner size, writing the result costs more than computing it in double precision.
constexpr i64 kWideProductInner = 4;

// ---- Ranges and shifts

// A gap of fewer places between two ranges is read with them.
constexpr i64 kRangeGap = 32;
// A chunk spans this many times its longest range, so that few values are read by two chunks.
constexpr i64 kChunkRanges = 4;
// A stripe of a shift by group has this many entries for each place of its rings, to repay them.
constexpr i64 kEntriesPerRingPlace = 64;

}  // namespace fx
