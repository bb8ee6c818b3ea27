// The hints of intrinsics.hpp, for a platform whose compiler is better left without them.
#pragma once

namespace matloom::gpu::MATLOOM_TARGET {

MATLOOM_INLINE int opaque(int offset) { return offset; }

template <class T>
MATLOOM_INLINE void keep(T*& /*pointer*/) {}

template <class T>
MATLOOM_INLINE const T* indexed(const T* base, int index, int bytes) {
  return reinterpret_cast<const T*>(reinterpret_cast<const char*>(base) + Index{index} * bytes);
}

}  // namespace matloom::gpu::MATLOOM_TARGET
