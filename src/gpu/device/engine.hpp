// The matrix engine, on which a sub-group multiplies 16 lines of A by 16 lines of B. Each maker
// deals the elements out to the lanes in its own way, so kernels ask where a lane's elements are.
//
// A platform's target/engine.hpp defines `Engine<T, WordDepth>`, which derives from `EngineTypes`:
//   words                the registers in a lane's `Fragment` of A or B
//   sum_run              how many consecutive sums of a lane are neighbours in a row: 1 or 2
//   lane_spot<IsA>()     a lane's word `w` is at `lane_spot() + word_spot(w)`, with K counted in
//   word_spot<IsA>(w)    words. The two have no bit in common, so they may be combined by XOR too
//   lane_cell(), cell(i) likewise, where its sum `i` is
//   multiply<Use>(sums, a, b)   adds the product to the sums. Every lane of the sub-group calls it
//   store_halves<Turned>(own, stride, halves, lines)   optional: a fast way to C for f16 and bf16
// It also names `FragmentLoads<Engine, T, IsA>`, its fastest way from shared memory to a fragment.
// That has the members of `ElementLoads`, and may need the rows there to be aligned chunks.
// `engine_has<T>` says whether the chip multiplies `T`. If not, `Engine<T>` needs only its types.
//
// Without `has_fixed_fragments` a word need not hold neighbours along K. `lane_spot` and
// `word_spot` are then missing, `cell` need not be a constant, and only `FragmentLoads` can fill a
// fragment.
#pragma once

#include "gpu/device/intrinsics.hpp"
#include "gpu/gpu.hpp"

/// Unrolls a loop over fragments, which keeps them in registers, unless the target says otherwise.
#ifndef MATLOOM_UNROLL_ENGINE
#define MATLOOM_UNROLL_ENGINE _Pragma("unroll")
#endif

namespace matloom::gpu::MATLOOM_TARGET {

/// A place in a fragment: a row of A or a column of B, and a step of K.
struct Spot {
  unsigned line;
  unsigned k;
};

/// A place among the sums.
struct SumCell {
  unsigned row;
  unsigned col;
};

/// The sums that each lane has of the engine's square.
inline constexpr int lane_sums = engine_side * engine_side / subgroup_lanes;

/// `T` is f16, bf16, `std::uint8_t` for bytes of either sign, float for tf32, or double. One
/// product is `WordDepth` words of K deep: 8, or for double also 4.
template <class T, int WordDepth>
struct EngineTypes {
  using Input = T;
  using Word = std::conditional_t<sizeof(T) == 8, double, std::uint32_t>;
  using Sum = std::conditional_t<sizeof(T) == 8, double,
                                 std::conditional_t<sizeof(T) == 1, std::uint32_t, float>>;
  static constexpr int word_elements = sizeof(T) < 4 ? 4 / sizeof(T) : 1;
  static constexpr int depth = WordDepth * word_elements;
};

/// The flags that `multiply` takes as `Use`. Bytes are unsigned by default, and their sums wrap.
enum EngineUse : std::uint8_t {
  signed_a = 1,
  signed_b = 2,
  left_half = 4,  ///< only the first 8 columns matter
};

/// Loads a fragment an element at a time, from any layout. `T` is the type in memory. If that has 4
/// bytes or more, the fragment holds it as it is, for the caller to convert.
template <class Engine, class T, bool IsA>
struct ElementLoads {
  using Held = std::conditional_t<sizeof(T) < 4, std::uint32_t, T>;
  using Fragment = Held[Engine::words];

  /// The addresses that each lane names.
  static constexpr int accesses = Engine::words * Engine::word_elements;
  /// Where neighbours in memory are neighbouring lines, an access reads so many of them.
  static constexpr int lines_across = 1;

  /// An access is at `lane_spot + spot(access)`, with K counted in elements. `across` says that
  /// neighbours in memory are neighbouring lines.
  static MATLOOM_INLINE Spot lane_spot(bool /*across*/) {
    const Spot lane = Engine::template lane_spot<IsA>();
    return {lane.line, lane.k * per_word};
  }
  static MATLOOM_INLINE constexpr Spot spot(int access) {
    const Spot word = Engine::template word_spot<IsA>(access / per_word);
    return {word.line, word.k * per_word + access % per_word};
  }

  /// `address(access)` points into shared memory. Without `both_halves`, only the first 8 lines
  /// matter.
  template <class Address>
  static MATLOOM_INLINE void load(Fragment& fragment, bool /*across*/, Address address,
                                  bool both_halves = true) {
    const auto read = [&](int access) {
      using Stored = std::conditional_t<sizeof(T) == 2, std::uint16_t, T>;
      if constexpr (sizeof(T) == chunk_bytes) {  // or the compiler loads its parts one by one
        return detail::bit_cast<T>(*reinterpret_cast<const Chunk*>(address(access)));
      } else {
        return reinterpret_cast<const Pack<Stored, 1>*>(address(access))->at[0];
      }
    };
#pragma unroll
    for (int word = 0; word < Engine::words; ++word) {
      const int first = word * per_word;
      if (!both_halves && spot(first).line >= engine_side / 2) continue;
      if constexpr (per_word == 1) {
        fragment[word] = read(first);
      } else if constexpr (per_word == 2) {
        fragment[word] = join_halves(read(first), read(first + 1));
      } else {  // bytes always lie along K
        fragment[word] = *reinterpret_cast<const std::uint32_t*>(address(first));
      }
    }
  }

 private:
  static constexpr int per_word = Engine::word_elements;
};

}  // namespace matloom::gpu::MATLOOM_TARGET

#include "target/engine.hpp"
