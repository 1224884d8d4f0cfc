// Reading values as keys.
#pragma once
#include <cstring>

#include "../core/operand.h"
#include "../kernels.h"
#include "microkernels.h"
#include "tuning.h"

namespace fx {

// How many of some keys are present, and whether any spoils the result.
struct Census {
  i64 present = 0, spoilers = 0;

  // `flags` may be null if all are present.
  void add(const u8* flags, i64 n, i64 stride = 1) {
    u32 hidden = 0, spoiling = 0;
    for (i64 at = 0; flags && at < n; at += kTile, hidden = spoiling = 0) {
      for (i64 i = at, end = min(n, at + kTile); i < end; ++i)
        hidden += flags[i * stride] != kPresent, spoiling += flags[i * stride] == kSpoils;
      present -= hidden, spoilers += spoiling;
    }
    present += n;
  }
  // The same lane by lane: counts the flags that are not kPresent, and ORs them into `seen`.
  static void add_lanes(u16* __restrict hidden, u8* __restrict seen, const u8* flags, i64 n) {
    for (i64 i = 0; i < n; ++i) hidden[i] += flags[i] != kPresent, seen[i] |= flags[i];
  }
  void operator+=(const Census& other) { present += other.present, spoilers += other.spoilers; }
  void change(u8 flag, int by) {
    present += by * (flag == kPresent), spoilers += by * (flag == kSpoils);
  }
};

class Keys {
 public:
  // With `widened`, keys have at least 4 bytes.
  Keys(const Input&, const Matrix&, const OrderSpec&, bool widened);

  const Operand& values() const { return values_; }
  // Reads any rectangle. Returns whether any key is hidden; only then does it write the flags.
  bool read(Entries, Columns, char* keys, u8* flags, Scratch&) const;
  // The same, with the keys of each column side by side, `pitch` keys from the next column's.
  bool read_columns(Entries, Columns, char* keys, u8* flags, i64 pitch, Scratch&) const;

  const Kind kind;  // that the keys stand for
  const KeyLoops& loops;
  const Coding coding;

 private:
  bool read_tile(Entries, Columns, char* keys, u8* flags, Scratch&) const;

  Operand values_, mask_;
  Flag missing_;
};

}  // namespace fx
