// What the kernels for sampled products, and for two sparse matrices, read and write.
#pragma once

#include <limits>

#include "gpu/device/common.hpp"
#include "gpu/device/entries.hpp"
#include "gpu/device/store.hpp"

namespace matloom::gpu::MATLOOM_TARGET {

/// No matrix has such a column.
inline constexpr int no_column = std::numeric_limits<int>::max();

/// An array in the device's memory, which is freed in the stream's order.
template <class T>
class Owned {
 public:
  Owned() = default;
  Owned(Index count, const Stream& stream) : memory_(stream.allocate(count * sizeof(T))) {}
  [[nodiscard]] T* get() const { return reinterpret_cast<T*>(memory_.get()); }

 private:
  Buffer memory_;
};

/// CSR from 0, with values in the type of the sums.
struct Rows {
  const int* starts;
  const int* cols;
  const void* values;
  bool has_duplicates;  ///< known only if the columns were sorted

  [[nodiscard]] MATLOOM_INLINE int length(int row) const { return starts[row + 1] - starts[row]; }

  template <class T>
  [[nodiscard]] MATLOOM_INLINE T value(int entry) const {
    return static_cast<const T*>(values)[entry];
  }

  /// The first entry from `first` up to `last` whose column is at least `col`, or `last`.
  [[nodiscard]] MATLOOM_INLINE int find(int first, int last, Index col) const {
    return first + search(last - first, [&](int i) { return cols[first + i] < col; });
  }
};

struct OwnedRows {
  Rows rows;
  Owned<int> starts, cols;
  Owned<std::byte> values;
};

/// Checks the indices, which waits for the stream. `x` says how values are read, and they become
/// `type`. With `sorts`, the columns of each row never fall, and duplicates keep their order.
OwnedRows read_rows(const char* name, const SparseOperand& given, const Matrix& x, DType type,
                    bool sorts, const Stream& stream);

/// So many elements of `x` as `type`, in `copy` if they are not that already. `order` may be null.
const void* converted(const void* data, const Matrix& x, DType type, const void* order, Index count,
                      Owned<std::byte>& copy, const Stream& stream);

template <class T>
MATLOOM_INLINE T conjugate_if(bool conjugates, T x) {
  if constexpr (is_complex_sum<T>) x.imag = conjugates ? 0 - x.imag : x.imag;
  return x;
}

/// Adds up `x` over a team of neighbouring lanes, whose size is a power of two.
template <class T>
MATLOOM_INLINE T team_sum(T x, int team) {
  for (int mask = 1; mask < team; mask *= 2)
    x = x + shuffled(x, [&](unsigned word) { return shuffle_xor(word, mask); });
  return x;
}

MATLOOM_INLINE int team_min(int x, int team) {
  for (int mask = 1; mask < team; mask *= 2)
    x = min(x, static_cast<int>(shuffle_xor(static_cast<unsigned>(x), mask)));
  return x;
}

/// Where sums go. To conjugate B, the kernels conjugate A and the sum.
struct Sink {
  Sink(const Problem& p, void* to)
      : c(result_of(p)),
        factors(factors_of(p)),
        values(to),
        has_terms(p.k != 0),
        flips_a(p.a.conjugate != p.b.conjugate),
        flips_sums(p.b.conjugate) {}

  template <class T>
  MATLOOM_INLINE void put(Index at, T sum) const {
    const Store<T> store(c, factors, has_terms);
    store.write(values, at, {}, store.reads_inputs() ? conjugate_if(flips_sums, sum) : T{});
  }

  template <class T>
  MATLOOM_INLINE void put_entry(Index at, int col, T sum) const {
    put(at, sum);
    if (wide) {
      static_cast<std::int64_t*>(cols)[at] = col;
    } else {
      static_cast<std::int32_t*>(cols)[at] = col;
    }
  }

  Result c;
  Factors factors;
  void* values;
  void* cols = nullptr;  ///< of a sparse result
  bool wide = false;
  bool has_terms;
  bool flips_a;
  bool flips_sums;
};

}  // namespace matloom::gpu::MATLOOM_TARGET
