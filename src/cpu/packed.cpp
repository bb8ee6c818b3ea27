#include "cpu/packed.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <mutex>

#include "core/fail.hpp"
#include "cpu/costs.hpp"
#include "cpu/dense/pack.hpp"

namespace matloom::cpu {
namespace {

constexpr Index width = PackedLayout::panel_cols;
/// The rows of a panel that are read at a time.
constexpr Index depth = 256;
constexpr float infinity = std::numeric_limits<float>::infinity();

using Row = std::array<float, width>;

/// The columns of one matrix that make a panel.
struct Panel {
  Index item;
  Index col;
  Index cols;

  [[nodiscard]] Matrix of(const Operand& x) const {
    const int rank = x.shape.size();
    return matrix_of(x, x.strides[rank - 2], x.strides[rank - 1])
        .shifted(rank == 3 ? item * x.strides[0] : 0)
        .from(0, col);
  }
  [[nodiscard]] std::byte* in(const Operand& packed, const PackedLayout& layout) const {
    return static_cast<std::byte*>(const_cast<void*>(packed.data)) + item * layout.matrix_bytes +
           col / width * layout.panel_bytes;
  }
};

/// Reads rows of a panel as floats. Columns beyond the last are zero.
class Rows {
 public:
  Rows(const Isa& isa, const Panel& panel, const Operand& x, std::byte* stage)
      : source_(panel.of(x)),
        cols_(panel.cols),
        packer_(isa, isa.vector->f32, source_, DType::f32, stage) {}

  /// Calls `visit(k, row)` for these rows.
  template <class Visit>
  void for_each(Index first, Index last, Visit visit) {
    for (Index k = first; k < last; k += depth) {
      const Index count = std::min(depth, last - k);
      if (std::exchange(held_, k) != k) {
        if (cols_ < width) rows_ = {};
        packer_.panels(source_.from(k, 0), count, cols_,
                       {reinterpret_cast<std::byte*>(&rows_), width, 0});
      }
      for (Index i = 0; i < count; ++i) visit(k + i, rows_[i]);
    }
  }

 private:
  std::array<Row, depth> rows_;
  Matrix source_;
  Index cols_;
  Packer packer_;
  Index held_ = -1;
};

/// Calls `visit(isa, panel, stage)` on all threads.
template <class Visit>
void for_each_panel(const Dims& shape, Visit visit) {
  const Machine machine = this_machine();
  const Index n = shape.back(), across = ceil_div(n, width);
  const Index panels = (shape.size() == 3 ? shape[0] : 1) * across;
  const int threads = useful_threads(area(panels * width, shape[shape.size() - 2]), machine);
  parallel_for({threads, panels, Packer::stage_bytes(machine.isa->vector->f32, depth)},
               [&](Index task, std::byte* stage) {
                 const Index col = task % across * width;
                 visit(*machine.isa, Panel{task / across, col, std::min(width, n - col)}, stage);
               });
}

/// Keeps the first place at which any thread has found a number that is not finite.
class FiniteCheck {
 public:
  void check(const Panel& panel, Index k, const Row& row) {
    int bad = 0;
    for (const float x : row) bad += std::abs(x) < infinity ? 0 : 1;
    if (bad == 0) return;
    const Index col =
        std::ranges::find_if(row, [](float x) { return !std::isfinite(x); }) - row.begin();
    const std::array place{panel.item, k, panel.col + col};
    const std::lock_guard lock(mutex_);
    first_ = std::min(first_.value_or(place), place);
  }

  void report(const char* name, const Operand& x,
              const char* fault = "is not finite as a float32") const {
    if (!first_) return;
    refuse("the ", name, " at ", Dims(first_->end() - x.shape.size(), first_->end()), " ", fault,
           ", so the matrix cannot be quantised");
  }

 private:
  std::mutex mutex_;
  std::optional<std::array<Index, 3>> first_;
};

/// The words are zero to begin with.
template <class Integer>
void put_integers(std::byte* panel, int bits, Index k, Integer integer) {
  auto* const words = reinterpret_cast<std::uint32_t*>(panel) + k * bits / 32 * width;
  const auto shift = static_cast<int>(k * bits % 32);
  for (Index j = 0; j < width; ++j) words[j] |= static_cast<std::uint32_t>(integer(j)) << shift;
}

void copy_panel(const Isa& isa, const Matrix& from, Index k, Index cols, std::byte* to,
                std::byte* stage) {
  const Format words{.word_bytes = 4, .group = 4 / size_of(from.type)};
  const Packer packer(isa, words, from, from.type, stage);
  for (Index done = 0; done < k; done += depth) {
    packer.panels(from.from(done, 0), std::min(depth, k - done), cols,
                  {to + done / words.group * PackedLayout::row_bytes, width, 0});
  }
}

/// The least `T` with which `steps` reach from `low` to `high`, unless they would then pass the
/// largest `T`. A float is only rounded to nearest.
template <class T>
T scale_between(double low, double high, double steps) {
  using Bits = std::conditional_t<sizeof(T) == 2, std::uint16_t, std::uint32_t>;
  const auto beside = [](T x, int places) {
    return std::bit_cast<T>(static_cast<Bits>(std::bit_cast<Bits>(x) + places));
  };
  const auto exact = static_cast<float>((high - low) / steps);
  T scale(exact);
  if (scale < exact) scale = beside(scale, 1);
  const bool overflows = low + steps * scale > beside(T(infinity), -1);
  return overflows ? beside(scale, -1) : scale;
}

/// A group's least weight is its offset, and its greatest takes about the highest integer. `T` is
/// the type of the scales, which holds every weight.
template <class T>
void quantize_group(Rows& rows, const PackedLayout& layout, Index group, const Panel& panel,
                    FiniteCheck& finite, std::byte* to) {
  const int bits = layout.encoding.bits;
  const Index first = group * layout.encoding.group,
              last = std::min(first + layout.encoding.group, layout.k);
  Row low, high;
  std::array<T, width> scales, offsets;
  low.fill(infinity);
  high.fill(-infinity);
  rows.for_each(first, last, [&](Index k, const Row& row) {
    finite.check(panel, k, row);
    for (Index j = 0; j < width; ++j) {
      low[j] = std::min(low[j], row[j]);
      high[j] = std::max(high[j], row[j]);
    }
  });
  const double highest = (1 << bits) - 1;
  std::array<double, width> inverses;
  for (Index j = 0; j < width; ++j) {
    scales[j] = scale_between<T>(low[j], high[j], highest);
    offsets[j] = T(low[j]);
    inverses[j] = scales[j] > 0 ? 1 / double{scales[j]} : 0;
  }
  rows.for_each(first, last, [&](Index k, const Row& row) {
    put_integers(to, bits, k, [&](Index j) {
      return static_cast<int>(std::min(highest, (double{row[j]} - low[j]) * inverses[j] + 0.5));
    });
  });
  std::memcpy(to + layout.scales_at + group * Index{sizeof scales}, &scales, sizeof scales);
  std::memcpy(to + layout.offsets_at + group * Index{sizeof offsets}, &offsets, sizeof offsets);
}

}  // namespace

void pack_weights(const Operand& weights, const Operand& packed) {
  const PackedLayout layout = layout_of(packed);
  FiniteCheck finite;
  for_each_panel(weights.shape, [&](const Isa& isa, const Panel& panel, std::byte* stage) {
    std::byte* const to = panel.in(packed, layout);
    std::memset(to, 0, layout.panel_bytes);
    if (layout.groups == 0)
      return copy_panel(isa, panel.of(weights), layout.k, panel.cols, to, stage);
    Rows rows(isa, panel, weights, stage);
    const DType type = layout.encoding.scales;
    const auto quantize = type == DType::f16    ? quantize_group<f16>
                          : type == DType::bf16 ? quantize_group<bf16>
                                                : quantize_group<float>;
    for (Index group = 0; group < layout.groups; ++group)
      quantize(rows, layout, group, panel, finite, to);
  });
  finite.report("weight", weights);
}

std::uint8_t zero_point_for(const Operand& q, int bits) {
  std::mutex mutex;
  float least = 0, most = 0;
  for_each_panel(q.shape, [&](const Isa& isa, const Panel& panel, std::byte* stage) {
    Row low{}, high{};
    Rows(isa, panel, q, stage).for_each(0, q.shape[q.shape.size() - 2], [&](Index, const Row& row) {
      for (Index j = 0; j < width; ++j) {
        low[j] = std::min(low[j], row[j]);
        high[j] = std::max(high[j], row[j]);
      }
    });
    const std::lock_guard lock(mutex);
    least = std::min(least, std::ranges::min(low));
    most = std::max(most, std::ranges::max(high));
  });
  const int half = 1 << (bits - 1), zero = least < 0 ? half : 0;
  if (least < static_cast<float>(-half) || most >= static_cast<float>(2 * half - zero)) {
    refuse("q holds ", least < static_cast<float>(-half) ? least : most,
           least < 0 ? " among negative integers" : "", ", but ", bits, " bits hold either 0 to ",
           2 * half - 1, " or ", -half, " to ", half - 1);
  }
  return static_cast<std::uint8_t>(zero);
}

void pack_integers(const Operand& q, const Operand& scales, const Operand* offsets,
                   const Operand& packed) {
  const PackedLayout layout = layout_of(packed);
  const Encoding& encoding = layout.encoding;
  FiniteCheck finite_scales, finite_offsets, finite_weights;
  for_each_panel(q.shape, [&](const Isa& isa, const Panel& panel, std::byte* stage) {
    std::byte* const to = panel.in(packed, layout);
    std::memset(to, 0, layout.panel_bytes);
    Rows(isa, panel, q, stage).for_each(0, layout.k, [&](Index k, const Row& row) {
      put_integers(to, encoding.bits, k,
                   [&](Index j) { return static_cast<int>(row[j]) + encoding.zero; });
    });
    const Converter narrow(isa, DType::f32, encoding.scales);
    const auto put = [&](const Operand& x, Index at, FiniteCheck& finite) {
      Rows(isa, panel, x, stage).for_each(0, layout.groups, [&](Index group, const Row& row) {
        finite.check(panel, group, row);
        narrow(reinterpret_cast<const std::byte*>(&row), 1,
               to + at + group * width * size_of(encoding.scales), 1, width);
      });
    };
    put(scales, layout.scales_at, finite_scales);
    // A kernel may move a quarter of the integers' range into the scale.
    Rows(isa, panel, scales, stage).for_each(0, layout.groups, [&](Index group, Row row) {
      for (float& scale : row) scale *= static_cast<float>(1 << (encoding.bits - 2));
      finite_weights.check(panel, group, row);
    });
    if (offsets != nullptr) put(*offsets, layout.offsets_at, finite_offsets);
  });
  finite_scales.report("scale", scales);
  finite_weights.report("scale", scales, "makes most weights overflow a float32");
  finite_offsets.report("offset", scales);
}

float largest_factor(const Operand& packed) {
  const PackedLayout layout = layout_of(packed);
  const Encoding& encoding = layout.encoding;
  std::mutex mutex;
  float largest = 0;
  for_each_panel(packed.shape, [&](const Isa& isa, const Panel& panel, std::byte*) {
    const Converter widen(isa, encoding.scales, DType::f32);
    float own = 0;
    for (const Index at :
         {layout.scales_at, encoding.has_offsets ? layout.offsets_at : layout.scales_at}) {
      for (Index group = 0; group < layout.groups; ++group) {
        Row row;
        widen(panel.in(packed, layout) + at + group * width * size_of(encoding.scales), 1,
              reinterpret_cast<std::byte*>(&row), 1, width);
        for (const float x : row) own = std::max(own, std::abs(x));
      }
    }
    const std::lock_guard lock(mutex);
    largest = std::max(largest, own);
  });
  return largest;
}

void unpack_integers(const Operand& packed, std::byte* q, std::byte* scales, std::byte* offsets) {
  const PackedLayout layout = layout_of(packed);
  const Encoding& encoding = layout.encoding;
  const Index size = size_of(encoding.scales);
  for_each_panel(packed.shape, [&](const Isa&, const Panel& panel, std::byte*) {
    const std::byte* const from = panel.in(packed, layout);
    for (Index k = 0; k < layout.k; ++k) {
      const auto* words =
          reinterpret_cast<const std::uint32_t*>(from) + k * encoding.bits / 32 * width;
      std::byte* const row = q + (panel.item * layout.k + k) * layout.n + panel.col;
      for (Index j = 0; j < panel.cols; ++j) {
        const std::uint32_t stored =
            words[j] >> k * encoding.bits % 32 & ((1U << encoding.bits) - 1);
        row[j] = static_cast<std::byte>(stored - encoding.zero);
      }
    }
    for (Index group = 0; group < layout.groups; ++group) {
      const Index at = ((panel.item * layout.groups + group) * layout.n + panel.col) * size;
      const std::byte* const row = from + group * width * size;
      std::memcpy(scales + at, row + layout.scales_at, panel.cols * size);
      if (encoding.has_offsets)
        std::memcpy(offsets + at, row + layout.offsets_at, panel.cols * size);
    }
  });
}

}  // namespace matloom::cpu
