// Copies of items, which need only their size.
#include "parting.h"
#include "tables.h"

namespace fx {
inline namespace FX_ISA {
namespace {

template <int Size> struct Fixed {
  static constexpr i64 size = Size;
  FX_INLINE void operator()(char* to, const char* from) const { __builtin_memcpy(to, from, Size); }
};

// From Piece to 2 * Piece bytes, as two pieces that may overlap.
template <int Piece> struct TwoPieces {
  i64 size;
  FX_INLINE void operator()(char* to, const char* from) const {
    __builtin_memcpy(to, from, Piece);
    __builtin_memcpy(to + size - Piece, from + size - Piece, Piece);
  }
};

struct Long {
  i64 size;
  FX_INLINE void operator()(char* to, const char* from) const {
    if (size > 2048) return void(__builtin_memcpy(to, from, size));
    using Bytes = Vector<u8>;
    for (i64 at = 0; at + kVectorBytes < size; at += kVectorBytes) {
      write(to + at, read<Bytes>(from + at));
      asm("" ::: "memory");  // or the compiler turns the loop back into a call
    }
    write(to + size - kVectorBytes, read<Bytes>(from + size - kVectorBytes));
  }
};

template <class Loop> FX_INLINE void by_size(i64 size, Loop loop) {
  switch (size) {
    case 0: return;
    case 1: return loop(Fixed<1>{});
    case 2: return loop(Fixed<2>{});
    case 4: return loop(Fixed<4>{});
    case 8: return loop(Fixed<8>{});
    case 16: return loop(Fixed<16>{});
  }
  if (size < 4) loop(TwoPieces<2>{size});
  else if (size < 8) loop(TwoPieces<4>{size});
  else if (size < 16) loop(TwoPieces<8>{size});
  else if (size <= 32) loop(TwoPieces<16>{size});
  else if (size <= 64) loop(TwoPieces<32>{size});
  else loop(Long{size});
}

// A stride known to the compiler lets it use whole vectors and shuffles.
template <class T, int Step>
bool pack_every(char* __restrict to, const char* __restrict from, i64 n) {
  i64 i = 0;
  if constexpr ((Step == 2 || Step == 4) && sizeof(T) <= 2) {  // narrowing is faster than shuffling
    using Wide = typename UnsignedOf<Step * sizeof(T)>::type;
    for (; i < n - 1; ++i) write(to + i * sizeof(T), T(read<Wide>(from + i * sizeof(Wide))));
  }
  for (; i < n; ++i) write(to + i * sizeof(T), read<T>(from + i * Step * i64(sizeof(T))));
  return true;
}

void copy(char* to, i64 to_stride, const char* from, i64 from_stride, i64 n, i64 size) {
  if (to_stride == size && from_stride == size) return void(__builtin_memcpy(to, from, n * size));
  const auto packed = [=](auto word) {
    using T = decltype(word);
    if (from_stride == 0) return pack_every<T, 0>(to, from, n);
    if (from_stride == -size) return pack_every<T, -1>(to, from, n);
    if (from_stride == 2 * size) return pack_every<T, 2>(to, from, n);
    if (from_stride == 3 * size) return pack_every<T, 3>(to, from, n);
    if (from_stride == 4 * size) return pack_every<T, 4>(to, from, n);
    return false;
  };
  if (to_stride == size && n >= 16 && by_word(size, packed)) return;
  if (size >= 64 && size <= 2048) {  // the processor does not foresee a jump to the next row
    for (i64 i = 0, ahead = 2048 / size; i < n; ++i) {
      for (i64 at = 0; i + ahead < n && at < size + 60; at += 64) {
        if (from_stride != size) prefetch_line(from + (i + ahead) * from_stride + at);
        if (to_stride != size) prefetch_line(to + (i + ahead) * to_stride + at);
      }
      Long{size}(to + i * to_stride, from + i * from_stride);
    }
    return;
  }
  by_size(size, [=](auto move) {
#pragma GCC unroll 4
    for (i64 i = 0; i < n; ++i) move(to + i * to_stride, from + i * from_stride);
  });
}

// Calls visit(i, address) for each place. With `fetch`, asks for later ones early.
template <class Move, class Visit>
FX_INLINE void visit_places(const Places places, Move move, bool fetch, Visit visit) {
  const auto address = [&](i64 i) { return places.base + places.offsets[i] * places.scale; };
  i64 i = 0;
  if (fetch) {
    const i64 span = least(move.size, 512), ahead = least(places.count, move.size > 64 ? 8 : 32);
    const auto ask = [&](const char* item) {
      prefetch_line(item);
      if constexpr (!std::is_empty_v<Move>) {
        for (i64 at = 64; at < span; at += 64) prefetch_line(item + at);
        prefetch_line(item + span - 1);
      }
    };
    for (i64 j = 0; j < ahead; ++j) ask(address(j));
    for (; i < places.count - ahead; ++i) {
      ask(address(i + ahead));
      visit(i, address(i));
    }
  }
#pragma GCC unroll 4
  for (; i < places.count; ++i) visit(i, address(i));
}

void take(char* to, i64 stride, const Places& from, i64 size, bool fetch) {
  by_size(size, [&](auto move) {
    visit_places(from, move, fetch, [=](i64 i, const char* item) {
      if constexpr (same<decltype(move), Long>) {  // or its stores would wait for their lines
        for (i64 at = 0; fetch && at < least(size, 512); at += 64)
          prefetch_line(to + i * stride + at + kStreamAhead);
      }
      move(to + i * stride, item);
    });
  });
}

void stream(char* to, const Places& from, i64 size) {
#ifdef __SSE2__
  visit_places(from, Long{size}, true, [=](i64 i, const char* item) {
    for (i64 at = 0; at < size; at += kStreamedUnit)
      _mm_stream_si128(reinterpret_cast<__m128i*>(to + i * size + at), read<__m128i>(item + at));
  });
  _mm_sfence();
#else
  take(to, size, from, size, true);
#endif
}

void put(const Places& to, const char* from, i64 stride, i64 size, bool fetch) {
  by_size(size, [&](auto move) {
    visit_places(to, move, fetch, [=](i64 i, char* item) { move(item, from + i * stride); });
  });
}

template <class Slot, class Move> FX_INLINE i64 pick_as(char* to, const Picks in, Move move) {
  constexpr i64 U = 8, kAhead = 64;
  const char* table = in.table;
  u64 slots = u64(in.slots);  // of entry 0
  const i64 bytes = in.extent * move.size;
  const i64 share = in.reads == Picks::streamed ? (bytes / (in.line / U) + 63) / 64 * 64 : 0;
  const auto slot_at = [&](i64 i) {
    return u64(read<Slot>(reinterpret_cast<char*>(slots + i * sizeof(Slot))));
  };
  const auto copy_one = [&](i64 i) __attribute__((always_inline)) {
    const u64 slot = pinned(slot_at(i));
    if (__builtin_expect(slot >= u64(in.limit), false)) return false;
    move(to + i * move.size, table + slot * move.size);
    return true;
  };
  i64 i = 0;
  for (i64 end = in.first_line; i < in.count; end += in.line, table += bytes) {
    end = least(end, in.count);
    for (u64 later = u64(table) + bytes; i + U <= end; i += U, later += share) {
      prefetch<1>(reinterpret_cast<char*>(slots + i * sizeof(Slot) + kStreamAhead));
      for (i64 at = 0; at < share; at += 64) prefetch_line(reinterpret_cast<char*>(later + at));
      if (in.reads == Picks::scattered && i + kAhead + U <= end) {
        FX_UNROLL for (int u = 0; u < U; ++u)
          prefetch_line(reinterpret_cast<char*>(u64(table) + slot_at(i + kAhead + u) * move.size));
      }
      FX_UNROLL for (int u = 0; u < U; ++u) {
        if (!copy_one(i + u)) return i + u;
      }
    }
    for (; i < end; ++i) {
      if (!copy_one(i)) return i;
    }
    if (in.shared) slots -= in.line * sizeof(Slot);
  }
  return i;
}

#if defined(__AVX2__) && !defined(FX_VECTOR_BYTES)
// Within each 16 bytes, table[slot % 16], or 0 where the slot's top bit is set.
FX_INLINE Vector<u8> look_up_16(Vector<u8> table, Vector<u8> slots) {
#ifdef __AVX512BW__
  return Vector<u8>(_mm512_shuffle_epi8(__m512i(table), __m512i(slots)));
#else
  return Vector<u8>(_mm256_shuffle_epi8(__m256i(table), __m256i(slots)));
#endif
}

// Picks bytes by bytes, in registers, and returns how many: whole vectors that are all in range.
// Each half of the table is kept as the XOR of each 16 bytes with those before. A slot XORs these
// steps up to its own, which gives its byte. For later steps its `rest` is negative, and looks up
// 0.
i64 pick_bytes(char* to, const Picks in) {
  using Bytes = Vector<u8>;
  u8 table[256] = {};
  __builtin_memcpy(table, in.table, least(in.limit, 256));
  Bytes steps[16];
  for (int k = 0; k < 16; ++k) {
    for (int i = 0; i < kVectorBytes; ++i)
      steps[k][i] = table[16 * k + i % 16] ^ (k % 8 ? table[16 * k - 16 + i % 16] : 0);
  }
  const u8 last = u8(least(in.limit, 256) - 1);
  i64 i = 0;
  for (; i + kVectorBytes <= in.count; i += kVectorBytes) {
    prefetch<1>(in.slots + i + kStreamAhead), prefetch<1>(to + i + kStreamAhead);
    const Bytes slots = pinned(read<Bytes>(in.slots + i));
    if (last < 255 && or_lanes(slots > last)) break;
    Bytes rest = slots & 127, low{}, high{};
    FX_UNROLL for (int k = 0; k < 8; ++k, rest -= 16)
      low ^= look_up_16(steps[k], rest), high ^= look_up_16(steps[8 + k], rest);
    write(to + i, Vector<i8>(slots) < 0 ? high : low);
  }
  return i;
}
#else
i64 pick_bytes(char*, const Picks&) { return 0; }
#endif

i64 pick(char* to, const Picks& picks) {
  Picks in = picks;
  i64 done = 0;
  if (in.size == 1 && in.slot_size == 1 && in.count >= 1024 && in.first_line >= in.count) {
    done = pick_bytes(to, in);
    to += done, in.slots += done, in.count -= done, in.first_line -= done;
  }
  by_word(in.size, [&](auto word) {
    return by_word(in.slot_size, [&](auto slot) {
      done += pick_as<decltype(slot)>(to, in, Fixed<sizeof word>{});
      return true;
    });
  });
  return done;
}

template <class T> i64 compress_as(char* to, i64 most, const char* from, const u8* flags, i64 n) {
  i64 i = 0, count = 0;
#ifdef __AVX2__
  constexpr int N = 32 / sizeof(T);
  for (; i + 32 <= n && count + 32 <= most; i += 32) {
    const u32 set = _mm256_movemask_epi8(__m256i(pinned(read<Pack<u8, 32>>(flags + i)) != 0));
    FX_UNROLL for (int k = 0; k < 32; k += N) {
      const u32 bits = set >> k & ((1 << N) - 1);
      write(to + count * sizeof(T), parted_by(read<Pack<T, N>>(from + (i + k) * sizeof(T)), bits));
      count += __builtin_popcount(bits);
    }
  }
#endif
  for (; i < n && count < most; count += flags[i++] != 0)
    write(to + count * sizeof(T), read<T>(from + i * sizeof(T)));
  return count;
}

i64 compress(char* to, i64 most, const char* from, const u8* flags, i64 n, i64 size) {
  return (size == 4 ? compress_as<u32> : compress_as<u64>)(to, most, from, flags, n);
}

void swap(char* data, i64 n, i64 size) {
  by_word(size, [=](auto word) {
    using T = decltype(word);
    for (i64 i = 0; i < n; ++i) {
      const T x = read<T>(data + i * sizeof(T));
      if constexpr (sizeof(T) == 2) write(data + i * sizeof(T), __builtin_bswap16(x));
      if constexpr (sizeof(T) == 4) write(data + i * sizeof(T), __builtin_bswap32(x));
      if constexpr (sizeof(T) == 8) write(data + i * sizeof(T), __builtin_bswap64(x));
    }
    return true;
  });
}

void fill_where(char* __restrict to, const char* item, const char* __restrict flags, i64 n,
                i64 size) {
  by_word(size, [=](auto word) {
    using T = decltype(word);
    const T own = read<T>(item);
    for (i64 i = 0; i < n; ++i) {
      const T old = read<T>(to + i * sizeof(T));
      write<T>(to + i * sizeof(T), flags[i] ? own : old);
    }
    return true;
  });
}

}  // namespace

const MoveMicrokernels move_microkernels = {pick, copy,       take,   put,     transpose,
                                            swap, fill_where, stream, compress};

}  // namespace FX_ISA
}  // namespace fx
