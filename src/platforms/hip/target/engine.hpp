// The matrix engine of gpu/device/engine.hpp on AMD's MFMA and WMMA. One product is one
// instruction, or two in a row along K. The emulated platform also runs this file, over models of
// the instructions; each target/language.hpp names the chip's `family`.
#pragma once

#include "matloom/tile/amd_instructions.hpp"

namespace matloom::gpu::MATLOOM_TARGET {

/// To the engine a float is tf32.
template <class T>
using Multiplied = std::conditional_t<std::is_same_v<T, float>, tf32, T>;

template <class T>
inline constexpr bool engine_has = detail::amd::multiplies<Multiplied<T>>(family);

template <class T, int WordDepth = 8>
struct Engine : EngineTypes<T, WordDepth> {
  using Types = EngineTypes<T, WordDepth>;
  using Instruction = detail::amd::Instruction<family, Multiplied<T>>;
  static constexpr int instructions = Types::depth / Instruction::depth;
  static constexpr int words = instructions * Instruction::words;
  static constexpr int sum_run = 1;

  template <bool IsA>
  static MATLOOM_INLINE Spot lane_spot() {
    const auto lane = static_cast<int>(lane_id());
    return spot_of(Instruction::line(lane), Instruction::step(lane, 0));
  }
  template <bool IsA>
  static MATLOOM_INLINE constexpr Spot word_spot(int word) {
    const int element = word % Instruction::words * Types::word_elements;
    return spot_of(0,
                   word / Instruction::words * Instruction::depth + Instruction::step(0, element));
  }

  static MATLOOM_INLINE SumCell lane_cell() { return cell_of(static_cast<int>(lane_id()), 0); }
  static MATLOOM_INLINE constexpr SumCell cell(int i) { return cell_of(0, i); }

  template <int Use = 0>
  static MATLOOM_INLINE void multiply(typename Types::Sum (&sums)[lane_sums],
                                      const typename Types::Word (&a)[words],
                                      const typename Types::Word (&b)[words]) {
    static_assert(Instruction::lanes == subgroup_lanes);
    if constexpr (family == detail::amd::Family::cdna2 && std::is_same_v<T, f16>) {
      multiply_widened(sums, a, b);
    } else {
#pragma unroll
      for (int first = 0; first < words; first += Instruction::words) {
        Instruction::template multiply<(Use & signed_a) != 0, (Use & signed_b) != 0>(
            sums, a + first, b + first);
      }
    }
  }

 private:
  /// gfx90a's instruction for f16 takes all values below 2^-14 as zero. That for f32 has the same
  /// sums, and takes one of a lane's elements at a time.
  static MATLOOM_INLINE void multiply_widened(float* sums, const std::uint32_t* a,
                                              const std::uint32_t* b) {
#pragma unroll
    for (int i = 0; i < 2 * words; ++i) {
      const auto element = [&](const std::uint32_t* pairs) {
        const auto bits = static_cast<std::uint16_t>(pairs[i / 2] >> i % 2 * 16);
        return detail::bit_cast<std::uint32_t>(widen(detail::bit_cast<f16>(bits)));
      };
      const std::uint32_t x = element(a), y = element(b);
      detail::amd::Instruction<family, std::conditional_t<sizeof(T) == 2, float, T>>::multiply(
          sums, &x, &y);
    }
  }

  static MATLOOM_INLINE constexpr Spot spot_of(unsigned line, unsigned step) {
    return {line, step / Types::word_elements};
  }
  static MATLOOM_INLINE constexpr SumCell cell_of(int lane, int i) {
    return {static_cast<unsigned>(Instruction::row(lane, i)),
            static_cast<unsigned>(Instruction::line(lane))};
  }
};

/// Where memory runs along K, a lane's neighbouring words of halves or bytes come in one access.
template <class Engine, class T, bool IsA>
struct RunLoads : ElementLoads<Engine, T, IsA> {
  using Elements = ElementLoads<Engine, T, IsA>;

  template <class Address>
  static MATLOOM_INLINE void load(typename Elements::Fragment& fragment, bool across,
                                  Address address, bool /*both_halves*/ = true) {
    if (across) return Elements::load(fragment, across, address);
    constexpr auto is_in_run = [](int word) {
      return word < Engine::words && Engine::template word_spot<IsA>(word).k == word;
    };
    constexpr int run = is_in_run(3) ? 4 : is_in_run(1) ? 2 : 1;
#pragma unroll
    for (int word = 0; word < Engine::words; word += run) {
      const char* const first = address(word * Engine::word_elements);
      unpack(*reinterpret_cast<const Pack<std::uint32_t, run>*>(first), fragment + word);
    }
  }
};

template <class Engine, class T, bool IsA>
using FragmentLoads =
    std::conditional_t<sizeof(T) < 4, RunLoads<Engine, T, IsA>, ElementLoads<Engine, T, IsA>>;

}  // namespace matloom::gpu::MATLOOM_TARGET
