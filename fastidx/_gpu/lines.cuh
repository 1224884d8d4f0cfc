// Lines along an axis, cut into runs of neighbouring places, with a thread for each run. Scans and
// rolling windows both work on these. The runs of all lines are numbered in one row, so a block may
// have a part of a long line or many short ones. It stages their values in shared memory, so that
// its loads and stores run along the array.
#pragma once
#include "borders.cuh"
#include "sink.cuh"

namespace fx {

// A few lines that lie side by side in memory are the columns of a bundle, and are taken together.
struct Lines {
  Axes bundles;           // whose operand `cell` is the number of the first column
  Axis runs;              // as long as a bundle has runs, with the number of one as `cell`
  Offsets along, across;  // from one place to the next, and from one column to the next
  i64 columns;            // in each row of bundles
  // A run's results start at its own place, and its values `before` places earlier.
  i64 length, results, before, border, reverse;
  // With groups, each is a line of its own, with a result for each of its places. Group g has the
  // places `order[offsets[g]:offsets[g + 1]]`, and room for `spare` more.
  const i64 *offsets, *order;
  i64 groups, spare;
};

// How a kernel takes its lines: the places of a run, the columns of a bundle, and the threads.
template <int Length, int Width, int Threads, bool Grouped> struct Tiling {
  static constexpr int length = Length, width = Width, threads = Threads, runs = Threads / Width;
  static constexpr bool grouped = Grouped;
};

// What the other threads need to know to load or store a run.
struct alignas(16) Stretch {
  i64 offset;  // of its first place; with groups, that of the axis
  u32 places;  // a bit for each that is in the array
  u32 columns;
};

// A thread's run. Its values are of the type F::T, and its results of type To.
//
// Shared memory has two Stretches and an i64 for each run, and then the staged items. Values and
// results of any type, and those with a second array or a mask, are not staged, but read and
// written by the thread that needs them.
template <class T, class F, class To, class Op> struct Run {
  static constexpr int kLength = T::length, kWidth = T::width;
  static constexpr bool kStages =
      !same<typename F::T, Dynamic> && !same<To, Dynamic> && !F::weighted && !F::sparse;
  using In = typename Choose<same<typename F::T, States>, Op,
                             typename Choose<kStages, typename F::T, u8>::type>::type;
  using Out = typename Choose<same<To, States>, Op, typename Choose<kStages, To, u8>::type>::type;
  using Item = typename Choose<(sizeof(In) > sizeof(Out)), In, Out>::type;
  static constexpr int kItems = kStages ? T::threads * (kLength + 1) : 0;
  static constexpr int kBytes = (T::runs * 40 + kItems * sizeof(Item) + 15) / 16 * 16;

  const Lines& lines;
  const Source& source;
  const Sink& sink;
  const int number = threadIdx.x / kWidth, column = threadIdx.x % kWidth;  // within the block
  Offsets at;
  i64 place, length, listed = 0;  // its first place, its line's length, and where its group starts
  int results, columns;           // how many it has, and its bundle has
  bool is_plain;  // the block's runs are in one bundle, and have all their places and results

  FX_INLINE Run(const Lines& all, const Source& from, const Sink& to, i64 first_run)
      : lines(all), source(from), sink(to) {
    i64 bundle = first_run + number;
    Offsets within{};
    lines.runs.consume(bundle, within);
    i64 run = within[Operand::cell], count = lines.results;
    length = lines.length;
    if constexpr (T::grouped) {
      const auto start = [&](i64 g) { return (lines.offsets[g] + g * lines.spare) / kLength; };
      i64 low = 0, high = lines.groups;
      while (high - low > 1) (start((low + high) / 2) <= run ? low : high) = (low + high) / 2;
      run -= start(low), listed = lines.offsets[low];
      count = length = lines.offsets[low + 1] - listed;
    }
    const bool exists = bundle < lines.bundles.size;
    at = lines.bundles.locate(exists ? bundle : 0), place = run * kLength;
    columns = exists ? int(least(lines.columns - at[Operand::cell], kWidth)) : 0;
    results = int(least(most(count - place, 0), kLength));
    // The compiler sees that this is the same for all threads, since it follows from `first_run`.
    within = {}, lines.runs.consume(first_run, within);
    const i64 first = within[Operand::cell] * kLength, end = first + T::runs * kLength;
    is_plain =
        !T::grouped && first >= lines.before && end <= lines.results &&
        end - lines.before <= lines.length &&
        (kWidth == 1 || lines.bundles.locate(first_run)[Operand::cell] + kWidth <= lines.columns);
  }

  FX_INLINE bool exists() const { return column < columns; }
  // Where a place of the line is in the listing of the groups, and along the axis.
  FX_INLINE i64 in_listing(i64 k) const { return listed + (lines.reverse ? length - 1 - k : k); }
  FX_INLINE i64 on_axis(i64 k) const {
    return T::grouped ? lines.order[in_listing(k)] : in_listing(k);
  }
  FX_INLINE i64 offset(Operand operand, i64 k) const {
    return at[operand] + column * lines.across[operand] + on_axis(k) * lines.along[operand];
  }

  static FX_INLINE Stretch* stretches(bool of_results) {
    return shared<Stretch>() + of_results * T::runs;
  }
  static FX_INLINE i64* listings() { return reinterpret_cast<i64*>(stretches(true) + T::runs); }
  // Item k from a run's start on. A gap after each run keeps threads on different banks.
  template <class Own> FX_INLINE Own& staged(int run, int k) const {
    Item* const items = reinterpret_cast<Item*>(listings() + T::runs);
    return reinterpret_cast<Own&>(items[(run * (kLength + 1) + k + k / kLength) * kWidth + column]);
  }

  // Calls `move(u, run, k, offset, is_there)` for the items that this thread loads or stores.
  template <class Move> FX_INLINE void each_item(Operand operand, Move move) const {
    static_assert(T::runs % kLength == 0, "a thread would have different places of its runs");
    const int k = number % kLength, step = lines.reverse ? -k : k;
    if (is_plain) {
      const i64 first = place - number * kLength - (operand == Operand::out ? 0 : lines.before);
      const i64 pitch = (lines.reverse ? -T::runs : T::runs) * lines.along[operand];
      i64 own = offset(operand, first + number);
      FX_UNROLL for (int u = 0; u < kLength; ++u, own += pitch)
        move(u, number / kLength + u * (T::runs / kLength), k, own, true);
      return;
    }
    const i64 own = column * lines.across[operand] + (T::grouped ? 0 : step * lines.along[operand]);
    FX_UNROLL for (int u = 0; u < kLength; ++u) {
      const int run = number / kLength + u * (T::runs / kLength);
      const Stretch stretch = stretches(operand == Operand::out)[run];
      const bool is_there =
          stretch.places >> k & 1 && (kWidth == 1 ? true : u32(column) < stretch.columns);
      i64 offset = stretch.offset + own;
      if (T::grouped && is_there) {
        offset +=
            lines.order[listings()[run] + step + (operand == Operand::out ? lines.before : 0)] *
            lines.along[operand];
      }
      move(u, run, k, offset, is_there);
    }
  }

  // Every thread calls this before `item`. Without a border, the items in a pad hold anything.
  FX_INLINE void load() const {
    if constexpr (kStages) {
      const auto mask = [](i64 count) {
        return count <= 0 ? 0 : count >= 32 ? ~0u : (1u << count) - 1;
      };
      const i64 first = place - lines.before;
      const u32 inside = columns ? mask(least(length - first, kLength)) & ~mask(-first) : 0;
      if (column == 0 && !is_plain) {
        const auto start = [&](Operand operand, i64 k) {
          return at[operand] + (T::grouped ? 0 : in_listing(k) * lines.along[operand]);
        };
        stretches(false)[number] = {start(Operand::values, first), inside, u32(columns)};
        stretches(true)[number] = {start(Operand::out, place), columns ? mask(results) : 0,
                                   u32(columns)};
        if constexpr (T::grouped) listings()[number] = in_listing(first);
      }
      if (!is_plain) __syncthreads();
      In items[kLength];
      each_item(Operand::values, [&](int u, int, int, i64 offset, bool is_there) {
        items[u] = In{};
        if (is_there) items[u] = *reinterpret_cast<const In*>(source.values.data + offset);
      });
      FX_UNROLL for (int u = 0; u < kLength; ++u) {
        staged<In>(number / kLength + u * (T::runs / kLength), number % kLength) = items[u];
      }
      __syncthreads();
    }
  }
  // For a kernel whose lines may have a border, it follows `load`.
  FX_INLINE void load_border() const {
    if constexpr (kStages) {
      if (Border(lines.border) == Border::none || is_plain) return;
      const i64 first = place - lines.before;
      if (exists() && (first < 0 || first + kLength > length)) {
        _Pragma("unroll 2") for (int k = 0; k < kLength; ++k) {
          const i64 from = offset(Operand::values, folded(first + k, length, lines.border));
          staged<In>(number, k) = *reinterpret_cast<const In*>(source.values.data + from);
        }
      }
      __syncthreads();
    }
  }

  // Item k, as `op` takes it, counted from the start of the run that is `later` runs on. It clears
  // `kept` if a mask leaves the item out.
  template <class A> FX_INLINE auto item(int k, int later = 0, bool* kept = nullptr) const {
    const char* from;
    i64 weights = 0;
    if constexpr (kStages) {
      from = reinterpret_cast<const char*>(&staged<In>(number + later, k));
    } else {
      const i64 own =
          most(folded(place - lines.before + later * kLength + k, length, lines.border), 0);
      from = source.values.data + offset(Operand::values, own);
      if constexpr (F::weighted) weights = offset(Operand::weights, own);
      if (F::sparse && kept && source.mask) *kept = source.mask[offset(Operand::mask, own)];
    }
    if constexpr (same<typename F::T, States>) {
      return *reinterpret_cast<const Op*>(from);
    } else {
      Batch<F, 1, 1> batch(source);
      batch.load(0, from, weights);
      return batch.template input<A, Op>(0);
    }
  }

  template <class Result> FX_INLINE Out converted(Result result, bool lacking) const {
    return lacking ? from_word<Out>(sink.fill.low, sink.fill.high) : convert<Out>(result);
  }
  // Gives result k, or the fill if it is `lacking`. No thread may need the run's item k any more.
  template <class Result> FX_INLINE void put(int k, Result result, bool lacking = false) const {
    if constexpr (kStages) {
      if constexpr (same<To, States>) staged<Out>(number, k) = result;
      else staged<Out>(number, k) = converted(result, lacking);
    } else if (k < results && exists()) {
      const i64 to = offset(Operand::out, place + k);
      if constexpr (same<To, States>) *reinterpret_cast<Op*>(sink.out.data + to) = result;
      else if (lacking) sink.out.store_bytes<To>(to, sink.fill.low, sink.fill.high);
      else sink.out.store<To>(to, result);
    }
  }
  // Every thread calls this after `put`. Only so many of the block's runs have results.
  FX_INLINE void store(int runs = T::runs) const {
    if constexpr (kStages) {
      __syncthreads();
      each_item(Operand::out, [&](int, int run, int k, i64 offset, bool is_there) {
        if (is_there && run < runs)
          *reinterpret_cast<Out*>(sink.out.data + offset) = staged<Out>(run, k);
      });
    }
  }
};

}  // namespace fx
