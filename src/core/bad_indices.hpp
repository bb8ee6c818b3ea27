// The refusals of a sparse matrix's indices, which are worded alike on every device.
#pragma once

#include "core/fail.hpp"
#include "core/problem.hpp"

namespace matloom {

/// `axis` is "row" or "column", and has `extent` of them.
[[noreturn]] inline void refuse_index(const SparseOperand& s, const char* axis, Index extent,
                                      Index entry, Index index) {
  refuse("sparse entry ", entry, " has ", axis, " index ", index, ", outside [", s.base, ", ",
         s.base + extent, ")");
}

[[noreturn]] inline void refuse_first_start(const SparseOperand& s, Index start) {
  refuse("sparse row pointer entry 0 is ", start, ", not ", s.base);
}

[[noreturn]] inline void refuse_fall(Index entry, Index from, Index to) {
  refuse("sparse row pointer falls at entry ", entry, ", from ", from, " to ", to);
}

[[noreturn]] inline void refuse_last_start(const SparseOperand& s, Index start) {
  refuse("sparse row pointer entry ", s.rows, " is ", start, " but the matrix has ", s.entries,
         " entries");
}

}  // namespace matloom
