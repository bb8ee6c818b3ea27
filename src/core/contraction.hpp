// The canonical form of a contraction, in which M, N, K and the batch are each a list of axes.
#pragma once

#include <string>
#include <string_view>

#include "core/axes.hpp"
#include "core/problem.hpp"

namespace matloom {

/// Each list has its outermost axis first, and no two of its axes merge. Every extent is above 1,
/// but for a single 0 in `rows` if C is empty, and in `sums` if there are no terms.
struct Contraction {
  /// Only the first element of each, which has no axes. So has the bias.
  Operand a, b, c;
  Options options;
  Batch rows;   ///< along which B's stride is 0
  Batch cols;   ///< along which A's is
  Batch sums;   ///< along which C's is
  Batch items;  ///< the rest
};

/// Checks the call. The contraction refers to none of the arguments but the operands' elements.
Contraction make_contraction(std::string_view subscripts, const Operand& a, const Operand& b,
                             const Operand& c, const Options& options);

/// The number of an operand's elements.
double elements_of(const Contraction& x, Index BatchAxis::*stride);

/// The same with A and B exchanged.
Contraction exchanged(Contraction x);

/// The problem of a contraction that has at most one summed axis. One axis each is M and N, and all
/// others are the batch.
Problem problem_of(const Contraction& x);

/// The problem of one element of C and one term, which has the types and the epilogue of all.
Problem first_term_of(const Contraction& x);

/// Whether C may share a byte with A, B or the bias.
bool may_overlap_result(const Contraction& x);

/// One line, as for a `Problem`.
std::string describe(const Contraction& x);

}  // namespace matloom
