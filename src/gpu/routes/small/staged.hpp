// Moves a block's share of an operand between global and shared memory, as a `Staging` says.
#pragma once

#include "gpu/device/common.hpp"
#include "gpu/routes/small/plan.hpp"
#include "platforms/cuda/ptx/async_copy.cuh"

namespace matloom::cuda {

/// One operand of one block. `T` is const for an input.
template <class T>
class Staged {
  using Value = std::remove_const_t<T>;
  using Chunk = std::conditional_t<std::is_const_v<T>, const uint4, uint4>;
  static constexpr int bytes = sizeof(T);
  static constexpr int chunk = chunk_bytes / bytes;

 public:
  __device__ Staged(const Staging& staging, T* global, void* shared, int shortfall)
      : staging_(staging), global_(global), shortfall_(shortfall) {
    skew_ = staging.moves == Moves::elements
                ? 0
                : static_cast<int>(reinterpret_cast<std::uintptr_t>(global) % chunk_bytes) / bytes;
    shared_ = offset_by(static_cast<Value*>(shared), staging.start) + skew_;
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

  /// A load of under 4 bytes stalls its warp. So these come after every operand's chunks, and each
  /// operand's from another warp.
  __device__ __forceinline__ void load_ends(int warp) const {
    if (staging_.moves != Moves::flat) return;
    move_ends(warp, [](auto* shared, auto* global) { copy_async<Cache::l2>(shared, global); });
  }

  __device__ __forceinline__ void store() const {
    const auto move = [](auto* shared, auto* global) { *global = *shared; };
    if (staging_.moves == Moves::flat) {
      move_flat(move);
      move_ends(0, move);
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

  /// The elements of a flat run before its first whole chunk.
  [[nodiscard]] __device__ int head() const {
    return min(-skew_ & (chunk - 1), size(staging_.run));
  }

  [[nodiscard]] __device__ int whole_chunks() const {
    return static_cast<unsigned>(size(staging_.run) - head()) / chunk;
  }

  template <class Move>
  __device__ __forceinline__ void move_flat(Move move) const {
    const int chunks = whole_chunks();
    auto* const shared = reinterpret_cast<uint4*>(shared_ + head());
    auto* const global = reinterpret_cast<Chunk*>(global_ + head());
#pragma unroll 1
    for (int i = threadIdx.x; i < chunks; i += small_threads) move(shared + i, global + i);
  }

  template <class Move>
  __device__ __forceinline__ void move_ends(int warp, Move move) const {
    const int lane = static_cast<int>(threadIdx.x) - warp * small_lanes;
    const int single = lane < head() ? lane : lane + whole_chunks() * chunk;
    if (lane >= 0 && single < size(staging_.run)) move(shared_ + single, global_ + single);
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
    const int shared_step = staging_.planes * outer.shared * bytes;
    const Index global_step = staging_.planes * outer.global * bytes;
    const auto sweep = [&](auto visit) {
#pragma unroll 1
      for (const int end = size(outer); z < end; z += staging_.planes) {
        visit();
        shared = offset_by(shared, shared_step);
        global = offset_by(global, global_step);
      }
    };
    if (!chunked && std::is_const_v<T> && bytes < 4) {
      // These loads are not asynchronous, so a thread starts several before it waits.
      constexpr int batch = 8;
#pragma unroll 1
      for (int left = size(outer) - z; left > 0; left -= batch * staging_.planes) {
        Value values[batch] = {};
#pragma unroll
        for (int i = 0; i < batch; ++i, global = offset_by(global, global_step)) {
          if (i * staging_.planes < left) values[i] = *global;
        }
#pragma unroll
        for (int i = 0; i < batch; ++i, shared = offset_by(shared, shared_step)) {
          if (i * staging_.planes < left) *shared = values[i];
        }
      }
    } else if (!chunked) {
      const int margin = x * run.side + y * middle.side;
      sweep([&] {
        if (std::is_const_v<T> || margin + z * outer.side >= 0) move(shared, global);
      });
    } else if (x >= 0 && x + chunk <= length) {
      sweep([&] { move(reinterpret_cast<uint4*>(shared), reinterpret_cast<Chunk*>(global)); });
    } else {
      sweep([&] {
#pragma unroll(bytes < 4 ? 1 : chunk)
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
