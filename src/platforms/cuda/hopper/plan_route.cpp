#include "platforms/cuda/hopper/plan_route.hpp"

#include "gpu/planner.hpp"
#include "platforms/cuda/hopper/plan_tiles.hpp"

namespace matloom::gpu::cuda {
namespace {

/// From so many lines and steps of K on, an operand fills several tiles and stages of the kernel,
/// which then streams it faster than the skinny route does.
constexpr Index streaming_side = 512;

/// Below these, a product of halves is quicker on another route, even with a second pass. With
/// `batch_invariant` so short a K also has another order.
constexpr Index least_layer_k = 33;
constexpr Index least_layer_area = 2048;

class HopperRoute final : public NativeRoute {
 public:
  [[nodiscard]] std::optional<CopyForm> takes(const Problem& p, DType format,
                                              Precision precision) const override {
    if (!hopper_has(p, format, precision)) return {};
    const DType type = rounds_bytes(p) ? DType::u8 : format;
    // `wgmma` transposes only 16-bit elements.
    return CopyForm{type, size_of(type) == 2 ? Packing::closer : Packing::along_k};
  }

  [[nodiscard]] bool reads(const Input& input) const override { return hopper_reads(input); }

  [[nodiscard]] bool beats_dots(const Problem& p) const override {
    return hopper_has(p, format_of(p), Precision::full) && hopper_reads(input_a(p)) &&
           hopper_reads(input_b(p)) && std::min(std::max(p.m, p.n), p.k) >= streaming_side;
  }

  [[nodiscard]] bool reads_layer(const Problem& p) const override {
    const Source source = source_of(p);
    if (source != Source::halves || p.groups) return source != Source::none;
    return p.k >= least_layer_k && (count_results(p) == 1 || p.m * p.n >= least_layer_area) &&
           p.a.type == p.b.type && size_of(p.a.type) == 2 && hopper_reads(input_a(p)) &&
           hopper_reads(input_b(p));
  }

  [[nodiscard]] bool takes_layer(const Problem& p) const override {
    return reads_layer(p) && applies_epilogue(p);
  }

  [[nodiscard]] int forced_tiles() const override { return forced_hopper_tiles; }

  [[nodiscard]] Native plan(const Problem& p, const Gpu& gpu, const Force& force,
                            bool follows_copy) const override {
    return std::make_shared<HopperStep>(plan_hopper(p, gpu, force, follows_copy));
  }

  [[nodiscard]] std::optional<Plan> plan_split(const Problem& p, const Gpu& gpu,
                                               const Force& force) const override {
    if (!split_applies(p, gpu, force.route == Force::Route::native) ||
        !hopper_has(p, DType::f32, Precision::split))
      return {};
    Plan split;
    split.precision = Precision::split;
    Problem sliced = p;
    plan_copies(sliced, split, [&](Which which) -> Native {
      return std::make_shared<HopperStep>(plan_slices(sliced, which));
    });
    split.multiply = plan(sliced, gpu, force, true);
    return split;
  }
};

}  // namespace

std::string HopperStep::describe() const {
  const auto* const args = std::get_if<HopperArguments>(&arguments);
  return args != nullptr ? cuda::describe(*args) : "f16 slices";
}

const NativeRoute& hopper_route() {
  static constexpr HopperRoute route;
  return route;
}

}  // namespace matloom::gpu::cuda
