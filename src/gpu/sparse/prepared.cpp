#include "gpu/sparse/prepared.hpp"

#include <utility>

#include "core/allocator.hpp"
#include "core/fail.hpp"
#include "gpu/backend.hpp"
#include "gpu/launcher.hpp"
#include "gpu/sparse/indices.hpp"

namespace matloom::gpu {
namespace {

constexpr Index array_alignment = 256;

}  // namespace

PreparedMatrix::PreparedMatrix(const SparseOperand& view, const Stream& stream)
    : platform_(stream.platform), matrix_(view) {
  if (stream.is_capturing()) {
    refuse("a SparseMatrix cannot be made while the stream is being captured: make it before");
  }
  stream.check_memory(view);
  const RelaxedCapture relaxed(platform_);
  SparseOperand& s = matrix_;
  const auto room = [](Index count, DType type) {
    return round_up(count * size_of(type), array_alignment);
  };
  const Index cols_at = room(row_data_size(s), s.index_dtype);
  const Index values_at = cols_at + room(s.entries, s.index_dtype);
  arrays_ = platform_.allocate_lasting(values_at + room(s.entries, s.dtype), stream);
  const SparseCopy copy{arrays_.get(), arrays_.get() + cols_at, arrays_.get() + values_at};
  const IndexSurvey survey = check_indices(view, stream, copy);
  longest_row_ = survey.longest_row;
  s.row_data = copy.row_data;
  s.col_indices = copy.col_indices;
  s.values = copy.values;
  s.trusted = survey.is_sorted_by_row();
  s.prepared = this;
}

PreparedMatrix::~PreparedMatrix() {
  for (const Kept* kept = layouts_; kept != nullptr;) delete std::exchange(kept, kept->next);
}

void PreparedMatrix::set_values(const std::byte* values, Index stride, void* handle) {
  const SparseOperand& s = matrix_;
  if (s.entries == 0) return;
  const DeviceScope scope(platform_, s.device);
  const Stream stream{platform_, s.device, handle};
  stream.check_memory("the array of values", values);
  platform_.check_context("the SparseMatrix", s.row_data, stream);
  const bool captured = stream.is_capturing();
  note_use(handle);
  const std::lock_guard lock(mutex_);
  if (!captured && !values_set_) values_set_ = platform_.make_event(s.device);
  graph_sets_values_ |= captured;
  auto* const own = static_cast<std::byte*>(const_cast<void*>(s.values));
  Launcher{stream}(plan_copy({values, own, s.dtype, {{s.entries, stride, 1}}}),
                   {.a = values, .c = own});
  if (!captured) platform_.record(values_set_.get(), handle);
  for (const Kept* kept = layouts_; kept != nullptr; kept = kept->next) {
    if (kept->takes_values_each_time || kept->is_stale) continue;
    follow_filling(*kept, stream);
    take_values(kept->layout, stream);
  }
}

void PreparedMatrix::copy_values(std::byte* to, Index stride, void* handle) const {
  const SparseOperand& s = matrix_;
  const DeviceScope scope(platform_, s.device);
  const Stream stream{platform_, s.device, handle};
  stream.check_memory("the array of values", to);
  platform_.check_context("the SparseMatrix", s.row_data, stream);
  note_use(handle);
  const auto* const own = static_cast<const std::byte*>(s.values);
  Launcher{stream}(plan_copy({own, to, s.dtype, {{s.entries, 1, stride}}}), {.a = own, .c = to});
}

PreparedMatrix::PreparedMatrix(const PreparedMatrix& origin, DType type, const Stream& stream)
    : platform_(stream.platform),
      matrix_(origin.matrix_),
      origin_(&origin),
      own_stream_(stream.handle),
      is_reusable_(platform_.keeps_order(stream.handle)) {
  const RelaxedCapture relaxed(platform_);
  const Handle own = stream.is_capturing() ? platform_.make_stream(stream) : nullptr;
  const Stream free{platform_, stream.device, own ? own.get() : stream.handle};
  arrays_ = with_room(stream.device, [&] {
    return platform_.allocate_lasting(std::max<Index>(matrix_.entries, 1) * size_of(type), free);
  });
  if (own) platform_.wait_for_stream(free.handle);
  matrix_.dtype = type;
  matrix_.values = arrays_.get();
  matrix_.prepared = this;
}

std::shared_ptr<detail::PreparedSparse> PreparedMatrix::with_values(const std::byte* values,
                                                                    Index stride, DType type,
                                                                    void* handle) const {
  if (origin_ != nullptr) return origin_->with_values(values, stride, type, handle);
  const DeviceScope scope(platform_, matrix_.device);
  check_type("the vector of values", type, platform_.find_gpu(matrix_.device).has_f64,
             matrix_.device);
  const Stream stream{platform_, matrix_.device, handle};
  std::unique_ptr<PreparedMatrix> matrix =
      stream.is_capturing() ? nullptr : take_spare(type, handle);
  if (!matrix) matrix.reset(new PreparedMatrix(*this, type, stream));
  matrix->set_values(values, stride, handle);
  // The deleter lives as long as the matrix's own weak pointer, so it lets the origin go itself.
  return std::shared_ptr<PreparedMatrix>(
      matrix.release(), [origin = shared_from_this()](PreparedMatrix* dropped) mutable {
        std::exchange(origin, nullptr)->keep_spare(std::unique_ptr<PreparedMatrix>(dropped));
      });
}

void PreparedMatrix::note_use(void* handle) const {
  if (origin_ == nullptr) return;
  const DeviceScope scope(platform_, matrix_.device);
  if (platform_.is_capturing(handle)) is_captured_ = true;
  if (handle != own_stream_ || is_captured_) is_reusable_ = false;
}

std::unique_ptr<PreparedMatrix> PreparedMatrix::take_spare(DType type, void* handle) const {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find_if(spares_, [&](const auto& x) {
    return x->is_reusable_ && x->matrix_.dtype == type && x->own_stream_ == handle;
  });
  if (found == spares_.end()) return nullptr;
  std::unique_ptr<PreparedMatrix> matrix = std::move(*found);
  spares_.erase(found);
  // Its next products may need few of its layouts.
  for (const Kept* kept = matrix->layouts_; kept != nullptr; kept = kept->next)
    kept->is_stale = true;
  return matrix;
}

void PreparedMatrix::keep_spare(std::unique_ptr<PreparedMatrix> matrix) const {
  constexpr std::size_t most_spares = 16;
  const std::lock_guard lock(mutex_);
  if (matrix->is_captured_ || (matrix->is_reusable_ && spares_.size() < most_spares))
    spares_.push_back(std::move(matrix));
}

Layout PreparedMatrix::borrow_layout(const LayoutKey& key, const Stream& stream) const {
  Layout layout = origin_->layout(key, stream);
  layout.values.from = matrix_.dtype;
  layout.memory = platform_.allocate_lasting(
      std::max<Index>(layout.values.count, 1) * size_of(key.sum), stream);
  layout.bundles.values = layout.memory.get();
  take_values(layout, stream);
  return layout;
}

void PreparedMatrix::follow_filling(const Kept& kept, const Stream& stream) const {
  if (kept.is_filled) return;
  const RelaxedCapture relaxed(platform_);
  if (!platform_.has_happened(kept.filling.get(), matrix_.device)) {
    if (!stream.is_capturing()) return platform_.order_after(kept.filling.get(), stream.handle);
    platform_.wait_for_event(kept.filling.get());  // a graph cannot wait for work outside it
  }
  kept.is_filled = true;
}

void PreparedMatrix::take_values(const Layout& layout, const Stream& stream) const {
  Launcher{stream}(layout.values,
                   {.a = matrix_.values, .c = const_cast<void*>(layout.bundles.values)});
}

const PreparedMatrix::Kept* PreparedMatrix::find(const LayoutKey& key) const {
  const Kept* kept = layouts_;
  while (kept != nullptr && kept->layout.key != key) kept = kept->next;
  return kept;
}

const PreparedMatrix::Kept* PreparedMatrix::make(const LayoutKey& key, const Stream& like) const {
  const std::lock_guard lock(mutex_);
  const Kept* kept = find(key);
  if (kept != nullptr && !kept->is_stale) {
    follow_filling(*kept, like);
    return kept;
  }
  const RelaxedCapture relaxed(platform_);
  // The work must not join a capture, and an analysis must not wait for the caller's other work.
  // Making a stream takes as long as the analysis of a small matrix, so the caller's is used if it
  // can be.
  const bool is_free = !like.is_capturing() && (kept != nullptr || platform_.is_idle(like.handle));
  const Handle own = is_free ? nullptr : platform_.make_stream(like);
  const Stream stream{platform_, matrix_.device, is_free ? like.handle : own.get()};
  if (values_set_) platform_.order_after(values_set_.get(), stream.handle);
  std::unique_ptr<Kept> made;
  if (kept != nullptr) {
    kept->takes_values_each_time = graph_sets_values_;
    take_values(kept->layout, stream);
  } else {
    SparseOperand oriented = matrix_;
    oriented.transpose = key.transpose;
    // NOLINTNEXTLINE(modernize-make-unique): not every C++20 compiler lets it make an aggregate
    made.reset(new Kept{origin_ != nullptr
                            ? borrow_layout(key, stream)
                            : stream.kernels().make_layout(oriented, longest_row_, key, stream),
                        graph_sets_values_, layouts_});
    kept = made.get();
  }
  if (is_free) {
    if (!kept->filling) kept->filling = platform_.make_event(matrix_.device);
    platform_.record(kept->filling.get(), stream.handle);
  } else {
    platform_.wait_for_stream(stream.handle);
  }
  kept->is_filled = !is_free;
  kept->is_stale = false;
  if (made) layouts_ = made.release();
  return kept;
}

const Layout& PreparedMatrix::layout(const LayoutKey& key, const Stream& stream) const {
  const Kept* kept = find(key);
  if (kept != nullptr && !kept->is_stale) {
    follow_filling(*kept, stream);
  } else {
    kept = with_room(matrix_.device, [&] {
      // The analysis holds a lock, and may run on a short-lived stream. We use our own pool,
      // because the caller's allocator may wait for another thread, and would keep memory for that
      // stream.
      const UsingAllocator own_pool(nullptr);
      return make(key, stream);
    });
  }
  if (kept->takes_values_each_time) take_values(kept->layout, stream);
  return kept->layout;
}

}  // namespace matloom::gpu
