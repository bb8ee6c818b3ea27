#include "gpu/device/entries.hpp"

namespace matloom::gpu::MATLOOM_TARGET {

const Kernels& kernels() {
  static constexpr Kernels table{
      [](KernelArguments arguments) {
        return std::visit([](const auto* args) { return kernel_for(*args); }, arguments);
      },
      survey_indices,
      sort_by_row,
      sort_bytes,
      make_layout,
      count_entries,
      multiply_pair,
      multiply_sampled};
  return table;
}

}  // namespace matloom::gpu::MATLOOM_TARGET
