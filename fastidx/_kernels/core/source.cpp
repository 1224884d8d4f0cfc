#include "source.h"

#include <cstring>
#include <stdexcept>
#include <utility>

#include "stored.h"

namespace fx {
namespace {

const Reducer& fastest_reducer(const Input& in, const Reduction& what) {
  if (in.weights.array.given) return find_reducer(what.op, what.domain, what.domain, true);
  const Kind element = what.kind_after_cast(in.values.array);
  const Reducer& reducer = find_reducer(what.op, what.domain, element, in.mask.given);
  return reducer.positional && in.values.drops ? find_reducer(what.op, what.domain, element, true)
                                               : reducer;
}

}  // namespace

const Reducer& reducer_for(const Input& in, const Reduction& what) {
  const Reducer& r = fastest_reducer(in, what);
  if (!what.stateful()) return r;
  const Reducer& wide = wide_reducer(what);
  if (r.accumulator == Kind::uint64 && wide.accumulator == Kind::int64)
    throw std::logic_error("fastidx needs an unsigned `cast_to` to store states of uint64 values");
  const bool same_state =
      same_bits(r.accumulator, wide.accumulator) && r.state_size == wide.state_size;
  // A state that is just one value, such as a minimum, is widened by the sink.
  return same_state || (r.associative && !r.shows_empty) ? r : wide;
}

Source::Source(const Input& in, const Matrix& matrix, Kind kind, Kind cast_to)
    : values_(in.values, matrix),
      weights_(in.weights, matrix),
      mask_(in.mask, matrix),
      kind_(kind),
      cast_to_(cast_to),
      conjugate_(in.conjugate && has_two_parts(kind)) {
  unconverted_ = values_.reads_as(kind) && (cast_to == Kind::raw || same_bits(cast_to, kind));
}

Source::Source(const Input& in, const Matrix& matrix, Kind kind, const Reduction& what, bool pairs)
    : Source(in, matrix, kind, what.cast_to) {
  pairs_ = pairs, whole_ = what.whole;
}

Source::Source(const Input& in, const Matrix& matrix, const Reducer& reducer, const Reduction& what)
    : Source(in, matrix, reducer.takes_truth ? Kind::boolean : reducer.input, what,
             reducer.paired) {
  positional_ = reducer.positional, masks_drops_ = positional_ && drops();
  if (!weights_ || !weights_.columns().constant() || mask_) return;
  if (reducer.scales) {
    const Reducer& own = find_reducer(what.op, what.domain, values_.kind(), false);
    if (own.scales && values_.reads_as(own.input)) scaling_ = own.reduce_rows;
  } else if (!drops() && weights_.kind() != Kind::uint64 && width() >= kVectorRow) {
    if (values_.reads_as(Kind::float32)) scaling_ = reducer.reduce_rows_beside[0];
    if (values_.reads_as(Kind::float64)) scaling_ = reducer.reduce_rows_beside[1];
  }
}

void Source::drop_masked_rows() {
  if (mask_ && mask_.columns().constant() && !positional_) row_mask_ = std::exchange(mask_, {});
}

Source::Source(const Data& values, const Matrix& matrix, Kind kind)
    : values_(values, matrix),
      kind_(kind),
      cast_to_(Kind::raw),
      conjugate_(false),
      unconverted_(values_.reads_as(kind)) {}

const u8* Source::dropped(Entries e, Scratch& s) const {
  if (row_mask_) {
    const char* const kept = row_mask_.read(e, kOneColumn, Kind::boolean, s.raw, s);
    for (i64 i = 0, n = e.count; i < n; ++i) s.empty[i] = !kept[i];
  } else {
    std::memset(s.empty, 0, e.count);
  }
  values_.mark_dropped(e, s.empty, s);
  weights_.mark_dropped(e, s.empty, s);
  return s.empty;
}

const char* Source::weighted(Entries e, Entries of_weights, Columns c, Scratch& s) const {
  const ValueMicrokernels& value = microkernels->value;
  const i64 n = e.count * c.count;
  const Kind wide = pairs_ ? Kind::float64 : kind_;
  const bool singles =
      values_.kind() == Kind::float32 && weights_.kind() == Kind::float32 && wide == Kind::float64;
  const Kind both = singles ? Kind::float32 : wide;
  const char* values = values_.read(e, c, both, s.mask, s);
  const auto weights = [&](Kind kind) { return weights_.read(of_weights, c, kind, s.weights, s); };
  if (wide != Kind::complex128) {
    (pairs_ ? value.pair : value.multiply)(s.values, values, weights(both), n, both);
    return s.values;
  }
  std::memcpy(s.values, values, n * size_of(both));
  if (conjugate_) value.conjugate(s.values, n);
  // A real weight scales each part: as a complex number it would turn an infinite part into NaN.
  if (has_two_parts(weights_.kind())) value.multiply(s.values, s.values, weights(both), n, both);
  else value.scale(s.values, weights(Kind::float64), n);
  return s.values;
}

// A 64-bit integer keeps its bits. A uint64 is moved into the range of int64, which changes no
// deviation.
const char* Source::whole_pairs(Entries e, Entries of_weights, Columns c, Scratch& s) const {
  const i64 n = e.count * c.count;
  const auto side = [&](const Operand& from, Entries own, bool is_whole, char* room) {
    const char* const read = from.read(own, c, is_whole ? from.kind() : Kind::float64, room, s);
    if (from.kind() != Kind::uint64) return read;
    for (i64 i = 0; i < n; ++i) reinterpret_cast<u64*>(room)[i] = word_at(read, i, 8) ^ 1ull << 63;
    return static_cast<const char*>(room);
  };
  const char* const values = side(values_, e, whole_ & 1, s.mask);
  microkernels->value.pair(s.values, values, side(weights_, of_weights, whole_ & 2, s.weights), n,
                           Kind::float64);
  return s.values;
}

const char* Source::halves(Entries e, Columns c, Scratch& s) const {
  const char* integers = values_.read(e, c, values_.kind(), s.mask, s);
  microkernels->value.split(s.values, integers, e.count * c.count, values_.kind());
  return s.values;
}

Block Source::read(Entries e, Entries of_weights, Columns c, Scratch& s) const {
  const char* data = whole_     ? whole_pairs(e, of_weights, c, s)
                     : weights_ ? weighted(e, of_weights, c, s)
                     : pairs_   ? halves(e, c, s)
                                : values_.read(e, c, kind_, s.values, s, cast_to_);
  if (!mask_ && !masks_drops_) return {data, 0};
  const i64 n = e.count * c.count;
  if (mask_) mask_.read_raw(e, c, s.weights, s);
  else std::memset(s.weights, 1, n);
  if (masks_drops_) {
    const u8* gone = dropped(e, s);
    for (i64 i = 0; i < e.count; ++i) {
      if (gone[i]) std::memset(s.weights + i * c.count, 0, c.count);
    }
  }
  const char* mask = cast(s.weights, Kind::boolean, kind_, n, s.mask);
  return {data, i64(std::uintptr_t(mask) - std::uintptr_t(data))};
}

const double* Source::factors(Entries e, Scratch& s) const {
  const char* factors =
      weights_.read(e, kOneColumn, whole_ & 2 ? Kind::int64 : Kind::float64, s.weights, s);
  if (std::uintptr_t(factors) % alignof(double))
    factors = static_cast<char*>(std::memcpy(s.weights, factors, e.count * sizeof(double)));
  return reinterpret_cast<const double*>(factors);
}

}  // namespace fx
