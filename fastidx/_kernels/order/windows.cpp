// Order statistics of sliding windows, a tile at a time.
#include <optional>

#include "../core/arrange.h"
#include "../core/threads.h"
#include "../rolling/strategies.h"
#include "network.h"
#include "ranked.h"
#include "tiles.h"

namespace fx {
namespace {

enum class Way {
  network,  // a lane for each window of a row
  sorted,   // along one axis: a lane for each column, or for each stretch of one
  ranked,   // one column at a time
  counted,  // the same for bytes along two axes, but by histograms where no pad is empty
};

struct Job {
  const Results& results;
  std::vector<Slide> slides;
  Border border;
  Way way;
  i64 values;        // in a window
  i64 width, strip;  // of all the columns, and of a tile
  i64 picks;         // the results that are written at a time
};

class TileWorker {
 public:
  explicit TileWorker(const Job& job)
      : job_(job),
        last_(job.slides.back()),
        key_(job.results.keys.loops.size),
        tile_(job.results.keys, job.slides, job.border, job.strip, kKeyRow),
        picked_(job.results, job.picks),
        parts_(job.slides.size()) {
    if (job.way >= Way::ranked) ranked_.emplace(job.results);
    if (job.way == Way::counted)
      histograms_ = Buffer<char>(last_.extent(last_.tile) * histogram_loops().column_bytes);
    if (job.way == Way::network) {
      network_.emplace(job.results, job.values), taps_.resize(job.values),
          flag_taps_.resize(job.values);
      if (last_.pace() > 1)
        rows_ = Buffer<char>(job.values * job.picks * key_ + kKeyRow),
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
    const i64 tile = number /= strips;
    for (int axis = parts_.size() - 1; axis >= 0; --axis) {
      const i64 tiles = job_.slides[axis].tiles();
      parts_[axis] = job_.slides[axis].part(number % tiles), number /= tiles;
    }
    tile_.stage(parts_.data(), columns_, s);
    face_.assign(1, 0);
    for (size_t axis = 0; axis + 1 < parts_.size(); ++axis) {
      const i64 n = face_.size(), size = job_.slides[axis].size, extent = extent_of(axis + 1);
      face_.resize(n * size);
      for (i64 k = n * size - 1; k >= 0; --k) face_[k] = (face_[k / size] + k % size) * extent;
    }
    if (job_.way == Way::network) {
      i64 ahead = first_entry(tile + 1);
      each_row(
          [&](i64 place, i64 slot) { by_network(place, slot, ahead, s), ahead += last_.length; });
    } else if (job_.way == Way::sorted) {
      each_row([&](i64, i64 slot) { by_sorting(slot, s); });
    } else if (job_.way == Way::counted && is_uniform()) {
      by_histograms(s);
    } else {
      ranked_->load(tile_.keys(), tile_.flags(), tile_.size());
      if (is_uniform() && job_.results.how.quantiles == 1) by_ranks<true>(s);
      else by_ranks<false>(s);
    }
  }

 private:
  i64 extent_of(size_t axis) const { return job_.slides[axis].extent(parts_[axis].count); }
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

  // Calls visit(staged place, slot) for the first window of each row of the tile.
  template <class Visit> void each_row(Visit visit) const {
    const int last = parts_.size() - 1;
    i64 rows = 1;
    for (int axis = 0; axis < last; ++axis) rows *= parts_[axis].count;
    for (i64 row = 0; row < rows; ++row) {
      i64 place = 0, slot = parts_[last].first, places = extent_of(last), slots = last_.windows,
          rest = row;
      for (int axis = last - 1; axis >= 0; rest /= parts_[axis--].count) {
        const i64 k = rest % parts_[axis].count;
        place += k * job_.slides[axis].pace() * places, slot += (parts_[axis].first + k) * slots;
        places *= extent_of(axis), slots *= job_.slides[axis].windows;
      }
      visit(place, slot);
    }
  }

  // Meanwhile it asks for the row of a later tile that starts at the entry `ahead`.
  void by_network(i64 place, i64 slot, i64 ahead, Scratch& s) {
    const i64 c = columns_.count, pace = last_.pace(), count = parts_.back().count;
    const u8* const flags = tile_.flags();
    for (i64 first = 0, each = job_.picks / c; first < count; first += each) {
      const i64 n = min(each, count - first);
      i64 tap = 0;
      for (const i64 row : face_) {
        for (i64 j = 0; j < last_.size; ++j, ++tap) {
          const i64 at = (place + row + first * pace + j) * c;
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
      network_->pick(taps_.data(), flags ? flag_taps_.data() : nullptr, job_.values, n * c, picked_,
                     {job_.results.keys.values().in_place({ahead + first, 1}, columns_),
                      job_.results.out().in_place({slot + first, 1}, columns_)});
      picked_.write({slot + first, n}, columns_, s);
    }
  }

  void by_sorting(i64 slot, Scratch& s) {
    const KeyLoops& loops = job_.results.keys.loops;
    const i64 lanes = kKeyRow / key_, size = last_.size, count = parts_.back().count;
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
    const i64 count = parts_.back().count, width = last_.extent(count), height = face_.size();
    char* const columns = histograms_.get();
    std::memset(columns, 0, width * loops.column_bytes);
    for (i64 row = 0; row < height - 1; ++row, checkpoint(width))
      loops.advance(columns, tile_.keys() + row * width, nullptr, width);
    each_row([&](i64 place, i64 slot) {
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

  template <bool Plain> void by_ranks(Scratch& s) {
    RankedWindow::Mover<Plain> window(*ranked_);
    const i64 size = last_.size, pace = last_.pace(), count = parts_.back().count, key = key_;
    const i64 *const face = face_.data(), faces = face_.size();
    const Rank rank = job_.results.rank(job_.values, 0);
    each_row([&](i64 place, i64 slot) {
      auto own = window;  // which no store can alias
      const auto change = [&](i64 from, i64 n, auto one) __attribute__((always_inline)) {
        if (faces == 1 && n == 1) return one(from);
        for (i64 f = 0; f < faces; ++f) {
          for (i64 j = from + face[f], end = j + n; j < end; ++j) one(j);
        }
      };
      const auto add = [&](i64 at) __attribute__((always_inline)) { own.add(at); };
      const auto remove = [&](i64 at) __attribute__((always_inline)) { own.remove(at); };
      for (i64 at = 0, n; at < size - pace; at += n, checkpoint(n * faces))
        change(place + at, n = min(kWorkPerPiece, size - pace - at), add);
      for (i64 first = 0; first < count; first += job_.picks) {
        const i64 n = min(job_.picks, count - first);
        char *const lows = picked_.lows(0), *const highs = picked_.highs(0);
        for (i64 i = 0; i < n; ++i, place += pace) {
          change(place + size - pace, pace, add);
          if constexpr (Plain) {
            write_word(lows + i * key, own.key(0, rank.low));
            if (rank.share > 0) write_word(highs + i * key, own.key_after(0));
          } else {
            own.pick(picked_);
          }
          change(place, pace, remove);
        }
        if (Plain) picked_.add_written(n, job_.values);
        checkpoint(2 * n * faces * pace);  // the values that have entered and left
        picked_.write({slot + first, n}, columns_, s);
      }
      if (parts_.size() > 1) change(place, size - pace, remove), window = own;
    });
  }

  static void write_word(char* to, u64 word) { std::memcpy(to, &word, sizeof word); }

  const Job& job_;
  const Slide& last_;
  i64 key_;
  StagedTile tile_;
  Picked picked_;
  std::vector<Columns> parts_;
  Columns columns_{};
  std::vector<i64> face_;  // the staged places of a window's rows, from its first
  std::optional<RankedWindow> ranked_;
  std::optional<Network> network_;
  std::vector<const char*> taps_;
  std::vector<const u8*> flag_taps_;
  Buffer<char> rows_, sorted_, histograms_;
  Buffer<u8> row_flags_;
  std::vector<i64> ranks_;
  std::vector<char*> targets_;
};

Slide slide_of(const WindowSpec* spec, i64 length, i64 windows, Border border) {
  Slide slide{1, 1, 0, length, windows, 1, {0, windows}};
  if (!spec) return slide;
  const Trimmed trimmed(*spec, length, windows, border);
  slide.size = trimmed.size, slide.step = trimmed.step, slide.before = trimmed.before;
  if (border != Border::none) return slide;
  slide.rims[0] = min(divide_up(slide.before, slide.step), windows);
  slide.rims[1] = clamp(divide_up(max(length + slide.before - slide.size + 1, 0), slide.step),
                        slide.rims[0], windows);
  return slide;
}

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

__attribute__((noinline)) bool rank_by_view(const Array& out, const Array& a,
                                            const Windows& windows, const OrderSpec& how) {
  WindowView view;
  if (!view.describe(out.shape + 1, a, windows) || view.values > kRankedOverlap * view.apart ||
      view.values <= tuning.network_window)
    return false;
  rank_slices(out, 0, view.in.values.array, view.axes, nullptr, view.in, how);
  return true;
}

}  // namespace

void order_windows(const Array& out, const Array& a, const Windows& windows, const OrderSpec& how) {
  if (out.size() == 0 || rank_by_view(out, a, windows, how)) return;
  const auto in = std::make_unique<Input>();
  in->values.array = a;
  const Guide guide{*in, a.ndim};
  const WindowSpec* specs[kMaxDims] = {};
  Axes axes;
  i64 values = 1, lines = 1;
  for (const WindowSpec& spec : windows) specs[spec.axis] = &spec;
  const auto slide_along = [&](int axis) {
    return slide_of(specs[axis], a.shape[axis], out.shape[axis + 1], windows.border);
  };
  for (int axis = 0; axis < a.ndim; ++axis) {
    if (specs[axis] || a.shape[axis] != 1) axes.push(axis);
    values = mul_sat(values, slide_along(axis).size), lines *= specs[axis] ? 1 : a.shape[axis];
  }
  axes.sort(guide);
  // The innermost axis with real windows is the last of the entries.
  int last = -1, windowed = 0;
  bool countable = a.type.size == 1 && values >= tuning.counted_window;
  for (int k = 0; k < axes.count; ++k) {
    const bool real = slide_along(axes.at[k]).size > 1;
    if (specs[axes.at[k]] && (real || !windowed)) last = k;
    windowed += real;
    countable &= !real || (slide_along(axes.at[k]).step == 1 &&
                           slide_along(axes.at[k]).size <= kLongestCountedSide);
  }
  const Slide own = slide_along(axes.at[last]);
  const i64 key = a.type.size;
  Way way = values <= tuning.network_window ? Way::network : Way::ranked;
  if (windowed == 1 && own.step == 1 && how.quantiles <= kFewestNetworkLanes * 2 &&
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

  const Keys keys(*in, matrix, how, false);
  Results results(out, matrix, keys, how);
  results.tabulate(min(values, out.size()));
  Job job{results, {}, windows.border, way, values, matrix.columns.size(a), 0, 0};
  for (const int axis : matrix.entries) job.slides.push_back(slide_along(axis));
  plan_tiles(job);
  i64 tiles = divide_up(job.width, job.strip);
  for (const Slide& slide : job.slides) tiles *= slide.tiles();
  const ScratchPool pool(workers_for(mul_sat(out.size(), key * min(values, kKeyRow))));
  std::vector<std::optional<TileWorker>> workers(pool.size());
  const i64 tasks = Workers(pool).tasks(tiles);
  parallel_for(pool, tasks, [&](i64 task, int k) {
    if (!workers[k]) workers[k].emplace(job);
    for (i64 tile = share(tiles, task, tasks); tile < share(tiles, task + 1, tasks); ++tile)
      workers[k]->run(tile, pool[k]);
  });
}

}  // namespace fx
