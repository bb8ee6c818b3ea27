#include "platforms/cuda/hopper/plan_layers.hpp"

#include <cstdlib>
#include <limits>
#include <numeric>

#include "platforms/cuda/hopper/plan.hpp"

namespace matloom::gpu::cuda {
namespace {

constexpr Index panel_cols = PackedLayout::panel_cols;
constexpr int word_bytes = 4;
/// TMA's swizzle repeats after so many bytes, so each stage starts on a multiple of them.
constexpr int stage_alignment = 1024;

bool is_narrow_real(DType type) { return is_half(type) || type == DType::f32; }

/// Whether it has a stride along the two innermost axes of the batch at most, and along the second
/// only if that is the outermost.
bool has_few_items(const Batch& batch, Index BatchAxis::*stride) {
  return batch.size() <= 2 ||
         std::all_of(batch.begin(), batch.end() - 1, [&](auto& axis) { return axis.*stride == 0; });
}

/// `x` has lines as its rows, and K as its columns. A scale that changes along K is applied to each
/// stage's sums, where only the rows of C can each have their own.
bool reads_scales(const Scales& x, Index lines, bool of_rows) {
  if (x.values.data == nullptr) return true;
  if (x.values.col == 0) return is_narrow_real(x.values.type);
  const bool near =
      std::abs(x.values.row) <= std::numeric_limits<int>::max() / std::max<Index>(lines, 1);
  return x.values.type == DType::f32 && x.col_shift != 0 && near &&
         (of_rows || x.values.row == 0 || x.row_shift != 0);
}

bool reads_fp8(const Problem& p) {
  const bool halves_start_on_blocks =
      !p.epilogue.has_gate() || p.n % (1 << p.scale_b.col_shift) == 0;
  return is_fp8(p.a.type) && is_fp8(p.b.type) && halves_start_on_blocks &&
         reads_scales(p.scale_a, p.m, true) &&
         reads_scales(p.scale_b.transposed(), 2 * p.n, false) &&
         has_few_items(p.batch, &BatchAxis::scale_a) && has_few_items(p.batch, &BatchAxis::scale_b);
}

/// Weights are rounded to A's type. That of f16 has too small a range for them, unless their scales
/// are f16 too.
bool reads_quantised(const Problem& p) {
  const Encoding& encoding = p.packed->encoding;
  const bool in_range = p.a.type == DType::bf16
                            ? encoding.fits_bf16
                            : encoding.fits_f16 && encoding.scales == DType::f16;
  return encoding.group != 0 && !p.packed->is_compact && !is_scaled(p) && is_half(p.a.type) &&
         p.a.cast == p.a.type && in_range &&
         reinterpret_cast<std::uintptr_t>(p.b.data) % chunk_bytes == 0 &&
         (!p.epilogue.has_gate() || p.n % panel_cols == 0);
}

LineValues line_values(const Problem& p, const Scales& x, Index BatchAxis::*stride) {
  const auto along = [&](int from_end) {
    return p.batch.size() < from_end ? 0 : p.batch[p.batch.size() - from_end].*stride;
  };
  return {x.values.type, x.row_shift, x.values.row, x.values.col, along(1), along(2)};
}

}  // namespace

Source source_of(const Problem& p) {
  // A copy would expand an operand that is broadcast along K to its full size.
  const bool expands = p.a.col == 0 || (p.b.row == 0 && !p.packed);
  if (p.arithmetic != DType::f32 || p.k == 0 || p.k > longest_engine_chain || expands ||
      p.epilogue.triangle != Triangle::full || !hopper_has(p, DType::bf16, Precision::full))
    return Source::none;
  if (p.packed) return reads_quantised(p) ? Source::quantised : Source::none;
  if (has_encodings(p)) return reads_fp8(p) ? Source::fp8 : Source::none;
  return is_half(format_of(p)) && !rounds_bytes(p) ? Source::halves : Source::none;
}

bool applies_epilogue(const Problem& p) {
  const Epilogue& epilogue = p.epilogue;
  if (!is_zero(epilogue.beta) || p.c.col != 1) return false;
  // Their last bits differ from those of a second pass.
  if (keeps_order(p) && epilogue.activation > Activation::relu) return false;
  // A gate and its factor must be columns of one tile, so that one thread has both.
  if (epilogue.has_gate() && (p.transposed || p.packed)) return false;
  return !epilogue.has_bias() || (epilogue.bias.row == 0 && is_narrow_real(epilogue.bias.type) &&
                                  has_few_items(p.batch, &BatchAxis::bias));
}

bool has_lean_epilogue(const Problem& p) {
  const Epilogue& epilogue = p.epilogue;
  return is_one(epilogue.alpha) && is_zero(epilogue.beta) &&
         epilogue.activation == Activation::none && p.batch.empty();
}

QuantisedStage plan_quantised_stage(const Problem& p, int rows, int cols) {
  const PackedLayout& layout = *p.packed;
  const Encoding& encoding = layout.encoding;
  const int step = quantised_step(encoding.bits, cols);
  const auto group = static_cast<int>(std::min(encoding.group, round_up(p.k, step)));
  const int panels = rows / static_cast<int>(panel_cols);
  QuantisedStage stage{};
  stage.encoding = encoding;
  stage.group = make_divisor(group);
  stage.groups = (group - std::gcd(group, step) + step - 1) / group + 1;
  stage.group_bytes = static_cast<int>(layout.group_bytes);
  stage.factor_bytes = stage.groups * stage.group_bytes;
  stage.integers_at = cols * step * size_of(p.a.type);
  stage.scales_at = stage.integers_at + rows * step * encoding.bits / 8;
  const int end = stage.scales_at + panels * stage.factor_bytes;
  stage.bytes = static_cast<int>(round_up(end, stage_alignment));
  stage.first_scale = static_cast<int>(layout.scales_at / word_bytes);
  return stage;
}

LayerArguments plan_layer_arguments(const Problem& p) {
  const bool has_inner = !p.batch.empty() && !p.epilogue.has_gate();
  return {.activation = p.epilogue.activation,
          .alpha_is_one = is_one(p.epilogue.alpha),
          .bias = line_values(p, {.values = p.epilogue.bias.transposed()}, &BatchAxis::bias),
          .scale_a = line_values(p, p.scale_a, &BatchAxis::scale_a),
          .scale_b = line_values(p, p.scale_b.transposed(), &BatchAxis::scale_b),
          .inner_items = make_divisor(has_inner ? p.batch.back().extent : 1),
          .gate_planes = 0,
          .groups = groups_of(p),
          .weights = {}};
}

}  // namespace matloom::gpu::cuda
