#include "platforms/emulated/amd_model.hpp"

#include <bit>
#include <cmath>
#include <cstring>

#include "matloom/half.hpp"
#include "platforms/emulated/block.hpp"
#include "platforms/emulated/engine_model.hpp"

namespace matloom::gpu::emulated {
namespace {

/// A lane, and a byte of an operand's consecutive registers in it.
struct Place {
  int lane;
  int byte;
};

constexpr Place place(int lane, int word, int byte = 0) { return {lane, 4 * word + byte}; }

// Each layout gives the place of A[i][k], which is also that of B[k][i], and of the sum [i][j].

struct Mfma {
  static constexpr int lanes = 64;
  static Place sum(int i, int j) { return place(16 * (i / 4) + j, i % 4); }
};
struct MfmaHalves : Mfma {
  static Place input(int i, int k) { return place(16 * (k / 4) + i, k / 2 % 2, 2 * (k % 2)); }
};
struct MfmaXf32 : Mfma {
  static Place input(int i, int k) { return place(16 * (k / 2) + i, k % 2); }
};
struct MfmaFloats : Mfma {
  static Place input(int i, int k) { return place(16 * k + i, 0); }
};
struct MfmaBytes16 : Mfma {
  static Place input(int i, int k) { return place(16 * (k / 4) + i, 0, k % 4); }
};
struct MfmaBytes32 : Mfma {
  static Place input(int i, int k) { return place(16 * (k / 8) + i, k / 4 % 2, k % 4); }
};
struct MfmaDoubles : Mfma {
  static Place input(int i, int k) { return place(16 * k + i, 0); }
  static Place sum(int i, int j) { return place(16 * (i % 4) + j, 2 * (i / 4)); }
};

struct Wide {
  static constexpr int lanes = 64;
  static Place sum(int i, int j) { return place(32 * (i / 4) % 64 + j, 4 * (i / 8) + i % 4); }
};
struct WideHalves : Wide {
  static Place input(int i, int k) { return place(32 * (k / 4) + i, k / 2 % 2, 2 * (k % 2)); }
};
struct WideXf32 : Wide {
  static Place input(int i, int k) { return place(32 * (k / 2) + i, k % 2); }
};
struct WideBytes8 : Wide {
  static Place input(int i, int k) { return place(32 * (k / 4) + i, 0, k % 4); }
};
struct WideBytes16 : Wide {
  static Place input(int i, int k) { return place(32 * (k / 8) + i, k / 4 % 2, k % 4); }
};

struct Gfx11 {
  static constexpr int lanes = 32;
  /// Each input must also be in the lane this much higher.
  static constexpr int twin = 16;
  static Place sum(int i, int j) { return place(16 * i % 32 + j, i / 2); }
};
struct Gfx11Halves : Gfx11 {
  static Place input(int i, int k) { return place(i, k / 2, 2 * (k % 2)); }
};
struct Gfx11Bytes : Gfx11 {
  static Place input(int i, int k) { return place(i, k / 4, k % 4); }
};

struct Gfx12 {
  static constexpr int lanes = 32;
  static Place sum(int i, int j) { return place(16 * (i / 8) + j, i % 8); }
};
struct Gfx12Halves : Gfx12 {
  static Place input(int i, int k) {
    return place(16 * (k / 4 % 2) + i, 2 * (k / 8) + k / 2 % 2, 2 * (k % 2));
  }
};
struct Gfx12Bytes : Gfx12 {
  static Place input(int i, int k) { return place(16 * (k / 8) + i, k / 4 % 2, k % 4); }
};

float flushed(float x, float least_normal = 0x1p-126F) {
  return std::abs(x) < least_normal ? std::copysign(0.0F, x) : x;
}

/// The value of the input of type `In` at `bytes`. A word is xf32, which has 10 bits of fraction.
template <class In>
auto value_of(const char* bytes, bool is_signed, bool flushes) {
  In x;
  std::memcpy(&x, bytes, sizeof x);
  if constexpr (sizeof x == 1) {
    return is_signed ? (x ^ 0x80U) - 0x80U : x;
  } else if constexpr (sizeof x == 2) {
    return flushes ? flushed(x, std::is_same_v<In, f16> ? 0x1p-14F : 0x1p-126F) : float{x};
  } else if constexpr (std::is_same_v<In, std::uint32_t>) {
    return std::bit_cast<float>(x & 0xffffe000U);
  } else {
    return x;
  }
}

/// Computes the 16 × 16 sums from row `top` and column `left` on.
template <class Layout, class In, int Depth>
void run(void* const* shares, int top = 0, int left = 0) {
  using Sum = decltype(value_of<In>(nullptr, false, false));
  if (running.block.lanes != Layout::lanes) fault("a matrix instruction is for another width");
  const auto of = [&](int lane) { return static_cast<const AmdOperands*>(shares[lane]); };
  const AmdOperands& first = *of(0);
  const auto input = [&](const void* AmdOperands::*operand, Place at, bool is_signed) {
    const auto in = [&](int lane) {
      return static_cast<const char*>(of(lane)->*operand) + at.byte;
    };
    if constexpr (requires { Layout::twin; }) {
      if (std::memcmp(in(at.lane), in(at.lane + Layout::twin), sizeof(In)) != 0) {
        fault("the halves of a sub-group give WMMA different inputs");
      }
    }
    return value_of<In>(in(at.lane), is_signed, first.flushes);
  };
  const auto sum = [&](int cell) -> Sum& {
    const Place at = Layout::sum(top + cell / engine_side, left + cell % engine_side);
    return static_cast<Sum*>(of(at.lane)->sums)[at.byte / sizeof(Sum)];
  };
  Sum a[Depth][engine_side];
  Sum b[Depth][engine_side];
  Sum square[engine_side][engine_side];
  for (int k = 0; k < Depth; ++k) {
    for (int i = 0; i < engine_side; ++i) {
      a[k][i] = input(&AmdOperands::a, Layout::input(top + i, k), first.signed_a);
      b[k][i] = input(&AmdOperands::b, Layout::input(left + i, k), first.signed_b);
    }
  }
  constexpr int cells = engine_side * engine_side;
  for (int i = 0; i < cells; ++i) square[i / engine_side][i % engine_side] = sum(i);
  multiply_square<Sum>(square, a, b, Depth);
  for (int i = 0; i < cells; ++i) {
    Sum result = square[i / engine_side][i % engine_side];
    if constexpr (sizeof(In) == 2) result = first.flushes ? flushed(result) : result;
    sum(i) = result;
  }
}

template <class Layout, class In, int Depth>
void run_wide(void* const* shares) {
  for (const int top : {0, engine_side}) {
    for (const int left : {0, engine_side}) run<Layout, In, Depth>(shares, top, left);
  }
}

}  // namespace

void execute(AmdInstruction instruction, AmdOperands operands) {
  void* const* const all = meet_lanes(&operands);
  if (all == nullptr) return;
  switch (instruction) {
    using enum AmdInstruction;
    case mfma_f16: return run<MfmaHalves, f16, 16>(all);
    case mfma_bf16: return run<MfmaHalves, bf16, 16>(all);
    case mfma_xf32: return run<MfmaXf32, std::uint32_t, 8>(all);
    case mfma_f32: return run<MfmaFloats, float, 4>(all);
    case mfma_f64: return run<MfmaDoubles, double, 4>(all);
    case mfma_i8_16: return run<MfmaBytes16, std::uint8_t, 16>(all);
    case mfma_i8_32: return run<MfmaBytes32, std::uint8_t, 32>(all);
    case wide_f16: return run_wide<WideHalves, f16, 8>(all);
    case wide_bf16: return run_wide<WideHalves, bf16, 8>(all);
    case wide_xf32: return run_wide<WideXf32, std::uint32_t, 4>(all);
    case wide_i8_8: return run_wide<WideBytes8, std::uint8_t, 8>(all);
    case wide_i8_16: return run_wide<WideBytes16, std::uint8_t, 16>(all);
    case gfx11_f16: return run<Gfx11Halves, f16, 16>(all);
    case gfx11_bf16: return run<Gfx11Halves, bf16, 16>(all);
    case gfx11_iu8: return run<Gfx11Bytes, std::uint8_t, 16>(all);
    case gfx12_f16: return run<Gfx12Halves, f16, 16>(all);
    case gfx12_bf16: return run<Gfx12Halves, bf16, 16>(all);
    case gfx12_iu8: return run<Gfx12Bytes, std::uint8_t, 16>(all);
  }
}

}  // namespace matloom::gpu::emulated
