#include "cpu/dense/decoder.hpp"

#include <algorithm>

#include "cpu/executor.hpp"
#include "cpu/scratch.hpp"

namespace matloom::cpu {
namespace {

/// The most columns in a panel of any format.
constexpr Index widest_panel = max_tile_vectors * cache_line / 4;

/// What the packer is given. A packed matrix reaches it as floats.
Matrix source_of(const Problem& p) {
  if (!p.packed) return p.b;
  return {nullptr, 0, 1, DType::f32, reads_weights_as_stored(p) ? DType::f32 : p.b.cast, false};
}

template <class T>
void scale_rows(const Converter& convert, const Scales& scales, const Matrix& values,
                const Region& places, int components, std::byte* numbers, Index row_bytes) {
  constexpr Index most = Index{1} << Scales::block_shift;
  const bool one_each = values.col != 0 && scales.col_shift == 0;
  T factors[most] = {static_cast<T>(scales.number)};
  for (Index done = 0, count = 0; done < places.cols; done += count) {
    const Index col = places.col + done;
    count = std::min(places.cols - done, most - col % most);
    const std::byte* converted = nullptr;
    for (Index i = 0; i < places.rows; ++i) {
      const std::byte* from =
          values.at((places.row + i) >> scales.row_shift, col >> scales.col_shift);
      if (std::exchange(converted, from) != from) {
        convert(from, values.col, reinterpret_cast<std::byte*>(factors), 1, one_each ? count : 1);
      }
      T* const row = reinterpret_cast<T*>(numbers + i * row_bytes) + done * components;
      if (!one_each) {
        for (Index j = 0; j < count * components; ++j) row[j] *= factors[0];
      } else if (components == 1) {
        for (Index j = 0; j < count; ++j) row[j] *= factors[j];
      } else {
        for (Index j = 0; j < 2 * count; ++j) row[j] *= factors[j / 2];
      }
    }
  }
}

}  // namespace

Weights weights_at(const PackedLayout& layout, const std::byte* matrix, const Region& block) {
  const Encoding& encoding = layout.encoding;
  const Index group = encoding.group != 0 ? encoding.group : layout.k;
  const Index in_scales = block.row / group * layout.group_bytes;
  const Index row_bytes = 4 * layout.width;
  return {.words = matrix + block.row * encoding.bits / 32 * row_bytes,
          .scales = matrix + layout.scales_at + in_scales,
          .offsets = encoding.has_offsets ? matrix + layout.offsets_at + in_scales : nullptr,
          .panel_cols = layout.width,
          .panel_bytes = layout.panel_bytes,
          .group_bytes = layout.group_bytes,
          .run_bytes = ceil_div(block.rows * encoding.bits, 32) * row_bytes,
          .first_col = block.col,
          .cols = block.cols,
          .depth = block.rows,
          .group = group,
          .first_run = group - block.row % group,
          .scale_type = encoding.scales,
          .zero = static_cast<float>(encoding.zero)};
}

void apply_scales(const Isa& isa, const Scales& scales, Index item, const Region& places,
                  DType type, std::byte* numbers, Index row_bytes) {
  if (!scales.given) return;
  const DType real = component_of(type);
  (real == DType::f32 ? scale_rows<float>
                      : scale_rows<double>)(Converter(isa, scales.values.type, real), scales,
                                            scales.values.shifted(item), places,
                                            is_complex(type) ? 2 : 1, numbers, row_bytes);
}

Decoder::Decoder(const Isa& isa, const Format& format, const Problem& problem, bool applies_scales,
                 std::byte* stage)
    : isa_(isa),
      format_(format),
      p_(problem),
      applies_scales_(applies_scales && problem.scale_b.given),
      packer_(isa, format, source_of(problem), format.b, stage) {}

void Decoder::panels(const ItemOfB& b, const Region& block, const Panels& to) const {
  if (p_.packed) {
    expand(b.matrix.data, {block.row, b.first_col + block.col, block.rows, block.cols}, to);
  } else {
    packer_.panels(b.matrix.from(block.row, block.col), block.rows, block.cols, to);
  }
  for (Index col = 0; applies_scales_ && col < block.cols; col += to.cols) {
    apply_scales(
        isa_, p_.scale_b, b.scales,
        {block.row, b.first_col + block.col + col, block.rows, std::min(to.cols, block.cols - col)},
        format_.b, to.data + col / to.cols * to.next, to.cols * format_.word_bytes);
  }
}

void Decoder::expand(const std::byte* matrix, const Region& block, const Panels& to) const {
  const Format& floats = isa_.vector->f32;
  const Code code = code_of(*p_.packed);
  const bool to_pairs = format_.b == DType::bf16;
  if (!reads_weights_as_stored(p_) || block.col % floats.lanes != 0 ||
      (format_.b != DType::f32 && !to_pairs)) {
    return expand_and_convert(matrix, block, to);
  }
  Weights weights = weights_at(*p_.packed, matrix, block);
  const WeightKernels& kernels = *floats.weights[static_cast<int>(code)];
  if (!to_pairs) return kernels.expand(weights, to);
  if (code == Code::bf16) {  // its words are only copied, as those of f32 are
    weights.depth = ceil_div(block.rows, 2);
    floats.weights[static_cast<int>(Code::f32)]->expand(weights, to);
  } else {
    kernels.expand_pairs(weights, to);
  }
  packer_.pad(block.rows, block.cols, to);
}

void Decoder::expand_and_convert(const std::byte* matrix, const Region& block,
                                 const Panels& to) const {
  constexpr Index depth = 32, width = widest_panel + PackedLayout::panel_cols;
  alignas(cache_line) std::byte floats[depth * width * 4];
  const WeightKernels& kernels = *isa_.vector->f32.weights[static_cast<int>(code_of(*p_.packed))];
  Matrix source = source_of(p_);
  source.row = width;
  for (Index col = 0; col < block.cols; col += to.cols) {
    const Index cols = std::min(to.cols, block.cols - col);
    const Index skipped = (block.col + col) % PackedLayout::panel_cols;
    source.data = floats + 4 * skipped;
    for (Index k = 0; k < block.rows; k += depth) {
      const Index rows = std::min(depth, block.rows - k);
      kernels.expand(weights_at(*p_.packed, matrix,
                                {block.row + k, block.col + col - skipped, rows, skipped + cols}),
                     {floats, width, 0});
      packer_.panels(
          source, rows, cols,
          {to.data + col / to.cols * to.next + k / format_.group * to.cols * format_.word_bytes,
           to.cols, 0});
    }
  }
}

void decode(const Isa& isa, const Problem& p, int threads) {
  const VectorKernels& vector = *isa.vector;
  const Format& format = p.c.type == DType::c128  ? vector.c128
                         : p.c.type == DType::c64 ? vector.c64
                         : p.c.type == DType::f64 ? vector.f64
                                                  : vector.f32;
  constexpr Index depth = 256;
  const Index down = ceil_div(p.k, depth), across = ceil_div(p.n, widest_panel);
  const Index row_bytes = widest_panel * format.word_bytes;
  const Converter narrow(isa, format.b, p.c.type);
  parallel_for(
      {threads, batch_count(p.batch) * down * across,
       depth * row_bytes + Packer::stage_bytes(format, depth)},
      [&](Index task, std::byte* scratch) {
        const BatchOffset item = batch_offset(p.batch, task / across / down);
        const Index k = task / across % down * depth, col = task % across * widest_panel;
        const Region block{k, col, std::min(depth, p.k - k), std::min(widest_panel, p.n - col)};
        Decoder(isa, format, p, true, scratch + depth * row_bytes)
            .panels({p.b.shifted(item.b), item.scale_b, 0}, block, {scratch, widest_panel, 0});
        for (Index i = 0; i < block.rows; ++i) {
          narrow(scratch + i * row_bytes, 1, p.c.shifted(item.c).at(k + i, col), p.c.col,
                 block.cols);
        }
      });
}

}  // namespace matloom::cpu
