#include "gpu/sparse/prepared.hpp"

#include <array>
#include <utility>

#include "core/allocator.hpp"
#include "core/fail.hpp"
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
  const std::array<std::pair<const void**, Index>, 3> arrays{
      {{&s.row_data, row_data_size(s) * size_of(s.index_dtype)},
       {&s.col_indices, s.entries * size_of(s.index_dtype)},
       {&s.values, s.entries * size_of(s.dtype)}}};
  Index total = 0;
  for (const auto& [array, bytes] : arrays) total += round_up(bytes, array_alignment);
  arrays_ = platform_.allocate_lasting(total, stream);
  std::byte* to = arrays_.get();
  for (const auto& [array, bytes] : arrays) {
    if (bytes != 0) platform_.copy(to, *array, bytes, stream.handle);
    *array = to;
    to += round_up(bytes, array_alignment);
  }
  s.trusted = check_indices(s, stream);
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
  const std::lock_guard lock(mutex_);
  if (!captured && !values_set_) values_set_ = platform_.make_event(s.device);
  graph_sets_values_ |= captured;
  auto* const own = static_cast<std::byte*>(const_cast<void*>(s.values));
  Launcher{stream}(plan_copy({values, own, s.dtype, {{s.entries, stride, 1}}}),
                   {.a = values, .c = own});
  if (!captured) platform_.record(values_set_.get(), handle);
  for (const Kept* kept = layouts_; kept != nullptr; kept = kept->next) {
    if (!kept->takes_values_each_time) take_values(kept->layout, stream);
  }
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
  if (const Kept* const made = find(key)) return made;
  const RelaxedCapture relaxed(platform_);
  const Handle own = platform_.make_stream(like);
  const Stream stream{platform_, matrix_.device, own.get()};
  SparseOperand oriented = matrix_;
  oriented.transpose = key.transpose;
  std::unique_ptr<const Kept> kept(
      new Kept{stream.kernels().make_layout(oriented, key, stream), graph_sets_values_, layouts_});
  if (!kept->takes_values_each_time) {
    if (values_set_) platform_.order_after(values_set_.get(), own.get());
    take_values(kept->layout, stream);
  }
  // Any stream may use the layout as soon as it is listed.
  platform_.wait_for_stream(own.get());
  return layouts_ = kept.release();
}

const Layout& PreparedMatrix::layout(const LayoutKey& key, const Stream& stream) const {
  const Kept* kept = find(key);
  if (kept == nullptr) {
    kept = with_room(matrix_.device, [&] {
      // The analysis runs on a short-lived stream. We use our own pool, because the caller's
      // allocator would go on keeping memory for that stream.
      const UsingAllocator own_pool(nullptr);
      return make(key, stream);
    });
  }
  if (kept->takes_values_each_time) take_values(kept->layout, stream);
  return kept->layout;
}

}  // namespace matloom::gpu
