#include "platforms/hip/cards.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "core/allocator.hpp"
#include "platforms/hip/chips.hpp"
#include "platforms/hip/platform.hpp"

namespace matloom::gpu::hip {
namespace {

/// Between calls, unused workspace holds no more than this fraction of a card's memory.
constexpr int idle_fraction = 64;

/// Why the runtime counts no device.
std::string absence() {
  constexpr const char* driver = "/dev/kfd";
  if (access(driver, F_OK) != 0)
    return text("no amdgpu driver is running: ", driver, " is missing");
  if (access(driver, R_OK | W_OK) != 0) return text("this user may not open ", driver);
  return "HIP's runtime finds no AMD GPU";
}

/// The runtime's name goes on with the card's settings, as in `gfx90a:sramecc+:xnack-`.
std::string_view chip_of(const hipDeviceProp_t& properties) {
  const std::string_view name = properties.gcnArchName;
  return name.substr(0, name.find(':'));
}

const Image* image_for(std::string_view chip) {
  const auto found = std::ranges::find(images(), chip, &Image::chip);
  return found != images().end() ? &*found : nullptr;
}

std::string compiled_chips() {
  std::string list;
  for (const Image& image : images()) list += text(list.empty() ? "" : ", ", image.chip);
  return list;
}

/// A place for each device's card, which is null until it is first used.
std::atomic<Card*>& place_of(Device device) {
  // If this throws, the next call tries again.
  static auto& places = *[&] {
    const int count = card_count();
    if (count == 0) fail(Error::Kind::runtime, "cannot use ", device, ": ", absence());
    return new std::vector<std::atomic<Card*>>(count);
  }();
  const auto last = static_cast<int>(places.size()) - 1;
  if (device.kind == Device::Kind::hip && device.index >= 0 && device.index <= last) {
    return places[device.index];
  }
  refuse("cannot use ", device, ": the last AMD GPU of this machine is ", Device::hip(last));
}

std::string describe_card(int index) {
  hipDeviceProp_t card{};
  const hipError_t status = hipGetDeviceProperties(&card, index);
  if (!succeeded(status)) return text("(", hipGetErrorString(status), ")");
  return text(card.name, ", ", chip_of(card), ", ", card.multiProcessorCount, " multiprocessors, ",
              card.totalGlobalMem >> 20, " MiB",
              image_for(chip_of(card)) != nullptr ? "" : "; this build has no kernels for it");
}

}  // namespace

Card::Card(Device device, const Image& image, const hipDeviceProp_t& properties)
    : device_(device),
      image_(image),
      gpu_(gpu_of(image.chip, properties.multiProcessorCount)),
      workspace_(device, properties.totalGlobalMem / idle_fraction) {}

hipFunction_t Card::function(const void* entry) {
  // An allocator that makes room may wait for another thread, so it does that outside the lock.
  return with_room(device_, [&] {
    const std::lock_guard lock(mutex_);
    if (const auto known = functions_.find(entry); known != functions_.end()) return known->second;
    const RelaxedCapture relaxed(platform());
    if (module_ == nullptr) {
      hipModule_t loaded = nullptr;
      check(hipModuleLoadData(&loaded, image_.code), "load the kernels for ", image_.chip);
      module_ = loaded;
    }
    hipFunction_t found = nullptr;
    const char* const name = kernel_name(entry);
    check(hipModuleGetFunction(&found, module_, name), "find the kernel ", name);
    return functions_[entry] = found;
  });
}

int card_count() {
  int count = 0;
  return succeeded(hipGetDeviceCount(&count)) ? count : 0;
}

void check_present(Device device) { place_of(device); }

Card& card_of(Device device) {
  std::atomic<Card*>& place = place_of(device);
  if (Card* const known = place) return *known;
  hipDeviceProp_t properties{};
  check(hipGetDeviceProperties(&properties, device.index), "query ", device);
  const std::string_view chip = chip_of(properties);
  const Image* const image = image_for(chip);
  if (image == nullptr) {
    fail(Error::Kind::runtime, "cannot use ", device, ": it is a ", chip,
         ", and this build has kernels for ", compiled_chips(), ": build it again with ", chip,
         " in MATLOOM_HIP_ARCHITECTURES");
  }
  auto made = std::make_unique<Card>(device, *image, properties);
  Card* first = nullptr;
  return place.compare_exchange_strong(first, made.get()) ? *made.release() : *first;
}

std::vector<int> chip_numbers() {
  std::vector<int> numbers;
  for (int index = 0; index < card_count(); ++index) {
    hipDeviceProp_t card{};
    if (!succeeded(hipGetDeviceProperties(&card, index))) continue;
    numbers.push_back(static_cast<int>(std::strtol(card.gcnArchName + 3, nullptr, 16)));
  }
  return numbers;
}

std::string describe_cards() {
  constexpr const char* label = "hip:      ";
  const int count = card_count();
  std::string lines = count == 0 ? text(label, "none (", absence(), ")\n") : "";
  for (int index = 0; index < count; ++index) {
    lines += text(label, Device::hip(index), " ", describe_card(index), "\n");
  }
  return text(lines, label, "compiled for ", compiled_chips(),
              "; run emulated as gfx90a, gfx942, gfx1100 and gfx1201, never on hardware\n");
}

}  // namespace matloom::gpu::hip
