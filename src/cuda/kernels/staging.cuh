// Moves a block's share of an operand between global and shared memory, as a `Staging` says.
#pragma once

#include "cuda/kernels/common.cuh"
#include "cuda/ptx/async_copy.cuh"
#include "cuda/routes/small.hpp"

namespace matloom::cuda {

/// One operand of one block. `T` is const for an input.
template <class T>
class Staged {
  using Value = std::remove_const_t<T>;
  using Chunk = std::conditional_t<std::is_const_v<T>, const uint4, uint4>;
  static constexpr int bytes = sizeof(T);
  static constexpr int chunk = chunk_bytes / bytes;

 public:
  __device__ Staged(const Staging& staging, T* global, Value* shared, int shortfall)
      : staging_(staging), global_(global), shortfall_(shortfall) {
    skew_ = staging.moves == Moves::elements
                ? 0
                : static_cast<int>(reinterpret_cast<std::uintptr_t>(global) % chunk_bytes) / bytes;
    shared_ = shared + staging.start + skew_;
  }

  /// The first element in shared memory.
  [[nodiscard]] __device__ Value* data() const { return shared_; }

  __device__ __forceinline__ void start_loading() const {
    // Chunks that are scattered in shared memory arrive faster through L1, and a single run
    // without.
    if (staging_.moves == Moves::flat) {
      move_flat([](auto* shared, auto* global) { copy_async<Cache::l2>(shared, global); });
    } else {
      move_places([](auto* shared, auto* global) { copy_async<Cache::l1>(shared, global); });
    }
  }

  __device__ __forceinline__ void store() const {
    const auto move = [](auto* shared, auto* global) { *global = *shared; };
    if (staging_.moves == Moves::flat) {
      move_flat(move);
    } else {
      move_places(move);
    }
  }

 private:
  [[nodiscard]] __device__ int size(const Level& level) const {
    return level.size - level.per_cut * shortfall_;
  }

  template <class Move>
  __device__ __forceinline__ void move_places(Move move) const {
#pragma unroll 1
    for (int place = threadIdx.x; place < staging_.places; place += small_threads) {
      const auto [run, x] = divide(place, staging_.moves_per_run);
      const auto [z, y] = divide(run, staging_.runs_per_plane);
      if (y < size(staging_.middle)) move_place(x, y, z, move);
    }
  }

  template <class Move>
  __device__ __forceinline__ void move_flat(Move move) const {
    const int length = size(staging_.run);
    const int thread = threadIdx.x;
    const int head = min(-skew_ & (chunk - 1), length);
    const int chunks = static_cast<unsigned>(length - head) / chunk;
    auto* const shared = reinterpret_cast<uint4*>(shared_ + head);
    auto* const global = reinterpret_cast<Chunk*>(global_ + head);
#pragma unroll 1
    for (int i = thread; i < chunks; i += small_threads) move(shared + i, global + i);
    const int single = thread < head ? thread : thread + chunks * chunk;
    if (single < length) move(shared_ + single, global_ + single);
  }

  /// Moves element or chunk `x` of run `y`, in plane `z` and those that a sweep reaches from it.
  template <class Move>
  __device__ __forceinline__ void move_place(int x, int y, int z, Move move) const {
    const Level& run = staging_.run;
    const Level& middle = staging_.middle;
    const Level& outer = staging_.outer;
    const int length = size(run);
    const int run_start = y * middle.shared + z * outer.shared;
    const bool chunked = staging_.moves == Moves::chunks;
    if (chunked) x = x * chunk - ((skew_ + run_start) & (chunk - 1));
    if (x >= length) return;

    Value* shared = shared_ + run_start + x;
    T* global = global_ + (x * run.global + y * middle.global + z * outer.global);
    const auto sweep = [&](auto visit) {
      const int shared_step = staging_.planes * outer.shared * bytes;
      const Index global_step = staging_.planes * outer.global * bytes;
#pragma unroll 1
      for (const int end = size(outer); z < end; z += staging_.planes) {
        visit();
        shared = offset_by(shared, shared_step);
        global = offset_by(global, global_step);
      }
    };
    if (!chunked) {
      const int margin = x * run.side + y * middle.side;
      sweep([&] {
        if (std::is_const_v<T> || margin + z * outer.side >= 0) move(shared, global);
      });
    } else if (x >= 0 && x + chunk <= length) {
      sweep([&] { move(reinterpret_cast<uint4*>(shared), reinterpret_cast<Chunk*>(global)); });
    } else {
      sweep([&] {
#pragma unroll
        for (int i = 0; i < chunk; ++i) {
          if (x + i >= 0 && x + i < length) move(shared + i, global + i);
        }
      });
    }
  }

  const Staging& staging_;
  T* global_;
  Value* shared_;
  int shortfall_;
  int skew_;  ///< the first element's place in its chunk
};

}  // namespace matloom::cuda
