// A `SparseMatrix` on a GPU: a checked copy of the caller's arrays, and the layouts that products
// have asked for so far.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "gpu/routes/bundles/layout.hpp"
#include "platforms/cuda/memory.hpp"

namespace matloom::cuda {

class PreparedMatrix final : public detail::PreparedSparse {
 public:
  /// Reads the view in `stream`'s order, and waits for that.
  PreparedMatrix(const SparseOperand& view, void* stream);
  /// Waits for the work that may still use the matrix.
  ~PreparedMatrix() override;

  [[nodiscard]] SparseOperand operand() const override { return matrix_; }
  void set_values(const std::byte* values, Index stride, void* stream) override;

  /// The layout for a product on `stream`. It lives as long as the matrix. Making it, the first
  /// time, waits for the analysis and for the last `set_values`, and is no part of any capture.
  [[nodiscard]] const Layout& layout(const LayoutKey& key, void* stream) const;

 private:
  struct Kept {
    Layout layout;
    /// Set if it is younger than a graph that sets the values, whose launches pass it by.
    bool takes_values_each_time;
    const Kept* next;
  };

  [[nodiscard]] const Kept* find(const LayoutKey& key) const;
  [[nodiscard]] const Kept* make(const LayoutKey& key) const;

  SparseOperand matrix_;
  Buffer arrays_;
  mutable std::atomic<const Kept*> layouts_ = nullptr;  ///< only grows, so readers need no lock
  mutable std::mutex mutex_;                            ///< for adding one, and for what follows
  bool graph_sets_values_ = false;
  /// Follows the last `set_values` that was not captured, if there was one.
  OwnedEvent values_set_;
};

}  // namespace matloom::cuda
