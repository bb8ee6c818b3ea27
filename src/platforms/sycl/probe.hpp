// Multiplies one square on the matrix engine and checks it. SYCL does not promise where a lane's
// elements lie, nor that a driver compiles every format, so a device uses only those that pass.
#pragma once

#include <array>

#include "gpu/device/engine.hpp"
#include "gpu/stream.hpp"

namespace matloom::gpu::MATLOOM_TARGET {

template <class T>
struct Squares {
  alignas(chunk_bytes) T a[engine_side][Engine<T>::depth];
  alignas(chunk_bytes) T b[engine_side][Engine<T>::depth];
};

template <bool IsA, class T, int Depth>
MATLOOM_INLINE auto load_square(const T (&lines)[engine_side][Depth]) {
  using Loads = FragmentLoads<Engine<T>, T, IsA>;
  Pack<std::uint32_t, Engine<T>::words> words;
  const Spot lane = Loads::lane_spot(false);
  Loads::load(reinterpret_cast<typename Loads::Fragment&>(words), false, [&](int access) {
    return &lines[lane.line + Loads::spot(access).line][lane.k + Loads::spot(access).k];
  });
  return words;
}

template <class T>
MATLOOM_KERNEL(subgroup_lanes)
multiply_square(const Given<Squares<T>> args, const Operands operands,
                const Index /*first_block*/) {
  using Sum = typename Engine<T>::Sum;
  Sum sums[lane_sums] = {};
  Engine<T>::multiply(sums, load_square<true>(args.a).at, load_square<false>(args.b).at);
  const SumCell lane = Engine<T>::lane_cell();
  MATLOOM_UNROLL_ENGINE
  for (int i = 0; i < lane_sums; ++i) {
    const SumCell cell = Engine<T>::cell(i);
    static_cast<Sum*>(operands.c)[(lane.row + cell.row) * engine_side + lane.col + cell.col] =
        sums[i];
  }
}

template <class T>
bool multiplies_right(const Stream& stream) {
  if constexpr (engine_has<T>) {
    using Sum = typename Engine<T>::Sum;
    Squares<T> squares;
    std::array<Sum, std::size_t{engine_side} * engine_side> expected{};
    unsigned state = 1;
    for (auto* lines : {squares.a, squares.b}) {
      for (int i = 0; i < engine_side * Engine<T>::depth; ++i) {
        state = state * 75 % 65537;
        lines[i % engine_side][i / engine_side] = static_cast<T>(static_cast<float>(state % 127));
      }
    }
    for (std::size_t i = 0; i < expected.size(); ++i) {
      for (int k = 0; k < Engine<T>::depth; ++k) {
        expected[i] += static_cast<Sum>(squares.a[i / engine_side][k]) *
                       static_cast<Sum>(squares.b[i % engine_side][k]);
      }
    }
    const Buffer sums = stream.allocate(sizeof expected);
    stream.platform.launch({entry_of<multiply_square<T>>(), 1, subgroup_lanes}, &squares,
                           {.c = sums.get()}, stream, false);
    return stream.download<decltype(expected)>(sums.get()) == expected;
  }
  return false;
}

/// `format` is the mma route's, with f32 for tf32.
inline bool engine_works(DType format, const Stream& stream) {
  switch (format) {
    case DType::f16: return multiplies_right<f16>(stream);
    case DType::bf16: return multiplies_right<bf16>(stream);
    case DType::f32: return multiplies_right<float>(stream);
    default: return multiplies_right<std::uint8_t>(stream);
  }
}

}  // namespace matloom::gpu::MATLOOM_TARGET
