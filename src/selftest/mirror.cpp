#include "selftest/mirror.hpp"

namespace matloom::test {

std::byte* Mirror::copy_of(const void* host, std::size_t bytes) {
  auto* const first = static_cast<std::byte*>(const_cast<void*>(host));
  for (const auto& [start, copy] : copies_) {
    if (start <= first && first + bytes <= start + copy.bytes) {
      return copy.buffer.get() + (first - start);
    }
  }
  const std::size_t shift = reinterpret_cast<std::uintptr_t>(host) % plan_alignment;
  const gpu::DeviceScope scope(*platform_, device_);
  const gpu::Stream stream{*platform_, device_, nullptr};
  const Copied copy{stream.allocate(shift + bytes), shift + bytes};
  stream.transfer(copy.buffer.get(), first - shift, copy.bytes);
  copies_.emplace(first - shift, copy);
  return copy.buffer.get() + shift;
}

Operand Mirror::upload(const Array& array) {
  const std::span<std::byte> memory = array.memory;
  Operand operand = array;
  operand.data = copy_of(memory.data(), memory.size()) + (array.at(0) - memory.data());
  operand.device = device_;
  return operand;
}

Scalar Mirror::upload(const Scalar& scalar, DType type) {
  Number number = scalar.value();
  number.whole = static_cast<std::uint64_t>(scalar.integer().value_or(0));
  const Operand copy = upload(scalars_.emplace_back(Array(type, {}).with({number})));
  return visit_dtype(type, [&]<class T>(std::type_identity<T>) {
    return Scalar::on_device(static_cast<const T*>(copy.data));
  });
}

SparseOperand Mirror::upload(SparseOperand s) {
  if (s.device == device_) return s;
  const auto move = [&](const void*& array, Index count, DType type) {
    array = count != 0 ? copy_of(array, count * size_of(type)) : nullptr;
  };
  move(s.row_data, s.format == SparseOperand::Format::csr ? s.rows + 1 : s.entries, s.index_dtype);
  move(s.col_indices, s.entries, s.index_dtype);
  move(s.values, s.entries, s.dtype);
  s.device = device_;
  return s;
}

void Mirror::download() const {
  const gpu::DeviceScope scope(*platform_, device_);
  const gpu::Stream stream{*platform_, device_, nullptr};
  for (const auto& [host, copy] : copies_) stream.transfer(host, copy.buffer.get(), copy.bytes);
}

}  // namespace matloom::test
