#include "runtime/packed.hpp"

#include <algorithm>
#include <cstring>

#include "core/checks.hpp"
#include "core/fail.hpp"
#include "cpu/backend.hpp"
#include "cpu/packed.hpp"
#include "cpu/scratch.hpp"
#include "gpu/stream.hpp"
#include "runtime/devices.hpp"

namespace matloom {
namespace {

Copy copy_between(const Operand& from, const Operand& to) {
  Copy copy{static_cast<const std::byte*>(from.data),
            static_cast<std::byte*>(const_cast<void*>(to.data)),
            from.dtype,
            {}};
  for (int axis = 0; axis < from.shape.size(); ++axis) {
    copy.axes.push_back({from.shape[axis], from.strides[axis], to.strides[axis]});
  }
  return copy;
}

/// An array where the CPU can read it.
struct OnHost {
  OnHost(const char* name, const Operand& x, void* stream) : view(x) {
    check_operand(name, x, Forms::fp8);
    if (x.shape.size() != 2 && x.shape.size() != 3) {
      refuse(name, " must have the shape (K, N) or (G, K, N), not ", x.shape);
    }
    view.device = Device::cpu();
    if (x.device == Device::cpu() || is_empty(x.shape)) return;
    view.strides = detail::row_major_strides(x.shape);
    const Index bytes = x.shape[0] * view.strides[0] * size_of(x.dtype);
    const Backend& backend = backend_for(x.device);
    const Buffer gathered = backend.allocate(bytes, x.device, stream);
    view.data = gathered.get();
    backend.copy(copy_between(x, view), x.device, stream);
    memory = cpu::allocate_array(bytes, 1);
    transfer(memory.get(), gathered.get(), bytes, x.device, stream);
    view.data = memory.get();
  }

  Operand view;
  cpu::Memory memory;
};

Packed make_room(DType type, const Dims& shape, const Encoding& encoding, Device device) {
  Packed packed{{}, packed_view(type, shape, encoding, device)};
  const Index bytes = packed_bytes(packed.view);
  packed.memory = cpu::allocate_exactly(bytes);
  // No panel owns the bytes that follow a compact matrix.
  const Index last = std::min(bytes, PackedLayout::row_bytes);
  std::memset(packed.memory.get() + bytes - last, 0, last);
  packed.view.data = packed.memory.get();
  return packed;
}

Encoding quantized_encoding(const PackOptions& options) {
  if (options.quantize != Quantize::int8 && options.quantize != Quantize::int4) {
    refuse("quantize must be int8 or int4");
  }
  if (options.group <= 0 || options.group % 32 != 0 || options.group > Index{1} << 56) {
    refuse("group must be a positive multiple of 32, not ", options.group);
  }
  return {.group = options.group,
          .bits = static_cast<std::uint8_t>(options.quantize == Quantize::int8 ? 8 : 4)};
}

void check_floating(const char* name, DType type) {
  if (kind_of(type) != Kind::real) {
    fail(Error::Kind::type, name, " must be real floating-point numbers, not ", type);
  }
}

void note_range(Operand& packed) {
  Encoding& encoding = packed.encoding;
  if (encoding.group == 0) return;
  const double reach = std::ldexp(double{cpu::largest_factor(packed)}, encoding.bits);
  encoding.fits_f16 = reach <= 65504;
  encoding.fits_bf16 = reach <= 0x1p127;
}

Buffer move_to_device(Packed& packed, void* handle) {
  const Device device = packed.view.device;
  const Index bytes = packed_bytes(packed.view);
  if (device == Device::cpu() || bytes == 0) return packed.memory;
  const gpu::Stream stream{platform_of(device), device, handle};
  const gpu::DeviceScope scope(stream.platform, device);
  const Buffer memory = stream.platform.allocate_lasting(bytes, stream);
  stream.transfer(memory.get(), packed.memory.get(), bytes);
  packed.view.data = memory.get();
  return memory;
}

}  // namespace

Packed pack(const Operand& weights, const PackOptions& options, std::optional<Device> device) {
  const Device target = device.value_or(weights.device);
  const DType type = weights.dtype;
  Encoding encoding;
  if (options.quantize != Quantize::none) {
    encoding = quantized_encoding(options);
    encoding.has_offsets = true;
    if (is_half(type)) encoding.scales = type;
  } else if (target == Device::cpu() && (type == DType::f32 || type == DType::bf16)) {
    encoding.bits = static_cast<std::uint8_t>(8 * size_of(type));
  }
  const OnHost source("the weights", weights, options.stream);
  if (encoding.group != 0) check_floating("weights to quantise", type);
  Packed packed =
      make_room(encoding.group != 0 ? DType::f32 : type, weights.shape, encoding, target);
  if (is_empty(weights.shape)) return packed;
  if (encoding.bits != 0) {
    cpu::pack_weights(source.view, packed.view);
    note_range(packed.view);
  } else {
    std::memset(packed.memory.get(), 0, packed_bytes(packed.view));
    cpu::backend().copy(copy_between(source.view, packed.view), Device::cpu(), nullptr);
  }
  return packed;
}

Packed pack_quantized(const Operand& q, const Operand& scales, const OptionalArray& offsets,
                      const PackOptions& options) {
  Encoding encoding = quantized_encoding(options);
  const OnHost integers("q", q, options.stream);
  if (kind_of(q.dtype) != Kind::integer) {
    fail(Error::Kind::type, "q must hold integers, not ", q.dtype);
  }
  Dims shape = q.shape;
  shape[shape.size() - 2] = ceil_div(shape[shape.size() - 2], options.group);
  const auto read = [&](const char* name, const Operand& x) {
    if (x.shape != shape) {
      refuse(name, " have the shape ", x.shape, ", but a q of ", q.shape, " in groups of ",
             options.group, " needs ", shape);
    }
    if (x.device != q.device) refuse(name, " are on ", x.device, " but q is on ", q.device);
    check_operand(name, x);
    check_floating(name, x.dtype);
    return OnHost(name, x, options.stream);
  };
  const OnHost factors = read("the scales", scales);
  std::optional<OnHost> terms;
  if (offsets) terms.emplace(read("the offsets", *offsets));
  encoding.has_offsets = terms.has_value();
  const bool halves = size_of(scales.dtype) == 2 && (!offsets || offsets->dtype == scales.dtype);
  encoding.scales = halves ? scales.dtype : DType::f32;
  encoding.zero = cpu::zero_point_for(integers.view, encoding.bits);
  Packed packed = make_room(DType::f32, q.shape, encoding, q.device);
  if (is_empty(q.shape)) return packed;
  cpu::pack_integers(integers.view, factors.view, terms ? &terms->view : nullptr, packed.view);
  note_range(packed.view);
  return packed;
}

void dequantize(const Backend& backend, const Operand& packed, const Output& to, void* stream) {
  check_operand("the result", to, Forms::fp8);
  if (to.shape != packed.shape || to.dtype != packed.dtype || to.device != packed.device) {
    refuse("the weights are ", packed.dtype, " ", packed.shape, " on ", packed.device,
           ", but the result is ", to.dtype, " ", to.shape, " on ", to.device);
  }
  check_writable(to);
  if (is_empty(to.shape)) return;
  if (packed.encoding.bits == 0) return backend.copy(copy_between(packed, to), to.device, stream);
  Problem p;
  p.packed = layout_of(packed);
  p.m = p.k = p.packed->k;
  p.n = p.packed->n;
  p.b = matrix_of(packed, 0, 0);
  p.c = matrix_of(to, to.strides[to.shape.size() - 2], to.strides.back());
  if (to.shape.size() == 3) {
    p.batch.push_back(
        {to.shape[0], 0, p.packed->matrix_bytes / size_of(p.b.type), to.strides[0], 0, 0, 0});
  }
  p.device = to.device;
  p.stream = stream;
  backend.decode(p);
}

PackedMatrix::PackedMatrix(const Operand& weights, const PackOptions& options) : view_(weights) {
  if (weights.conjugate && is_complex(weights.dtype))
    refuse("the weights cannot be a conjugated view");
  Packed packed = pack(weights, options);
  memory_ = move_to_device(packed, options.stream);
  view_ = packed.view;
}

PackedMatrix PackedMatrix::from_quantized(const Operand& q, const Operand& scales,
                                          const OptionalArray& offsets,
                                          const PackOptions& options) {
  Packed packed = pack_quantized(q, scales, offsets, options);
  Buffer memory = move_to_device(packed, options.stream);
  return {std::move(memory), packed.view};
}

void PackedMatrix::dequantize(const Output& to, void* stream) const {
  matloom::dequantize(backend_for(device()), view_, to, stream);
}

std::size_t PackedMatrix::bytes() const { return packed_bytes(view_); }

}  // namespace matloom
