// A long segment is cut into chunks whose states merge pairwise. A piece of 2^k chunks is a whole
// subtree of that merge, so threads may share a segment in pieces of any such size without
// changing a bit.
#include "segments.h"

#include <atomic>
#include <cstring>

#include "segment_layout.h"

namespace fx {
namespace {

static_assert((kListedRows + 32) * sizeof(double) <= kHeldBytes,
              "a microkernel holds a product for each");

// Merges rows of states pairwise, like the carries of a binary counter.
class MergeTree {
 public:
  MergeTree(const Reducer& r, char* levels, i64 width) : r_(r), top_(levels), width_(width) {}
  char* next() const { return top_; }
  void push() {
    top_ += row();
    for (i64 n = ++pushed_; n % 2 == 0; n /= 2) merge_top();
  }
  void push(const char* states) {
    std::memcpy(top_, states, row());
    push();
  }
  char* finish() {
    for (i64 n = pushed_ & (pushed_ - 1); n; n &= n - 1) merge_top();
    return top_ - row();
  }
  const char* newest() const { return top_ - row(); }

 private:
  i64 row() const { return width_ * r_.state_size; }
  void merge_top() {
    top_ -= row();
    r_.merge(top_ - row(), top_, width_, 0);
  }
  const Reducer& r_;
  char* top_;
  i64 width_, pushed_ = 0;
};

// Flags the runs that end where they start, and returns whether there are any.
bool flag_empty(u8* __restrict flags, const i64* __restrict bounds, i64 n) {
  u8 any = 0;
  for (i64 k = 0; k < n; ++k) any |= flags[k] = bounds[k + 1] == bounds[k];
  return any;
}

// One thread's work on one tile of columns.
struct TileWork {
  const SegmentList& list;
  const SegmentBlocking& b;
  const Source& source;
  const Sink& sink;
  const Columns columns;
  Scratch& s;
  char* levels;
  const Reducer& r = sink.reducer;

  // Reduces `count` stretches of the list from `at` on, which end at s.bounds[1..], to `states`.
  // Afterwards s.bounds leaves out the entries that a view dropped.
  void reduce_chunks(i64 at, i64 count, char* states, i64 group = 1) const {
    s.bounds[0] = 0;
    Entries entries = list.entries(at, s.bounds[count], s.entries);
    checkpoint((entries.count + count) * columns.count);
    if (source.drops() && !source.masks_drops()) entries = without_dropped(entries, count);
    if (entries.count == 0) return r.clear(states, count * columns.count);
    if (b.runs) {
      const Block block = source.read(entries, columns, s);
      r.reduce_runs({block.data, s.bounds, count, at, block.mask_gap}, states);
    } else if (group > 1 && entries.count >= 2 * group) {
      reduce_grouped(source.read(entries, columns, s), entries.count, at, states);
    } else if (b.direct) {
      reduce_in_place(entries, count, at, states);
    } else {
      reduce_dense(source.read(entries, columns, s), s.bounds, count, columns.count, at, 1, states);
    }
  }

  Entries without_dropped(Entries entries, i64 count) const {
    const u8* dropped = source.dropped(entries, s);
    i64 kept = 0;
    for (i64 k = 1, i = 0; k <= count; ++k) {
      for (; i < s.bounds[k]; ++i) {
        s.list[kept] = entries[i];
        kept += !dropped[i];
      }
      s.bounds[k] = kept;
    }
    return {0, kept, s.list};
  }

  void list_evenly(const char* first, i64 stride, i64 n) const {
    static_assert(sizeof(char*) == sizeof(i64), "only 64-bit processors are supported");
    microkernels->index.ramp(reinterpret_cast<i64*>(s.rows), n, i64(std::uintptr_t(first)), stride);
  }

  // Lists the four quarters of n rows by turns, and then some of the next n alike. One core reads
  // several streams faster than a single one.
  void list_as_streams(const char* first, i64 stride, i64 n, i64 more) const {
    const i64 quarter = n / 4 * stride;
    for (i64 i = 0, at = 0; i < n + more; i += 4, at = i == n ? 4 * quarter : at + stride) {
      for (int k = 0; k < 4; ++k) s.rows[i + k] = first + at + k * quarter;
    }
  }

  // Lists the addresses of these rows and of some that follow, and returns how many those are.
  i64 list_rows(Entries entries, i64 at) const {
    const Operand& values = source.values();
    const i64 n = entries.count;
    if (!entries.list && values.dense_ahead(entries.first) >= n) {
      // The processor foresees a stream of narrow rows.
      const i64 row = source.width() * b.item, ahead = row < 64 ? 0 : b.ahead;
      list_evenly(values.in_place({entries.first, 1}, columns), row, n + ahead);
      return ahead;
    }
    if (!source.drops()) entries = list.entries(at, min(n + b.ahead, list.size() - at), s.entries);
    Places rows = values.locate(entries, s);
    rows.base += columns.first * b.item;
    microkernels->index.addresses(s.rows, rows);
    std::fill(s.rows + rows.count, s.rows + n + b.ahead, s.rows[rows.count - 1]);
    return b.ahead;
  }

  void reduce_in_place(Entries entries, i64 count, i64 at, char* states) const {
    const double* factors = b.factors ? source.factors(entries, s) : nullptr;
    RowRuns runs{s.rows, s.bounds, count, columns.count, at, 1, 0, 0, factors, s.held};
    if (factors && source.width() == 1) runs.singles = source.values().locate(entries, s);
    else runs.ahead = list_rows(entries, at);
    if (!factors) return r.reduce_rows(runs, states);
    const i64 next = entries.first + entries.count;
    runs.next[0] = runs.next[1] = {s.held, 0};
    if (!entries.list && at + entries.count < list.size()) {
      runs.next[0] = source.weights().stream(next);
      if (source.values().is_view()) runs.next[1] = source.values().stream(next);
    }
    source.scaling()(runs, states);
  }

  void reduce_dense(Block block, const i64* bounds, i64 count, i64 width, i64 at, i64 step,
                    char* states) const {
    const i64 ahead = step > 1 ? kGroupedRowsAhead : 0;
    const i64 n = bounds[count], row = width * source.item();
    if (step > 1 && !r.positional && n % 4 == 0 && n >= ahead)
      list_as_streams(block.data, row, n, ahead);
    else list_evenly(block.data, row, n + ahead);
    r.reduce_rows({s.rows, bounds, count, width, at, step, block.mask_gap, ahead, nullptr, s.held},
                  states);
  }

  // Takes `group` narrow rows as one that fills whole vectors, and merges its parts at the end.
  void reduce_grouped(Block block, i64 n, i64 at, char* states) const {
    const i64 width = columns.count, row = width * r.state_size, whole = n / b.group * b.group;
    char* const wide = s.grouped;
    const i64 grouped[] = {0, n / b.group}, rest[] = {0, n - whole};
    reduce_dense(block, grouped, 1, b.group * width, at, b.group, wide);
    for (i64 half = b.group / 2; half > 0; half /= 2)
      r.merge(wide, wide + half * row, half * width, half);
    if (whole < n) {
      block.data += whole * width * source.item();
      reduce_dense(block, rest, 1, width, at + whole, 1, wide + row);
      r.merge(wide, wide + row, width, 0);
    }
    std::memcpy(states, wide, row);
  }

  // Reduces one stretch of any length, and returns whether it had no values.
  // Threads that share a segment also share `settled`: a place after which no value can change the
  // result, so that they can stop there.
  bool reduce_long(i64 begin, i64 end, char* states, std::atomic<i64>* settled = nullptr) const {
    MergeTree tree(r, levels, columns.count);
    bool vacant = true;
    for (i64 at = begin; at < end;) {
      const i64 count = chunks_at(at, end);
      for (i64 k = 1; k <= count; ++k) s.bounds[k] = min(k * b.chunk, end - at);
      at += s.bounds[count];
      reduce_chunks(at - s.bounds[count], count, count > 1 ? s.chunks : tree.next(), b.group);
      vacant &= s.bounds[count] == 0;
      if (count == 1) tree.push();
      for (i64 k = 0; count > 1 && k < count; ++k) tree.push(s.chunks + k * row());
      if (!b.runs || !r.settled) continue;
      if (settled && *settled < at) break;
      if (!r.settled(tree.newest())) continue;
      if (settled) *settled = at;
      break;
    }
    std::memcpy(states, tree.finish(), columns.count * r.state_size);
    return vacant;
  }

  // Reduces several segments of a few chunks each in one call of the microkernel, which shares its
  // cost, and lets it read runs side by side. Returns how many, at most `most`.
  i64 reduce_several(i64 segment, i64 most, i64 piece, char* states, u8* vacant) const {
    const i64 at = list.start(segment), total = capacity(at), room = chunks_at_once();
    u8 ends[kChunksAtOnce + 1] = {};  // of each segment's chunks
    i64 n = 0;
    for (i64 begin = 0, count = 0; n < most && room > 1; ends[++n] = u8(count)) {
      const i64 end = list.start(segment + n + 1) - at;
      if (end > total || end - begin > min(piece, (room - count) * b.chunk) || count == room) break;
      do s.bounds[++count] = begin = min(begin + b.chunk, end);
      while (begin < end);
    }
    if (b.runs && list.uniform()) n = n / 4 * 4;
    if (n == 0) return 0;
    reduce_chunks(at, ends[n], s.chunks);
    for (i64 k = 0; k < n; ++k) {
      const char* own = s.chunks + ends[k] * row();
      if (ends[k + 1] - ends[k] > 1) {
        MergeTree tree(r, levels, columns.count);
        for (i64 c = ends[k]; c < ends[k + 1]; ++c) tree.push(s.chunks + c * row());
        own = tree.finish();
      }
      std::memcpy(states + k * row(), own, row());
      vacant[k] = s.bounds[ends[k + 1]] == s.bounds[ends[k]];
    }
    return n;
  }

  i64 row() const { return columns.count * r.state_size; }
  i64 chunks_at_once() const {
    return (b.runs && r.settled) || b.group > 1 ? 1
                                                : clamp(kChunkStateBytes / row(), 1, kChunksAtOnce);
  }

  // How many entries from `at` on one call of a microkernel may take.
  i64 capacity(i64 at) const {
    if (!b.runs) return b.direct ? kListedRows : kTile / columns.count;
    const i64 dense = source.direct() && list.in_order()
                          ? source.values().dense_ahead(list.entries(at, 0, nullptr).first)
                          : 0;
    return dense >= kShortestDense ? min(dense, kLongestDense) : tuning.run_chunk;
  }

  i64 chunks_at(i64 at, i64 end) const {
    const i64 most = capacity(at);
    return clamp(end - at <= most ? divide_up(end - at, b.chunk) : most / b.chunk, 1,
                 chunks_at_once());
  }

  void store(i64 segment, i64 count, char* states, bool gaps) const {
    sink.store(list.slots(segment, count, s.list), columns, states,
               gaps && !b.fills_itself ? s.vacant : nullptr, list.positions(), s);
  }

  // Reduces and stores the segments from `first` to `last`, but for those longer than `piece`.
  void run(i64 first, i64 last, i64 piece) const {
    const i64 most =
        max(1, b.transposes ? min(kRowStateBytes / row(), kTile / columns.count)
                            : min(kRowStateBytes / 2 / row(), kFinishedStates / columns.count));
    i64 at = list.start(first), held = 0;
    bool gaps = false;
    const auto flush = [&](i64 next) {
      if (held) store(next - held, held, s.states, gaps);
      held = 0, gaps = false;
    };
    for (i64 segment = first; segment < last;) {
      char* states = s.states + held * row();
      i64 n = list.take(segment, min(last - segment, most - held), b.chunk / b.group, capacity(at),
                        s.bounds + 1);
      if (n > 0) {
        const i64 length = s.bounds[n];
        reduce_chunks(at, n, states);
        if (!b.fills_itself) gaps |= flag_empty(s.vacant + held, s.bounds, n);
        at += length;
      } else if ((n = reduce_several(segment, min(last - segment, most - held), piece, states,
                                     s.vacant + held)) > 0) {
        gaps |= std::memchr(s.vacant + held, 1, n) != nullptr;
        at = list.start(segment + n);
      } else if (const i64 end = list.start(segment + 1); end - at <= piece) {
        gaps |= s.vacant[held] = reduce_long(at, end, states);
        n = 1, at = end;
      } else {
        flush(segment++);
        at = end;
      }
      segment += n, held += n;
      if (held == most) flush(segment);
    }
    flush(last);
  }
};

// The first segment of each of `parts` ranges of about equal cost.
i64 range_start(const SegmentList& list, i64 k, i64 parts) {
  if (k == 0 || k == parts) return k == 0 ? 0 : list.segments();
  const double wanted = (double(list.size()) + 2.0 * list.segments()) * k / parts;
  i64 low = 0, high = list.segments();
  while (low < high) {
    const i64 middle = low + (high - low) / 2;
    if (list.start(middle) + 2.0 * middle < wanted) low = middle + 1;
    else high = middle;
  }
  return low;
}

struct Piece {
  i64 segment, begin, end;
};

// The pieces of the segments longer than `piece`. Each such segment holds a multiple of it.
std::vector<Piece> long_pieces(const SegmentList& list, i64 piece) {
  std::vector<Piece> pieces;
  for (i64 at = 0, low = 0; piece < list.longest_possible() && at < list.size(); at += piece) {
    for (i64 high = list.segments(); high - low > 1;) {
      const i64 middle = low + (high - low) / 2;
      (list.start(middle) <= at ? low : high) = middle;
    }
    const i64 begin = list.start(low), end = list.start(low + 1);
    if (end - begin <= piece || (!pieces.empty() && pieces.back().segment == low)) continue;
    for (i64 from = begin; from < end; from += piece)
      pieces.push_back({low, from, min(end, from + piece)});
  }
  return pieces;
}

// One op's pass over all the segments, cut into tasks that follow the order of the list.
class Pass {
 public:
  // With `joint`, its tasks are small enough to stay in cache for the next op.
  Pass(const Segments& segments, const Source& source, const Sink& sink, const Workers& workers,
       bool joint)
      : list_(segments), b_(list_, source, sink), source_(source), sink_(sink), workers_(workers) {
    row_ = round_up(b_.tile * sink.reducer.state_size, 64);
    const i64 cost = cost_of(segments, source);
    i64 tasks = workers.tasks(cost / (tuning.bytes_per_thread / 4));
    if (joint) {
      const i64 each = max(tuning.joint_bytes, kJointStateRatio * row_);
      tasks = clamp(cost / each, tasks, kMostJointTasks);
    }
    const i64 most = b_.transposes ? divide_up(list_.segments(), kStridedTile) : tasks;
    parts_ = clamp(divide_up(tasks, b_.tiles), 1, most);
    piece_ = parts_ == 1 ? list_.size()
                         : b_.chunk << log2_up(divide_up(list_.size() / parts_, b_.chunk));
    pieces_ = long_pieces(list_, piece_);
    depth_ = log2_up(divide_up(list_.longest_possible(), b_.chunk)) + 2;
    // A shallow tree fits behind the pending states.
    if (depth_ * row_ > kRowStateBytes) levels_ = Buffer<char>(workers.size * depth_ * row_);
    partials_ = Buffer<char>(pieces() * b_.tiles * row_);
    vacant_ = Buffer<u8>(pieces() * b_.tiles);
  }

  // Tasks take pieces of the long segments, or else ranges of the others.
  i64 piece_tasks() const { return pieces() * b_.tiles; }
  i64 range_tasks() const { return list_.segments() ? parts_ * b_.tiles : 0; }

  void run_piece(i64 task, int worker) {
    const Piece& piece = pieces_[task / b_.tiles];
    vacant_[task] = work_on(task % b_.tiles, worker)
                        .reduce_long(piece.begin, piece.end, partials_.get() + task * row_,
                                     list_.segments() == 1 ? &settled_ : nullptr);
  }
  void run_range(i64 task, int worker) const {
    const i64 k = task / b_.tiles;
    work_on(task % b_.tiles, worker)
        .run(range_start(list_, k, parts_), range_start(list_, k + 1, parts_), piece_);
  }

  void merge_pieces() const {
    parallel_for(workers_, pieces() ? b_.tiles : 0, [&](i64 tile, int worker) {
      const TileWork work = work_on(tile, worker);
      for (i64 k = 0; k < pieces();) {
        const i64 segment = pieces_[k].segment;
        MergeTree tree(work.r, work.levels, work.columns.count);
        work.s.vacant[0] = true;
        for (; k < pieces() && pieces_[k].segment == segment; ++k) {
          tree.push(partials_.get() + (k * b_.tiles + tile) * row_);
          work.s.vacant[0] &= vacant_[k * b_.tiles + tile];
        }
        work.store(segment, 1, tree.finish(), work.s.vacant[0]);
      }
    });
  }

 private:
  i64 pieces() const { return i64(pieces_.size()); }
  TileWork work_on(i64 tile, int worker) const {
    Scratch& s = workers_[worker];
    char* tree = levels_.get() ? levels_.get() + worker * depth_ * row_ : s.states + kRowStateBytes;
    return {list_, b_, source_, sink_, b_.columns(tile, source_.width()), s, tree};
  }

  const SegmentList list_;
  const SegmentBlocking b_;
  const Source& source_;
  const Sink& sink_;
  const Workers workers_;
  i64 row_, parts_, piece_, depth_;
  std::vector<Piece> pieces_;
  Buffer<char> levels_, partials_;
  Buffer<u8> vacant_;
  std::atomic<i64> settled_{INT64_MAX};
};

// Each step gives every pass the same share of its tasks, and so of the memory.
template <class Count, class Run>
void take_turns(std::deque<Pass>& passes, const Workers& workers, Count count, Run run) {
  i64 steps = 0;
  for (const Pass& pass : passes) steps = max(steps, (pass.*count)());
  parallel_for(workers, steps, [&](i64 step, int worker) {
    for (Pass& pass : passes) {
      const i64 tasks = (pass.*count)(), task = divide_up(step * tasks, steps);
      if (task < divide_up((step + 1) * tasks, steps)) (pass.*run)(task, worker);
    }
  });
}

}  // namespace

i64 cost_of(const Segments& segments, const Source& source) {
  const SegmentList list(segments);
  const i64 row = mul_sat(source.width(), source.direct() ? source.item() : 8);
  // A view's row may lie anywhere, and so takes a whole cache line.
  return mul_sat(list.size(), source.values().is_view() ? max(row, 64) : row) +
         mul_sat(mul_sat(list.segments(), 16), source.width());
}

void reduce_all(const Segments& segments, const Source& source, const Sink& sink,
                const Workers& workers, bool prefill) {
  Pass pass(segments, source, sink, workers, false);
  if (prefill) sink.prefill(0, segments.batches * segments.slots, workers);
  const i64 pieces = pass.piece_tasks();
  parallel_for(workers, pieces + pass.range_tasks(), [&](i64 task, int worker) {
    if (task < pieces) pass.run_piece(task, worker);
    else pass.run_range(task - pieces, worker);
  });
  pass.merge_pieces();
}

void reduce_jointly(const std::deque<SegmentJob>& jobs) {
  i64 cost = 0;
  for (const SegmentJob& job : jobs) cost = max(cost, cost_of(job.segments, job.source));
  const ScratchPool pool(workers_for(mul_sat(cost, jobs.size())));
  std::deque<Pass> passes;
  for (const SegmentJob& job : jobs) {
    passes.emplace_back(job.segments, job.source, job.sink, pool, true);
    if (job.prefill) job.sink.prefill(0, job.segments.batches * job.segments.slots, pool);
  }
  take_turns(passes, pool, &Pass::piece_tasks, &Pass::run_piece);
  take_turns(passes, pool, &Pass::range_tasks, &Pass::run_range);
  for (const Pass& pass : passes) pass.merge_pieces();
}

}  // namespace fx
