#include "results.h"

#include <utility>

#include "../core/threads.h"

namespace fx {
namespace {

Matrix with_quantiles(const Array& out, const Matrix& slots) {
  Matrix matrix(out);
  matrix.entries.push(0);
  for (const int axis : slots.entries) matrix.entries.push(axis + 1);
  for (const int axis : slots.columns) matrix.columns.push(axis + 1);
  return matrix;
}

}  // namespace

void KeyRuns::add_sorted(const char* keys, i64 n, i64 stride, i64 size) {
  KeyRuns runs = *this;
  u64 last = 0;
  i64 length = 0;
  in_pieces(n, [&](i64 begin, i64 end) {
    for (i64 i = begin; i < end; ++i) {
      const u64 key = word_at(keys, i * stride, size);
      length = (length & -i64(key == last)) + 1, last = key;
      runs.distinct += length == 1;
      if (length > runs.longest) runs.longest = length, runs.mode = key;
    }
  });
  *this = runs;
}

Results::Results(const Array& out, const Matrix& slots, const Keys& own,
                 const OrderSpec& order_spec)
    : keys(own), how(order_spec), out_(out, with_quantiles(out, slots)), slots_(1) {
  for (const int axis : slots.entries) slots_ *= out.shape[axis + 1];
}

void Results::tabulate(i64 count) {
  in_standard_mode([&] {
    for (i64 n = 1; n <= min(count, kTile / how.quantiles); ++n) {
      for (i64 q = 0; q < how.quantiles; ++q) ranks_.push_back(rank_of(n, how.q[q], how.method));
    }
  });
  tabulated_ = ranks_.size() / how.quantiles;
}

void Results::list_ranks(i64 count, std::vector<i64>& ranks) const {
  ranks.clear();
  for (i64 q = 0; q < how.quantiles; ++q) {
    const Rank found = rank(count, q);
    ranks.push_back(found.low);
    if (found.share > 0) ranks.push_back(found.low + 1);
  }
  if (how.quantiles == 1) return;
  std::sort(ranks.begin(), ranks.end());
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
}

Picked::Picked(const Results& results, i64 capacity)
    : results_(results),
      key_(results.keys.loops.size),
      capacity_(capacity),
      pitch_(round_up(capacity, 8) + kKeyRow / 8),
      lows_(mul_sat(pitch_ * 8, results.how.quantiles)),
      highs_(mul_sat(pitch_ * 8, results.how.quantiles)),
      spare_(pitch_ * 8),
      shares_(mul_sat(pitch_, results.how.quantiles)),
      flags_(pitch_) {}

void Picked::add_sorted(const char* keys, i64 stride, const Census& census) {
  if (add_if_settled(census)) return;
  if (!results_.wants_runs())
    return add(census.present, [&](i64 rank) { return word_at(keys, rank * stride, key_); });
  KeyRuns runs;
  runs.add_sorted(keys, census.present, stride, key_);
  add(runs);
}

void Picked::fill(i64 first, i64 n, i64 count) {
  std::memset(flags_.get() + first, kPresent, n);
  for (i64 q = 0; q < results_.how.quantiles; ++q) {
    const double share = results_.rank(count, q).share;
    const i64 at = q * pitch_ * 8 + first * key_;
    std::fill_n(shares(q) + first, n, share);
    if (share == 0) std::memcpy(highs_.get() + at, lows_.get() + at, n * key_);
  }
}

void Picked::spell_out_uniform() { fill(0, size_, std::exchange(uniform_, 0)); }

void Picked::add_written(i64 n, i64 count) {
  if (size_ == 0) uniform_ = count;
  if (uniform_ != count) spell_out(), fill(size_, n, count);
  size_ += n;
}

void Picked::transpose(i64 rows) {
  const auto turn = [&](void* items, i64 size) {
    std::memcpy(spare_.get(), items, size_ * size);
    microkernels->move.transpose(static_cast<char*>(items), rows * size, spare_.get(),
                                 size_ / rows * size, rows, size_ / rows, size);
  };
  if (rows == 1 || rows == size_) return;
  for (i64 q = 0; q < results_.how.quantiles; ++q) {
    turn(lows_.get() + q * pitch_ * 8, key_);
    if (!uniform_ || results_.rank(uniform_, q).share > 0)
      turn(highs_.get() + q * pitch_ * 8, key_);
    if (!uniform_) turn(shares(q), 8);
  }
  if (!uniform_) turn(flags_.get(), 1);
}

// Gives n results, and their kind.
const char* Picked::finish(i64 q, i64 first, i64 n, Kind& kind, Scratch& s) const {
  const Keys& keys = results_.keys;
  const Statistic wanted = results_.how.statistic;
  double* const share = shares(q) + first;
  if (wanted == Statistic::rank) return kind = Kind::float64, reinterpret_cast<const char*>(share);
  const double common = uniform_ ? results_.rank(uniform_, q).share : 0;
  const bool between =
      uniform_ ? common > 0 : std::any_of(share, share + n, [](double x) { return x > 0; });
  if (uniform_ && (between || wanted == Statistic::share)) std::fill_n(share, n, common);
  if (wanted == Statistic::share || wanted == Statistic::nunique) {
    kind = wanted == Statistic::share ? Kind::float64 : Kind::int64;
    return reinterpret_cast<const char*>(share);
  }
  const auto decoded = [&](const Buffer<char>& all) {
    char* const own = all.get() + q * pitch_ * 8 + first * key_;
    keys.loops.decode(own, own, n, keys.coding);
    return own;
  };
  kind = keys.kind;
  const bool rounds = results_.out_.kind() <= Kind::uint64, is_long = same_bits(kind, Kind::int64);
  if (!between || wanted != Statistic::quantile) {
    const char* const own = decoded(between && wanted == Statistic::high ? highs_ : lows_);
    if (!is_long || rounds) return own;
    return cast(own, std::exchange(kind, Kind::float64), Kind::float64, n, s.values);  // as below
  }

  const char *const low = decoded(lows_), *const high = decoded(highs_);
  if (is_long) {
    for (i64 i = 0; i < n; ++i) {
      const Between x = Between::of(word_at(low, i, 8), word_at(high, i, 8), share[i]);
      const u64 word = rounds ? x.to_even() : bit_cast<u64>(x.to_double(kind == Kind::int64));
      std::memcpy(s.values + 8 * i, &word, 8);
    }
  } else {
    microkernels->order.interpolate(s.values, cast(low, kind, Kind::float64, n, s.weights),
                                    cast(high, kind, Kind::float64, n, s.mask), share, n, rounds);
  }
  kind = rounds ? Kind::int64 : Kind::float64;
  return s.values;
}

bool Picked::is_plain(i64 q) const {
  return uniform_ && results_.how.statistic == Statistic::quantile &&
         results_.rank(uniform_, q).share == 0 && results_.out_.reads_as(results_.keys.kind);
}

void Picked::write(Entries slots, Columns c, Scratch& s) {
  const Operand& out = results_.out_;
  const i64 height = max(kPicks / c.count, 1), item = out.type().size;
  for (i64 q = 0; q < results_.how.quantiles; ++q) {
    for (i64 row = 0; row < slots.count; row += height) {
      Entries own = slots.slice(row, min(height, slots.count - row));
      own.first += q * results_.slots_;
      const i64 first = row * c.count, n = own.count * c.count;
      if (char* const to = is_plain(q) ? out.in_place(own, c) : nullptr) {
        const Keys& keys = results_.keys;
        keys.loops.decode(to, lows_.get() + q * pitch_ * 8 + first * key_, n, keys.coding);
        continue;
      }
      Kind kind;
      const char* const found = finish(q, first, n, kind, s);
      if (!flagged_) {
        out.write(own, c, found, kind, s);
        continue;
      }
      const char* const encoded = out.encode(found, kind, n, s.states);
      if (encoded != s.states) std::memcpy(s.states, encoded, n * item);
      for (i64 i = 0; i < n; ++i) {
        if (const u8 flag = flags_[first + i])
          std::memcpy(s.states + i * item,
                      (flag == kSpoils ? results_.how.nan : results_.how.fill).data, item);
      }
      out.write_raw(own, c, s.states, s);
    }
    checkpoint(size_);
  }
  size_ = uniform_ = 0, flagged_ = false;
}

}  // namespace fx
