// A fuzz target for the checks on views and on sparse indices. A fault aborts.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>

#include "core/backend.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size);

namespace matloom::fuzz {

/// Turns the fuzzer's bytes into choices. Zeros follow the last byte.
class Choices {
 public:
  explicit Choices(std::span<const std::uint8_t> bytes) : bytes_(bytes) {}

  /// Both ends included; at most 256 numbers.
  int between(int least, int most) { return least + byte() % (most - least + 1); }
  bool one_in(int odds) { return between(1, odds) == odds; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[between(0, static_cast<int>(choices.size()) - 1)];
  }

  /// A small number, one near a power of two, or any at all; of either sign.
  Index wild();

  /// An instruction set of this CPU, a number of threads, a cache size and perhaps a forced route.
  std::unique_ptr<Backend> backend(bool may_force = true);

 private:
  int byte() { return used_ < bytes_.size() ? bytes_[used_++] : 0; }

  std::span<const std::uint8_t> bytes_;
  std::size_t used_ = 0;
};

void require(bool holds, const std::string& what);

/// Views of any size, which are only checked and planned.
void plan_wild_views(Choices& choose);

/// Small views of one buffer, which overlap in any way.
void multiply_tangled_views(Choices& choose);

/// A small sparse matrix with any indices.
void multiply_any_indices(Choices& choose);

}  // namespace matloom::fuzz
