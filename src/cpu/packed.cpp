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
/// The rows of a strip that are read at a time.
constexpr Index depth = 256;
constexpr float infinity = std::numeric_limits<float>::infinity();

using Row = std::array<float, width>;

/// At most 16 columns of one matrix: a panel, or a part of a compact one.
struct Strip {
  Index item;
  Index col;
  Index cols;

  [[nodiscard]] Matrix of(const Operand& x) const {
    const int rank = x.shape.size();
    return matrix_of(x, x.strides[rank - 2], x.strides[rank - 1])
        .shifted(rank == 3 ? item * x.strides[0] : 0)
        .from(0, col);
  }
};

/// Where a strip lies in a packed matrix.
class Place {
 public:
  Place(const Operand& packed, const PackedLayout& layout, const Strip& strip)
      : layout_(layout),
        panel_(static_cast<std::byte*>(const_cast<void*>(packed.data)) +
               strip.item * layout.matrix_bytes + strip.col / layout.width * layout.panel_bytes),
        within_(strip.col % layout.width),
        cols_(strip.cols) {}

  /// A panel's first strip fills all of it with zeros.
  void clear() const {
    if (within_ == 0) std::memset(panel_, 0, layout_.panel_bytes);
  }

  /// Those that hold row `k`.
  [[nodiscard]] std::uint32_t* words(Index k) const {
    return reinterpret_cast<std::uint32_t*>(panel_) +
           k * layout_.encoding.bits / 32 * layout_.width + within_;
  }

  /// A group's scales or offsets, whose first row is `at`.
  [[nodiscard]] std::byte* factors(Index at, Index group) const {
    return panel_ + at + group * layout_.group_bytes + within_ * size_of(layout_.encoding.scales);
  }

  /// The words are zero to begin with.
  template <class Integer>
  void put_integers(Index k, Integer integer) const {
    std::uint32_t* const to = words(k);
    const auto shift = static_cast<int>(k * layout_.encoding.bits % 32);
    for (Index j = 0; j < cols_; ++j) to[j] |= static_cast<std::uint32_t>(integer(j)) << shift;
  }

 private:
  const PackedLayout& layout_;
  std::byte* panel_;
  Index within_;  ///< the panel's columns before the strip
  Index cols_;
};

/// Reads rows of a strip as floats. Columns beyond the last are zero.
class Rows {
 public:
  Rows(const Isa& isa, const Strip& strip, const Operand& x, std::byte* stage)
      : source_(strip.of(x)),
        cols_(strip.cols),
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

/// Calls `visit(isa, strip, stage)` on all threads. One thread takes a panel's strips in order.
template <class Visit>
void for_each_strip(const Dims& shape, Index panel_cols, Visit visit) {
  const Machine machine = this_machine();
  const Index n = shape.back(), across = ceil_div(n, panel_cols);
  const Index panels = (shape.size() == 3 ? shape[0] : 1) * across;
  const int threads = useful_threads(area(panels * panel_cols, shape[shape.size() - 2]), machine);
  parallel_for({threads, panels, Packer::stage_bytes(machine.isa->vector->f32, depth)},
               [&](Index task, std::byte* stage) {
                 const Index first = task % across * panel_cols;
                 for (Index col = first; col < std::min(n, first + panel_cols); col += width)
                   visit(*machine.isa, Strip{task / across, col, std::min(width, n - col)}, stage);
               });
}

/// Keeps the first place at which any thread has found a number that is not finite.
class FiniteCheck {
 public:
  void check(const Strip& strip, Index k, const Row& row) {
    int bad = 0;
    for (const float x : row) bad += std::abs(x) < infinity ? 0 : 1;
    if (bad == 0) return;
    const Index col =
        std::ranges::find_if(row, [](float x) { return !std::isfinite(x); }) - row.begin();
    const std::array place{strip.item, k, strip.col + col};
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

void copy_strip(const Isa& isa, const Matrix& from, Index k, Index cols, std::byte* to,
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
void quantize_group(Rows& rows, const PackedLayout& layout, Index group, const Strip& strip,
                    FiniteCheck& finite, const Place& to) {
  const int bits = layout.encoding.bits;
  const Index first = group * layout.encoding.group,
              last = std::min(first + layout.encoding.group, layout.k);
  Row low, high;
  std::array<T, width> scales, offsets;
  low.fill(infinity);
  high.fill(-infinity);
  rows.for_each(first, last, [&](Index k, const Row& row) {
    finite.check(strip, k, row);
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
    to.put_integers(k, [&](Index j) {
      return static_cast<int>(std::min(highest, (double{row[j]} - low[j]) * inverses[j] + 0.5));
    });
  });
  std::memcpy(to.factors(layout.scales_at, group), &scales, strip.cols * sizeof(T));
  std::memcpy(to.factors(layout.offsets_at, group), &offsets, strip.cols * sizeof(T));
}

}  // namespace

void pack_weights(const Operand& weights, const Operand& packed) {
  const PackedLayout layout = layout_of(packed);
  FiniteCheck finite;
  for_each_strip(weights.shape, layout.width,
                 [&](const Isa& isa, const Strip& strip, std::byte* stage) {
                   const Place to(packed, layout, strip);
                   to.clear();
                   if (layout.groups == 0)
                     return copy_strip(isa, strip.of(weights), layout.k, strip.cols,
                                       reinterpret_cast<std::byte*>(to.words(0)), stage);
                   Rows rows(isa, strip, weights, stage);
                   const DType type = layout.encoding.scales;
                   const auto quantize = type == DType::f16    ? quantize_group<f16>
                                         : type == DType::bf16 ? quantize_group<bf16>
                                                               : quantize_group<float>;
                   for (Index group = 0; group < layout.groups; ++group)
                     quantize(rows, layout, group, strip, finite, to);
                 });
  finite.report("weight", weights);
}

std::uint8_t zero_point_for(const Operand& q, int bits) {
  std::mutex mutex;
  float least = 0, most = 0;
  for_each_strip(q.shape, width, [&](const Isa& isa, const Strip& strip, std::byte* stage) {
    Row low{}, high{};
    Rows(isa, strip, q, stage).for_each(0, q.shape[q.shape.size() - 2], [&](Index, const Row& row) {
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
  for_each_strip(q.shape, layout.width, [&](const Isa& isa, const Strip& strip, std::byte* stage) {
    const Place to(packed, layout, strip);
    to.clear();
    Rows(isa, strip, q, stage).for_each(0, layout.k, [&](Index k, const Row& row) {
      to.put_integers(k, [&](Index j) { return static_cast<int>(row[j]) + encoding.zero; });
    });
    const Converter narrow(isa, DType::f32, encoding.scales);
    const auto put = [&](const Operand& x, Index at, FiniteCheck& finite) {
      Rows(isa, strip, x, stage).for_each(0, layout.groups, [&](Index group, const Row& row) {
        finite.check(strip, group, row);
        narrow(reinterpret_cast<const std::byte*>(&row), 1, to.factors(at, group), 1, strip.cols);
      });
    };
    put(scales, layout.scales_at, finite_scales);
    // A kernel may move a quarter of the integers' range into the scale.
    Rows(isa, strip, scales, stage).for_each(0, layout.groups, [&](Index group, Row row) {
      for (float& scale : row) scale *= static_cast<float>(1 << (encoding.bits - 2));
      finite_weights.check(strip, group, row);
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
  for_each_strip(packed.shape, layout.width, [&](const Isa& isa, const Strip& strip, std::byte*) {
    const Converter widen(isa, encoding.scales, DType::f32);
    float own = 0;
    for (const Index at :
         {layout.scales_at, encoding.has_offsets ? layout.offsets_at : layout.scales_at}) {
      for (Index group = 0; group < layout.groups; ++group) {
        Row row{};
        widen(Place(packed, layout, strip).factors(at, group), 1,
              reinterpret_cast<std::byte*>(&row), 1, strip.cols);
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
  for_each_strip(packed.shape, layout.width, [&](const Isa&, const Strip& strip, std::byte*) {
    const Place from(packed, layout, strip);
    for (Index k = 0; k < layout.k; ++k) {
      const std::uint32_t* const words = from.words(k);
      std::byte* const row = q + (strip.item * layout.k + k) * layout.n + strip.col;
      for (Index j = 0; j < strip.cols; ++j) {
        const std::uint32_t stored =
            words[j] >> k * encoding.bits % 32 & ((1U << encoding.bits) - 1);
        row[j] = static_cast<std::byte>(stored - encoding.zero);
      }
    }
    for (Index group = 0; group < layout.groups; ++group) {
      const Index at = ((strip.item * layout.groups + group) * layout.n + strip.col) * size;
      std::memcpy(scales + at, from.factors(layout.scales_at, group), strip.cols * size);
      if (encoding.has_offsets)
        std::memcpy(offsets + at, from.factors(layout.offsets_at, group), strip.cols * size);
    }
  });
}

}  // namespace matloom::cpu
