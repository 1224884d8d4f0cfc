#include "chunks.h"

#include "threads.h"

namespace fx {

std::vector<Chunk> chunks_of(const Ranges& ranges, i64 least) {
  // Threads cut fixed parts of the list into chunks independently. Afterwards, a chunk of long
  // ranges that ends with its part is joined with the first chunk of the next.
  const i64 parts = divide_up(ranges.count, kWorkPerPiece);
  const auto is_full = [=](const Chunk& chunk, i64 start, i64 stop) {
    return stop - chunk.low > least && start - chunk.low >= (kChunkRanges - 1) * chunk.longest;
  };
  const auto continues = [&](i64 k) {
    const i64 start = ranges.starts[k], stop = ranges.stop(k - 1);
    return start >= ranges.starts[k - 1] && ranges.stop(k) >= stop && start <= stop + kRangeGap;
  };
  std::vector<std::vector<Chunk>> found(parts);
  const ScratchPool pool(workers_for(mul_sat(ranges.count, 16)));
  parallel_for(pool, parts, [&](i64 part, int) {
    for (i64 k = part * kWorkPerPiece, end = min(k + kWorkPerPiece, ranges.count); k < end;) {
      Chunk chunk{k, 0, ranges.starts[k], 0, 0, 0};
      do {
        const i64 length = (chunk.high = ranges.stop(k)) - ranges.starts[k];
        chunk.longest = max(chunk.longest, length), chunk.total += length;
      } while (++k < end && continues(k) && k - chunk.first < 16 * least + 16 * chunk.longest &&
               !is_full(chunk, ranges.starts[k], ranges.stop(k)));
      chunk.count = k - chunk.first;
      found[part].push_back(chunk);
    }
    checkpoint(kWorkPerPiece);
  });
  std::vector<Chunk> chunks;
  for (std::vector<Chunk>& part : found) {
    const Chunk& next = part[0];
    const bool joins = !chunks.empty() && continues(next.first) && chunks.back().longest > least &&
                       !is_full(chunks.back(), next.low, next.high);
    if (joins) {
      Chunk& last = chunks.back();
      last.count += next.count, last.high = next.high,
                                last.longest = max(last.longest, next.longest);
      last.total = min(last.total + next.total, i64(1) << 61);
    }
    chunks.insert(chunks.end(), part.begin() + joins, part.end());
    part = {};
  }
  if (ranges.targets) {
    std::sort(chunks.begin(), chunks.end(), [&](const Chunk& a, const Chunk& b) {
      return ranges.targets[a.first] < ranges.targets[b.first];
    });
  }
  return chunks;
}

}  // namespace fx
