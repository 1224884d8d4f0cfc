// The shape alone cuts the entries into stripes. Each slot takes in a stripe's values in order,
// and then merges the stripes in order. Every strategy below does just that, so the thread count
// may choose among them without changing a bit.
#include "accumulate.h"

#include <atomic>

#include "partition.h"
#include "sort.h"
#include "tables.h"

namespace fx {
namespace {

// Holds the scratch for parts of one size, so that no later part can fail for want of memory.
class Accumulator {
 public:
  // With `joint`, it takes turns with other ops, so it has their stripes and cannot borrow scratch.
  Accumulator(const Labels& labels, const Source& source, const TableSpec& spec, i64 entries,
              i64 slots, int workers, bool joint)
      : labels_(labels),
        source_(source),
        spec_(spec),
        block_(max(1, min(tuning.block, kStagedValues / spec.width))) {
    sparse_ = slots / tuning.sparse_ratio > entries + kHashSetUp;
    stripes_ = joint_stripes_ = stripes_for(entries, slots, spec_.width);
    if (spec_.r.associative && !(joint && spec_.r.positional)) stripes_ = min(stripes_, workers);
    const i64 bytes = mul_sat(slots, spec_.row);
    // A partition beats tables at a smaller size if there is a single table, which leaves all
    // threads but one idle, or if the states are large, so that an update touches several cache
    // lines.
    const i64 largest = tuning.private_bytes / (spec_.r.is_large()             ? 8
                                                : stripes_ == 1 && workers > 1 ? 2
                                                                               : 1);
    const i64 records = mul_sat(entries, sizeof(u32) + spec_.width * source.item());
    const bool beats_records = !spec_.r.is_large() && may_miss_cache(workers, stripes_, bytes) &&
                               stripes_ * bytes <= records;
    // Bins go to tables of any size, since a partition would store the bin of every entry, and bins
    // are meant to need no memory for each entry.
    const bool fits = bytes <= tuning.cached_bytes || beats_records ||
                      (labels.is_binned() && entries > slots && !spec_.r.is_large()) ||
                      (bytes <= largest && workers <= kThreadsPerStripe * stripes_);
    if (sparse_ ? entries <= tuning.tile / 2 : fits) {
      table_bytes_ = sparse_ ? HashTable::bytes(spec_, entries) : DenseTable::bytes(spec_, slots);
      tables_ = stripes_;
    } else {
      // A hashed bucket should have few enough records for the L1 cache, a dense one slots for the
      // L2.
      const i64 wanted =
          sparse_ ? slots / (entries / tuning.block + 1)
                  : min(tuning.cached_bytes / spec_.row, slots / kBucketsPerThread / workers);
      // In rounds, the records never leave the cache, but every bucket's tables last to the end.
      const i64 round = workers * kRoundTiles * tuning.tile, copies = min(stripes_, 2);
      in_rounds_ = !sparse_ && workers >= tuning.round_threads && entries > round &&
                   entries >= slots && mul_sat(bytes, copies) <= workers * tuning.round_bytes;
      round_entries_ = in_rounds_ ? round : entries;
      partition_.emplace(round_entries_, slots, int(min(log2_up(floor_power_of_two(wanted)), 31)),
                         spec_.width * source.item(), spec_.r.positional, workers);
      const i64 range = partition_->bucket_slots();
      table_bytes_ =
          sparse_ ? HashTable::bytes(spec_, min(entries, range)) : DenseTable::bytes(spec_, range);
      tables_ = (in_rounds_ ? partition_->buckets() : workers) * copies;
      bucket_tables_ = std::vector<std::optional<DenseTable>>(tables_);
      claims_ = std::vector<std::atomic<i64>>(in_rounds_ ? partition_->buckets() : 0);
    }
    if (joint || mul_sat(tables_, table_bytes_) > kBorrowed)
      memory_ = Buffer<char>(mul_sat(tables_, table_bytes_));
  }

  void run(const Part& part, const Workers& workers) {
    base_ = memory_.get() ? memory_.get() : workers[0].states + kRowStateBytes;
    if (partition_) {
      for (i64 first = 0; first < part.entries; first += round_entries_)
        run_round(part, first, workers);
    } else if (sparse_) {
      in_standard_mode([&] { hash_all(part, workers); });
    } else {
      parallel_for(workers, stripes_, [&](i64 stripe, int worker) {
        const auto [begin, end] = stripe_entries(part, stripe, stripes_);
        sum_entries(cleared_table(part, stripe), part, begin, end, workers[worker]);
      });
      merge_all(part, workers);
    }
  }

  // Runs several ops on one part. Those with dense tables take turns with each stripe's entries.
  // An op that needs no table for each stripe has one for each worker.
  static void run_jointly(std::vector<Accumulator>& all, const Part& part, const Workers& workers) {
    std::vector<Accumulator*> striped;
    for (Accumulator& one : all) {
      const bool joins = !one.partition_ && !one.sparse_ &&
                         (striped.empty() || one.joint_stripes_ == striped[0]->joint_stripes_);
      if (joins) one.base_ = one.memory_.get(), striped.push_back(&one);
      else one.run(part, workers);
    }
    if (striped.empty()) return;
    const i64 step = max(1, tuning.joint_bytes / 32 / striped[0]->spec_.width);
    const i64 stripes = striped[0]->joint_stripes_;
    for (const Accumulator* one : striped) {
      for (i64 k = 0; one->stripes_ < stripes && k < one->stripes_; ++k)
        one->cleared_table(part, k);
    }
    parallel_for(workers, stripes, [&](i64 stripe, int worker) {
      std::vector<DenseTable> tables;
      for (const Accumulator* one : striped) {
        tables.push_back(one->stripes_ < stripes
                             ? DenseTable(one->spec_, one->memory(worker), part.slots)
                             : one->cleared_table(part, stripe));
      }
      const auto [begin, end] = stripe_entries(part, stripe, stripes);
      for (i64 at = begin; at < end; at += step) {
        for (std::size_t k = 0; k < striped.size(); ++k)
          striped[k]->sum_entries(tables[k], part, at, min(end, at + step), workers[worker]);
      }
    });
    for (const Accumulator* one : striped) one->merge_all(part, workers);
  }

 private:
  // Small tables live in the unused end of Scratch::states.
  static constexpr i64 kBorrowed = sizeof(Scratch::states) - kRowStateBytes;

  char* memory(i64 table) const { return base_ + table * table_bytes_; }
  const char* values(Entries entries, Scratch& s) const {
    return source_.read(entries, {0, spec_.width}, s).data;
  }
  static i64 stripe_tile(const Part& part, i64 stripe, i64 stripes) {
    return share(divide_up(part.entries, tuning.tile), stripe, stripes);
  }

  // Partitions the entries from the part's `first` on, and takes them in.
  void run_round(const Part& part, i64 first, const Workers& workers) {
    const Part own{part.first + first, min(round_entries_, part.entries - first), part.base,
                   part.slots};
    partition_->fill(labels_, own, block_, workers,
                     [&](Entries entries, Scratch& s) { return values(entries, s); });
    if (sparse_) spec_.sink.prefill(part.base, part.slots, workers);
    ++round_number_;
    parallel_for(workers, partition_->buckets(), [&](i64 k, int worker) {
      if (sparse_) return hash_bucket(part, k, worker, workers[worker]);
      const i64 bucket = in_rounds_ ? claim_bucket(worker, workers.size) : k;
      sum_bucket(part, first / tuning.tile, bucket, in_rounds_ ? bucket : worker, workers[worker]);
    });
  }

  // A bucket that no worker has had in this round. Each prefers the same ones in every round, whose
  // tables are then still in its cache.
  i64 claim_bucket(int worker, int workers) {
    const i64 buckets = partition_->buckets();
    for (i64 bucket = share(buckets, worker, workers) % buckets;; bucket = (bucket + 1) % buckets) {
      if (claims_[bucket] != round_number_ &&
          claims_[bucket].exchange(round_number_) != round_number_)
        return bucket;
    }
  }

  void hash_all(const Part& part, const Workers& workers) const {
    Scratch& s = workers[0];
    HashTable table(spec_, memory(0), part.entries);
    labels_.blocks(part.first, part.first + part.entries, block_, s,
                   [&](i64 at, Labels::Slots block) {
                     const Entries slots = block.slots;
                     table.add(slots.list, slots.first, values({at, slots.count}, s), slots.count,
                               at, nullptr, s);
                   });
    spec_.sink.prefill(part.base, part.slots, workers);
    table.store(s);
  }

  static std::pair<i64, i64> stripe_entries(const Part& part, i64 stripe, i64 stripes) {
    const auto entry = [&](i64 k) {
      return part.first + min(part.entries, stripe_tile(part, k, stripes) * tuning.tile);
    };
    return {entry(stripe), entry(stripe + 1)};
  }

  DenseTable cleared_table(const Part& part, i64 stripe) const {
    const DenseTable table(spec_, memory(stripe), part.slots);
    table.clear();
    return table;
  }

  void sum_entries(const DenseTable& table, const Part& part, i64 at, i64 end, Scratch& s) const {
    // A direct index is read where it lies, for as long as its entries need no bounds mode.
    while (at < end) {
      const i64 most =
          source_.direct() && source_.values().dense_ahead(at) >= kTile ? kTile : block_;
      // The slots that follow are read too, to prefetch their states.
      const Labels::DirectIndex direct =
          labels_.direct_index(at, min(most + 2 * kSlotsAhead, end - at), s);
      if (direct.count > 0) {
        const i64 n = min(direct.count, most);
        const i64 done =
            table.add(direct.index, direct.kind == Kind::int64, direct.count,
                      direct.base - part.base, direct.extent, values({at, n}, s), n, at);
        checkpoint(done);
        at += done;
        if (done == n) continue;
      }
      const i64 next = min(end, at + kDecodedBlocks * block_);
      labels_.blocks(at, next, block_, s, [&](i64 first, Labels::Slots block) {
        const auto [base, n, list] = block.slots;
        const char* data = values({first, n}, s);
        if (!block.drops)
          return void(table.add(list, true, n, base - part.base, part.base + part.slots - base,
                                data, n, first));
        microkernels->index.narrow(s.narrow_slots, list, n, part.base - base, u32(part.slots));
        table.add(s.narrow_slots, false, n, 0, part.slots + 1, data, n, first);
      });
      at = next;
    }
  }

  void merge_all(const Part& part, const Workers& workers) const {
    parallel_ranges(workers.for_bytes(mul_sat(part.slots * stripes_, 2 * spec_.row)), part.slots,
                    [&](i64 begin, i64 end, Scratch& s) { merge_stripes(part, begin, end, s); });
  }

  void merge_stripes(const Part& part, i64 begin, i64 end, Scratch& s) const {
    const DenseTable total(spec_, memory(0), part.slots);
    for (i64 at = begin, step = spec_.slots_at_a_time(); at < end; at += step) {
      const i64 n = min(step, end - at);
      for (i64 stripe = 1; stripe < stripes_; ++stripe)
        total.merge({spec_, memory(stripe), part.slots}, at, n);
      total.store(at, n, part.base, s);
    }
  }

  void hash_bucket(const Part& part, i64 bucket, int worker, Scratch& s) const {
    const i64 records = partition_->records(bucket), size = spec_.width * source_.item();
    if (records == 0) return;
    HashTable table(spec_, memory(worker), min(records, partition_->bucket_slots()));
    partition_->pieces(bucket, 0, partition_->tiles(), [&](const auto& piece) {
      for (i64 at = 0; at < piece.count; at += kTile) {
        table.add(piece.keys + at, part.base + (bucket << partition_->shift()),
                  piece.payloads + at * size, min(kTile, piece.count - at), piece.first,
                  piece.places ? piece.places + at : nullptr, s);
      }
      checkpoint(4 * piece.count);
    });
    table.store(s);
  }

  // Takes in a bucket's records of a round that starts at the part's tile `from`. `owner` numbers
  // the tables to use.
  void sum_bucket(const Part& part, i64 from, i64 bucket, i64 owner, Scratch& s) {
    const i64 first = bucket << partition_->shift(),
              slots = min(partition_->bucket_slots(), part.slots - first);
    if (slots <= 0) return;
    const i64 own = owner * min(stripes_, 2), to = from + partition_->tiles();
    std::optional<DenseTable>& total = bucket_tables_[own];
    for (i64 stripe = 0; stripe < stripes_; ++stripe) {
      const i64 begin = stripe_tile(part, stripe, stripes_),
                end = stripe_tile(part, stripe + 1, stripes_);
      if (begin >= to || (begin < from && end <= from)) continue;
      std::optional<DenseTable>& table = bucket_tables_[own + (stripe > 0)];
      if (begin >= from) table.emplace(spec_, memory(own + (stripe > 0)), slots).clear();
      partition_->pieces(bucket, max(begin, from) - from, min(end, to) - from,
                         [&](const auto& piece) {
                           table->add(piece.keys, false, piece.count, 0, slots, piece.payloads,
                                      piece.count, piece.first, piece.places);
                           checkpoint(piece.count);
                         });
      if (stripe > 0 && end <= to) total->merge(*table, 0, slots);
    }
    if (to * tuning.tile < part.entries) return;
    for (i64 at = 0, step = spec_.slots_at_a_time(); at < slots; at += step)
      total->store(at, min(step, slots - at), part.base + first, s);
  }

  const Labels& labels_;
  const Source& source_;
  const TableSpec& spec_;
  i64 block_, stripes_, joint_stripes_, tables_, table_bytes_;
  bool sparse_, in_rounds_ = false;
  std::optional<Partition<u32>> partition_;
  i64 round_entries_ = 0;  // that the partition takes at a time
  i64 round_number_ = 0;   // counts on through all parts, so that `claims_` needs no clearing
  std::vector<std::optional<DenseTable>> bucket_tables_;
  std::vector<std::atomic<i64>> claims_;  // for each bucket, the last round in which it was taken
  Buffer<char> memory_;
  char* base_ = nullptr;
};

// With slots that ascend, each small range of them has a stretch of the entries to itself, so
// nothing need be partitioned. This is the order of a single stripe.
void accumulate_ascending(const Labels& labels, const Source& source, const TableSpec& spec,
                          const Part& part, const ScratchPool& pool) {
  const i64 range = max(1, range_bytes() / spec.row), bytes = DenseTable::bytes(spec, range);
  const i64 block = max(1, min(tuning.block, kStagedValues / spec.width));
  const Buffer<char> memory(pool.size() * bytes);
  parallel_for(pool, divide_up(part.slots, range), [&](i64 k, int worker) {
    Scratch& s = pool[worker];
    const i64 first = k * range, slots = min(range, part.slots - first);
    const i64 begin = first_entry_from(labels, part, first, s),
              end = first_entry_from(labels, part, first + slots, s);
    if (begin >= end && !spec.sink.overwrites()) return;
    const DenseTable table(spec, memory.get() + worker * bytes, slots);
    table.clear();
    labels.blocks(begin, end, block, s, [&](i64 at, Labels::Slots found) {
      const auto [base, n, list] = found.slots;
      microkernels->index.narrow(s.narrow_slots, list, n, first - base, u32(slots));
      table.add(s.narrow_slots, false, n, 0, slots, source.read({at, n}, {0, spec.width}, s).data,
                n, at);
    });
    for (i64 at = 0, step = spec.slots_at_a_time(); at < slots; at += step)
      table.store(at, min(step, slots - at), first, s);
  });
}

// Takes a single batch whose slots ascend, if its table would leave the cache.
bool took_ascending(const Batches& batches, const Labels& labels, const Source& source,
                    const TableSpec& spec, const ScratchPool& pool) {
  const Part all{0, batches.entries, 0, batches.slots};
  if (batches.count > 1 || mul_sat(all.slots, spec.row) <= tuning.cached_bytes ||
      all.slots / tuning.sparse_ratio > all.entries || !ascends(labels, all, pool))
    return false;
  accumulate_ascending(labels, source, spec, all, pool);
  return true;
}

// Cuts the batches into parts, and calls run(part, workers, state) on each. `make(entries, slots,
// workers)` gives the state for parts of at most that size.
template <class Make, class Run>
void for_each_part(const Batches& batches, const ScratchPool& pool, Make make, Run run) {
  // Small batches are taken several at a time.
  const i64 each = clamp(min(kBatchedEntryBlocks * tuning.block / batches.entries,
                             kBatchedSlotBlocks * tuning.block / batches.slots),
                         1, batches.count);
  const i64 parts = divide_up(batches.count, each);
  const auto part = [&](i64 k) {
    const i64 first = k * each, n = min(each, batches.count - first);
    return Part{first * batches.entries, n * batches.entries, first * batches.slots,
                n * batches.slots};
  };
  // A thread per part, or all threads on each in turn.
  if (parts == 1 || (parts < kPartsPerThread * pool.size() && parts != pool.size())) {
    auto state = make(each * batches.entries, each * batches.slots, pool.size());
    for (i64 k = 0; k < parts; ++k) run(part(k), Workers(pool), state);
    return;
  }
  std::vector<decltype(make(0, 0, 0))> states;
  states.reserve(pool.size());
  for (int worker = 0; worker < pool.size(); ++worker)
    states.push_back(make(each * batches.entries, each * batches.slots, 1));
  parallel_for(pool, parts,
               [&](i64 k, int worker) { run(part(k), Workers(pool, worker), states[worker]); });
}

}  // namespace

void accumulate(const Batches& batches, const Labels& labels, const Source& source,
                const Sink& sink, const ScratchPool& pool) {
  const TableSpec spec(sink, batches.entries);
  if (took_ascending(batches, labels, source, spec, pool)) return;
  for_each_part(
      batches, pool,
      [&](i64 entries, i64 slots, int workers) {
        return Accumulator(labels, source, spec, entries, slots, workers, false);
      },
      [](const Part& part, const Workers& workers, Accumulator& one) { one.run(part, workers); });
}

void accumulate_jointly(const std::deque<TableJob>& jobs) {
  if (jobs.empty()) return;
  const Batches& batches = jobs.back().batches;
  const i64 values = mul_sat(batches.count * batches.entries, jobs.back().source.width());
  const ScratchPool pool(workers_for(mul_sat(values, 16 * jobs.size())));
  std::vector<std::pair<const TableJob*, TableSpec>> joined;
  for (const TableJob& job : jobs) {
    const TableSpec spec(job.sink, job.batches.entries);
    // Large tables would push each other out of the cache, which costs more than reading again.
    if (job.batches.count != batches.count || mul_sat(batches.slots, spec.row) > tuning.joint_table)
      accumulate(job.batches, job.labels, job.source, job.sink, pool);
    else if (!took_ascending(batches, job.labels, job.source, spec, pool))
      joined.emplace_back(&job, spec);
  }
  for_each_part(
      batches, pool,
      [&](i64 entries, i64 slots, int workers) {
        std::vector<Accumulator> all;
        all.reserve(joined.size());
        for (const auto& [job, spec] : joined)
          all.emplace_back(job->labels, job->source, spec, entries, slots, workers, true);
        return all;
      },
      [](const Part& part, const Workers& workers, std::vector<Accumulator>& all) {
        Accumulator::run_jointly(all, part, workers);
      });
}

}  // namespace fx
