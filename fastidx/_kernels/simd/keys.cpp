// The inner loops that find the codes of keys.
#include "bins.h"
#include "tables.h"
#include "vector.h"

namespace fx {
inline namespace FX_ISA {
namespace {

using Four = Pack<i64, 4>;

// The key's code plus 1 in one lane, if it is in this bucket, and otherwise 0 in all.
FX_INLINE Four match(const KeyBucket& bucket, u64 key) {
  return Four(read<Pack<u64, 4>>(bucket.keys) == key) & read<Four>(bucket.numbers);
}

// The ORs of neighbouring lanes of both.
FX_INLINE Four or_pairs(Four a, Four b) {
  constexpr auto lanes = std::make_integer_sequence<int, 4>();
  return every_other<0>(a, b, lanes) | every_other<1>(a, b, lanes);
}

// The key's code, or -1, from this bucket on.
FX_INLINE i64 search(const KeyTable& t, u64 at, u64 key) {
  for (;; at = t.after(at)) {
    const i64 number = or_lanes(match(t.buckets[at], key));
    if (number || !t.buckets[at].numbers[3]) return number - 1;
  }
}

// The keys are hashed first, by vectors. Then four at a time are matched with their own buckets.
// Those that are not there are listed, and searched for further afterwards.
template <bool Prefetch> bool look_up_hashed(i64* to, const char* keys, i64 n, const KeyTable t) {
  constexpr i64 kPiece = 1024;
  const auto key_at = [=](i64 i) { return read<u64>(keys + 8 * i); };
  for (i64 i = 0; i < n; ++i) to[i] = t.home(key_at(i));
  for (i64 i = 0; Prefetch && i < least(n, kKeysAhead); ++i) prefetch_line(t.buckets + to[i]);
  i64 signs = 0;
  for (i64 first = 0; first < n; first += kPiece) {
    const i64 end = least(n, first + kPiece);
    i64 i = first, left = 0;
    u16 absent[kPiece + 1];
    for (; i + 4 <= end; i += 4) {
      prefetch<1>(keys + 8 * (n + i));
      if (Prefetch && i + kKeysAhead + 4 <= n) {
        FX_UNROLL for (int u = 0; u < 4; ++u)
          prefetch_line(t.buckets + to[i + kKeysAhead + u]);
      }
      const auto own = [&](int u) { return match(t.buckets[to[i + u]], key_at(i + u)); };
      const Four codes = or_pairs(or_pairs(own(0), own(1)), or_pairs(own(2), own(3))) - 1;
      write(to + i, codes);
      if (!Prefetch && !in_any_lane(Four(codes < 0))) continue;
      FX_UNROLL for (int u = 0; u < 4; ++u)
        absent[left] = u16(i + u - first), left += codes[u] < 0;
    }
    for (; i < end; ++i) absent[left++] = u16(i - first);
    for (i64 k = 0; Prefetch && k < left; ++k)
      prefetch_line(t.buckets + t.after(t.home(key_at(first + absent[k]))));
    for (i64 k = 0; k < left; ++k) {
      const u64 key = key_at(first + absent[k]);
      signs |= to[first + absent[k]] = search(t, t.home(key), key);
    }
  }
  return signs < 0;
}

bool look_up(i64* to, const char* keys, i64 n, const KeyTable& table) {
  const KeyTable t = table;
  if (t.buckets)
    return t.large ? look_up_hashed<true>(to, keys, n, t) : look_up_hashed<false>(to, keys, n, t);
  for (i64 i = 0; i < n; ++i) {
    const u64 place = read<u64>(keys + 8 * i) - t.low;
    to[i] = place < t.size ? place : t.size;
  }
  const auto fetch = [=](i64 i) { to[i] = pinned(t.direct[to[i]]); };
  i64 i = 0;
  for (; i + 8 <= n; i += 8) {
    prefetch<1>(keys + 8 * (n + i));
    if (t.large && i + kKeysAhead + 8 <= n) {
      FX_UNROLL for (int u = 0; u < 8; ++u)
        prefetch_line(t.direct + to[i + kKeysAhead + u]);
    }
    FX_UNROLL for (int u = 0; u < 8; ++u)
      fetch(i + u);
  }
  for (; i < n; ++i) fetch(i);
  i64 signs = 0;
  for (i = 0; i < n; ++i) signs |= --to[i];
  return signs < 0;
}

bool look_up_short(i64* __restrict to, const char* __restrict keys, i64 n, const KeyTable& table) {
  const KeyTable t = table;
  const auto key_at = [=](i64 i) {
    return ShortKey{read<u64>(keys + 16 * i), read<u64>(keys + 16 * i + 8)};
  };
  const auto match_short = [=](i64 i) {
    const Four numbers = read<Four>(t.buckets[to[i]].numbers), codes = numbers & kShortCodeBits;
    const Four others = (read<Four>(t.buckets[to[i]].keys) ^ i64(key_at(i).rest)) |
                        (numbers ^ codes ^ i64(key_at(i).head));
    return Four(others == 0) & codes;
  };
  for (i64 i = 0; i < n; ++i) to[i] = t.home(key_at(i));
  for (i64 i = 0; t.large && i < least(n, kKeysAhead); ++i) prefetch_line(t.buckets + to[i]);
  Four signs{};
  i64 i = 0;
  for (; i + 4 <= n; i += 4) {
    prefetch<1>(keys + 16 * (n + i));
    if (t.large && i + kKeysAhead + 4 <= n) {
      FX_UNROLL for (int u = 0; u < 4; ++u)
        prefetch_line(t.buckets + to[i + kKeysAhead + u]);
    }
    const Four found = or_pairs(or_pairs(match_short(i), match_short(i + 1)),
                                or_pairs(match_short(i + 2), match_short(i + 3)));
    const Four codes = Four(Pack<u64, 4>(found) >> kShortCodeShift) - 1;
    write(to + i, codes), signs |= codes;
  }
  for (; i < n; ++i) signs |= to[i] = i64(or_lanes(match_short(i)) >> kShortCodeShift) - 1;
  return i64(or_lanes(signs)) < 0;
}

void unify_floats(char* to, const char* from, i64 n) {
  for (i64 i = 0; i < n; ++i) {
    const double x = read<double>(from + 8 * i) + 0.0;
    write<u64>(to + 8 * i, x == x ? bit_cast<u64>(x) : kNoKey);
  }
}

// Calls visit(a, b, type) with the offsets of pairs of words that cover a string, and may overlap.
template <class Visit> FX_INLINE void in_pairs_of_words(i64 size, Visit visit) {
  if (size > 16) {
    _Pragma("GCC unroll 1") for (i64 k = 0; k < size - 16; k += 16) visit(k, k + 8, u64{});
    visit(size - 16, size - 8, u64{});
  } else if (size >= 8) {
    visit(0, size - 8, u64{});
  } else if (size >= 4) {
    visit(0, size - 4, u32{});
  } else if (size >= 2) {
    visit(0, size - 2, u16{});
  } else if (size == 1) {
    visit(0, 0, u8{});
  }
}

// Writes the first characters of a padded string as bytes. Returns whether that loses anything.
template <int Character> FX_INLINE bool cut_padded(char* to, const String& string) {
  constexpr i64 kept = kShortString * Character;
  if (string.size == 0) return true;  // it is a null
  u64 lost = 0;
  if constexpr (Character == 1) {
    __builtin_memcpy(to, string.data, kept);
  } else {
    Pack<u32, 4> all{};
    FX_UNROLL for (i64 next = 0; next < kept; next += 16) {
      const i64 at = least(next, string.size - 16);
      const auto wide = read<Pack<u32, 4>>(string.data + at);
      const auto bytes = Pack<u8, 16>(wide);  // compilers would convert one lane at a time
      const auto low = shuffled<0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12>(bytes, bytes);
      write<u32>(to + at / 4, Pack<u32, 4>(low)[0]), all |= wide;
    }
    lost = or_lanes(all >> 8);
  }
  const String rest{string.data + least(kept, string.size), string.size - kept};
  in_pairs_of_words(rest.size, [&](i64 a, i64 b, auto type) {
    using T = decltype(type);
    lost = pinned(lost | rest.at<T>(a) | rest.at<T>(b));
  });
  return lost;
}

void shorten(char* to, const String* strings, i64 n, int character) {
  for (i64 i = 0; i < n; ++i, to += sizeof(ShortKey)) {
    const String string = strings[i];
    prefetch<1>(string.data + 2 * kStreamAhead);
    write(to, ShortKey{});
    i64 size = least(string.size, kShortString + 1);
    if (character) {
      const bool loses =
          character == 1 ? cut_padded<1>(to + 4, string) : cut_padded<4>(to + 4, string);
      size = kShortString + loses;
    } else {
#ifdef __AVX512BW__
      write(to, _mm_slli_si128(_mm_maskz_loadu_epi8(_bzhi_u32(0xfff, size), string.data), 4));
#else
      in_pairs_of_words(least(size, kShortString), [&](i64 a, i64 b, auto type) {
        using T = decltype(type);
        write(to + 4 + a, T(string.at<T>(a))), write(to + 4 + b, T(string.at<T>(b)));
      });
#endif
    }
    write(to, u32(size));
  }
}

// Both halves of a product, so that every bit of each factor reaches every bit of the result.
FX_INLINE u64 folded_product(u64 a, u64 b) {
  const unsigned __int128 product = static_cast<unsigned __int128>(a) * b;
  return u64(product) ^ u64(product >> 64);
}

// Both factors of each product depend on the seed, so no two strings collide for every seed. The
// products do not wait for each other.
void fingerprint(u64* to, const String* strings, i64 n, u64 seed) {
  const u64 other = folded_product(seed, 0xd6e8feb86659fd93), step = other * seed | 1;
  for (i64 i = 0; i < n; ++i) {
    const String string = strings[i];
    prefetch<1>(string.data + 2 * kStreamAhead);
    u64 total = u64(string.size) * step, salt = seed;
    in_pairs_of_words(string.size, [&](i64 a, i64 b, auto type) {
      using T = decltype(type);
      total += pinned(folded_product(string.at<T>(a) ^ other, string.at<T>(b) ^ (salt += step)));
    });
    to[i] = total;
  }
}

FX_INLINE bool differ(const String& string, const char* known) {
  const i64 size = string.size;
#ifdef __AVX512BW__
  if (size <= 64) {
    const __mmask64 used = _bzhi_u64(~0ull, size);
    return _mm512_cmpneq_epi8_mask(_mm512_maskz_loadu_epi8(used, string.data),
                                   _mm512_maskz_loadu_epi8(used, known));
  }
#endif
  const String other{known, size};
  u64 bits = 0;
  in_pairs_of_words(size, [&](i64 a, i64 b, auto type) {
    using T = decltype(type);
    bits = pinned(bits | (string.at<T>(a) ^ other.at<T>(a)) | (string.at<T>(b) ^ other.at<T>(b)));
  });
  return bits;
}

bool verify(const String* strings, const i64* codes, i64 n, const char* bytes, const i64* starts,
            bool ask) {
  const auto start_of = [=](i64 i) { return starts + (codes[i] < 0 ? 0 : codes[i]); };
  for (i64 i = 0; ask && i < n; ++i) prefetch_line(start_of(i));
  for (i64 i = 0; i < n; ++i) {
    if (ask && i + kKeysAhead < n) prefetch<128>(bytes + *start_of(i + kKeysAhead));
    if (codes[i] < 0) continue;
    const i64* const start = starts + codes[i];
    if (start[1] - start[0] != strings[i].size || differ(strings[i], bytes + start[0]))
      return false;
  }
  return true;
}

void append_digit(i64* numbers, const char* digits, i64 n, i64 low, i64 count) {
  constexpr int N = kLanes<i64>;
  const auto step = [=](i64 i, auto type) {
    using V = decltype(type);
    const V number = read<V>(numbers + i), digit = read<V>(digits + 8 * i) - low;
    write(numbers + i, (number | digit) < 0 ? V{} + i64(kNoKey) : number * count + digit);
  };
  i64 i = 0;
  for (; i + N <= n; i += N) step(i, Pack<i64, N>{});
  for (; i < n; ++i) step(i, i64{});
}

}  // namespace

const KeyMicrokernels key_microkernels = {bin,          look_up,     look_up_short, shorten,
                                          unify_floats, fingerprint, verify,        append_digit};

}  // namespace FX_ISA
}  // namespace fx
