# Checks that FILE, the assembly of hip.cpp for CHIP, has exactly that chip's matrix instructions.
cmake_minimum_required(VERSION 3.25)

set(gfx90a mfma_f32_16x16x16f16 mfma_f32_16x16x16bf16_1k mfma_i32_16x16x16i8 mfma_f64_16x16x4f64
  mfma_f32_32x32x8f16 mfma_f32_32x32x8bf16_1k mfma_i32_32x32x8i8)
set(gfx942 mfma_f32_16x16x16_f16 mfma_f32_16x16x16_bf16 mfma_i32_16x16x32_i8 mfma_f64_16x16x4_f64
  mfma_f32_16x16x8_xf32 mfma_f32_32x32x8_f16 mfma_f32_32x32x8_bf16 mfma_i32_32x32x16_i8
  mfma_f32_32x32x4_xf32)
set(gfx1100 wmma_f32_16x16x16_f16 wmma_f32_16x16x16_bf16 wmma_i32_16x16x16_iu8)
set(gfx1201 ${gfx1100})

file(STRINGS ${FILE} found REGEX "^\tv_(mfma|wmma)_")
list(TRANSFORM found REPLACE "^\tv_([^ ]+) .*" "\\1")
list(REMOVE_DUPLICATES found)
list(SORT found)
list(SORT ${CHIP})
if(NOT found STREQUAL "${${CHIP}}")
  message(FATAL_ERROR "${CHIP} should have ${${CHIP}}, and has ${found}")
endif()
