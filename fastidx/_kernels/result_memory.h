// NumPy's allocator for large results. An array owns its data as usual, and when it is deleted,
// the data goes back to the blocks of core/memory.h.
#pragma once
#include <numpy/ndarraytypes.h>

#include <cmath>

#include "core/memory.h"

namespace fx {

// It stands before the data.
struct ResultHeader {
  Allocation block;
  size_t bytes;

  // The data starts a page, as NumPy's own nearly does. A little further on, a load from an input
  // would seem to the processor to depend on the store before it.
  static constexpr size_t kRoom = 4096;
  static ResultHeader* of(void* data) { return static_cast<ResultHeader*>(data) - 1; }
};

// Whether a result is large enough, and whole huge pages add at most a quarter to it.
inline bool is_worth_reusing(double bytes) {
  const double pages = std::ceil((bytes + ResultHeader::kRoom) / kHugePage);
  return bytes >= kReusedResult && pages * kHugePage <= 1.25 * bytes;
}

inline void* allocate_result(void*, size_t bytes) {
  if (bytes > INT64_MAX / 2) return nullptr;
  try {
    void* start;
    Allocation block = allocate(ResultHeader::kRoom + bytes, start);
    void* const data = static_cast<char*>(start) + ResultHeader::kRoom;
    new (ResultHeader::of(data)) ResultHeader{std::move(block), bytes};
    return data;
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

inline void free_result(void*, void* data, size_t) {
  if (data) const Allocation block = std::move(ResultHeader::of(data)->block);
}

inline void* allocate_zeroed_result(void*, size_t count, size_t size) {
  size_t bytes;
  void* const data =
      __builtin_mul_overflow(count, size, &bytes) ? nullptr : allocate_result(nullptr, bytes);
  return data ? std::memset(data, 0, bytes) : nullptr;
}

inline void* resize_result(void*, void* old, size_t bytes) {
  const size_t held = old ? ResultHeader::of(old)->bytes : 0;
  if (old && bytes <= held && bytes >= held - held / 4) return old;
  void* const data = allocate_result(nullptr, bytes);
  if (!data || !old) return data;
  std::memcpy(data, old, std::min(bytes, held));
  free_result(nullptr, old, 0);
  return data;
}

inline PyDataMem_Handler result_handler{
    "fastidx", 1, {nullptr, allocate_result, allocate_zeroed_result, resize_result, free_result}};

}  // namespace fx
