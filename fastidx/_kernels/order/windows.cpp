// Order statistics of sliding windows, a tile at a time.
#include <optional>

#include "../core/arrange.h"
#include "../core/threads.h"
#include "../rolling/strategies.h"
#include "counter.h"
#include "network.h"
#include "ranked.h"
#include "staged.h"

namespace fx {
namespace {

enum class Way {
  network,  // a lane for each window of a row; a rank is counted there
  sorted,   // along one axis: a lane for each column, or for each stretch of one
  ranked,   // one column at a time
  counted,  // the same for bytes along two axes, but by histograms where no pad is empty
};

struct Job {
  const Results& results;
  std::vector<Slide> slides;
  const Windows& windows;
  Way way;
  i64 values;        // in a window
  i64 width, strip;  // of all the columns, and of a tile
  i64 picks;         // the results that are written at a time

  bool wants_rank() const { return results.how.statistic == Statistic::rank; }
};

class TileWorker {
 public:
  explicit TileWorker(const Job& job)
      : job_(job),
        last_(job.slides.back()),
        key_(job.results.keys.loops.size),
        places_(job.slides, job.windows),
        tile_(job.results.keys, job.slides, job.strip, kCountedBytes),
        picked_(job.results, job.picks) {
    if (job.way >= Way::ranked) ranked_.emplace(job.results);
    if (job.way == Way::counted)
      histograms_ = Buffer<char>(last_.extent(last_.tile) * histogram_loops().column_bytes);
    if (job.way == Way::network) {
      if (job.wants_rank()) counts_ = Buffer<u32>(4 * (job.picks + kCountedBytes));
      else network_.emplace(job.results, job.values);
      taps_.resize(job.values), flag_taps_.resize(job.values);
      if (last_.pace() > 1)
        rows_ = Buffer<char>(job.values * job.picks * key_ + kCountedBytes),
        row_flags_ = Buffer<u8>(job.values * job.picks);
    }
    if (job.way == Way::sorted) {
      sorted_ = Buffer<char>((last_.size + 2) * kKeyRow);
      const i64 rows = job.strip > 1 ? 0 : last_.extent(job.picks * key_ / kKeyRow);
      rows_ = Buffer<char>(rows * kKeyRow), row_flags_ = Buffer<u8>(rows * kKeyRow);
    }
  }

  void run(i64 number, Scratch& s) {
    const i64 strips = divide_up(job_.width, job_.strip), first = number % strips * job_.strip;
    // Sorted windows need whole rows, so their last strip may overlap the one before.
    columns_ = job_.way == Way::sorted ? Columns{min(first, job_.width - job_.strip), job_.strip}
                                       : Columns{first, min(job_.strip, job_.width - first)};
    const i64 tile = number / strips;
    places_.choose(tile), tile_.stage(places_, columns_, s);
    if (job_.way == Way::network) {
      i64 ahead = first_entry(tile + 1);
      places_.each_row(
          [&](i64 place, i64 slot) { by_network(place, slot, ahead, s), ahead += last_.length; });
    } else if (job_.way == Way::sorted) {
      places_.each_row([&](i64, i64 slot) { by_sorting(slot, s); });
    } else if (job_.way == Way::counted && is_uniform()) {
      by_histograms(s);
    } else if (job_.wants_rank()) {
      by_counter(s);
    } else {
      ranked_->load(tile_.keys(), tile_.flags(), tile_.size());
      if (is_uniform() && job_.results.how.quantiles == 1) by_ranks<true>(s);
      else by_ranks<false>(s);
    }
  }

 private:
  i64 windows_in_row() const { return places_.part(job_.slides.size() - 1).count; }
  // About where a tile's values start.
  i64 first_entry(i64 tile) const {
    i64 entry = 0, places = 1;
    for (auto slide = job_.slides.rbegin(); slide != job_.slides.rend(); ++slide) {
      entry += min(slide->part(tile % slide->tiles()).first * slide->step, slide->length) * places;
      tile /= slide->tiles(), places *= slide->length;
    }
    return entry;
  }
  bool is_uniform() const { return !tile_.flags() && job_.values >= job_.results.how.min_count; }

  // Meanwhile it asks for the row of a later tile that starts at the entry `ahead`.
  void by_network(i64 place, i64 slot, i64 ahead, Scratch& s) {
    const i64 c = columns_.count, pace = last_.pace(), count = windows_in_row();
    const u8* const flags = tile_.flags();
    const i64 own_place = places_.own_place();
    for (i64 first = 0, each = job_.picks / c; first < count; first += each) {
      const i64 n = min(each, count - first);
      i64 tap = 0, own = 0;
      for (const WindowRun& run : places_.runs()) {
        for (i64 j = 0; j < run.size; ++j, ++tap) {
          const i64 at = (place + run.place + first * pace + j) * c;
          own = run.place + j == own_place ? tap : own;
          taps_[tap] = tile_.keys() + at * key_, flag_taps_[tap] = flags ? flags + at : nullptr;
          if (pace == 1) continue;
          const auto pack = [&](auto*& from, auto& room, i64 size) {
            char* const to = reinterpret_cast<char*>(&room[tap * job_.picks * size]);
            microkernels->move.copy(to, c * size, reinterpret_cast<const char*>(from),
                                    pace * c * size, n, c * size);
            from = &room[tap * job_.picks * size];
          };
          pack(taps_[tap], rows_, key_);
          if (flags) pack(flag_taps_[tap], row_flags_, 1);
        }
      }
      if (job_.wants_rank()) count_ranks(own, flags, n * c);
      else
        network_->pick(taps_.data(), flags ? flag_taps_.data() : nullptr, job_.values, n * c,
                       picked_,
                       {job_.results.keys.values().in_place({ahead + first, 1}, columns_),
                        job_.results.out().in_place({slot + first, 1}, columns_)});
      picked_.write({slot + first, n}, columns_, s);
    }
  }

  // Keys that are not present are the highest, so none of them is below another.
  void count_ranks(i64 own, bool has_flags, i64 lanes) {
    const i64 pitch = job_.picks + kCountedBytes, n = job_.values;
    u32 *const below = counts_.get(), *const up_to = below + pitch;
    u16* const hidden = reinterpret_cast<u16*>(up_to + pitch);
    u8* const seen = reinterpret_cast<u8*>(up_to + 2 * pitch);
    job_.results.keys.loops.count_below(below, up_to, taps_[own], taps_.data(), n, lanes);
    checkpoint(n * lanes);
    if (is_uniform()) return picked_.add_full_ranks(below, up_to, lanes);
    std::fill_n(hidden, lanes, 0), std::fill_n(seen, lanes, 0);
    for (i64 j = 0; has_flags && j < n; ++j) Census::add_lanes(hidden, seen, flag_taps_[j], lanes);
    for (i64 i = 0; i < lanes; ++i) {
      const Census census{n - hidden[i], seen[i] & kSpoils};
      picked_.add_rank(below[i] + min(up_to[i], census.present),
                       has_flags ? flag_taps_[own][i] : u8(kPresent), census);
    }
  }

  void by_sorting(i64 slot, Scratch& s) {
    const KeyLoops& loops = job_.results.keys.loops;
    const i64 lanes = kKeyRow / key_, size = last_.size, count = windows_in_row();
    const bool stretches = job_.strip == 1;
    const i64 steps = stretches ? divide_up(count, lanes) : count;
    const char* rows = tile_.keys();
    const u8* flags = tile_.flags();
    if (stretches) {
      const auto transpose = microkernels->move.transpose;
      transpose(rows_.get(), kKeyRow, rows, steps * key_, lanes, steps + size - 1, key_),
          rows = rows_.get();
      if (flags)
        transpose(reinterpret_cast<char*>(row_flags_.get()), lanes,
                  reinterpret_cast<const char*>(flags), steps, lanes, steps + size - 1, 1),
            flags = row_flags_.get();
    }
    for (i64 i = 0; i < (size + 1) * lanes; ++i) std::memcpy(&sorted_[i * key_], &loops.highest, 8);
    // Moves the windows from the one that starts at row `first` - 1, and may pick from each.
    const auto slide = [&](i64 first, i64 n, bool picks) {
      ranks_.clear(), targets_.clear();
      for (i64 q = 0; picks && q < job_.results.how.quantiles; ++q) {
        const Rank rank = job_.results.rank(size, q);
        ranks_.push_back(rank.low), targets_.push_back(picked_.lows(q));
        if (rank.share > 0) ranks_.push_back(rank.high()), targets_.push_back(picked_.highs(q));
      }
      // The first window has a value to take in, but none to drop.
      const char* const leaving = first ? rows + (first - 1) * kKeyRow : &sorted_[size * kKeyRow];
      loops.slide({sorted_.get(), size, leaving, rows + (first + size - 1) * kKeyRow, n,
                   i64(ranks_.size()), ranks_.data(), targets_.data()});
      if (picks) picked_.add_written(n * lanes, size);
    };
    loops.slide({sorted_.get(), size, nullptr, rows, size - 1, 0, nullptr, nullptr});
    if (is_uniform()) {
      slide(0, 1, true), slide(1, steps - 1, true);
    } else {
      Census census[kKeyRow];
      const auto count_row = [&](i64 row, int by) {
        for (i64 i = 0; i < lanes; ++i)
          census[i].change(flags ? flags[row * lanes + i] : u8(kPresent), by);
      };
      for (i64 row = 0; row < size - 1; ++row) count_row(row, 1);
      for (i64 row = 0; row < steps; count_row(row++, -1)) {
        slide(row, 1, false), count_row(row + size - 1, 1);
        for (i64 i = 0; i < lanes; ++i) picked_.add_sorted(&sorted_[i * key_], lanes, census[i]);
      }
    }
    if (stretches) picked_.transpose(steps);
    picked_.write({slot, count}, columns_, s);
  }

  const HistogramLoops& histogram_loops() const {
    const bool fits = job_.values / last_.size <= UINT8_MAX && job_.values <= UINT16_MAX;
    return fits ? microkernels->order.histograms : microkernels->order.wide_histograms;
  }

  void by_histograms(Scratch& s) {
    const HistogramLoops& loops = histogram_loops();
    const i64 count = windows_in_row(), width = last_.extent(count), height = places_.runs().size();
    char* const columns = histograms_.get();
    std::memset(columns, 0, width * loops.column_bytes);
    for (i64 row = 0; row < height - 1; ++row, checkpoint(width))
      loops.advance(columns, tile_.keys() + row * width, nullptr, width);
    places_.each_row([&](i64 place, i64 slot) {
      const char* const top = tile_.keys() + place;
      loops.advance(columns, top + (height - 1) * width, place ? top - width : nullptr, width);
      for (i64 q = 0; q < job_.results.how.quantiles; ++q) {
        const Rank rank = job_.results.rank(job_.values, q);
        loops.find(picked_.lows(q), columns, last_.size, count, rank.low);
        if (rank.share > 0) loops.find(picked_.highs(q), columns, last_.size, count, rank.high());
      }
      picked_.add_written(count, job_.values);
      checkpoint(width);
      picked_.write({slot, count}, columns_, s);
    });
  }

  // Moves a set of places along a row of the tile. `pick(i, place)` adds the i-th result since the
  // last were written, and `end(n)` follows n of those.
  template <class Set, class Pick, class End>
  FX_INLINE void slide_row(Set& set, i64 place, i64 slot, Scratch& s, Pick pick, End end) {
    const i64 pace = last_.pace(), count = windows_in_row(), rows = places_.runs().size();
    const WindowRun *const runs = places_.runs().data(), first_run = runs[0];
    // Calls `one` for the places that a step brings to each run, or takes from it.
    const auto change = [&](bool enters, auto one) __attribute__((always_inline)) {
      if (rows == 1 && pace == 1)
        return one(place + first_run.place + enters * (first_run.size - 1));
      for (const WindowRun* run = runs; run < runs + rows; ++run) {
        const i64 n = min(pace, run->size), from = place + run->place + enters * (run->size - n);
        for (i64 j = from; j < from + n; ++j) one(j);
      }
    };
    // The same for those that it keeps.
    const auto kept = [&](auto one) __attribute__((always_inline)) {
      for (const WindowRun* run = runs; run < runs + rows; checkpoint(run++->size)) {
        for (i64 j = 0; j < run->size - pace; checkpoint_at(++j)) one(place + run->place + j);
      }
    };
    const auto add = [&](i64 at) __attribute__((always_inline)) { set.add(at); };
    const auto remove = [&](i64 at) __attribute__((always_inline)) { set.remove(at); };
    kept(add);
    for (i64 first = 0; first < count; first += job_.picks) {
      const i64 n = min(job_.picks, count - first);
      for (i64 i = 0; i < n; ++i, place += pace)
        change(true, add), pick(i, place), change(false, remove);
      end(n), checkpoint(2 * n * rows * pace);  // the values that have entered and left
      picked_.write({slot + first, n}, columns_, s);
    }
    if (job_.slides.size() > 1) kept(remove);
  }

  template <bool Plain> void by_ranks(Scratch& s) {
    RankedWindow::Mover<Plain> window(*ranked_);
    const Rank rank = job_.results.rank(job_.values, 0);
    char *const lows = picked_.lows(0), *const highs = picked_.highs(0);
    places_.each_row([&](i64 place, i64 slot) {
      auto own = window;  // no store can alias these two
      [[maybe_unused]] const i64 key = key_;
      const auto pick = [&](i64 i, i64) __attribute__((always_inline)) {
        if constexpr (Plain) {
          write_word(lows + i * key, own.key(0, rank.low));
          if (rank.share > 0) write_word(highs + i * key, own.key_after(0));
        } else {
          own.pick(picked_);
        }
      };
      slide_row(own, place, slot, s, pick, [&](i64 n) {
        if (Plain) picked_.add_written(n, job_.values);
      });
      window = own;
    });
  }

  void by_counter(Scratch& s) {
    counter_.load(job_.results.keys.loops, tile_.keys(), tile_.flags(), tile_.size());
    const auto pick = [&, own = places_.own_place()](i64, i64 place) {
      counter_.pick(place + own, picked_);
    };
    places_.each_row(
        [&](i64 place, i64 slot) { slide_row(counter_, place, slot, s, pick, [](i64) {}); });
  }

  static void write_word(char* to, u64 word) { std::memcpy(to, &word, sizeof word); }

  const Job& job_;
  const Slide& last_;
  i64 key_;
  WindowTile places_;
  StagedKeys tile_;
  Picked picked_;
  Columns columns_{};
  RankCounter counter_;
  Buffer<u32> counts_;
  std::optional<RankedWindow> ranked_;
  std::optional<Network> network_;
  std::vector<const char*> taps_;
  std::vector<const u8*> flag_taps_;
  Buffer<char> rows_, sorted_, histograms_;
  Buffer<u8> row_flags_;
  std::vector<i64> ranks_;
  std::vector<char*> targets_;
};

void plan_tiles(Job& job) {
  Slide& last = job.slides.back();
  const i64 key = job.results.keys.loops.size, lanes = kKeyRow / key;
  const auto fit = [](Slide& slide, i64 windows) { slide.tile = clamp(windows, 1, slide.windows); };
  job.picks = max(kPicks / job.results.how.quantiles, kKeyRow);
  if (job.way == Way::sorted) {
    job.strip = job.width >= lanes ? lanes : 1;
    const i64 steps = max(kSortedWindows * last.size, tuning.order_tile / lanes / 4);
    fit(last, steps * lanes / job.strip);
    job.picks = round_up(last.tile * job.strip, lanes);
    return;
  }
  if (job.way == Way::counted) {
    for (Slide& slide : job.slides) {
      if (slide.size > 1)
        fit(slide,
            max(kRankedWindows * slide.size, tuning.order_tile / (&slide == &last ? 64 : 32)));
    }
    job.strip = 1, job.picks = max(job.picks, last.tile);
    return;
  }
  job.strip = job.way == Way::network ? min(job.width, min(job.picks, 8 * lanes)) : 1;
  i64 others = 1, axes = 0;
  for (const Slide& slide : job.slides) axes += slide.size > 1;
  // Tiles of many axes overlap more, so as not to grow without bounds.
  const i64 windows = axes > 2 || job.values > kWorkPerCheck ? 1 : kRankedWindows - 1;
  for (Slide& slide : job.slides) {
    if (&slide == &last || slide.size == 1) continue;
    fit(slide, windows * (job.way == Way::network ? 2 : 1) * slide.size / slide.pace());
    others = mul_sat(others, slide.extent(slide.tile));
  }
  const i64 least = job.way == Way::network ? min(tuning.order_tile, kPicks) / job.strip
                                            : tuning.order_tile / others / 2;
  fit(last, max(windows * last.size, least) / last.pace());
}

__attribute__((noinline)) bool order_by_view(const Array& out, const Array& a,
                                             const Windows& windows, const OrderSpec& how) {
  WindowView view;
  if (!view.describe(out.shape + 1, a, windows) || view.values > kRankedOverlap * view.apart ||
      view.values <= tuning.network_window)
    return false;
  order_slices(out, 0, view.in.values.array, view.axes, nullptr, view.in, how);
  return true;
}

}  // namespace

void order_windows(const Array& out, const Input& in, const Windows& windows,
                   const OrderSpec& how) {
  const Array& a = in.values.array;
  const bool wants_rank = how.statistic == Statistic::rank;
  const bool is_plain = !windows.footprint && !wants_rank;
  if (out.size() == 0 || (is_plain && !in.mask.given && order_by_view(out, a, windows, how)))
    return;
  const Guide guide{in, a.ndim};
  const WindowSpec* specs[kMaxDims] = {};
  Axes axes;
  i64 values = 1, lines = 1;
  for (const WindowSpec& spec : windows) specs[spec.axis] = &spec;
  const auto slide_along = [&](int axis) {
    return Slide::along(axis, a.shape[axis], out.shape[axis + 1], windows);
  };
  for (int axis = 0; axis < a.ndim; ++axis) {
    if (specs[axis] || a.shape[axis] != 1) axes.push(axis);
    values = mul_sat(values, slide_along(axis).size), lines *= specs[axis] ? 1 : a.shape[axis];
  }
  if (windows.footprint) values -= std::count(windows.footprint, windows.footprint + values, 0);
  axes.sort(guide);
  // The innermost axis with real windows is the last of the entries.
  int last = -1, windowed = 0;
  bool countable = is_plain && a.type.size == 1 && values >= tuning.counted_window;
  for (int k = 0; k < axes.count; ++k) {
    const bool real = slide_along(axes.at[k]).size > 1;
    if (specs[axes.at[k]] && (real || !windowed)) last = k;
    windowed += real;
    countable &= !real || (slide_along(axes.at[k]).step == 1 &&
                           slide_along(axes.at[k]).size <= kLongestCountedSide);
  }
  const i64 key = a.type.size;
  const i64 widest = wants_rank ? tuning.compared_window : tuning.network_window;
  Way way = values <= widest ? Way::network : Way::ranked;
  // A step of a ranked window changes a value for each of its rows, so it slides along its length.
  const auto length = [&](int k) {
    return slide_along(axes.at[k]).size / slide_along(axes.at[k]).pace();
  };
  if (way == Way::ranked && !windows.footprint && !(countable && windowed == 2)) {
    for (int k = 0, least = 2; k < axes.count; ++k) {
      if (specs[axes.at[k]] && length(k) > least * length(last)) last = k, least = 1;
    }
  }
  const Slide own = slide_along(axes.at[last]);
  if (is_plain && windowed == 1 && own.step == 1 && how.quantiles <= kMostSortedQuantiles &&
      (way == Way::ranked || values >= kShortestSortedWindow) &&
      values <= tuning.sorted_window / max(key, 4))
    way = Way::sorted;
  countable &= own.size < kManyCountedColumns || values / own.size >= kFewestCountedRows;
  if (countable && windowed == 2) way = Way::counted;
  // Other axes are columns if they lie inside, or if lanes would find too few windows in a row.
  const bool across = way == Way::sorted ? lines * key >= kKeyRow
                                         : way == Way::network && own.windows * key < 2 * kKeyRow;
  Matrix matrix(a);
  for (int k = 0; k < axes.count; ++k) {
    if (k != last)
      (!specs[axes.at[k]] && (across || k > last) ? matrix.columns : matrix.entries)
          .push(axes.at[k]);
  }
  matrix.entries.push(axes.at[last]);

  const Keys keys(in, matrix, how, wants_rank);
  Results results(out, matrix, keys, how);
  results.tabulate(min(values, out.size()));
  Job job{results, {}, windows, way, values, matrix.columns.size(a), 0, 0};
  for (const int axis : matrix.entries) job.slides.push_back(slide_along(axis));
  plan_tiles(job);
  i64 tiles = divide_up(job.width, job.strip);
  for (const Slide& slide : job.slides) tiles *= slide.tiles();
  const ScratchPool pool(workers_for(mul_sat(out.size(), key * min(values, kKeyRow))));
  std::vector<std::optional<TileWorker>> workers(pool.size());
  parallel_shares(pool, tiles, [&](i64 begin, i64 end, int k) {
    if (!workers[k]) workers[k].emplace(job);
    for (i64 tile = begin; tile < end; ++tile) workers[k]->run(tile, pool[k]);
  });
}

}  // namespace fx
