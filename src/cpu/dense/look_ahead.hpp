// The cache lines that a kernel prefetches for the next row of tiles, while it works on its own.
#pragma once

#include <algorithm>

#include "cpu/dense/decoder.hpp"
#include "cpu/dense/plan.hpp"
#include "cpu/store.hpp"

namespace matloom::cpu {

/// Where a task of the blocked route is.
struct TaskPlace {
  Span rows, cols, depth;  ///< the whole task
  Region block;            ///< of C, at hand
  Index k, k_size;         ///< the block of K at hand
  Span tile_rows;          ///< those that the kernel is about to compute
};

/// Writes the list, up to the plan's capacity.
class LookAhead {
 public:
  LookAhead(const BlockedPlan& plan, const TaskPlace& at, const std::byte** list)
      : plan_(plan), at_(at), list_(list) {}

  [[nodiscard]] Index count() const { return count_; }
  [[nodiscard]] Index next_rows() const {
    return std::min<Index>(plan_.tile_rows, at_.rows.last - at_.tile_rows.last);
  }

  /// Lists every other line of some strands of `bytes` bytes each, since lines are fetched in
  /// pairs.
  void add(const std::byte* first, Index strands, Index stride, Index bytes) {
    constexpr Index pair = Index{2} * cache_line;
    for (Index i = 0; i < strands; ++i, first += stride) {
      const auto skew = static_cast<Index>(reinterpret_cast<std::uintptr_t>(first) % cache_line);
      const Index length = std::min(ceil_div(bytes + skew, pair), plan_.ahead_capacity - count_);
      for (Index j = 0; j < length; ++j) list_[count_ + j] = first + j * pair;
      count_ += length;
    }
  }

  /// For an A that is yet to be packed, or is read where it lies.
  void add_a(const Matrix& a) {
    const Index size = size_of(a.type), next = at_.block.row + at_.block.rows;
    if (a.col == 1) {
      add(a.at(at_.tile_rows.last, at_.k), next_rows(), a.row * size, at_.k_size * size);
    } else if (a.row == 1 && plan_.pack_a && next < at_.rows.last) {
      // A is transposed, so its next block is fetched by columns.
      add_share({at_.block.row, next}, a.at(next, at_.k), at_.k_size, a.col * size,
                std::min(at_.block.rows, at_.rows.last - next) * size);
    }
  }

  /// The next block of B, which lies beside the one at hand or at the start of the next block of K.
  void add_b(const Problem& p, const ItemOfB& item) {
    const bool is_last = at_.block.col + at_.block.cols == at_.cols.last;
    const Index k = is_last ? at_.k + at_.k_size : at_.k;
    if (k >= at_.depth.last) return;
    const Index col = is_last ? at_.cols.first : at_.block.col + at_.block.cols;
    const Index width = std::min(plan_.block_cols, at_.cols.last - col);
    const Index depth = std::min(plan_.k_block, at_.depth.last - k);
    const Matrix& b = item.matrix;
    if (p.packed) {
      const Weights next = weights_at(*p.packed, b.data, {k, item.first_col + col, depth, width});
      add_share(at_.rows, next.words + next.first_col / next.panel_cols * next.panel_bytes,
                ceil_div(width, next.panel_cols), next.panel_bytes, next.run_bytes);
    } else if (const Index size = size_of(b.type); b.col == 1) {
      add_share(at_.rows, b.at(k, col), depth, b.row * size, width * size);
    } else {
      add_share(at_.rows, b.at(k, col), width, b.col * size, depth * size);
    }
  }

 private:
  /// The rows of tiles within `among` each take a share of the strands.
  void add_share(Span among, const std::byte* first, Index strands, Index stride, Index bytes) {
    const auto before = [&](Index row) {
      return strands * (row - among.first) / (among.last - among.first);
    };
    const Index from = before(at_.tile_rows.first);
    add(first + from * stride, before(at_.tile_rows.last) - from, stride, bytes);
  }

  const BlockedPlan& plan_;
  TaskPlace at_;
  const std::byte** list_;
  Index count_ = 0;
};

}  // namespace matloom::cpu
