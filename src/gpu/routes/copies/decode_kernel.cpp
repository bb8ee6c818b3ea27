// Writes out an operand that is packed, scaled or fp8, an element a thread.
#include "gpu/device/common.hpp"
#include "gpu/device/convert.hpp"
#include "gpu/device/entries.hpp"

namespace matloom::gpu::MATLOOM_TARGET {
namespace {

constexpr int decode_threads = 256;

MATLOOM_INLINE float float_at(DType type, const void* array, Index at) {
  return static_cast<float>(decode(type, fetch(type, array, at)).real);
}

MATLOOM_INLINE float weight_at(const PackedLayout& layout, const char* matrix, Index i, Index j) {
  const Index cols = layout.width;
  const Encoding& encoding = layout.encoding;
  const Index panels = layout.is_compact ? 0 : j / PackedLayout::panel_cols;
  const char* const panel = matrix + panels * layout.panel_bytes;
  const Index within = j - panels * cols;
  const Index bit = i * encoding.bits;
  const std::uint32_t word =
      reinterpret_cast<const std::uint32_t*>(panel)[bit / 32 * cols + within];
  const std::uint32_t at_top = word >> bit % 32 << (32 - encoding.bits);
  if (encoding.group == 0) return detail::bit_cast<float>(at_top);
  const char* const factors = panel + i / encoding.group * layout.group_bytes;
  const int q = static_cast<int>(at_top >> (32 - encoding.bits)) - encoding.zero;
  return std::fma(
      static_cast<float>(q), float_at(encoding.scales, factors + layout.scales_at, within),
      encoding.has_offsets ? float_at(encoding.scales, factors + layout.offsets_at, within) : 0.0F);
}

MATLOOM_INLINE Number element_at(const DecodeArguments& args, const void* source, Index item,
                                 Index i, Index j) {
  if (args.packed.encoding.bits != 0) {
    return {0, weight_at(args.packed, static_cast<const char*>(source) + item, i, j), 0};
  }
  const Index at = item + i * args.source.row + j * args.source.col;
  if (args.from == DType::f8e4m3)
    return {0, static_cast<float>(static_cast<const f8e4m3*>(source)[at]), 0};
  if (args.from == DType::f8e5m2)
    return {0, static_cast<float>(static_cast<const f8e5m2*>(source)[at]), 0};
  return decode(args.from, fetch(args.from, source, at));
}

MATLOOM_KERNEL(decode_threads)
decode_elements(const Given<DecodeArguments> args, const Operands operands,
                const Index first_block) {
  Index number = (first_block + block_id()) * decode_threads + thread_id();
  // Neighbouring threads write neighbouring elements.
  const bool along_k = args.result.row == 1;
  const Index inner = take_digit(number, along_k ? args.k : args.n);
  const Index outer = take_digit(number, along_k ? args.n : args.k);
  const Index i = along_k ? inner : outer, j = along_k ? outer : inner;
  wait_for_earlier_kernel();
  if (number >= args.items) return;
  const WalkOffset item = locate(args.batch, 0, number);
  Number x = element_at(args, operands.a, item.a, i, j);
  if (args.cast != args.from) x = decode(args.cast, encode(args.cast, x));
  if (const DecodeArguments::Factors& scales = args.scales; scales.given) {
    Number scale{0, has_f64 ? from_f64(scales.number) : scales.single_number, 0};
    if (operands.b != nullptr) {
      const Index at = item.b + (i >> scales.row_shift) * scales.strides.row +
                       (j >> scales.col_shift) * scales.strides.col;
      scale = decode(scales.type, fetch(scales.type, operands.b, at));
    }
    x = {0, x.real * scale.real, x.imag * scale.real};
  }
  const Bits bits = encode(args.to, x);
  const Index at = item.c + i * args.result.row + j * args.result.col;
  const auto put = [&](auto value) { static_cast<decltype(value)*>(operands.c)[at] = value; };
  switch (args.to) {
    case DType::f16:
    case DType::bf16: return put(static_cast<std::uint16_t>(bits.low));
    case DType::f32: return put(static_cast<std::uint32_t>(bits.low));
    case DType::c128: return put(bits);
    default: return put(bits.low);
  }
}

}  // namespace

Kernel kernel_for(const DecodeArguments& args) {
  return {entry_of<decode_elements>(), ceil_div(args.items * args.k * args.n, decode_threads),
          decode_threads};
}

}  // namespace matloom::gpu::MATLOOM_TARGET
