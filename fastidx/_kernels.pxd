# The C++ interface, as Cython sees it. The headers in _kernels/ document it.
from libcpp cimport bool as flag
from libcpp.vector cimport vector

cdef extern from "boundary.h" nogil:
    void raise_current "fx::raise_current"()
    flag interrupted "fx::interrupted"() noexcept
    unsigned long main_thread "fx::main_thread"
    void* bad_index_error "fx::bad_index_error"
    void* slow_pass_error "fx::slow_pass_error"

cdef extern from "core/bins.h":
    pass
cdef extern from "core/joint.h":
    pass

cdef extern from "kernels.h" namespace "fx" nogil:
    ctypedef long long i64
    ctypedef unsigned long long u64

    enum class Kind(unsigned char):
        boolean, int8, int64, uint8, uint64, float16, bfloat16, float32, float64, complex64, complex128, raw
    enum class Bounds:
        pass
    enum class OutMode:
        pass

    cppclass Bins:
        Bins(const char*, i64, Kind) except +raise_current
    cppclass JointPass:
        JointPass() except +raise_current
        void run() except +raise_current
    cppclass Type:
        Kind kind
        flag swapped
        i64 size
    cppclass Shape:
        int ndim
        i64* shape
        i64 size()
    cppclass Array(Shape):
        char* data
        Type type
        flag given
        const Bins* bins
        i64* strides
    cppclass Data:
        Array array, rows
        i64 row_stride
        flag drops
    cppclass Groups:
        i64 count
        const i64* unique
        const i64* offsets
        const i64* order
    cppclass SortedLabels:
        Groups groups
        void move_to(i64*, i64*) except +raise_current
    cppclass Indexing:
        Shape shape
        int axis, axes, entry_dims, terms
        const Array* index
        flag along
        Bounds bounds
        Groups plan
    enum class Link:
        pass
    cppclass LinkTables:
        Link what
        Kind kind
        double nan_as
        char* out
        const char* own
        const char* others
        const char* terms
        i64 width
        flag one_term
    cppclass Input:
        Data values, weights
        Array mask
        flag conjugate
    cppclass FinishOptions:
        double ddof
        flag take_sqrt, narrow
        unsigned char moment
    cppclass Reduction:
        int op, whole
        Kind domain, cast_to
        FinishOptions how
        Array initial, fill, start
        flag to_states, dry_run
        i64 first_position
        JointPass* joint
    cppclass WindowSpec:
        int axis
        i64 size, step, dilation, before, own
    enum class Border:
        pass
    cppclass Windows:
        const WindowSpec* specs
        int axes
        Border border
        const unsigned char* footprint
        double min_count
    cppclass RollingPass:
        flag of_states, to_states
        i64 unit
        double min_count

    enum class Origin "fx::Ranges::Origin":
        pass
    cppclass Ranges:
        i64 count, before
        const i64* starts
        const i64* stops
        const i64* order
        const i64* targets
        Origin origin
    enum class Statistic:
        pass
    enum class Interpolation:
        pass
    cppclass Rank:
        i64 low
        double share
    Rank rank_of(i64, double, Interpolation)
    cppclass OrderSpec:
        Statistic statistic
        Interpolation method
        const double* q
        i64 quantiles, min_count
        flag skips_nan, has_nat
        Array fill, nan
    enum class Ties:
        pass
    cppclass Ranking:
        Ties ties
        flag descending, has_nat
    cppclass Top:
        i64 k
        flag largest, has_nat
    cppclass Scan:
        int axis
        const char* op
        double decay
        flag reverse
        i64 min_count, slots, position, length
        Array labels
        char* states

    void reduce_ranges(Array&, Shape&, int, Ranges&, Input&, const char*, Reduction&, i64) except +raise_current
    void count_windows(i64*, i64*, Groups&, i64, i64) except +raise_current
    void measure_windows(i64*, Groups&, Array&, Array&, flag) except +raise_current
    void order_slices(Array&, u64, Shape&, u64, Ranges*, Input&, OrderSpec&) except +raise_current
    void order_ranges(Array&, Shape&, int, Ranges&, Input&, OrderSpec&) except +raise_current
    void order_windows(Array&, Input&, Windows&, OrderSpec&) except +raise_current
    void scan(Array&, Input&, Scan&, Reduction&) except +raise_current
    i64 scan_state_size(const char*, Reduction&) except +raise_current
    flag resolve_small(i64*, Array&, Indexing&) except +raise_current
    flag gather_small(Array&, Array&, Indexing&) except +raise_current
    flag scatter_small(Array&, Indexing&, Input&, Reduction&, OutMode) except +raise_current
    flag reduce_small(Array&, Shape&, u64, Input&, Reduction&) except +raise_current
    void gather(Array&, Array&, Indexing&, Array&, flag) except +raise_current
    void gather_masked(Array&, Array&, Array&) except +raise_current
    void assign(Array&, Indexing&, Data&) except +raise_current
    void scatter(Array&, Indexing&, Input&, Reduction&, OutMode) except +raise_current
    void scatter_atomic(Array&, Indexing&, Input&, const char*, Kind) except +raise_current
    void reduce(Array&, Shape&, u64, Input&, Reduction&) except +raise_current
    void reduce_segments(Array&, Shape&, int, const i64*, Input&, Reduction&) except +raise_current
    i64 stored_state_size(Reduction&) except +raise_current
    void merge_states(Array&, Array&, Reduction&) except +raise_current
    void finish_states(Array&, Array&, Reduction&, OutMode) except +raise_current
    void softmax(Array&, Data&, Array&, Indexing&) except +raise_current
    void softmax_groups(Array&, Data&, Array&, int, int, Groups&) except +raise_current
    flag roll_at_once(Array&, Array&, Windows&, Reduction&) except +raise_current
    void roll(Array&, Input&, WindowSpec&, RollingPass&, Reduction&) except +raise_current
    void roll_footprint(Array&, Input&, Windows&, Reduction&) except +raise_current
    void rank(Array&, Array&, int, Groups*, Ranking&) except +raise_current
    void top_places(Array&, Array&, int, Groups*, Top&) except +raise_current
    flag suits_top_table(i64, i64, i64)
    void top_places_by_table(Array&, Array&, int, Array&, i64, Top&) except +raise_current
    void shift(Array&, Array&, int, i64, Array&, i64, Array&) except +raise_current
    i64 state_size(Reduction&) except +raise_current
    void fold(Array&, Array&, Array&, WindowSpec*, int, Reduction*, Array&) except +raise_current
    void thin_matmul(Data&, Data&, Array&, flag) except +raise_current
    SortedLabels ascending_groups(Array&, i64) except +raise_current
    SortedLabels sort_labels(i64*, Array&, Indexing&, Array&) except +raise_current
    void sum_links(LinkTables&, Array&, Indexing&, const i64*, i64) except +raise_current
    void copy_array(Array&, Array&) except +raise_current
    void copy_offsets(i64*, Array&, i64) except +raise_current
    void resolve_index(i64*, Array&, Indexing&) except +raise_current
    i64 find_bad_index(Array&, i64, Bounds) except +raise_current
    void list_nonzero(i64*, i64, Array&) except +raise_current

cdef extern from "core/tuning.h" namespace "fx":
    const i64 kTableRow
    const u64 kKeepsGil
    cppclass Tuning:
        i64 bytes_per_thread, joint_values, plan_states, sparse_ratio, thin_inner, thin_bytes, tiny_inner
    Tuning tuning

cdef extern from "runtime.h" namespace "fx" nogil:
    const int kMaxThreads, kUnlimited
    flag has_openmp()
    void start_threads(int, flag, flag (*)() noexcept nogil)
    void note_tensor()
    int get_threads()
    void set_threads(int)
    int swap_local_threads(int)
    double trace_threads(flag)
    int isa_count()
    const char* isa_name(int)
    int current_isa()
    void select_isa(int) except +raise_current
    int find_op(const char*)
    i64* find_threshold(const char*)

cdef extern from "boundary.h" namespace "fx" nogil:
    cdef cppclass IndexTerms:
        Array* room_for(int) except +raise_current

cdef extern from "keys/factorize.h" namespace "fx" nogil:
    const i64 kKeysAhead
    void prefetch_line(const void*)
    cdef struct String:
        const char* data
        i64 size
    cppclass StringList:
        i64 size()
        StringList() except +raise_current
        const char* bytes()
        const i64* starts()
        void push(const String&) except +raise_current
        void sort(i64*, i64*, int) except +raise_current
    enum class KeyLayout "fx::KeyChunk::Layout":
        pass
    cppclass Digit:
        Array values
        i64 low, count
    cppclass Codes:
        char* data()
        i64 item()
    cppclass KeyChunk:
        KeyLayout layout
        Array items
        const unsigned char* valid
        i64 first_bit
        int character
        vector[String] buffers
        vector[Digit] digits
    cppclass Factorizer:
        Factorizer(u64, i64, Kind) except +raise_current
        flag add(KeyChunk&) except +raise_current
        flag finish() except +raise_current
        i64 size()
        void write_numbers(u64*) except +raise_current
        Codes* take_codes() except +raise_current
        StringList* take_strings() except +raise_current
