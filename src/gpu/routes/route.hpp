// What the routes share. A route is one family of kernels and the plain C++ that plans for it: a
// pure function of the problem and the GPU.
//
// A route sees A and B only in a format (see `format_of`), with no cast left to do and aligned to
// the size of an element. C may have any type and strides.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>
#include <string>

#include "core/backend.hpp"
#include "gpu/arguments.hpp"
#include "gpu/gpu.hpp"

namespace matloom::gpu {

/// The most terms in one f32 chain: on the ordinary cores, and on the matrix engine, which adds 16
/// at a time. A chain's error grows with every addition: a million tenths come out 1% too high.
inline constexpr Index longest_chain = 8192;
inline constexpr Index longest_engine_chain = 65536;
/// For a kernel that sums in f64, or that starts new chains by itself.
inline constexpr Index any_chain = std::numeric_limits<Index>::max() / 2;

/// The longest sums of products of bytes that are always exact, in f32 and in i32: 255 * 255 times
/// these is below 2^24 and below 2^31.
inline constexpr Index longest_byte_sum_in_f32 = 258;
inline constexpr Index longest_byte_sum = 33025;

/// Whether A and B are bytes and the arithmetic f32. Such sums must be exact, and be rounded once.
bool rounds_bytes(const Problem& problem);

/// Whether f32 might not hold such a sum. Parts of K are then summed as integers, and added in f64.
inline bool has_integer_parts(const Problem& problem) {
  return rounds_bytes(problem) && problem.k > longest_byte_sum_in_f32;
}

constexpr int log2_up(Index x) {
  return std::bit_width(static_cast<std::uint64_t>(std::max<Index>(x, 1) - 1));
}

/// The type in which a route sums: the arithmetic type, or u32 or u64 for integers and bool.
DType sum_type(const Problem& problem);

/// The type that kernels read A and B in: f16 or bf16 for f32 sums that lose nothing by it; an
/// integer type no narrower than C, whose sign then does not matter; or the sum's type. u8 stands
/// for bytes, and then each of A and B stays i8, u8 or bool.
DType format_of(const Problem& problem);

/// Whether the order of a sum may depend on nothing but the types and K.
inline bool keeps_order(const Problem& problem) {
  return problem.batch_invariant && kind_of(problem.arithmetic) >= Kind::real;
}

/// Whether the sums of only one triangle are needed.
inline bool is_triangular(const Problem& problem) {
  return problem.epilogue.triangle != Triangle::full || problem.symmetry != Symmetry::none;
}

/// A or B as lines along K: the rows of A, or the columns of B.
struct Input {
  const std::byte* data;
  DType type;
  Index lines;
  Index k;
  Index line_stride;
  Index k_stride;
  const Batch& batch;
  Index BatchAxis::*batch_stride;

  /// Whether the address and each batch stride are multiples of `bytes`.
  [[nodiscard]] bool matrices_start_on(int bytes) const;
  /// Whether the elements are neighbours along K, and every line starts on a multiple of `bytes`.
  [[nodiscard]] bool runs_along_k(int bytes) const;
  /// Whether they are neighbours across the lines, and every step of K starts on such a multiple.
  [[nodiscard]] bool runs_across(int bytes) const;
  /// The bytes from `data` to the end of the element that has the highest address.
  [[nodiscard]] Index span() const;
  /// Whether it can be read in chunks, one way or the other.
  [[nodiscard]] bool has_chunks() const {
    return runs_along_k(chunk_bytes) || runs_across(chunk_bytes);
  }
};

Input input_a(const Problem& problem);
Input input_b(const Problem& problem);

/// The problem with K whole.
DeviceProblem device_problem(const Problem& problem);

/// The problem with K cut into about `parts` parts, whose length is a multiple of `step`. It has
/// more if a sum of f32 would otherwise be longer than `chain`, or one of bytes would not be exact.
/// Where the order of a sum may not depend on M, `parts` is ignored and only those cuts are made.
DeviceProblem device_problem(const Problem& problem, Index parts, Index step, Index chain);

/// Whether the route's sums go to the workspace, for a second kernel to add and store.
inline bool stores_parts(const DeviceProblem& problem) { return problem.parts.stride != 0; }

/// Such as ", K in 4 parts", or nothing.
std::string describe(const Parts& parts);

}  // namespace matloom::gpu
