// Judges what a call did to memory.
#pragma once

#include <string>
#include <vector>

#include "selftest/reference.hpp"

namespace matloom::test {

/// Made before the call runs.
class Judge {
 public:
  explicit Judge(const Call& call);

  /// The first wrong element of C, or else the first change to any other byte. Empty if none.
  [[nodiscard]] std::string find_fault() const;

  /// Puts back C's memory, for another run.
  void restore() const;

 private:
  [[nodiscard]] std::string find_fault_in_result() const;

  const Call& call_;
  std::vector<Expected> expected_;
  std::vector<std::byte> a_before_, b_before_, c_before_, c_after_;
};

/// Types, shapes, strides and options.
std::string describe(const Call& call);

}  // namespace matloom::test
