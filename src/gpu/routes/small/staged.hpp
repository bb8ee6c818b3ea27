// Moves a block's share of an operand between global and shared memory, as a `Staging` says.
#pragma once

#include "gpu/device/common.hpp"
#include "gpu/routes/small/plan.hpp"

namespace matloom::gpu::MATLOOM_TARGET {

/// One operand of one block. `T` is const for an input.
template <class T>
class Staged {
  using Value = std::remove_const_t<T>;
  using GlobalChunk = std::conditional_t<std::is_const_v<T>, const Chunk, Chunk>;
  static constexpr int bytes = sizeof(T);
  static constexpr int chunk = chunk_bytes / bytes;

 public:
  MATLOOM_DEVICE Staged(const Staging& staging, T* global, void* shared, int shortfall)
      : staging_(staging), global_(global), shortfall_(shortfall) {
    skew_ = staging.moves == Moves::elements
                ? 0
                : static_cast<int>(reinterpret_cast<std::uintptr_t>(global) % chunk_bytes) / bytes;
    shared_ = offset_by(static_cast<Value*>(shared), staging.start) + skew_;
  }

  /// The first element in shared memory.
  [[nodiscard]] MATLOOM_DEVICE Value* data() const { return shared_; }

  MATLOOM_INLINE void start_loading() const {
    // Chunks that are scattered in shared memory arrive faster through L1, but a single run arrives
    // faster if it bypasses L1.
    if (staging_.moves == Moves::flat) {
      move_flat([](auto* shared, auto* global) { copy_async<Cache::l2>(shared, global); });
    } else {
      move_places([](auto* shared, auto* global) { copy_async<Cache::l1>(shared, global); });
    }
  }

  /// A load of under 4 bytes stalls its sub-group. So the ends of a flat run are loaded after every
  /// operand's chunks, and a different quarter of the block loads them for each of the three
  /// operands.
  MATLOOM_INLINE void load_ends(int quarter) const {
    if (staging_.moves != Moves::flat) return;
    move_ends(quarter, [](auto* shared, auto* global) { copy_async<Cache::l2>(shared, global); });
  }

  MATLOOM_INLINE void store() const {
    const auto move = [](auto* shared, auto* global) { *global = *shared; };
    if (staging_.moves == Moves::flat) {
      move_flat(move);
      move_ends(0, move);
    } else {
      move_places(move);
    }
  }

 private:
  [[nodiscard]] MATLOOM_DEVICE int size(const Level& level) const {
    return level.size - level.per_cut * shortfall_;
  }

  template <class Move>
  MATLOOM_INLINE void move_places(Move move) const {
#pragma unroll 1
    for (int place = thread_id(); place < staging_.places; place += small_threads) {
      const auto [run, x] = divide(place, staging_.moves_per_run);
      const auto [z, y] = divide(run, staging_.runs_per_plane);
      if (y < size(staging_.middle)) move_place(x, y, z, move);
    }
  }

  /// The elements of a flat run before its first whole chunk.
  [[nodiscard]] MATLOOM_DEVICE int head() const {
    return min(-skew_ & (chunk - 1), size(staging_.run));
  }

  [[nodiscard]] MATLOOM_DEVICE int whole_chunks() const {
    return static_cast<unsigned>(size(staging_.run) - head()) / chunk;
  }

  template <class Move>
  MATLOOM_INLINE void move_flat(Move move) const {
    const int chunks = whole_chunks();
    auto* const shared = reinterpret_cast<Chunk*>(shared_ + head());
    auto* const global = reinterpret_cast<GlobalChunk*>(global_ + head());
#pragma unroll 1
    for (int i = thread_id(); i < chunks; i += small_threads) move(shared + i, global + i);
  }

  template <class Move>
  MATLOOM_INLINE void move_ends(int quarter, Move move) const {
    static_assert(small_threads / 4 >= 2 * chunk);
    const int thread = static_cast<int>(thread_id()) - quarter * (small_threads / 4);
    const int single = thread < head() ? thread : thread + whole_chunks() * chunk;
    if (thread >= 0 && single < size(staging_.run)) move(shared_ + single, global_ + single);
  }

  /// Moves element or chunk `x` of run `y`, in plane `z` and those that a sweep reaches from it.
  template <class Move>
  MATLOOM_INLINE void move_place(int x, int y, int z, Move move) const {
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
      sweep(
          [&] { move(reinterpret_cast<Chunk*>(shared), reinterpret_cast<GlobalChunk*>(global)); });
    } else {
      sweep([&] {
        MATLOOM_UNROLL_BY(bytes < 4 ? 1 : chunk)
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

}  // namespace matloom::gpu::MATLOOM_TARGET
