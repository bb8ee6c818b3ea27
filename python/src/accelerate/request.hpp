// A product that a host library was asked for, as the cost model and the report see it.
#pragma once

#include <cstdint>
#include <optional>

#include "core/dtype.hpp"
#include "core/integers.hpp"

namespace matloom::python::accelerate {

enum class Host : std::uint8_t { numpy, scipy, torch };

/// How A is stored. A sparse operand on the right counts as A, of the transposed product.
enum class Storage : std::uint8_t {
  dense,
  by_row,     ///< CSR, or COO that is known to be sorted
  by_column,  ///< CSC
  listed,     ///< COO in any order
};

struct Request {
  Host host;
  const char* call;  ///< such as "torch.addmm"
  DType type = DType::f32;
  Device device{};
  Index batch = 1, m = -1, n = 0, k = 0;  ///< `m` is negative if the operands were not read
  Storage storage = Storage::dense;
  bool is_pair = false;        ///< B is sparse too, and `entries` counts both
  Index entries = 0;           ///< of a sparse A
  bool compressed = true;      ///< a sparse A is CSR or CSC
  bool a_by_column = false;    ///< A's columns are consecutive, and not its rows
  bool b_by_column = false;    ///< the same for B
  bool adds = false;           ///< a third operand is added
  bool adds_in_store = false;  ///< as a bias, which takes us no pass over C
  int threads = 1;             ///< the threads that the host may use, which is also our limit
  bool host_spins = false;  ///< the host's threads keep the cores for long after each of its calls
  void* stream = nullptr;
  /// The type of a matrix, not a vector, that the host first converts to the complex `type`.
  std::optional<DType> converted{};
};

/// Who runs a product, and why.
struct Verdict {
  bool ours;
  const char* reason;
  int most_threads = 0;  ///< if not 0, a lower limit on our threads

  [[nodiscard]] int threads_for(const Request& p) const {
    return most_threads == 0 ? p.threads : most_threads;
  }
};

}  // namespace matloom::python::accelerate
