// Takes the place of platforms/hip/images.cpp, in a plug-in whose kernels the stand-in can run.
#include "core/fail.hpp"
#include "gpu/stream.hpp"
#include "platforms/emulated/platform.hpp"
#include "platforms/hip/images.hpp"
#include "stand_in.hpp"

namespace matloom::gpu::hip {
namespace {

void launch(const char* chip, std::uintptr_t entry, unsigned blocks, unsigned threads,
            unsigned shared_bytes, void** parameters) {
  if (*static_cast<const Index*>(parameters[2]) != 0) refuse("no emulated grid is that large");
  const Platform& platform = *emulated::platform_for(chip);
  const Kernel kernel{.entry = detail::bit_cast<const void*>(entry),
                      .blocks = blocks,
                      .threads = static_cast<int>(threads),
                      .shared_bytes = static_cast<int>(shared_bytes),
                      .is_one_launch = true};
  platform.launch(kernel, parameters[0], *static_cast<const Operands*>(parameters[1]),
                  {platform, Device::hip(), nullptr}, false);
}

constexpr stand_in::EmulatedImage emulated_images[] = {
    {"gfx90a", launch}, {"gfx942", launch}, {"gfx1100", launch}, {"gfx1201", launch}};

template <int Place>
constexpr Image image{emulated_images[Place].chip, &emulated_images[Place], []() -> const Kernels& {
                        return emulated::platform_for(emulated_images[Place].chip)->kernels({});
                      }};

}  // namespace

std::span<const Image> images() {
  static constexpr Image all[] = {image<0>, image<1>, image<2>, image<3>};
  return all;
}

const char* kernel_name(const void* entry) {
  thread_local std::string name;
  return (name = text(entry)).c_str();
}

}  // namespace matloom::gpu::hip
