#include "codes.h"

#include "../core/operand.h"

namespace fx {

Kind Codes::kind_for(i64 keys) {
  return keys <= INT8_MAX    ? Kind::int8
         : keys <= INT16_MAX ? Kind::int16
         : keys <= INT32_MAX ? Kind::int32
                             : Kind::int64;
}

Codes::Codes(i64 count, i64 keys)
    : count_(count), kind_(kind_for(keys)), memory_(mul_sat(max(count, 1), item())) {}

void Codes::widen(i64 keys, i64 used, const Workers& workers) {
  if (size_of(kind_for(keys)) <= item()) return;
  Codes wider(count_, keys);
  parallel_blocks(workers, used, [&](i64 first, i64 n, Scratch& s) {
    wider.write(first, n, read(first, n, s.slots));
  });
  *this = std::move(wider);
}

const i64* Codes::read(i64 first, i64 n, i64* buffer) const {
  return reinterpret_cast<const i64*>(
      cast(data() + first * item(), kind_, Kind::int64, n, reinterpret_cast<char*>(buffer)));
}

void Codes::write(i64 first, i64 n, const i64* codes) const {
  char* const to = data() + first * item();
  const char* const narrow = cast(reinterpret_cast<const char*>(codes), Kind::int64, kind_, n, to);
  if (narrow != to) std::memcpy(to, narrow, n * item());
}

void Codes::renumber(const i64* numbers, i64 keys, const Workers& workers) const {
  by_type([&](auto minus_one) {
    using Code = decltype(minus_one);
    const Buffer<Code> memory(keys + 1);  // narrow, for the cache, and with a place for -1
    Code* const table = memory.get() + 1;
    table[-1] = minus_one;
    parallel_blocks(workers.for_bytes(keys * 16), keys, [=](i64 first, i64 n, Scratch&) {
      std::copy_n(numbers + first, n, table + first);
    });
    const i64 ahead = keys * item() > nearly_cached_bytes() ? kKeysAhead : INT64_MAX;
    parallel_blocks(workers, keys ? count_ : 0, [=](i64 first, i64 n, Scratch&) {
      Code *const codes = reinterpret_cast<Code*>(data()) + first, *const new_codes = table;
      i64 i = 0;
      for (; i < n - ahead; ++i)
        prefetch_line(new_codes + codes[i + kKeysAhead]), codes[i] = new_codes[codes[i]];
      _Pragma("GCC unroll 8") for (; i < n; ++i) codes[i] = new_codes[codes[i]];
    });
  });
}

}  // namespace fx
