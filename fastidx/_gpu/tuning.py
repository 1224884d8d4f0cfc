"""Where one strategy gives way to another. Tests lower these, so that small inputs reach each.

None depends on the device in use, since several shape the order of a float sum. The shapes of the
exact totals, the tiles of segments and the products were measured on an H100, in trial kernels for
dense `float32`. The other numbers are reasoned from that card's size.
"""

from .sources import SHARED_BYTES

typed_from = 1 << 15  # elements; smaller calls share kernels that take any type, to compile less
threads = 1 << 18  # about as many as a large device holds at once
blocks = 1 << 10  # of a kernel that leaves a partial result for each block
grid = 1 << 16  # the most blocks of a kernel that loops over its elements
narrow_below = 1 << 31  # fewer entries and cells than this are numbered in 32 bits
shared_bytes = 1 << 30  # caps the shared memory of a block, so that tests can pose as a small card
spilled_bytes = 32  # a thread may spill this many, which costs less than running fewer blocks

# Reductions
serial_shift = 4  # a thread takes about 2 ** this loads before its work is shared out
segment_shift = 2  # in a segment, a thread takes 2 ** this times as many loads
register_bytes = 256  # of the states that one thread keeps
cache_line = 128  # bytes that neighbouring threads should read together
merged_lanes = 8  # the most lanes whose partial results one thread group merges
short_row = 256  # the most entries for short.cu; a longer plain sum could err beyond the promise
partial_bytes = 16  # the most that the partial results of segments take for each entry
shifted_row = 8  # loads across a row, from which on it need not be a whole number of them
few_columns = 64  # with fewer, odd rows are laid side by side
folded_rows = 16  # ... if that makes at least this many long rows, which must be 2 or more

# Segments
wide_row = 32  # lanes, from which on a warp takes a tile, and no longer a block
wide_tiles = (
    1 << 15
)  # the number of tiles of such rows, if that makes them neither too short nor too long
shortest_tile = 16  # this and the next count entries and ends of segments
longest_tile = 512
staged_bytes = 16 << 10  # of a usual tile of narrow rows, in the type of the accumulator
serial_entries = 64  # the longest segment of scalars that one thread takes

# Scatters
narrow_row = 4  # up to this width a row's elements are cells of their own; wider rows repay a sort
few_entries = 1 << 14  # the most for exact totals in one launch, which numbers them in 16 bits
few_elements = 1 << 18  # ... and so many elements and cells
widest_few_rows = 128  # ... in rows of up to so many
few_cells = 1 << 13  # the most for exact totals in one pass
few_cells_row = 16  # ... in rows of up to so many
cells_per_element = 8  # with more, clearing and finishing exact totals costs more than a sort
bucket_shift = 12  # a bucket has 2 ** this cells, if they fit in shared memory
many_buckets = 2048  # ... and twice as many if there would be more buckets than this
bucket_part = 1 << 15  # the fewest elements for each block that shares a bucket
bin_bytes = SHARED_BYTES  # of shared memory, for the bins of all the warps of a block
entries_per_bin = 8  # the fewest for which cells in shared memory repay their clearing and merging
fewest_warps = 2  # bins are used only if a block has room for those of this many warps
table_ratio = 4  # with more cells than this for each entry, a table is a hash table
cache_bits = 12  # atomics have a cache of 2 ** this lines
atomic_rows = 1 << 21  # elements in wide rows, beyond which a sort is faster than atomics

# Copies and products
gathered_row = 128  # bytes of the widest rows for gather/rows.cu
masked_row = 64  # bytes; wider rows under a mask repay a list of their positions
mask_blocks = 1 << 12  # the most blocks that share a mask
thin_inner = 4  # the longest inner axis for `multiply_thin`
product_ratio = 512  # bytes of the second factor, for each element of a row that need not be copied

# Lines, for scans and windows
line_bytes = 32 << 10  # of the values that a block stages
longest_run = 32  # the most places that one thread takes
least_shared_bytes = SHARED_BYTES  # that any block can have
chain_bits = 5  # a scan's tile reads up to 2 ** this totals from each level of the earlier ones
many_lines = 1 << 14  # side by side, for a thread to scan each
short_line = 8  # ... as it does lines of up to this length

# Rolling windows
short_window = 64  # up to this size a thread reads the core of its windows itself
stepped_ratio = 4  # at a step over 2, that size is this many times smaller
filter_size = 32  # the longest side of a window for filter.cu, if its state has up to 8 bytes

# Order statistics
network_bytes = 256  # of the keys that a thread ranks; half of them, if it reads them one by one
warp_slice = 512  # the longest slice for a warp
shortest_piece = 1 << 13  # of a slice that many blocks share
pieces_from = 4  # ... as they do one that would have more pieces than this
shared_quantiles = 4  # that share their passes over a long slice
overlap = 8  # ranges that cover each place more often than this share a wavelet matrix
tiled_window = 3072  # the longest window for which each block builds a matrix of its own
sorted_at_once = 1 << 24  # values of a slab that is sorted, unless a single slice has more

# Keys
first_table_bits = 22  # a hash table starts with up to 2 ** this places, and may fill half of them

# What is kept on the host for repeated calls. A schedule takes some kilobytes, a template tens.
schedules = 1024  # each for one call's exact lengths
signatures = 256  # kinds of call, which differ in more than their lengths
templates = 32  # for each signature; one serves lengths up to about a factor of 2 apart

# For the steps that both backends share. The last two are 32 times the CPU's, since a launch
# costs as much as streaming tens of megabytes.
kernel_scratch = 64 << 20  # bytes that a kernel takes beyond what grows with its input
matrix_tile = 1 << 25  # elements of a matrix in a tile
blas_work = 1 << 23  # multiplications for each matrix, for a call of cuBLAS to pay
