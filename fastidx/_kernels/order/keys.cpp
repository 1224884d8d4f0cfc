#include "keys.h"

#include "../core/threads.h"

namespace fx {
namespace {

Kind key_kind(Kind own, bool widened) {
  if (!widened || size_of(own) >= 4) return own == Kind::boolean ? Kind::uint8 : own;
  return own <= Kind::uint64 ? Kind::int32 : Kind::float32;
}

Coding coding_of(Kind kind, bool has_nat) {
  if (kind == Kind::float16) return {0, 0x7c00, true};
  if (kind == Kind::bfloat16) return {0, 0x7f80, true};
  if (kind == Kind::float32) return {0, 0x7f800000, true};
  if (kind == Kind::float64) return {0, 0, true};
  return {kind >= Kind::uint8 ? i64(1ull << (8 * size_of(kind) - 1)) : -i64(has_nat), 0, has_nat};
}

}  // namespace

Keys::Keys(const Input& in, const Matrix& matrix, const OrderSpec& how, bool widened)
    : kind(key_kind(in.values.array.type.kind, widened)),
      loops(kind == Kind::float64 ? microkernels->order.doubles
                                  : microkernels->order.integers[log2_up(size_of(kind))]),
      coding(coding_of(kind, how.has_nat)),
      values_(in.values, matrix),
      mask_(in.mask, matrix),
      missing_(how.skips_nan ? kAbsent : kSpoils) {}

bool Keys::read_tile(Entries e, Columns c, char* keys, u8* flags, Scratch& s) const {
  const i64 n = e.count * c.count;
  checkpoint(n);
  const bool missing = loops.encode(keys, values_.read(e, c, kind, keys, s), n, coding);
  if (!missing && !mask_ && !values_.drops()) return false;
  if (mask_) {
    mask_.read_raw(e, c, reinterpret_cast<char*>(flags), s);
    for (i64 i = 0; i < n; ++i) flags[i] = flags[i] ? kPresent : kAbsent;
  } else {
    std::memset(flags, kPresent, n);
  }
  if (values_.drops()) {
    std::memset(s.empty, 0, e.count);
    values_.mark_dropped(e, s.empty, s);
    for (i64 i = 0; i < e.count; ++i) {
      if (s.empty[i]) std::memset(flags + i * c.count, kAbsent, c.count);
    }
  }
  loops.hide(keys, flags, n, missing_, coding);
  return true;
}

bool Keys::read(Entries e, Columns c, char* keys, u8* flags, Scratch& s) const {
  bool any = false;
  for (i64 first = 0, height = kTile / c.count; first < e.count; first += height) {
    const i64 at = first * c.count, rows = min(height, e.count - first);
    const bool own = read_tile(e.slice(first, rows), c, keys + at * loops.size, flags + at, s);
    if (own && !any) std::memset(flags, kPresent, at);
    if (any && !own) std::memset(flags + at, kPresent, rows * c.count);
    any |= own;
  }
  return any;
}

bool Keys::read_columns(Entries e, Columns c, char* keys, u8* flags, i64 pitch, Scratch& s) const {
  if (c.count == 1) return read(e, c, keys, flags, s);
  const auto transpose = microkernels->move.transpose;
  const i64 size = loops.size, height = kTile / 2 / c.count;
  bool any = false;
  for (i64 first = 0; first < e.count; first += height) {
    const i64 rows = min(height, e.count - first);
    const bool own = read_tile(e.slice(first, rows), c, s.values, s.vacant, s);
    transpose(keys + first * size, pitch * size, s.values, c.count * size, rows, c.count, size);
    for (i64 j = 0; own && !any && j < c.count; ++j)
      std::memset(flags + j * pitch, kPresent, e.count);
    if (own)
      transpose(reinterpret_cast<char*>(flags + first), pitch, reinterpret_cast<char*>(s.vacant),
                c.count, rows, c.count, 1);
    any |= own;
  }
  return any;
}

}  // namespace fx
