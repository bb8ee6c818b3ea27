// What `PackedMatrix` and the Python binding share. Packing is done once, so it is done on the CPU
// for every device.
#pragma once

#include "core/backend.hpp"
#include "matloom/packed_matrix.hpp"

namespace matloom {

/// A matrix that is laid out for `view.device`, but is still in the host's memory.
struct Packed {
  Buffer memory;
  Operand view;
};

/// For the source's device, unless `device` names one for a source on the CPU.
Packed pack(const Operand& weights, const PackOptions& options, std::optional<Device> device = {});
Packed pack_quantized(const Operand& q, const Operand& scales, const OptionalArray& offsets,
                      const PackOptions& options);

/// `PackedMatrix::dequantize`.
void dequantize(const Backend& backend, const Operand& packed, const Output& to, void* stream);

}  // namespace matloom
