// A block of the mma route sums one tile of C, and each of its warps a rectangle of that. Slabs of
// A and B stream through a ring of stages in shared memory, and the fragments of the next step are
// loaded while this one is multiplied.
#pragma once

#include "gpu/routes/mma/formats.hpp"
#include "gpu/routes/mma/output.hpp"

namespace matloom::cuda {

/// A warp's `Lines` lines of the slabs of one operand.
template <class Engine, bool IsA, int Lines>
class FragmentReader {
  using Layout = Square<typename Engine::Element>;

 public:
  using Fragments = typename Engine::Fragment[Lines / 16];

  __device__ FragmentReader(unsigned first_line, bool across) : across_(across) {
    const Spot lane = Engine::template spot_of_lane<IsA>(threadIdx.x % 32, across);
    offset_ = Layout::place(across, first_line + lane.line, lane.k);
  }

  /// From the slab at `shared + stage`.
  __device__ void read(Fragments& fragments, const char* shared, unsigned stage, int step) const {
    const unsigned first = (offset_ + stage) ^ Layout::place(across_, 0, step * Engine::depth);
#pragma unroll
    for (int i = 0; i < Lines / 16; ++i) {
      Engine::template load<IsA>(fragments[i], across_, [&](Spot spot) {
        const unsigned line = 16 * i + spot.line;
        return shared + (first ^ Layout::place(across_, line % Layout::side, spot.k)) +
               line / Layout::side * Layout::bytes;
      });
    }
  }

 private:
  bool across_;
  unsigned offset_;
};

/// `Unit` is the bytes of one copy.
template <class Engine, MmaTile Tile, int Unit>
class MmaBlock {
  using Element = typename Engine::Element;
  using Sum = typename Engine::Sum;
  using Staged = SumTile<Sum, Tile.rows, Tile.cols, Tile.threads()>;
  static constexpr int warp_rows = Tile.rows / Tile.warps_down;
  static constexpr int warp_cols = Tile.cols / Tile.warps_across;
  static constexpr int slab_depth = Square<Element>::side;
  static constexpr int steps = slab_depth / Engine::depth;
  static constexpr unsigned b_offset = Tile.rows * slab_bytes;
  static constexpr unsigned stage_bytes = (Tile.rows + Tile.cols) * slab_bytes;
  static constexpr unsigned ring_bytes = Tile.stages * stage_bytes;
  /// Formats that are never copied by the element must take any size in chunks.
  static constexpr bool ragged = !Engine::is_wide;
  static_assert(steps % 2 == 0, "a slab starts with the first of the two sets of fragments");

 public:
  /// A short K needs only some of the stages. The loop reads fragments one step past its end.
  static int shared_bytes(Index k) {
    const Index stages = std::min<Index>(Tile.stages, k / slab_depth + 1);
    return std::max<int>(stages * stage_bytes, sizeof(Staged));
  }

  __device__ explicit MmaBlock(char* shared)
      : shared_(shared),
        top_(threadIdx.x / 32 / Tile.warps_across * warp_rows),
        left_(threadIdx.x / 32 % Tile.warps_across * warp_cols) {}

  /// Sums `k` steps, from the corners `a` and `b`.
  __device__ void multiply(const MmaArguments& args, const Element* a, const Element* b,
                           const Patch& patch, Index k) {
    const Product& p = args.product;
    const bool a_across = sizeof(Element) > 1 && args.a.across;
    const bool b_across = sizeof(Element) > 1 && args.b.across;
    SlabCopier<Element, Tile.rows, Tile.threads(), Unit, ragged> a_copier(a, patch.rows, p.a.row,
                                                                          p.a.col, a_across);
    SlabCopier<Element, Tile.cols, Tile.threads(), Unit, ragged> b_copier(b, patch.cols, p.b.col,
                                                                          p.b.row, b_across);
    const auto copy = [&](unsigned stage, int depth) {
      if (depth > 0) {
        a_copier.copy(shared_address(shared_) + stage, depth);
        b_copier.copy(shared_address(shared_) + stage + b_offset, depth);
      }
      close_copy_group();
    };
    const auto depth_of = [&](int slabs_ahead) {
      return static_cast<int>(min(k - slabs_ahead * slab_depth, Index{slab_depth}));
    };
#pragma unroll 1
    for (int i = 0; i < Tile.stages; ++i) copy(i * stage_bytes, depth_of(i));

    using ReaderA = FragmentReader<Engine, true, warp_rows>;
    using ReaderB = FragmentReader<Engine, false, warp_cols>;
    const ReaderA a_reader(top_, a_across);
    const ReaderB b_reader(left_, b_across);
    typename ReaderA::Fragments a_fragments[2];
    typename ReaderB::Fragments b_fragments[2];
    unsigned stage = 0;
    const auto read = [&](int step) {
      a_reader.read(a_fragments[step % 2], shared_, stage, step);
      b_reader.read(b_fragments[step % 2], shared_ + b_offset, stage, step);
    };
    wait_for_copy_groups<Tile.stages - 1>();
    __syncthreads();
    read(0);
    // Returns the stage that it has freed.
    const auto multiply_slab = [&] {
#pragma unroll
      for (int step = 0; step + 1 < steps; ++step) {
        read(step + 1);
        Engine::multiply(sums_, a_fragments[step % 2], b_fragments[step % 2], args);
      }
      // Every warp then holds its last fragments of this stage.
      wait_for_copy_groups<Tile.stages - 2>();
      __syncthreads();
      const unsigned spent = stage;
      stage = stage + stage_bytes == ring_bytes ? 0 : stage + stage_bytes;
      read(0);
      Engine::multiply(sums_, a_fragments[1], b_fragments[1], args);
      return spent;
    };
    if constexpr (is_complex_sum<Element>) {
      // Without a branch, the copies go between the products. Real formats lose by a second loop.
#pragma unroll 1
      for (; k >= (Tile.stages + 1) * slab_depth; k -= slab_depth)
        copy(multiply_slab(), slab_depth);
    }
#pragma unroll 1
    for (; k >= slab_depth; k -= slab_depth) copy(multiply_slab(), depth_of(Tile.stages));
#pragma unroll 1
    for (int step = 0; step * Engine::depth < static_cast<int>(k); ++step) {
      a_reader.read(a_fragments[0], shared_, stage, step);
      b_reader.read(b_fragments[0], shared_ + b_offset, stage, step);
      Engine::multiply(sums_, a_fragments[0], b_fragments[0], args);
    }
  }

  __device__ void store(const MmaArguments& args, const Operands& operands, const Store<Sum>& store,
                        const Patch& patch) const {
    struct alignas(sizeof(Sum) < chunk_bytes ? 2 * sizeof(Sum) : chunk_bytes) Pair {
      Sum first;
      Sum second;
    };
    Staged& staged = *reinterpret_cast<Staged*>(shared_);
    const unsigned row = top_ + threadIdx.x % 32 / 4;
    const unsigned col = left_ + threadIdx.x % 4 * 2;
    __syncthreads();
#pragma unroll
    for (int i = 0; i < warp_rows / 8; ++i) {
#pragma unroll
      for (int j = 0; j < warp_cols / 8; ++j) {
        const auto& sums = sums_[i / 2][j];
        *reinterpret_cast<Pair*>(&staged.at[row + 8 * i][col + 8 * j]) = {
            Engine::sum(sums, i % 2 * 2), Engine::sum(sums, i % 2 * 2 + 1)};
      }
    }
    __syncthreads();
    staged.template store<Element>(args, operands.c, store, patch);
  }

 private:
  char* shared_;
  unsigned top_;
  unsigned left_;
  typename Engine::Sums sums_[warp_rows / 16][warp_cols / 8] = {};
};

}  // namespace matloom::cuda
