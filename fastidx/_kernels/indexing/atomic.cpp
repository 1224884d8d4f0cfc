// Scatter by hardware atomics on `out` itself, in its own precision.
#include <cstring>
#include <string_view>
#include <type_traits>

#include "../core/labels.h"
#include "../ops/convert.h"
#include "../ops/ops.h"

namespace fx {
namespace {

// Applies n dense values to the elements at base + offsets[i].
using AtomicLoop = void (*)(char* base, const i64* offsets, const char* values, i64 n);

template <template <class> class Op, class T> void update_one(char* place, T x) {
  using Word = Unsigned<T>;
  Word* word = reinterpret_cast<Word*>(place);
  if constexpr (std::is_integral_v<T> && same<Op<T>, Sum<T>>)
    __atomic_fetch_add(word, Word(x), __ATOMIC_RELAXED);
  else if constexpr (same<Op<T>, And<T>>)
    __atomic_fetch_and(word, bit_cast<Word>(convert<T>(x)), __ATOMIC_RELAXED);
  else if constexpr (same<Op<T>, Or<T>>)
    __atomic_fetch_or(word, bit_cast<Word>(convert<T>(x)), __ATOMIC_RELAXED);
  else {
    using A =
        std::conditional_t<is_16_bit_float<T>, float, std::conditional_t<same<T, Bool>, u8, T>>;
    Word seen = __atomic_load_n(word, __ATOMIC_RELAXED), wanted;
    do {
      Op<A> state = Op<A>::identity();
      state.update(convert<A>(bit_cast<T>(seen)), {}, Always{});
      state.update(convert<A>(x), {}, Always{});
      wanted = bit_cast<Word>(convert<T>(state.finish({0, -0.0, false})));
    } while (wanted != seen && !__atomic_compare_exchange_n(word, &seen, wanted, true,
                                                            __ATOMIC_RELAXED, __ATOMIC_RELAXED));
  }
}

// A complex number is updated as its two parts.
template <template <class> class Op, class T, int Parts = 1>
void update_all(char* base, const i64* offsets, const char* values, i64 n) {
  for (i64 i = 0; i < n; ++i) {
    if (i + kAtomicsAhead < n) prefetch_line(base + offsets[i + kAtomicsAhead]);
    for (int part = 0; part < Parts; ++part) {
      T x;
      std::memcpy(&x, values + (i * Parts + part) * sizeof(T), sizeof(T));
      update_one<Op, T>(base + offsets[i] + part * sizeof(T), x);
    }
  }
}

template <template <class> class Op, bool Floats> AtomicLoop loop_for(Kind kind) {
  static constexpr AtomicLoop integers[] = {
      // in the order of Kind
      update_all<Op, Bool>, update_all<Op, i8>,  update_all<Op, i16>,
      update_all<Op, i32>,  update_all<Op, i64>, update_all<Op, u8>,
      update_all<Op, u16>,  update_all<Op, u32>, update_all<Op, u64>};
  if constexpr (Floats) {
    static constexpr AtomicLoop floats[] = {update_all<Op, Half>,     update_all<Op, BFloat>,
                                            update_all<Op, float>,    update_all<Op, double>,
                                            update_all<Op, float, 2>, update_all<Op, double, 2>};
    if (kind >= Kind::float16) return floats[int(kind) - int(Kind::float16)];
  }
  return integers[int(kind)];
}

AtomicLoop find_loop(std::string_view op, Kind kind) {
  if (op == "sum") return loop_for<Sum, true>(kind);
  if (op == "min" || op == "all") return loop_for<Min, true>(kind);
  if (op == "max" || op == "any") return loop_for<Max, true>(kind);
  if (op == "and") return loop_for<And, false>(kind);
  return op == "or" ? loop_for<Or, false>(kind) : loop_for<Xor, false>(kind);
}

}  // namespace

void scatter_atomic(const Array& out, const Indexing& ix, const Input& in, const char* op,
                    Kind domain) {
  const IndexLayout layout(out, ix, in.values, false, &in.weights);
  const Kind kind = out.type.kind, staged = in.weights.array.given ? domain : kind;
  const Source source(in, layout.work, staged, Kind::raw);
  const Operand to(out, layout.table);
  const i64 entries = layout.batches * layout.entries;
  // Threads that fight over a few cache lines are slower than one.
  const bool contended = mul_sat(out.size(), out.type.size) <= tuning.cached_bytes;
  const ScratchPool pool(contended ? 1 : workers_for(mul_sat(mul_sat(entries, to.width()), 64)));
  Labels::validate(out, ix, pool);
  if (entries == 0 || out.size() == 0) return;
  const Labels labels(out, ix, layout, &source);
  const AtomicLoop loop = find_loop(op, kind);
  const i64 width = min(to.width(), tuning.block);
  parallel_ranges(pool, entries, [&](i64 begin, i64 end, Scratch& s) {
    labels.blocks(begin, end, tuning.block / width, s, [&](i64 at, Labels::Slots block) {
      const Entries here =
          block.drops ? Labels::keep_present(at, block.slots, s) : Entries{at, block.slots.count};
      for (i64 j = 0; here.count && j < to.width(); j += width) {
        const Columns c{j, min(width, to.width() - j)};
        const i64 n = here.count * c.count;
        const char* values = cast(source.read(here, c, s).data, staged, kind, n, s.states);
        const Places rows = to.locate(block.slots, s);
        to.columns().offsets(s.part, j, c.count);
        for (i64 i = 0; i < here.count; ++i) {
          for (i64 k = 0; k < c.count; ++k)
            s.list[i * c.count + k] = rows.offsets[i] * rows.scale + s.part[k];
        }
        loop(rows.base, s.list, values, n);
        checkpoint(8 * n);
      }
    });
  });
}

}  // namespace fx
