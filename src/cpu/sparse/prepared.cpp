#include "cpu/sparse/prepared.hpp"

#include <unistd.h>

#include <cstring>
#include <utility>

#include "core/fail.hpp"
#include "cpu/copy.hpp"
#include "cpu/shares.hpp"

namespace matloom::cpu {
namespace {

/// Layouts may take this many times the matrix's own arrays, and a little more, which keeps all
/// those of a small matrix. That suffices for it and its transpose, times vectors and matrices.
constexpr Index layouts_ratio = 4, layouts_slack = 16 * MiB;
/// This many layouts are kept whatever their size, because a matrix and its transpose are often
/// multiplied in turn.
constexpr int least_layouts = 2;
/// A step of training may use a matrix and its transpose, each times a vector, a narrow matrix and
/// a wide one.
constexpr int recent_patterns = 6;

/// Points `array` at the copy.
Memory copy_of(const void*& array, Index count, DType type, const Machine& machine) {
  Memory copy = allocate_array(count, size_of(type));
  const Index bytes = count * size_of(type);
  for_each_share(
      bytes, static_cast<double>(bytes) / bytes_per_cycle, machine, [&](Index first, Index last) {
        std::memcpy(copy.get() + first, static_cast<const std::byte*>(array) + first, last - first);
      });
  array = copy.get();
  return copy;
}

/// A lock that holds its owner's process ID. A mutex would stay locked for ever in a child that was
/// forked while another thread held it; this one the child takes over.
class ProcessLock {
 public:
  explicit ProcessLock(std::atomic<int>& owner) : owner_(owner) {
    if (held_ == &owner)
      refuse("a signal handler cannot multiply a sparse matrix that its thread is preparing");
    outer_ = std::exchange(held_, &owner);
    const int self = getpid();
    while (owner_.exchange(self) == self) owner_.wait(self);
  }
  ProcessLock(const ProcessLock&) = delete;
  ~ProcessLock() {
    held_ = outer_;
    owner_ = 0;
    owner_.notify_all();
  }

 private:
  static inline thread_local const void* held_ = nullptr;
  const void* outer_;
  std::atomic<int>& owner_;
};

}  // namespace

PreparedMatrix::PreparedMatrix(const SparseOperand& view, const Machine& machine)
    : matrix_(view), indices_(std::make_shared<Indices>()) {
  SparseOperand& s = matrix_;
  s.trusted = check_indices(s, machine);
  indices_->row_data = copy_of(s.row_data, row_data_size(s), s.index_dtype, machine);
  indices_->col_indices = copy_of(s.col_indices, s.entries, s.index_dtype, machine);
  values_ = copy_of(s.values, s.entries, s.dtype, machine);

  s.prepared = this;
}

PreparedMatrix::PreparedMatrix(const PreparedMatrix& origin, DType type)
    : matrix_(origin.matrix_),
      indices_(origin.indices_),
      is_derived_(true),
      values_(allocate_array(matrix_.entries, size_of(type))) {
  matrix_.dtype = type;
  matrix_.values = values_.get();
  matrix_.prepared = this;
}

std::shared_ptr<detail::PreparedSparse> PreparedMatrix::with_values(const std::byte* values,
                                                                    Index stride, DType type,
                                                                    void* stream) const {
  std::shared_ptr<PreparedSparse> derived(new PreparedMatrix(*this, type));
  derived->set_values(values, stride, stream);
  return derived;
}

std::shared_ptr<const SlicedPattern> PreparedMatrix::pattern(const SlicedPattern::Key& key,
                                                             const Machine& machine) const {
  auto& patterns = indices_->patterns;
  auto& recent = indices_->recent;
  std::erase_if(patterns, [](const auto& x) { return x.expired(); });
  std::shared_ptr<const SlicedPattern> found;
  for (const auto& each : patterns) {
    if (const auto alive = each.lock(); alive && alive->key() == key) found = alive;
  }
  if (!found) {
    SparseOperand oriented = matrix_;
    oriented.transpose = key.transpose;
    patterns.emplace_back(found = std::make_shared<SlicedPattern>(oriented, key, machine));
  }
  if (is_derived_) {
    std::erase(recent, found);
    if (std::ssize(recent) == recent_patterns) recent.erase(recent.begin());
    recent.push_back(found);
  }
  return found;
}

PreparedMatrix::~PreparedMatrix() {
  for (Kept* layout = layouts_; layout != nullptr;) delete std::exchange(layout, layout->next);
}

void PreparedMatrix::set_values(const std::byte* values, Index stride, void*) {
  if (matrix_.entries == 0) return;
  run_copy({values, values_.get(), matrix_.dtype, {{matrix_.entries, stride, 1}}}, this_machine());
  for (Kept* layout = layouts_; layout != nullptr; layout = layout->next) layout->ready = false;
}

void PreparedMatrix::copy_values(std::byte* to, Index stride, void*) const {
  run_copy({values_.get(), to, matrix_.dtype, {{matrix_.entries, 1, stride}}}, this_machine());
}

PreparedMatrix::Lease::Lease(Kept& layout) : layout_(&layout) { ++layout.leases; }

void PreparedMatrix::Leave::operator()(Kept* layout) const { --layout->leases; }

PreparedMatrix::Lease PreparedMatrix::lease(Kept& layout) const {
  layout.last_use = ++uses_;
  return Lease(layout);
}

PreparedMatrix::Kept* PreparedMatrix::find(const SlicedPattern::Key& key) const {
  // If a layout was made for runs but the matrix has none, it also serves a key without runs.
  SlicedPattern::Key with_runs = key;
  with_runs.runs = true;
  Kept* layout = layouts_;
  while (layout != nullptr && layout->key != key && (layout->has_runs || layout->key != with_runs))
    layout = layout->next;
  return layout;
}

PreparedMatrix::Lease PreparedMatrix::layout(const SlicedPattern::Key& key,
                                             const Machine& machine) const {
  if (Kept* found = find(key)) {
    if (Lease held = lease(*found); found->ready) return held;
  }
  SparseOperand oriented = matrix_;
  oriented.transpose = key.transpose;
  const ProcessLock lock(indices_->builder);
  Kept* found = find(key);
  try {
    if (found == nullptr) {
      const auto sliced = pattern(key, machine);
      layouts_ = found =
          new Kept{key, sliced->has_runs(), std::make_unique<SlicedRows>(sliced, oriented, machine),
                   layouts_};
    } else if (found->rows == nullptr) {
      found->rows = std::make_unique<SlicedRows>(pattern(found->key, machine), oriented, machine);
    } else if (!found->ready) {
      found->rows->take_values(oriented, machine);
    }
  } catch (const std::bad_alloc&) {
    fail(Error::Kind::memory, "cannot allocate the layout of a sparse matrix with ",
         matrix_.entries, " entries");
  }
  found->ready = true;
  Lease held = lease(*found);
  drop_old_layouts();
  return held;
}

Index PreparedMatrix::layout_bytes() const {
  Index bytes = 0;
  for (const Kept* layout = layouts_; layout != nullptr; layout = layout->next)
    bytes += layout->rows == nullptr ? 0 : layout->rows->bytes();
  return bytes;
}

void PreparedMatrix::drop_old_layouts() const {
  const SparseOperand& s = matrix_;
  const Index arrays =
      (row_data_size(s) + s.entries) * size_of(s.index_dtype) + s.entries * size_of(s.dtype);
  while (layout_bytes() > layouts_ratio * arrays + layouts_slack) {
    int count = 0;
    Kept* oldest = nullptr;
    for (Kept* layout = layouts_; layout != nullptr; layout = layout->next) {
      if (layout->rows == nullptr) continue;
      ++count;
      if (layout->leases == 0 && (oldest == nullptr || layout->last_use < oldest->last_use))
        oldest = layout;
    }
    if (oldest == nullptr || count <= least_layouts) return;
    // A product takes its lease and then reads `ready`. Here the order is the reverse, so at least
    // one of the two sees what the other did.
    const bool was_ready = oldest->ready.exchange(false);
    if (oldest->leases == 0) {
      oldest->rows.reset();
    } else {
      oldest->ready = was_ready;
    }
  }
}

}  // namespace matloom::cpu
