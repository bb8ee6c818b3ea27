// A `SparseMatrix` on a GPU: a checked copy of the caller's arrays, and the layouts that products
// have asked for so far.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "gpu/routes/bundles/layout.hpp"
#include "gpu/stream.hpp"

namespace matloom::gpu {

class PreparedMatrix final : public detail::PreparedSparse,
                             public std::enable_shared_from_this<PreparedMatrix> {
 public:
  /// Reads the view in `stream`'s order, and waits for that.
  PreparedMatrix(const SparseOperand& view, const Stream& stream);
  /// Waits for the work that may still use the matrix.
  ~PreparedMatrix() override;

  [[nodiscard]] SparseOperand operand() const override { return matrix_; }
  void set_values(const std::byte* values, Index stride, void* handle) override;
  void copy_values(std::byte* to, Index stride, void* handle) const override;

  /// Freeing a matrix waits for the device. So one that is made here, and used on no other stream,
  /// is kept when it is dropped, and takes the next values that come on its stream. One that a
  /// graph uses is kept as it is.
  [[nodiscard]] std::shared_ptr<PreparedSparse> with_values(const std::byte* values, Index stride,
                                                            DType type,
                                                            void* handle) const override;
  void note_use(void* handle) const override;

  /// The layout for a product on `stream`. It lives as long as the matrix. Making it, the first
  /// time, waits for the analysis and for the last `set_values`, and is no part of any capture.
  [[nodiscard]] const Layout& layout(const LayoutKey& key, const Stream& stream) const;

 private:
  struct Kept {
    Layout layout;
    /// Set if a graph that sets the values was captured while this layout was absent or stale.
    /// Launching that graph does not update the layout, so each product must.
    mutable std::atomic<bool> takes_values_each_time;
    const Kept* next;
    /// Unless it `is_filled`, an event that is recorded after the kernel that fills it.
    mutable Handle filling{};
    mutable std::atomic<bool> is_filled = false;
    /// It has the values of the matrix's last life as a spare, until a product asks for it.
    mutable std::atomic<bool> is_stale = false;
  };

  PreparedMatrix(const PreparedMatrix& origin, DType type, const Stream& stream);
  [[nodiscard]] std::unique_ptr<PreparedMatrix> take_spare(DType type, void* handle) const;
  void keep_spare(std::unique_ptr<PreparedMatrix> matrix) const;
  /// The origin's, with an array of this matrix's values.
  [[nodiscard]] Layout borrow_layout(const LayoutKey& key, const Stream& stream) const;

  /// Makes the stream's later work follow the filling of a layout.
  void follow_filling(const Kept& kept, const Stream& stream) const;
  /// Copies the values into a layout, in stream order. A graph can capture it.
  void take_values(const Layout& layout, const Stream& stream) const;
  [[nodiscard]] const Kept* find(const LayoutKey& key) const;
  /// Makes the layout, or fills a stale one.
  [[nodiscard]] const Kept* make(const LayoutKey& key, const Stream& like) const;

  const Platform& platform_;
  SparseOperand matrix_;
  Buffer arrays_;
  Index longest_row_ = 0;                               ///< see `IndexSurvey`
  mutable std::atomic<const Kept*> layouts_ = nullptr;  ///< only grows, so readers need no lock
  mutable std::mutex mutex_;                            ///< for adding one, and for what follows
  bool graph_sets_values_ = false;
  /// An event that is recorded after the last `set_values` that was not captured, if there was one.
  Handle values_set_;

  const PreparedMatrix* origin_ = nullptr;  ///< whose indices it shares, and which outlives it
  void* own_stream_ = nullptr;
  mutable std::atomic<bool> is_reusable_ = false;
  mutable std::atomic<bool> is_captured_ = false;
  mutable std::vector<std::unique_ptr<PreparedMatrix>> spares_;
};

}  // namespace matloom::gpu
