#include "weighted.h"

namespace fx {

void WeightedSelector::pick(Entries e, Columns c, Picked& picked, const Workers& workers) {
  const Keys& keys = results_.keys;
  const i64 size = keys.loops.size;
  if (e.count >= room_) {
    room_ = max(e.count, min(2 * e.count, kTile)) + 1;
    keys_ = Buffer<char>(room_ * 8), flags_ = Buffer<u8>(room_), weights_ = Buffer<double>(room_);
  }
  // Only the values that have some weight are kept.
  Census census;
  double heaviest = 0;
  in_standard_mode([&] {
    Scratch& s = workers[0];
    const bool any = keys.read(e, c, keys_.get(), flags_.get(), s);
    for (i64 at = 0; at < e.count; at += kTile) {
      const Entries part = e.slice(at, min(kTile, e.count - at));
      const char* const weights = source_.read(part, c, Kind::float64, s.values, s);
      std::memset(s.empty, 0, part.count), source_.mark_dropped(part, s.empty, s);
      for (i64 i = 0; i < part.count; ++i) {
        const double weight = bit_cast<double>(word_at(weights, i, 8));
        const u8 flag = s.empty[i] ? u8(kAbsent) : any ? flags_[at + i] : u8(kPresent);
        census.spoilers +=
            flag == kSpoils || (flag == kPresent && weight != weight && !results_.how.skips_nan);
        if (flag != kPresent || !(weight > 0)) continue;
        const u64 key = word_at(keys_.get(), at + i, size);
        std::memcpy(&keys_[census.present * size], &key, size == 8 ? 8 : 4);
        weights_[census.present++] = weight, heaviest = std::max(heaviest, weight);
      }
    }
  });
  if (picked.add_if_settled(census)) return;
  const i64 n = census.present;
  sorter_.sort(keys.loops, keys_.get(), n, false, workers.size > 1 ? &workers : nullptr);
  in_standard_mode([&] {
    u64* const totals = sorter_.spare();
    RunningWeight running{};
    for (i64 k = 0; k < n; checkpoint_at(++k)) {
      running.add({weights_[sorter_.place(k)] * RunningWeight::scale_for(heaviest), 0});
      totals[k] = bit_cast<u64>(running.total());
    }
    picked.add_found([&](i64 q) {
      const auto up_to = [&](i64 k) { return bit_cast<double>(totals[k]); };
      const Rank rank = weighted_rank(n, up_to, results_.how.q[q], results_.how.method);
      return Picked::Found{sorter_.key(rank.low), sorter_.key(rank.high()), rank.share};
    });
  });
}

}  // namespace fx
