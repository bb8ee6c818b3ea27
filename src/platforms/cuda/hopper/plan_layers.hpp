// What the Hopper route's layer kernels take, and what they need beyond a tile. They have the block
// structure of the others, and add quantised and fp8 operands, scales, groups, a bias and an
// activation.
#pragma once

#include "gpu/routes/route.hpp"

namespace matloom::gpu::cuda {

/// What a layer kernel multiplies.
enum class Source : std::uint8_t {
  none,  ///< for the other kernels
  halves,
  fp8,
  quantised,  ///< weights, which take the place of wgmma's A; and halves
};

/// The K of a stage with quantised weights. A narrow tile of 4 bits would otherwise have more
/// barriers than bytes.
MATLOOM_HOST_DEVICE constexpr int quantised_step(int bits, int cols) {
  return bits == 4 && cols <= 64 ? 128 : 64;
}

/// A bias or a scale, whose lines are C's rows or its columns.
struct LineValues {
  DType type;
  int shift;  ///< log2 of the lines that share a value
  Index stride;
  Index k_stride;  ///< from one stage of K to the next; 0 if it is the same for all
  Index inner;     ///< along the innermost axis of the batch
  Index outer;     ///< and along the next
};

/// A stage holds the boxes of the halves, each panel's integers, and then each panel's scales and
/// offsets.
struct QuantisedStage {
  Encoding encoding;
  Divisor group;
  int groups;        ///< that a stage can touch
  int group_bytes;   ///< of a panel's scales and offsets for one
  int factor_bytes;  ///< and for a stage
  int integers_at;   ///< in a stage
  int scales_at;
  int bytes;
  int first_scale;  ///< words from the start of a panel
};

struct LayerArguments {
  Activation activation;
  bool alpha_is_one;
  LineValues bias;
  LineValues scale_a;
  LineValues scale_b;
  Divisor inner_items;
  int gate_planes;  ///< of B, from a gate to its factor
  Groups groups;    ///< `count` is negative if there are none
  QuantisedStage weights;
};

/// The kind of kernel for a problem's operands, if there is one.
Source source_of(const Problem& problem);

/// Whether such a kernel applies the epilogue too.
bool applies_epilogue(const Problem& problem);

/// Whether the lean kernels have its epilogue.
bool has_lean_epilogue(const Problem& problem);

QuantisedStage plan_quantised_stage(const Problem& problem, int rows, int cols);

/// Leaves `gate_planes` and `weights` to the caller.
LayerArguments plan_layer_arguments(const Problem& problem);

}  // namespace matloom::gpu::cuda
