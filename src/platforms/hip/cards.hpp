// The AMD GPUs of this machine. Nothing here runs until a caller asks for one.
#pragma once

#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "platforms/hip/images.hpp"
#include "platforms/hip/workspace.hpp"

namespace matloom::gpu::hip {

/// A device for whose chip this build has kernels. It is never destroyed.
class Card {
 public:
  Card(Device device, const Image& image, const hipDeviceProp_t& properties);

  [[nodiscard]] const Gpu& gpu() const { return gpu_; }
  [[nodiscard]] const Kernels& kernels() const { return image_.kernels(); }
  [[nodiscard]] Workspace& workspace() { return workspace_; }

  /// The kernel that `entry_of` gave. The first call loads the image. Needs a `DeviceScope`.
  [[nodiscard]] hipFunction_t function(const void* entry);

 private:
  Device device_;
  const Image& image_;
  Gpu gpu_;
  Workspace workspace_;

  std::mutex mutex_;  ///< for the rest
  hipModule_t module_ = nullptr;
  std::unordered_map<const void*, hipFunction_t> functions_;
};

/// 0 without a GPU or a driver.
int card_count();
/// Refuses a device that this machine does not have.
void check_present(Device device);
/// Also refuses one whose chip this build has no kernels for.
Card& card_of(Device device);

/// The digits of each chip's name, as in 0x90a or 0x1100.
std::vector<int> chip_numbers();
std::string describe_cards();

}  // namespace matloom::gpu::hip
