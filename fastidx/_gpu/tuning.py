"""Where one strategy gives way to another. Tests lower these, so that small inputs reach each.

They are reasoned from an H100's size and have not been measured on one. None depends on the device
in use, since several shape the order of a float sum.
"""

from .sources import SHARED_BYTES

typed_from = 1 << 15  # elements; smaller calls share kernels that take any type, to compile less
threads = 1 << 18  # as many as the device holds at once
blocks = 1 << 10  # of a kernel that leaves a partial result for each block
grid = 1 << 16  # the most blocks of a kernel that loops over its elements
narrow_below = 1 << 31  # fewer entries and cells than this are numbered in 32 bits
spilled_bytes = 32  # a thread may spill this many, which costs less than running fewer blocks

# Reductions
serial_shift = 4  # a thread takes about 2 ** this loads before its work is shared out
segment_shift = 2  # in a segment, it takes 2 ** this times as many
register_bytes = 256  # of the states that one thread keeps
cache_line = 128  # bytes that neighbouring threads should read together
merged_lanes = 8  # the most lanes whose partial results one thread group merges
short_row = 256  # the most entries for short.cu; a longer plain sum could err beyond the promise
warp_rows = 8  # loads across a row, from which on a segment gets a warp of its own
partial_bytes = 16  # the most that the partial results of segments take for each entry

# Scatters
bin_bytes = SHARED_BYTES
binned_width = 4  # rows up to this wide go to bins; wider ones repay a sort
entries_per_bin = 8  # the fewest for which bins repay their clearing and merging
fewest_warps = 2  # bins are used only if a block has room for those of this many warps
binned_blocks = 2  # atomics use bins only if bin_bytes has room for those of this many blocks
binned_grid_ratio = 8  # ... and if bins leave at least 1 / this of the blocks to start
table_width = 4  # rows up to this wide go to a table of integers; wider ones repay a sort
table_ratio = 4  # with more cells than this for each entry, a table is a hash table

# Rolling windows
short_window = 64  # up to this size a thread reads the core of its windows itself
stepped_ratio = 4  # at a step over 2, that size is this many times smaller
staged_from = 1024  # windows in a line, for a block to read the line by way of shared memory

# Order statistics
sorted_at_once = 1 << 24  # values, unless a single slice has more

# What is kept on the host for repeated calls. A schedule takes some kilobytes, a template tens.
schedules = 1024  # each for one call's exact lengths
signatures = 256  # kinds of call, which differ in more than their lengths
templates = 32  # for each signature; one serves lengths up to about a factor of 2 apart

# For the steps that both backends share. The last three are 32 times the CPU's, since a launch
# costs as much as streaming tens of megabytes.
kernel_scratch = 64 << 20  # bytes that a kernel takes beyond what grows with its input
slab_bytes = 128 << 20  # of states in one slab of windows over several axes
matrix_tile = 1 << 25  # elements of a matrix in a tile
blas_work = 1 << 23  # multiplications for each matrix, for a call of cuBLAS to pay
