// What AMD's chips have, by the names that compilers and HIP's runtime give them.
#pragma once

#include <string_view>

#include "gpu/gpu.hpp"
#include "matloom/tile/amd_instructions.hpp"

namespace matloom::gpu::hip {

using detail::amd::Family;

/// A block's shared memory, which AMD calls the local data share.
inline constexpr int block_shared_bytes = 64 * 1024;

/// `chip` is a name such as `gfx90a`. One of no family runs the kernels that need no engine.
constexpr Family family_of(std::string_view chip) {
  if (chip == "gfx90a") return Family::cdna2;
  if (chip == "gfx942") return Family::cdna3;
  if (chip == "gfx1200" || chip == "gfx1201") return Family::rdna4;
  const bool is_gfx11 = chip.starts_with("gfx110") || chip.starts_with("gfx115");
  return is_gfx11 && chip.back() <= '3' ? Family::rdna3 : Family::none;
}

constexpr int lanes_of(std::string_view chip) { return chip.starts_with("gfx9") ? 64 : 32; }

constexpr Gpu gpu_of(std::string_view chip, int multiprocessors) {
  using detail::amd::multiplies;
  const Family family = family_of(chip);
  return {.multiprocessors = multiprocessors,
          .lanes = lanes_of(chip),
          .shared_bytes = block_shared_bytes,
          .has_engine = family != Family::none,
          .fast_f64 = multiplies<double>(family),
          .has_tf32_engine = multiplies<tf32>(family),
          .has_subgroup_barriers = false};
}

}  // namespace matloom::gpu::hip
