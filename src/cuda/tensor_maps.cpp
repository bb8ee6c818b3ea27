// Has the driver encode the tensor maps that TMA works from.
#include <cudaTypedefs.h>

#include "core/fail.hpp"
#include "cuda/hopper/launch.hpp"
#include "cuda/runtime.hpp"

namespace matloom::cuda {
namespace {

/// Found through the runtime, because the library must load where there is no driver to link.
PFN_cuTensorMapEncodeTiled_v12000 find_encoder() {
  void* function = nullptr;
#if CUDART_VERSION >= 12050
  const cudaError_t status = cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function,
                                                              12000, cudaEnableDefault);
#else
  const cudaError_t status =
      cudaGetDriverEntryPoint("cuTensorMapEncodeTiled", &function, cudaEnableDefault);
#endif
  check(status, "find the driver's encoder of tensor maps");
  if (function == nullptr)
    fail(Error::Kind::runtime, "the NVIDIA driver cannot encode tensor maps");
  return reinterpret_cast<PFN_cuTensorMapEncodeTiled_v12000>(function);
}

/// `as_tf32` makes TMA round f32 on the way, which the tensor cores would only truncate.
CUtensorMap encode(const Mapping& x, const void* data, bool as_tf32) {
  static const auto encoder = find_encoder();
  const int bytes = x.element_bytes;
  CUtensorMapDataType type =
      as_tf32 ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32 : CU_TENSOR_MAP_DATA_TYPE_UINT32;
  if (bytes < 4) type = bytes == 1 ? CU_TENSOR_MAP_DATA_TYPE_UINT8 : CU_TENSOR_MAP_DATA_TYPE_UINT16;
  const auto wide = [](Index value) { return static_cast<cuuint64_t>(value); };
  const cuuint64_t extents[] = {wide(x.length), wide(x.rows), wide(x.planes)};
  const cuuint64_t strides[] = {wide(x.row_stride * bytes), wide(x.plane_stride * bytes)};
  const cuuint32_t box[] = {static_cast<cuuint32_t>(box_row_bytes / bytes),
                            static_cast<cuuint32_t>(x.box_rows), 1};
  const cuuint32_t steps[] = {1, 1, 1};
  auto* const lowest =
      static_cast<std::byte*>(const_cast<void*>(data)) - x.first_plane * x.plane_stride * bytes;
  CUtensorMap map;

  const auto attempt = [&] {
    return encoder(&map, type, 3, lowest, extents, strides, box, steps,
                   CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                   CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  };
  CUresult status = attempt();
  if (status == CUDA_ERROR_INVALID_CONTEXT) {
    enter_context();
    status = attempt();
  }
  if (status != CUDA_SUCCESS) {
    fail(Error::Kind::runtime, "CUDA could not encode a tensor map: driver error ",
         static_cast<int>(status));
  }
  return map;
}

}  // namespace

HopperLaunch map_operands(const HopperArguments& args, const Operands& operands) {
  const auto is = [](const Factor& x, double value) {
    return x.pointer == nullptr && x.real == value;
  };
  const bool as_tf32 = args.op == Wgmma::tf32;
  return {encode(args.a, operands.a, as_tf32), encode(args.b, operands.b, as_tf32),
          args.c.element_bytes != 0 ? encode(args.c, operands.c, false) : CUtensorMap{},
          args.stores_plainly && is(operands.alpha, 1) && is(operands.beta, 0), args};
}

}  // namespace matloom::cuda
