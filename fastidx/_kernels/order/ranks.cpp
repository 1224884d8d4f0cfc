// The rank of each value within its line, or its group.
#include "counted_ranks.h"
#include "lines.h"

namespace fx {
namespace {

class RankWorker {
 public:
  RankWorker(const Lines& lines, const Ranking& how)
      : lines_(lines), keys_(*lines.keys), how_(how) {}

  void run(const LineGroup& group, const Workers& workers) {
    const Entries e = lines_.entries(group.batch, group.places);
    const Columns c = group.columns;
    const Workers* const team = workers.size > 1 ? &workers : nullptr;
    const i64 pitch = round_up(e.count, 16) + 16, size = keys_.loops.size;
    if (pitch * c.count > room_) {
      room_ = max(pitch * c.count, min(2 * pitch * c.count, 4 * kTile));
      staged_ = Buffer<char>(room_ * size), flags_ = Buffer<u8>(room_),
      ranks_ = Buffer<double>(room_);
    }
    const auto each_part = [&](auto visit) {
      if (team) parallel_ranges(workers, e.count, visit);
      else visit(0, e.count, workers[0]);
    };
    bool any = false;
    each_part([&](i64 begin, i64 end, Scratch& s) {
      const Entries own = e.slice(begin, end - begin);
      const bool has = keys_.read_columns(own, c, &staged_[begin * size], &flags_[begin], pitch, s);
      if (!team) any = has;
      for (i64 j = 0; team && !has && j < c.count; ++j)
        std::memset(&flags_[j * pitch + begin], kPresent, own.count);
    });
    for (i64 j = 0; j < c.count; ++j) {
      rank(&staged_[j * pitch * size], any || team ? &flags_[j * pitch] : nullptr, e.count,
           &ranks_[j * pitch], team);
    }
    each_part([&](i64 begin, i64 end, Scratch& s) {
      for (i64 at = begin, height = kTile / c.count; at < end; at += height) {
        const i64 n = min(height, end - at);
        const char* found = reinterpret_cast<const char*>(&ranks_[at]);
        if (c.count > 1)
          microkernels->move.transpose(s.values, c.count * 8, found, pitch * 8, c.count, n, 8);
        lines_.out.write(e.slice(at, n), c, c.count > 1 ? s.values : found, Kind::float64, s);
        checkpoint(n * c.count);
      }
    });
  }

 private:
  // A gap has the highest key, which a value may have too. So gaps are passed over one by one.
  struct Counts {
    i64 values = 0, distinct = 0;
  };
  template <bool Writes>
  Counts rank_part(i64 begin, i64 end, Counts before, const u8* flags, double* ranks) const {
    const auto is_present = [&](i64 k) { return !flags || flags[sorter_.place(k)] == kPresent; };
    const Ties ties = how_.ties;
    for (i64 first = begin, stop; first < end; first = stop) {
      i64 equal = is_present(first);
      checkpoint_at(stop = first + 1);
      for (; stop < end && sorter_.is_tied(stop); checkpoint_at(++stop)) equal += is_present(stop);
      double rank = rank_of_tie(ties, before.values, before.distinct, equal);
      for (i64 k = first; Writes && k < stop; ++k) {
        ranks[sorter_.place(k)] = is_present(k) ? rank : not_a_number();
        if (ties == Ties::ordinal) rank += is_present(k);
      }
      before.values += equal, before.distinct += equal > 0;
    }
    return before;
  }

  void rank(const char* keys, const u8* flags, i64 n, double* ranks, const Workers* team) {
    if (n >= kFewestCountedRanks && &keys_.loops != &microkernels->order.doubles &&
        rank_by_counting(keys, keys_.loops.size, flags, n, how_, ranks, team, tables_))
      return;
    sorter_.sort(keys_.loops, keys, n, how_.descending, team);
    if (!team) return void(rank_part<true>(0, n, {}, flags, ranks));
    const i64 tasks = team->tasks(n);
    const auto cuts = Sorter::cuts_between(n, tasks, [&](i64 k) { return sorter_.is_tied(k); });
    if (!microkernels->index.count_nonzero(flags, min(n, INT32_MAX)) && n <= INT32_MAX)
      flags = nullptr;
    std::vector<Counts> before(tasks + 1);
    parallel_for(*team, tasks, [&](i64 k, int) {
      before[k + 1] = rank_part<false>(cuts[k], cuts[k + 1], {}, flags, nullptr);
    });
    for (i64 k = 0; k < tasks; ++k)
      before[k + 1].values += before[k].values, before[k + 1].distinct += before[k].distinct;
    parallel_for(*team, tasks, [&](i64 k, int) {
      rank_part<true>(cuts[k], cuts[k + 1], before[k], flags, ranks);
    });
  }

  const Lines& lines_;
  const Keys& keys_;
  const Ranking& how_;
  Sorter sorter_;
  i64 room_ = 0;
  Buffer<char> staged_;
  Buffer<u8> flags_;
  Buffer<double> ranks_;
  std::vector<double> tables_;
};

}  // namespace

void rank(const Array& out, const Array& a, int axis, const Groups* groups, const Ranking& how) {
  if (out.size()) Lines(out, a, axis, groups, how.has_nat).run<RankWorker>(how);
}

}  // namespace fx
