#include "cpu/sparse/prepared.hpp"

#include <unistd.h>

#include <cstring>
#include <utility>

#include "core/fail.hpp"
#include "cpu/convert.hpp"
#include "cpu/sparse/shares.hpp"

namespace matloom::cpu {
namespace {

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
    : isa_(machine.isa), matrix_(view) {
  SparseOperand& s = matrix_;
  s.trusted = check_indices(s, machine);
  row_data_ = copy_of(s.row_data, row_data_size(s), s.index_dtype, machine);
  col_indices_ = copy_of(s.col_indices, s.entries, s.index_dtype, machine);
  values_ = copy_of(s.values, s.entries, s.dtype, machine);

  s.prepared = this;
}

PreparedMatrix::~PreparedMatrix() {
  for (Kept* layout = layouts_; layout != nullptr;) delete std::exchange(layout, layout->next);
}

void PreparedMatrix::set_values(const std::byte* values, Index stride, void*) {
  if (matrix_.entries == 0) return;
  Converter(*isa_, matrix_.dtype, matrix_.dtype)(values, stride, values_.get(), 1, matrix_.entries);
  for (Kept* layout = layouts_; layout != nullptr; layout = layout->next) layout->current = false;
}

PreparedMatrix::Kept* PreparedMatrix::find(const SlicedRows::Key& key) const {
  Kept* layout = layouts_;
  while (layout != nullptr && layout->rows.key() != key) layout = layout->next;
  return layout;
}

const SlicedRows& PreparedMatrix::layout(const SlicedRows::Key& key, const Machine& machine) const {
  if (const Kept* ready = find(key); ready != nullptr && ready->current) return ready->rows;
  SparseOperand oriented = matrix_;
  oriented.transpose = key.transpose;
  const ProcessLock lock(builder_);
  Kept* found = find(key);
  if (found == nullptr) {
    try {
      layouts_ = found = new Kept{{oriented, key, machine}, layouts_};
    } catch (const std::bad_alloc&) {
      fail(Error::Kind::memory, "cannot allocate the layout of a sparse matrix with ",
           matrix_.entries, " entries");
    }
  } else if (!found->current) {
    found->rows.take_values(oriented, machine);
    found->current = true;
  }
  return found->rows;
}

}  // namespace matloom::cpu
