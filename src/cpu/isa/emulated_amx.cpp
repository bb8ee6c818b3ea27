#include "cpu/isa/emulated_amx.hpp"

#include <cstdlib>

#include "cpu/isa/simd_generic.hpp"
#include "cpu/isa/tables.hpp"
#include "cpu/kernels/engine.hpp"

namespace matloom::cpu {
namespace {

struct Emulated {
  struct Simd : Generic<Simd> {};

  static inline thread_local bool configured = false;
  static inline thread_local std::byte registers[8][engine_side][engine_row_bytes];

  static void acquire() { configured = true; }
  static void release() { configured = false; }

  template <int T>
  static void zero() {
    if (!configured) std::abort();  // as the hardware would
    __builtin_memset(registers[T], 0, sizeof registers[T]);
  }
  template <int T>
  static void load(const std::byte* from, Index stride) {
    for (int i = 0; i < engine_side; ++i)
      __builtin_memcpy(registers[T][i], from + i * stride, engine_row_bytes);
  }
  template <int T>
  static void stream(const std::byte* from, Index stride) {
    load<T>(from, stride);
  }
  template <int T>
  static void store(std::byte* to, Index stride) {
    for (int i = 0; i < engine_side; ++i)
      __builtin_memcpy(to + i * stride, registers[T][i], engine_row_bytes);
  }

  /// Element `place` of a word.
  template <DType Type>
  static auto element(std::uint32_t word, int place) {
    if constexpr (Type == DType::bf16) return as<float>(word >> (16 * place) << 16);
    if constexpr (Type == DType::u8) return word >> (8 * place) & 0xffU;
    if constexpr (Type == DType::i8) return ((word >> (8 * place) & 0xffU) ^ 0x80U) - 0x80U;
  }

  template <DType A, DType B, int Sum, int Left, int Right>
  static void mad() {
    for (int i = 0; i < engine_side; ++i) {
      decltype(element<A>(0, 0)) sums[engine_side];
      __builtin_memcpy(sums, registers[Sum][i], sizeof sums);
      for (Index k = 0; k < engine_side; ++k) {
        for (int place = 0; place < (A == DType::bf16 ? 2 : 4); ++place) {
          const auto a = element<A>(cpu::load<std::uint32_t>(&registers[Left][i][4 * k]), place);
          for (Index j = 0; j < engine_side; ++j) {
            sums[j] += a * element<B>(cpu::load<std::uint32_t>(&registers[Right][k][4 * j]), place);
          }
        }
      }
      __builtin_memcpy(registers[Sum][i], sums, sizeof sums);
    }
  }
};

constexpr Isa isa =
    EngineFormats<Emulated>::isa("emulated_amx", &portable_kernels, nullptr, nullptr);

}  // namespace

const Isa& emulated_amx() { return isa; }

}  // namespace matloom::cpu
