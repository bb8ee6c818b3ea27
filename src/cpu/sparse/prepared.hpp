// A `SparseMatrix` on the CPU: a checked copy of the caller's arrays, and the layouts that products
// have asked for lately.
#pragma once

#include <atomic>
#include <memory>

#include "core/backend.hpp"
#include "cpu/sparse/sliced.hpp"

namespace matloom::cpu {

class PreparedMatrix final : public detail::PreparedSparse {
  struct Kept;
  struct Leave {
    void operator()(Kept* layout) const;
  };

 public:
  /// A layout that is not dropped while this lives.
  class Lease {
   public:
    [[nodiscard]] const SlicedRows& rows() const { return *layout_->rows; }

   private:
    friend PreparedMatrix;
    explicit Lease(Kept& layout);
    std::unique_ptr<Kept, Leave> layout_;
  };

  PreparedMatrix(const SparseOperand& view, const Machine& machine);
  ~PreparedMatrix() override;

  [[nodiscard]] SparseOperand operand() const override { return matrix_; }
  void set_values(const std::byte* values, Index stride, void* stream) override;
  void copy_values(std::byte* to, Index stride, void* stream) const override;

  [[nodiscard]] std::shared_ptr<PreparedSparse> with_values(const std::byte* values, Index stride,
                                                            DType type,
                                                            void* stream) const override;

  /// Makes the layout, or brings its values up to date, if need be.
  [[nodiscard]] Lease layout(const SlicedPattern::Key& key, const Machine& machine) const;

  /// The memory that the layouts take. No thread may be making one meanwhile.
  [[nodiscard]] Index layout_bytes() const;

 private:
  /// An entry of the list of layouts. Dropping a layout frees only its `rows`, so that a product
  /// can walk the list without a lock.
  struct Kept {
    SlicedPattern::Key key;
    bool has_runs;
    std::unique_ptr<SlicedRows> rows;  ///< null once they are dropped
    Kept* next;
    /// The rows are there, with the latest values. Unless it is set, only the lock's owner may look
    /// at them.
    std::atomic<bool> ready = true;
    std::atomic<int> leases = 0;
    std::atomic<std::uint64_t> last_use = 0;
  };

  /// What a matrix shares with those that `with_values` makes of it.
  struct Indices {
    Memory row_data, col_indices;
    /// The lock for making layouts: the ID of the process that holds it, or 0.
    std::atomic<int> builder = 0;
    std::vector<std::weak_ptr<const SlicedPattern>> patterns;
    /// The last that such matrices have used, which the next will want although they are gone.
    std::vector<std::shared_ptr<const SlicedPattern>> recent;
  };

  PreparedMatrix(const PreparedMatrix& origin, DType type);
  /// For the owner of the lock.
  [[nodiscard]] std::shared_ptr<const SlicedPattern> pattern(const SlicedPattern::Key& key,
                                                             const Machine& machine) const;
  [[nodiscard]] Kept* find(const SlicedPattern::Key& key) const;
  [[nodiscard]] Lease lease(Kept& layout) const;
  void drop_old_layouts() const;

  SparseOperand matrix_;
  std::shared_ptr<Indices> indices_;
  bool is_derived_ = false;
  Memory values_;
  mutable std::atomic<Kept*> layouts_ = nullptr;  ///< only grows, so readers need no lock
  mutable std::atomic<std::uint64_t> uses_ = 0;
};

}  // namespace matloom::cpu
