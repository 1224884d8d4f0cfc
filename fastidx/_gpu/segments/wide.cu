// Segments of wide rows. A warp walks along a tile, with N lanes for each thread and U rows in
// flight.
#include "links.cuh"

namespace fx {

// `lanes` counts packs of N, and `step` leads from one lane of a pack to the next.
template <class R, class F, class List, class Ends, int N, int U>
FX_KERNEL reduce_wide(FX_FIXED Axes lanes, FX_FIXED Offsets step, FX_FIXED Segments segments,
                      FX_FIXED Listing listing, FX_FIXED Source source, FX_FIXED Ends ends) {
  using Op = typename R::Op;
  using A = typename R::A;
  constexpr int kNever = 1 << 30;
  const i64 warps = (lanes.size + kWarp - 1) / kWarp, tile = thread_number() / kWarp / warps;
  if (tile >= segments.tiles) return;
  const i64 own = thread_number() - tile * warps * kWarp;
  const Offsets lane_at = lanes.locate(least(own, lanes.size - 1));
  const auto lane_of = [&](int i) {
    Offsets at = lane_at;
    return at.add(step, i), at;
  };
  const Start start = segments.start(tile), stop = segments.start(tile + 1);
  if (start.segment == segments.count) return;
  const int count = int(stop.place - start.place), finished = int(stop.segment - start.segment);

  // The segment at hand, counted from the tile's first, and where it ends in the tile.
  int segment = 0, end;
  bool continued = segments.offsets[start.segment] < start.place;
  Op ops[N];
  u32 taken;
  const auto begin_segment = [&] {
    const i64 number = start.segment + segment;
    end = segment < finished ? int(segments.offsets[number + 1] - start.place) : kNever;
    const i64 slot = !Ends::starts_empty && number < segments.count ? segments.slot(number) : -1;
    FX_UNROLL for (int i = 0; i < N; ++i)
      ops[i] = ends.template start<Op>(slot, lane_of(i));
    taken = 0;
  };
  const auto leave = [&] {
    FX_UNROLL for (int i = 0; i < N; ++i) {
      segments.partial<Partial<Op>>(tile, !continued, lanes.size * N, own * N + i) = {ops[i],
                                                                                      taken};
    }
  };
  begin_segment();

  // Each thread finds one of the next 32 rows, so the loads that lead to them are never waited for.
  const Finder<F, List> finder{listing, source, start.place};
  const char* const origin = finder.origin(lane_at[Operand::values]);
  using Found = typename Finder<F, List>::Found;
  const auto find = [&](int k) { return k < count ? finder.find(k) : Found{}; };
  Found next = find(lane());
  FX_ROLLED for (int series = 0; series < count || !series; series += kSeries) {
    const u32 kept = __ballot_sync(kWholeWarp, next.kept);
    const Found found = next;
    next = find(series + kSeries + lane());
    FX_ROLLED for (int done = 0; done < kSeries && (series + done < count || !done); done += U) {
      u32 left = kept >> done & ((1u << U) - 1);
      Batch<F, N, U> batch(source);
      if (left) {  // then the first row of the arrays can be read too, for the places that lack one
        FX_UNROLL for (int u = 0; u < U; ++u) {
          const i64 weights =
              F::weighted ? shuffle(found.weights, done + u) + lane_at[Operand::weights] : 0;
          batch.load(u, origin + finder.offset(shuffle(found.values, done + u)), weights,
                     !step[Operand::weights]);
        }
      }
      FX_ROLLED for (const int first = series + done;; begin_segment()) {
        batch.convert_late();
        const u32 before_end = end - first < U ? left & ((1u << (end - first)) - 1) : left;
        FX_UNROLL for (int u = 0; u < U; ++u) {
          if (!(before_end >> u & 1)) continue;
          FX_UNROLL for (int i = 0; i < N; ++i) {
            feed<typename F::T>(ops[i], batch.template input<A, Op>(u, i),
                                Real<A>(start.place + first + u));
          }
        }
        taken |= before_end, left ^= before_end;
        if (end - first > U) break;
        if (own < lanes.size && continued) {
          leave();
        } else if (own < lanes.size) {
          const i64 slot = segments.slot(start.segment + segment);
          FX_UNROLL for (int i = 0; i < N; ++i) {
            finish<A>(ends, listing, slot, lane_of(i), Partial<Op>{ops[i], taken});
          }
        }
        continued = false, ++segment;
      }
    }
    if constexpr (Op::centred) {
      FX_UNROLL for (Op& op : ops)
        op.recentre();
    }
  }
  if (own < lanes.size && segments.offsets[stop.segment] < stop.place) leave();
}

}  // namespace fx
