// A model of the matrix engine of gpu/device/engine.hpp. Each width deals the elements out to its
// lanes in another way, so a kernel that assumes one maker's layout fails at the other widths:
//   32 lanes    a lane has short runs in two rows, as on NVIDIA's tensor cores
//   8 and 16    a lane has one step of K in many rows of A, and whole columns of B and of the sums
#pragma once

#include "platforms/emulated/engine_model.hpp"

namespace matloom::gpu::MATLOOM_TARGET {

template <class T>
inline constexpr bool engine_has = has_engine;

template <class T, int WordDepth = 8>
struct Engine : EngineTypes<T, WordDepth> {
  using Types = EngineTypes<T, WordDepth>;
  using typename Types::Sum;
  using typename Types::Word;
  static constexpr unsigned lanes = subgroup_lanes;
  static constexpr int words = engine_side * WordDepth / lanes;
  static constexpr int sum_run = lanes == 32 ? 2 : 1;

  template <bool IsA>
  static Spot lane_spot(unsigned lane = lane_id()) {
    if (lanes == 32) return {lane / 4, lane % 4};
    return IsA ? Spot{lane / WordDepth, lane % WordDepth} : Spot{lane, 0};
  }

  template <bool IsA>
  static constexpr Spot word_spot(unsigned word) {
    if constexpr (lanes == 32) {
      return IsA ? Spot{word % 2 * 8, word / 2 * 4}
                 : Spot{word / (words / 2) * 8, word % (words / 2) * 4};
    }
    return IsA ? Spot{word * (lanes / WordDepth), 0}
               : Spot{word / WordDepth * lanes, word % WordDepth};
  }

  static SumCell lane_cell(unsigned lane = lane_id()) {
    if (lanes == 32) return {lane / 4, lane % 4 * 2};
    return {0, lane};
  }

  static constexpr SumCell cell(unsigned i) {
    if (lanes == 32) return {(i & 2) * 4, (i & 4) * 2 + (i & 1)};
    return {i % 16, i / 16 * lanes};
  }

  template <int Use = 0>
  static void multiply(Sum (&sums)[lane_sums], const Word (&a)[words], const Word (&b)[words]) {
    Share share{sums, a, b};
    with_all_lanes(share, [](auto of) { multiply_shares(of, Use); });
  }

 private:
  struct Share {
    Sum* sums;
    const Word* a;
    const Word* b;
  };
  using Lines = Sum[Types::depth][engine_side];

  /// Element `i` of a word.
  static Sum element(Word word, int i, bool is_signed) {
    if constexpr (sizeof(T) == 8) {
      return word;
    } else if constexpr (sizeof(T) == 4) {
      return std::bit_cast<float>(word & 0xffffe000U);
    } else if constexpr (sizeof(T) == 2) {
      return std::bit_cast<T>(static_cast<std::uint16_t>(word >> 16 * i));
    } else {
      const Sum byte = word >> 8 * i & 0xff;
      return is_signed ? (byte ^ 0x80) - 0x80 : byte;
    }
  }

  template <bool IsA>
  static void spread(const Word* fragment, unsigned lane, bool is_signed, Lines& lines) {
    const Spot own = lane_spot<IsA>(lane);
#pragma GCC unroll 16
    for (int word = 0; word < words; ++word) {
      const Spot spot = word_spot<IsA>(word);
#pragma GCC unroll 4
      for (int i = 0; i < Types::word_elements; ++i) {
        lines[(own.k + spot.k) * Types::word_elements + i][own.line + spot.line] =
            element(fragment[word], i, is_signed);
      }
    }
  }

  [[gnu::noinline]] static void multiply_shares(AllLanes<Share> of, int use) {
    Lines a;
    Lines b;
    Sum square[engine_side][engine_side];
    const auto for_each_sum = [&](auto visit) {
      for (int lane = 0; lane < subgroup_lanes; ++lane) {
        const SumCell own = lane_cell(lane);
        Sum* const sums = of(lane).sums;
#pragma GCC unroll 32
        for (int i = 0; i < lane_sums; ++i)
          visit(square[own.row + cell(i).row][own.col + cell(i).col], sums[i]);
      }
    };
    for (int lane = 0; lane < subgroup_lanes; ++lane) {
      spread<true>(of(lane).a, lane, (use & signed_a) != 0, a);
      spread<false>(of(lane).b, lane, (use & signed_b) != 0, b);
    }
    for_each_sum([](Sum& whole, Sum& own) { whole = own; });
    emulated::multiply_square<Sum>(square, a, b, Types::depth);
    if ((use & left_half) != 0) {
      for (auto& row : square) std::memset(row + engine_side / 2, emulated::poison, sizeof row / 2);
    }
    for_each_sum([](Sum& whole, Sum& own) { own = whole; });
  }
};

template <class Engine, class T, bool IsA>
using FragmentLoads = ElementLoads<Engine, T, IsA>;

}  // namespace matloom::gpu::MATLOOM_TARGET
