#include "gpu/sparse/prepared.hpp"

#include <array>
#include <utility>

#include "core/allocator.hpp"
#include "core/fail.hpp"
#include "gpu/backend.hpp"
#include "gpu/sparse/indices.hpp"

namespace matloom::cuda {
namespace {

constexpr Index array_alignment = 256;

}  // namespace

PreparedMatrix::PreparedMatrix(const SparseOperand& view, void* stream) : matrix_(view) {
  if (is_capturing(stream)) {
    refuse("a SparseMatrix cannot be made while the stream is being captured: make it before");
  }
  check_arrays(view, stream);
  const RelaxedCapture relaxed;
  SparseOperand& s = matrix_;
  const std::array<std::pair<const void**, Index>, 3> arrays{
      {{&s.row_data, row_data_size(s) * size_of(s.index_dtype)},
       {&s.col_indices, s.entries * size_of(s.index_dtype)},
       {&s.values, s.entries * size_of(s.dtype)}}};
  Index total = 0;
  for (const auto& [array, bytes] : arrays) total += round_up(bytes, array_alignment);
  arrays_ = allocate_lasting(total, s.device);
  std::byte* to = arrays_.get();
  for (const auto& [array, bytes] : arrays) {
    if (bytes != 0) {
      check(
          cudaMemcpyAsync(to, *array, bytes, cudaMemcpyDefault, static_cast<cudaStream_t>(stream)),
          "copy a sparse matrix");
    }
    *array = to;
    to += round_up(bytes, array_alignment);
  }
  s.trusted = check_indices(s, stream);
  s.prepared = this;
}

PreparedMatrix::~PreparedMatrix() {
  for (const Kept* kept = layouts_; kept != nullptr;) delete std::exchange(kept, kept->next);
}

void PreparedMatrix::set_values(const std::byte* values, Index stride, void* stream) {
  const SparseOperand& s = matrix_;
  if (s.entries == 0) return;
  const DeviceScope scope(s.device);
  check_memory("the array of values", values, s.device, stream);
  const bool captured = is_capturing(stream);
  const std::lock_guard lock(mutex_);
  if (!captured && !values_set_) values_set_ = make_event(s.device, cudaEventDefault);
  graph_sets_values_ |= captured;
  auto* const own = static_cast<std::byte*>(const_cast<void*>(s.values));
  backend().copy({values, own, s.dtype, {{s.entries, stride, 1}}}, s.device, stream);
  if (!captured) {
    check(cudaEventRecord(values_set_.get(), static_cast<cudaStream_t>(stream)), "record an event");
  }
  for (const Kept* kept = layouts_; kept != nullptr; kept = kept->next) {
    if (!kept->takes_values_each_time) kept->layout.take_values(s, stream);
  }
}

const PreparedMatrix::Kept* PreparedMatrix::find(const LayoutKey& key) const {
  const Kept* kept = layouts_;
  while (kept != nullptr && kept->layout.key() != key) kept = kept->next;
  return kept;
}

const PreparedMatrix::Kept* PreparedMatrix::make(const LayoutKey& key) const {
  const std::lock_guard lock(mutex_);
  if (const Kept* const made = find(key)) return made;
  const RelaxedCapture relaxed;
  const auto stream = make_stream(matrix_.device);
  SparseOperand oriented = matrix_;
  oriented.transpose = key.transpose;
  std::unique_ptr<const Kept> kept(
      new Kept{{oriented, key, stream.get()}, graph_sets_values_, layouts_});
  if (!kept->takes_values_each_time) {
    if (values_set_) check(cudaStreamWaitEvent(stream.get(), values_set_.get()), "order streams");
    kept->layout.take_values(matrix_, stream.get());
  }
  // Any stream may use the layout as soon as it is listed.
  check(cudaStreamSynchronize(stream.get()), "analyse a sparse matrix");
  return layouts_ = kept.release();
}

const Layout& PreparedMatrix::layout(const LayoutKey& key, void* stream) const {
  const Kept* kept = find(key);
  if (kept == nullptr) {
    kept = with_room(matrix_.device, [&] {
      // Another allocator would go on keeping memory for the short-lived stream of the analysis.
      const UsingAllocator own_pool(nullptr);
      return make(key);
    });
  }
  if (kept->takes_values_each_time) kept->layout.take_values(matrix_, stream);
  return kept->layout;
}

}  // namespace matloom::cuda
