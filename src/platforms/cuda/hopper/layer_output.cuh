// A layer kernel's epilogue. It works on the sums where they lie in the registers, and they then
// leave as a fitted kernel's do. f32 results and those of quantised weights are stored directly,
// since a store then fills whole sectors.
#pragma once

#include "gpu/device/activate.hpp"
#include "platforms/cuda/hopper/fitted_output.cuh"
#include "platforms/cuda/hopper/layer_schedule.cuh"

namespace matloom::gpu::cuda {

/// Reads an f32, f16 or bf16 without a branch, so that several loads are under way at once.
__device__ __forceinline__ float load_real(const char* from, DType type) {
  const int is_word = type == DType::f32 ? 1 : 0;
  std::uint32_t bits = 0;
  asm volatile(
      "{.reg .pred p; setp.ne.b32 p, %2, 0; @p ld.global.b32 %0, [%1]; @!p ld.global.u16 %0, [%1];}"
      : "+r"(bits)
      : "l"(from), "r"(is_word)
      : "memory");
  const float half = widen(detail::bit_cast<f16>(static_cast<std::uint16_t>(bits)));
  return type == DType::f16 ? half : __uint_as_float(bits << (is_word != 0 ? 0 : 16));
}

/// An exact division would call a subroutine for each number. The divisors here are from 1 to the
/// largest float, and the quarter keeps their reciprocals normal.
struct WithoutBranches : OneNumber<float> {
  static __device__ __forceinline__ float divide(float x, float y) {
    const float quarter = y / 4;
    float inverse;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(quarter));
    return x * (fmaf(inverse, fmaf(-quarter, inverse, 1), inverse) / 4);
  }
};

/// A bias or a scale, for one item of the batch.
class LineReader {
 public:
  __device__ LineReader(const LayerArguments& layer, const LineValues& x, const void* values,
                        int item)
      : x_(x) {
    const auto [outer, inner] = divide(item, layer.inner_items);
    first_ = static_cast<const char*>(values) + (outer * x.outer + inner * x.inner) * size();
  }

  [[nodiscard]] __device__ const char* address(int line) const {
    return first_ + (line >> x_.shift) * x_.stride * size();
  }

  [[nodiscard]] __device__ float read(int line) const { return load_real(address(line), x_.type); }

 private:
  [[nodiscard]] __device__ int size() const { return x_.type == DType::f32 ? 4 : 2; }

  const LineValues& x_;
  const char* first_;
};

/// Whether a scale has values that are applied to the finished sums, and not to each stage's.
__device__ __forceinline__ bool scales_sums(const ScaleOperand& scale, const LineValues& x) {
  return scale.values != nullptr && x.k_stride == 0;
}

/// The column of the product that lies `place` columns into a tile, whose first is `first`. A tile
/// with a gate has gates and then their factors.
template <int Cols>
__device__ __forceinline__ int product_column(const HopperArguments& args, int first, int place) {
  const auto cols = static_cast<int>(args.problem.n);
  const bool factor = args.layer.activation == Activation::swiglu && place >= Cols / 2;
  return min(first + place - (factor ? Cols / 2 : 0), cols - 1) + (factor ? cols : 0);
}

/// Sum `4 * g + 2 * h + e` of a lane is in its row `h` of the tile, and in column `8 * g + e` from
/// its first. With quantised weights the two rows are neighbours, and otherwise 8 apart.
template <int Cols, Source From>
class LayerOutput {
  static constexpr int count = Cols / 2;
  static constexpr int row_step = From == Source::quantised ? 1 : 8;
  static constexpr bool scaled = From == Source::fp8;
  using Words = std::uint32_t[count];
  using Values = float[count];

 public:
  static constexpr int warp_bytes = layer_slot_bytes(From, Cols);

  /// The compiler is not told the lane, since it would then work out
  /// addresses ahead of the products, and keep them in registers.
  __device__ LayerOutput(const HopperLaunch& launch, const Operands& operands,
                         const LayerTile& tile, std::byte* slot, int warp)
      : launch_(launch),
        args_(launch.args),
        operands_(operands),
        tile_(tile),
        slot_(slot),
        warp_(warp) {
    asm volatile("mov.u32 %0, %%laneid;" : "=r"(lane_));
    __builtin_assume(lane_ >= 0 && lane_ < 32);
  }

  /// Asks L2 for the bias and the scales.
  __device__ void prepare() const {
    const int col = exchanged() ? own_column(warp_, 0) : column(lane_ * Cols / 32);
    if (operands_.bias != nullptr) prefetch_to_l2(biases().address(col));
    if (scaled && operands_.scale_b.values != nullptr) prefetch_to_l2(column_scales().address(col));
    if (scaled && operands_.scale_a.values != nullptr)
      prefetch_to_l2(row_scales().address(lane_row()));
  }

  /// Brings them into the warp's slot, for all of its strips. It waits for L2 only once.
  __device__ __forceinline__ void load_lines() const {
    if (exchanged()) return;
    constexpr int turns = (Cols + 31) / 32;
    float terms[turns] = {}, factors[turns] = {};
    const auto load = [&](float(&to)[turns], const LineReader& from) {
#pragma unroll
      for (int i = 0; i < turns; ++i) to[i] = from.read(column(32 * i + lane_));
    };
    const auto keep = [&](float* to, const float(&from)[turns]) {
#pragma unroll
      for (int i = 0; i < turns; ++i) {
        if (32 * i + lane_ < Cols) to[32 * i + lane_] = from[i];
      }
    };
    if (operands_.bias != nullptr) load(terms, biases());
    if constexpr (scaled) {
      if (scales_sums(operands_.scale_b, args_.layer.scale_b)) load(factors, column_scales());
      const bool by_rows = scales_sums(operands_.scale_a, args_.layer.scale_a);
      in_slot(2)[lane_] = (by_rows ? row_scales().read(lane_row()) : operands_.scale_a.number) *
                          operands_.scale_b.number;
      keep(in_slot(1), factors);
    }
    keep(in_slot(0), terms);
    __syncwarp();
  }

  /// `strip` counts the tile's rows in sixteens.
  __device__ __forceinline__ void store(int strip, const Words& sums) const {
    if (tile_.top + strip * slot_rows >= bottom()) return;
    Values x;
#pragma unroll
    for (int i = 0; i < count; ++i) x[i] = __uint_as_float(sums[i]);
    if (tile_.steps != 0) {
      scale(strip, x);
      if (operands_.bias != nullptr) add_bias(strip, x);
      if (args_.layer.activation != Activation::none) activate_all(x);
    }
    args_.problem.c.type == DType::f32 ? write_words(strip, x) : write_halves(strip, x);
  }

 private:
  /// The values that are activated side by side.
  static constexpr int run = 8;

  [[nodiscard]] __device__ bool exchanged() const {
    return From == Source::quantised || (From == Source::halves && args_.tile.exchanged);
  }
  [[nodiscard]] __device__ bool has_gate() const {
    return From != Source::quantised && Cols % 32 == 0 &&
           args_.layer.activation == Activation::swiglu;
  }

  /// Where the tile's rows and its columns of results end.
  [[nodiscard]] __device__ int bottom() const {
    return exchanged() ? static_cast<int>(args_.problem.m) : tile_.row_end;
  }
  [[nodiscard]] __device__ int right() const {
    return exchanged() ? tile_.row_end
                       : min(static_cast<int>(args_.problem.n), tile_.left + args_.col_step);
  }

  [[nodiscard]] __device__ int own_row(int strip, int h) const {
    return tile_.top + strip * slot_rows + lane_ / 4 * (row_step == 1 ? 2 : 1) + h * row_step;
  }
  /// One of the rows of the warp's two strips.
  [[nodiscard]] __device__ int lane_row() const {
    const int strip = warp_ + lane_ / slot_rows * 2 * group_warps;
    return min(tile_.top + strip * slot_rows + lane_ % slot_rows, tile_.row_end - 1);
  }
  /// The product's column for such a row of an exchanged tile, and for a column of any other.
  [[nodiscard]] __device__ int own_column(int strip, int h) const {
    return min(own_row(strip, h), bottom() - 1);
  }
  [[nodiscard]] __device__ int column(int place) const {
    return product_column<Cols>(args_, tile_.left, place);
  }

  [[nodiscard]] __device__ LineReader biases() const {
    return {args_.layer, args_.layer.bias, operands_.bias, tile_.item};
  }
  [[nodiscard]] __device__ LineReader row_scales() const {
    return {args_.layer, args_.layer.scale_a, operands_.scale_a.values, tile_.item};
  }
  [[nodiscard]] __device__ LineReader column_scales() const {
    return {args_.layer, args_.layer.scale_b, operands_.scale_b.values, tile_.item};
  }
  /// The columns' biases, their scales, or the rows' scales.
  [[nodiscard]] __device__ float* in_slot(int which) const {
    return reinterpret_cast<float*>(slot_ + fitted_slot_bytes) + which * Cols;
  }

  /// Calls `change(value, x)` with the `x` of each value's column.
  template <class Change>
  __device__ __forceinline__ void with_columns(const float* from, Values& values,
                                               Change change) const {
#pragma unroll
    for (int i = 0; i < count; i += 4) {
      const auto pair = reinterpret_cast<const Pack<float, 2>*>(from)[i + lane_ % 4];
#pragma unroll
      for (int j = 0; j < 4; ++j) change(values[i + j], pair.at[j % 2]);
    }
  }

  __device__ __forceinline__ void scale(int strip, Values& x) const {
    if constexpr (scaled) {
      const float* const own = in_slot(2) + (strip == warp_ ? 0 : slot_rows) + lane_ / 4;
      const float rows[] = {own[0], own[row_step]};
      if (scales_sums(operands_.scale_b, args_.layer.scale_b))
        with_columns(in_slot(1), x, [](float& value, float factor) { value *= factor; });
#pragma unroll
      for (int i = 0; i < count; ++i) x[i] *= rows[i / 2 % 2];
    }
    if (args_.layer.alpha_is_one) return;
    const Store<float> store(args_.problem.c, operands_.factors, true);
#pragma unroll
    for (float& value : x) value = store.times_alpha(value);
  }

  __device__ __forceinline__ void add_bias(int strip, Values& x) const {
    if (!exchanged())
      return with_columns(in_slot(0), x, [](float& value, float term) { value += term; });
    const float terms[] = {biases().read(own_column(strip, 0)),
                           biases().read(own_column(strip, 1))};
#pragma unroll
    for (int i = 0; i < count; ++i) x[i] += terms[i / 2 % 2];
  }

  /// Registers cannot be indexed by a variable, so this searches for the code of run `i`.
  template <int First = 0, int Runs = count / run, class Visit>
  static __device__ __forceinline__ void with_run(int i, Visit visit) {
    if constexpr (Runs == 1) {
      visit(First * run);
    } else if (i < First + Runs / 2) {
      with_run<First, Runs / 2>(i, visit);
    } else {
      with_run<First + Runs / 2, Runs - Runs / 2>(i, visit);
    }
  }

  /// In a loop, so that each activation is in the code only once.
  __device__ __forceinline__ void activate_all(Values& x) const {
#pragma unroll 1
    for (int i = 0; i < (has_gate() ? count / 2 : count) / run; ++i) {
      float some[run];
      with_run(i, [&](int first) {
#pragma unroll
        for (int j = 0; j < run; ++j)
          asm volatile("mov.b32 %0, %1;" : "=f"(some[j]) : "f"(x[first + j]));
      });
      activate<WithoutBranches>(args_.layer.activation, some);
      with_run(i, [&](int first) {
#pragma unroll
        for (int j = 0; j < run; ++j)
          asm volatile("mov.b32 %0, %1;" : "=f"(x[first + j]) : "f"(some[j]));
      });
    }
    if (!has_gate()) return;
#pragma unroll
    for (int i = 0; i < count / 2; ++i) x[i] *= x[count / 2 + i];
  }

  /// Stores `value_of(i)` at the place of each sum in a C of `Element`, but not for those whose
  /// number has the bit `Skipped`.
  template <class Element, int Skipped, class ValueOf>
  __device__ __forceinline__ void write_directly(int strip, ValueOf value_of) const {
    const Strides strides = args_.problem.c.strides;
    const int row = own_row(strip, 0), col = tile_.left + lane_ % 4 * 2;
    const int cols[] = {row < bottom() ? right() - col : 0,
                        row + row_step < bottom() ? right() - col : 0};
    Element* to =
        static_cast<Element*>(operands_.c) + tile_.c_plane + row * strides.row + col * strides.col;
#pragma unroll
    for (int g = 0; g < count / 4; ++g, to += 8 * strides.col) {
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        if ((j & Skipped) != 0) continue;
        auto value = value_of(4 * g + j);
        store_if(8 * g + j % 2 < cols[j / 2],
                 reinterpret_cast<decltype(value)*>(to + j / 2 * row_step * strides.row +
                                                    j % 2 * strides.col),
                 value);
      }
    }
  }

  /// From a sum to its neighbour in a row of C, where a lane has both.
  static constexpr int neighbour = From == Source::quantised ? 2 : 1;

  __device__ __forceinline__ void write_words(int strip, const Values& x) const {
    if (args_.stores_plainly && (From == Source::quantised || !exchanged())) {
      return write_directly<float, neighbour>(strip, [&](int i) {
        return Pack<float, 2>{x[i], x[i + neighbour]};
      });
    }
    write_directly<float, 0>(strip, [&](int i) { return x[i]; });
  }

  __device__ __forceinline__ void write_halves(int strip, const Values& x) const {
    std::uint32_t pairs[count / 2];
    const auto round = [&](auto half) {
#pragma unroll
      for (int i = 0; i < count / 2; ++i) {
        const int first = neighbour == 1 ? 2 * i : i / 2 * 4 + i % 2;
        pairs[i] = round_pair<decltype(half)>(as_word(x[first]), as_word(x[first + neighbour]));
      }
    };
    args_.problem.c.type == DType::f16 ? round(f16{}) : round(bf16{});
    if constexpr (From == Source::quantised) {
      const auto pair_of = [&](int i) { return pairs[i / 4 * 2 + i % 2]; };
      if (args_.stores_plainly) return write_directly<std::uint16_t, neighbour>(strip, pair_of);
      write_directly<std::uint16_t, 0>(
          strip, [&](int i) { return static_cast<std::uint16_t>(pair_of(i) >> (i & 2) * 8); });
    } else {
      FittedOutput(launch_, slot_, 0)
          .store(tile_, tile_.top + strip * slot_rows, {bottom(), right()}, operands_.c, pairs);
    }
  }

  const HopperLaunch& launch_;
  const HopperArguments& args_;
  const Operands& operands_;
  const LayerTile& tile_;
  std::byte* slot_;
  int warp_;
  int lane_;
};

}  // namespace matloom::gpu::cuda
