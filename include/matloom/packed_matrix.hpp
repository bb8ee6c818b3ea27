// Weights that are laid out once, and perhaps quantised, for many products.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "matloom/detail/export.hpp"
#include "matloom/options.hpp"
#include "matloom/view.hpp"

namespace matloom {

enum class Quantize : std::uint8_t { none, int8, int4 };

struct PackOptions {
  Quantize quantize = Quantize::none;
  /// How many neighbours in a column share a scale and an offset. A multiple of 32.
  std::int64_t group = 128;
  /// On a GPU the source is read in the order of this stream, and the call waits for that.
  void* stream = nullptr;
};

/// Owns a copy of a right-hand operand, K x N or G x K x N, on that operand's device. It never
/// changes, so copies share their memory and several threads may multiply it at a time. Like any
/// operand, it must last until its products have ended.
class MATLOOM_API PackedMatrix {
 public:
  /// Quantising refuses a weight that is not finite as a float.
  explicit PackedMatrix(const Operand& weights, const PackOptions& options = {});

  /// The weights `scales * q + offsets`. `q` holds integers that fit the bits of
  /// `options.quantize`, signed or not. The others have a row for each group, and `offsets` may be
  /// `{}`.
  static PackedMatrix from_quantized(const Operand& q, const Operand& scales,
                                     const OptionalArray& offsets, const PackOptions& options);

  /// Writes the weights, as a product reads them. `to` has their shape and `dtype()`, with any
  /// strides. On a GPU it is ordered on `stream`.
  void dequantize(const Output& to, void* stream = nullptr) const;

  [[nodiscard]] const Dims& shape() const { return view_.shape; }
  /// f32 if it is quantised.
  [[nodiscard]] DType dtype() const { return view_.dtype; }
  [[nodiscard]] Device device() const { return view_.device; }
  [[nodiscard]] std::size_t bytes() const;

  /// Borrows this matrix, as the B of a dense product.
  operator const Operand&() const { return view_; }

 private:
  PackedMatrix(std::shared_ptr<std::byte> memory, const Operand& view)
      : memory_(std::move(memory)), view_(view) {}

  std::shared_ptr<std::byte> memory_;
  Operand view_;
};

}  // namespace matloom
