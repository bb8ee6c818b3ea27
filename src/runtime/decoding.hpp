// A product whose operands are packed, scaled or fp8, on a back end that reads only plain ones.
// Each such operand is first written out in workspace.
#pragma once

#include <cstddef>
#include <optional>

#include "core/backend.hpp"

namespace matloom {

inline bool needs_decoding(const Backend& backend, const Problem& problem) {
  return has_encodings(problem) && !backend.reads_encodings(problem);
}

struct Decoding {
  Problem step;  ///< for `Backend::decode`, but for C's address
  std::size_t bytes;
};

/// Each makes the problem read the copy, whose address the caller must set. Nothing if the operand
/// is plain.
std::optional<Decoding> plan_decoding_of_a(Problem& problem);
std::optional<Decoding> plan_decoding_of_b(Problem& problem);

}  // namespace matloom
