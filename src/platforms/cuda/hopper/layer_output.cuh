// A layer kernel's sums leave in squares of 16 by 16. Each passes through shared memory, from where
// a lane takes eight neighbours of a row of C, applies the epilogue and stores them. One loop
// serves all squares, so the activations are in the code only once.
#pragma once

#include "gpu/device/activate.hpp"
#include "platforms/cuda/hopper/layer_schedule.cuh"
#include "platforms/cuda/hopper/slots.cuh"
#include "platforms/cuda/ptx/shared.cuh"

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

/// The column of the product that lies `place` columns into a tile, whose first is `first`. A tile
/// with a gate has gates and then their factors.
template <int Cols>
__device__ __forceinline__ int product_column(const HopperArguments& args, int first, int place) {
  const auto cols = static_cast<int>(args.tile.exchanged ? args.problem.m : args.problem.n);
  const bool factor = args.layer.activation == Activation::swiglu && place >= Cols / 2;
  return min(first + place - (factor ? Cols / 2 : 0), cols - 1) + (factor ? cols : 0);
}

/// With quantised weights, a thread's two rows of a tile are neighbours.
template <int Cols, Source From>
class LayerOutput {
  static constexpr int squares = Cols / square_side;
  static constexpr int run = 8;  ///< the elements that a lane has of a square
  static constexpr bool scaled = From == Source::fp8;
  using Words = std::uint32_t[Cols / 2];

 public:
  static constexpr int warp_bytes = layer_slot_bytes(Cols);

  /// `slots` are the whole block's. The compiler is not told the lane, since it would then work out
  /// addresses ahead of the products, and keep them in registers.
  __device__ LayerOutput(const HopperArguments& args, const Operands& operands,
                         const LayerTile& tile, std::byte* slots, int warp)
      : args_(args),
        operands_(operands),
        tile_(tile),
        slot_(slots + warp * warp_bytes),
        warp_(warp) {
    asm volatile("mov.u32 %0, %%laneid;" : "=r"(lane_));
    __builtin_assume(lane_ >= 0 && lane_ < 32);
  }

  /// Asks L2 for the bias and the scales.
  __device__ void prepare() const {
    const LayerArguments& layer = args_.layer;
    const int col = column(lane_ * width() / 32);
    if (operands_.bias != nullptr)
      prefetch_to_l2(LineReader(layer, layer.bias, operands_.bias, tile_.item).address(col));
    if (scaled && operands_.scale_b.values != nullptr)
      prefetch_to_l2(
          LineReader(layer, layer.scale_b, operands_.scale_b.values, tile_.item).address(col));
    if (scaled && operands_.scale_a.values != nullptr) {
      const int row = tile_.top + (warp_ + lane_ / slot_rows * 2 * group_warps) * slot_rows;
      prefetch_to_l2(LineReader(layer, layer.scale_a, operands_.scale_a.values, tile_.item)
                         .address(min(row + lane_ % slot_rows, tile_.row_end - 1)));
    }
  }

  /// Fetches them, once for all of the warp's strips.
  __device__ __forceinline__ void load_columns() const {
    const LayerArguments& layer = args_.layer;
    const auto load = [&](float* to, const LineReader& from) {
      constexpr int most = From == Source::quantised ? slot_rows : Cols;
      float values[(most + 31) / 32];
#pragma unroll
      for (int i = 0; 32 * i < most; ++i) values[i] = from.read(column(32 * i + lane_));
#pragma unroll
      for (int i = 0; 32 * i < most; ++i) {
        if (32 * i + lane_ < Cols) to[32 * i + lane_] = values[i];
      }
    };
    __syncwarp();
    if (operands_.bias != nullptr)
      load(biases(), LineReader(layer, layer.bias, operands_.bias, tile_.item));
    if (is_last_step(operands_.scale_b, layer.scale_b))
      load(scales(), LineReader(layer, layer.scale_b, operands_.scale_b.values, tile_.item));
    __syncwarp();
  }

  /// `strip` counts the tile's rows in sixteens.
  __device__ __forceinline__ void store(int strip, const Words& sums) const {
    const int top = tile_.top + strip * slot_rows;
    const int results = has_gate() ? squares / 2 : squares;
    const Store<float> store(args_.problem.c, operands_.factors, true);
    const float row_scale = scale_of_row(top + lane_ / 2);
#pragma unroll 1
    for (int i = 0; i < results; ++i) {
      const int along = tile_.left + i * square_side;
      const Cell corner = exchanged() ? Cell{along, top} : Cell{top, along};
      if (corner.row >= tile_.row_end || corner.col >= cols()) break;
      const Run to = run_of(corner);
      float values[run];
#pragma unroll 1
      for (int square = i; square < squares; square += results) {
        float x[run];
        take(square, sums, x);
        finish(store, to, (exchanged() ? 0 : square * square_side), row_scale, x);
        if (square == i) activate<WithoutBranches>(args_.layer.activation, x);
#pragma unroll
        for (int j = 0; j < run; ++j) values[j] = square == i ? x[j] : values[j] * x[j];
      }
      if (tile_.steps == 0) {
#pragma unroll
        for (float& x : values) x = __uint_as_float(tile_.spoilt ? ~0U : 0);
      }
      write(operands_.c, to, values);
    }
  }

 private:
  /// A lane's elements of C.
  struct Run {
    Cell first;
    Index at;
    Index step;
    int count;
  };

  [[nodiscard]] __device__ bool exchanged() const {
    return From == Source::quantised || (From == Source::halves && args_.tile.exchanged);
  }
  [[nodiscard]] __device__ bool has_gate() const {
    return From != Source::quantised && args_.layer.activation == Activation::swiglu;
  }
  [[nodiscard]] __device__ int cols() const {
    return static_cast<int>(exchanged() ? args_.problem.m : args_.problem.n);
  }
  [[nodiscard]] __device__ int column(int place) const {
    return product_column<Cols>(args_, exchanged() ? tile_.top + warp_ * slot_rows : tile_.left,
                                place);
  }
  /// The columns of the product that the warp has.
  [[nodiscard]] __device__ int width() const { return exchanged() ? slot_rows : Cols; }
  [[nodiscard]] __device__ float* biases() const {
    return reinterpret_cast<float*>(slot_ + square_bytes);
  }
  [[nodiscard]] __device__ float* scales() const { return biases() + Cols; }

  /// Whether a scale has values that are applied here, and not to each stage.
  static __device__ bool is_last_step(const ScaleOperand& scale, const LineValues& x) {
    return scaled && scale.values != nullptr && x.k_stride == 0;
  }

  [[nodiscard]] __device__ float scale_of_row(int row) const {
    const LayerArguments& layer = args_.layer;
    if (!is_last_step(operands_.scale_a, layer.scale_a)) return operands_.scale_a.number;
    return LineReader(layer, layer.scale_a, operands_.scale_a.values, tile_.item)
        .read(min(row, tile_.row_end - 1));
  }

  [[nodiscard]] __device__ Run run_of(Cell corner) const {
    const Strides given = args_.problem.c.strides;
    const Strides strides = exchanged() ? Strides{given.col, given.row} : given;
    const auto row = static_cast<int>(corner.row) + lane_ / 2;
    const auto col = static_cast<int>(corner.col) + lane_ % 2 * run;
    return {{row, col},
            tile_.c_plane + row * strides.row + col * strides.col,
            strides.col,
            row < tile_.row_end ? min(cols() - col, run) : 0};
  }

  /// A square holds the left halves of its 16 rows of C, and then the right ones.
  static __device__ int place(int row, int col) {
    return (col / run * square_side + row) * run * 4 + col % run * 4;
  }
  [[nodiscard]] __device__ int own_place() const { return place(lane_ / 2, lane_ % 2 * run); }

  /// `i` must be a constant.
  __device__ __forceinline__ void put(SharedAddress square, int i, const Words& sums) const {
    const int row = lane_ / 4, col = lane_ % 4 * 2;
    const std::uint32_t* const own = sums + run * i;
    if constexpr (From == Source::quantised) {
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        const int at = j / 2 * 4 + j % 2;
        store_shared(square + place(col, 2 * row) + place(j / 2 * 8 + j % 2, 0), own[at],
                     own[at + 2]);
      }
    } else if (exchanged()) {
#pragma unroll
      for (int j = 0; j < run; ++j)
        store_shared(square + place(col, row) + place(j / 4 * 8 + j % 2, j / 2 % 2 * 8), own[j]);
    } else {
#pragma unroll
      for (int j = 0; j < run; j += 2)
        store_shared(square + place(row, col) + place(j / 2 % 2 * 8, j / 4 * 8), own[j],
                     own[j + 1]);
    }
  }

  /// Registers cannot be indexed by a variable, so this searches for the code of square `i`.
  template <int First = 0, int Count = squares>
  __device__ __forceinline__ void show(int i, const Words& sums) const {
    if constexpr (Count == 1) {
      put(shared_address(slot_), First, sums);
    } else if (i < First + Count / 2) {
      show<First, Count / 2>(i, sums);
    } else {
      show<First + Count / 2, Count - Count / 2>(i, sums);
    }
  }

  static __device__ __forceinline__ void read_run(const void* from, float (&x)[run]) {
    unpack(static_cast<const Pack<float, 4>*>(from)[0], x);
    unpack(static_cast<const Pack<float, 4>*>(from)[1], x + 4);
  }

  __device__ __forceinline__ void take(int i, const Words& sums, float (&x)[run]) const {
    show(i, sums);
    __syncwarp();
    read_run(slot_ + own_place(), x);
    __syncwarp();
  }

  /// All but the activation. `first` is the square's place among the warp's columns.
  __device__ __forceinline__ void finish(const Store<float>& store, const Run& to, int first,
                                         float row_scale, float (&x)[run]) const {
    const int own = first + lane_ % 2 * run;
    if constexpr (scaled) {
      float factors[run];
#pragma unroll
      for (float& factor : factors) factor = operands_.scale_b.number;
      if (is_last_step(operands_.scale_b, args_.layer.scale_b)) read_run(scales() + own, factors);
#pragma unroll
      for (int j = 0; j < run; ++j) x[j] = x[j] * row_scale * factors[j];
    }
    if (!store.keeps_sums()) {
      if (!store.reads_inputs()) {
#pragma unroll
        for (float& sum : x) sum = 0;
      }
      store.apply<float>(
          x,
          [&](int j) {
            return Cell{to.first.row, to.first.col + j};
          },
          [&](float(&old)[run], int) {
            const DType type = args_.problem.c.type;
            const int size = type == DType::f32 ? 4 : 2;
            const char* from =
                static_cast<const char*>(operands_.c) + (to.count > 0 ? to.at * size : 0);
#pragma unroll
            for (int j = 0; j < run; ++j, from += j < to.count ? to.step * size : 0)
              old[j] = load_real(from, type);
          });
    }
    if (operands_.bias == nullptr) return;
    float terms[run];
    read_run(biases() + own, terms);
#pragma unroll
    for (int j = 0; j < run; ++j) x[j] += terms[j];
  }

  template <class Element>
  __device__ __forceinline__ void write_as(
      void* c, const Run& to, const Pack<Element, chunk_bytes / sizeof(Element)>* chunks) const {
    constexpr int size = chunk_bytes / sizeof(Element);
    Element* const first = static_cast<Element*>(c) + to.at;
    if (args_.stores_plainly && to.count == run) {
#pragma unroll
      for (int i = 0; i < run / size; ++i)
        reinterpret_cast<Chunk*>(first)[i] = detail::bit_cast<Chunk>(chunks[i]);
    } else if (to.count > 0) {
#pragma unroll
      for (int j = 0; j < run; ++j)
        store_if(j < to.count, first + j * to.step, chunks[j / size].at[j % size]);
    }
  }

  __device__ __forceinline__ void write(void* c, const Run& to, const float (&x)[run]) const {
    const Store<float> rounding = Store<float>::identity();
    const DType type = args_.problem.c.type;
    if (type == DType::f32) {
      const Pack<float, 4> chunks[] = {rounding.round<float, 4>(x),
                                       rounding.round<float, 4>(x + 4)};
      return write_as<float>(c, to, chunks);
    }
    using Halves = Pack<std::uint16_t, run>;
    const Halves chunk = type == DType::f16
                             ? detail::bit_cast<Halves>(rounding.round<f16, run>(x))
                             : detail::bit_cast<Halves>(rounding.round<bf16, run>(x));
    write_as<std::uint16_t>(c, to, &chunk);
  }

  const HopperArguments& args_;
  const Operands& operands_;
  const LayerTile& tile_;
  std::byte* slot_;
  int warp_;
  int lane_;
};

}  // namespace matloom::gpu::cuda
