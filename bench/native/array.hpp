// What Python and the benchmark's native modules share.
#pragma once

#include <array>
#include <cstdint>

#include "matloom/types.hpp"

#define BENCH_EXPORT extern "C" __attribute__((visibility("default")))

namespace bench {

/// The type of every argument of a timed function that is not a pointer.
using Word = std::int64_t;

/// Mirrors `Array` in native.py. Strides count elements.
struct Array {
  void* data;
  Word dtype;
  Word rank;
  std::array<Word, 4> shape;
  std::array<Word, 4> strides;

  [[nodiscard]] matloom::DType type() const { return static_cast<matloom::DType>(dtype); }
  [[nodiscard]] Word rows() const { return shape[rank - 2]; }
  [[nodiscard]] Word cols() const { return shape[rank - 1]; }
  [[nodiscard]] bool row_major() const { return strides[rank - 1] == 1; }
};

}  // namespace bench
