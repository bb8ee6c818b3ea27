// The cache-blocked driver.
//
// A task is a rectangle of C, for some batch items and one part of K. It packs what it needs in its
// own scratch, so tasks never wait for one another. For each block of K, a block of B sits in the
// L2 cache while rows of tiles pass over it; a tile's rows of A sit in L1.
#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>
#include <optional>

#include "cpu/pack.hpp"
#include "cpu/plan.hpp"
#include "cpu/scratch.hpp"
#include "cpu/store.hpp"
#include "cpu/tune.hpp"

namespace matloom::cpu {
namespace {

/// What the tasks of one product share, in one piece so that a worker fetches it at once.
struct Product {
  Product(const BlockedPlan& choice, const Problem& given) : plan(choice), problem(given) { arrange(problem, plan); }
  void operator()(Index task, std::byte* scratch) const;

  BlockedPlan plan;
  std::uint64_t serial = 0;  ///< tells this product's packed B from any earlier one's
  std::byte* parts = nullptr;
  std::optional<Store> store;
  Problem problem;
};

/// The matrices of one batch item, and where its sums go: `sums` is the task's first element.
struct Item {
  Matrix a;
  Matrix b;
  Matrix c;
  std::byte* sums;
};

/// Names what a scratch area holds, so that nothing is packed twice in a row.
struct PackedBlock {
  std::uint64_t product = 0;
  const std::byte* first = nullptr;
  Index depth = 0;
  Index cols = 0;
  bool operator==(const PackedBlock&) const = default;
};

class Task {
 public:
  Task(const Product& product, Index index, std::byte* scratch)
      : product_(product),
        plan_(product.plan),
        format_(*plan_.format),
        p_(product.problem),
        triangle_(computed_triangle(p_)),
        scratch_(scratch),
        sum_bytes_(size_of(format_.sum)) {
    const auto take = [&](Index extent, Index piece) -> Span {
      if (piece >= extent) return {0, extent};
      const Index pieces = ceil_div(extent, piece);
      const Index first = index % pieces * piece;
      index /= pieces;
      return {first, std::min(extent, first + piece)};
    };
    rows_ = take(p_.m, plan_.task_rows);
    cols_ = take(p_.n, plan_.task_cols);
    depth_ = take(p_.k, plan_.k_part);
    items_ = take(batch_count(p_.batch), plan_.task_items);
    cols_ = columns_touched(
        triangle_, {rows_.first, cols_.first, rows_.last - rows_.first, cols_.last - cols_.first});

    tile_.c_row = (plan_.k_parts > 1 ? p_.n
                   : plan_.buffered  ? plan_.sums_row
                                     : p_.c.row) *
                  sum_bytes_;
    tile_.a_row = plan_.pack_a ? plan_.a_row : p_.a.row * size_of(format_.a);
    tile_.a_step =
        plan_.pack_a || format_.group > 1 ? format_.word_bytes : p_.a.col * format_.word_bytes;
    tile_.inner.c = plan_.tile_cols * sum_bytes_;
    tile_.inner.b = plan_.pack_b ? plan_.panel_next * (plan_.tile_cols > plan_.panel_cols ? 2 : 1) : Index{plan_.tile_cols} * format_.word_bytes;
    if (plan_.dots) {
      tile_.b_step = plan_.pack_b ? plan_.a_row : p_.b.col * format_.word_bytes;
    } else {
      tile_.b_step = (plan_.pack_b ? plan_.panel_cols : p_.b.row) * format_.word_bytes;
    }
    tile_.conjugate_a = p_.a.conjugate;
    tile_.conjugate_b = p_.b.conjugate;
    tile_.biased = format_.flips_a;
    tile_.a_ahead = plan_.a_ahead;
    tile_.b_ahead = plan_.b_ahead;
    const bool in_c = plan_.k_parts == 1 && !plan_.buffered;
    tile_.scaling =
        in_c ? scaling_of(p_.alpha, p_.beta, format_.sum) : scaling_of(1, 0, format_.sum);
    first_update_ = tile_.scaling.update;
    if (plan_.pack_a)
      a_packer_.emplace(*plan_.isa, format_, p_.a, format_.a, scratch + plan_.stage_offset);
    if (plan_.pack_b)
      b_packer_.emplace(*plan_.isa, format_, p_.b, format_.b, scratch + plan_.stage_offset);
  }

  void run() {
    if (cols_.first >= cols_.last) return;
    if (format_.acquire != nullptr) format_.acquire();
    const Index together = plan_.share_b ? items_.last - items_.first : 1;
    for (Index first = items_.first; first < items_.last; first += together) {
      Item item = locate(first);
      for (k_ = depth_.first; k_ < depth_.last; k_ += plan_.k_block) {
        k_size_ = std::min(plan_.k_block, depth_.last - k_);
        tile_.k = words_of(format_, k_size_);
        tile_.scaling.update = k_ == depth_.first ? first_update_ : Scaling::Update::add;
        for (Index i = first; i < first + together; ++i) {
          if (together > 1) item = locate(i);
          multiply(item);
        }
      }
    }
    if (format_.release != nullptr) format_.release();
  }

 private:
  [[nodiscard]] Item locate(Index index) const {
    const BatchOffset offset = batch_offset(p_.batch, index);
    Item item{p_.a.shifted(offset.a), p_.b.shifted(offset.b), p_.c.shifted(offset.c), nullptr};
    if (plan_.k_parts > 1) {
      item.sums = product_.parts +
                  depth_.first / plan_.k_part * (plan_.parts_bytes / plan_.k_parts) +
                  ((index * p_.m + rows_.first) * p_.n + cols_.first) * sum_bytes_;
    } else if (plan_.buffered) {
      item.sums = scratch_ + plan_.sums_offset +
                  (plan_.share_b ? index - items_.first : 0) * plan_.task_rows * tile_.c_row;
    } else {
      item.sums = item.c.at(rows_.first, cols_.first);
    }
    return item;
  }

  [[nodiscard]] std::byte* sums_at(const Item& item, Index row, Index col) const {
    return item.sums + (row - rows_.first) * tile_.c_row + (col - cols_.first) * sum_bytes_;
  }

  /// One block of K, for one item.
  void multiply(const Item& item) {
    const bool last = k_ + k_size_ == depth_.last && product_.store && plan_.k_parts == 1;
    const PackedBlock all_a{product_.serial, item.a.at(rows_.first, k_), k_size_, 0};
    for (Index col = cols_.first; col < cols_.last; col += plan_.block_cols) {
      const Index cols = std::min(plan_.block_cols, cols_.last - col);
      const std::byte* b = place_b(item.b.from(k_, col), cols);
      const bool a_is_ready = plan_.keep_a && packed_a_ == all_a;
      for (Index row = rows_.first; row < rows_.last; row += plan_.block_rows) {
        const Region block{row, col, std::min(plan_.block_rows, rows_.last - row), cols};
        const Span touched = columns_touched(triangle_, block);
        if (touched.first >= touched.last && !plan_.keep_a) continue;
        multiply(item, block, place_a(item.a.from(row, k_), block, a_is_ready), b, !a_is_ready);
        if (last) store(item, block);
      }
      packed_a_ = all_a;
    }
  }

  void store(const Item& item, const Region& block) const {
    const std::byte* sums = sums_at(item, block.row, block.col);
    if (plan_.buffered) return product_.store->write(sums, plan_.sums_row, item.c, block);
    product_.store->mirror(sums, p_.c.row, item.c, block);
  }

  const std::byte* place_a(const Matrix& a, const Region& block, bool ready) const {
    if (!plan_.pack_a) return a.data;
    std::byte* to =
        scratch_ + plan_.a_offset + (plan_.keep_a ? block.row - rows_.first : 0) * plan_.a_row;
    if (ready) return to;
    a_packer_->rows(a, block.rows, k_size_, to, plan_.a_row);
    const Index flipped = format_.flips_a ? block.rows * plan_.a_row : 0;
    for (Index i = 0; i < flipped; ++i) to[i] ^= std::byte{0x80};
    return to;
  }

  const std::byte* place_b(const Matrix& b, Index cols) {
    if (!plan_.pack_b) return b.data;
    std::byte* to = scratch_ + plan_.b_offset;
    // A thread's next task is often the rows below, or the next item of a broadcast B.
    static thread_local PackedBlock packed;
    const PackedBlock wanted{product_.serial, b.data, k_size_, cols};
    if (std::exchange(packed, wanted) == wanted) return to;
    if (plan_.dots) {
      b_packer_->rows(b.transposed(), cols, k_size_, to, plan_.a_row);
    } else {
      b_packer_->panels(b, k_size_, cols, {to, plan_.panel_cols, plan_.panel_next});
    }
    if (format_.flips_a) add_bias(to, cols);
    return to;
  }

  /// Ends each panel with what flipping A's top bits adds to its sums: a row of 0x80 times B.
  void add_bias(std::byte* panels, Index cols) const {
    static constexpr std::uint32_t top_bits = 0x80808080U;
    Tile bias = tile_;
    bias.a = reinterpret_cast<const std::byte*>(&top_bits);
    bias.a_step = 0;
    bias.b = panels;
    bias.c = panels + tile_.k * tile_.b_step;
    bias.inner.c = bias.inner.b;
    bias.rows = 1;
    bias.outer = {};
    bias.cols = plan_.tile_cols;
    bias.inner.count = ceil_div(cols, plan_.tile_cols);
    bias.biased = false;
    bias.scaling = scaling_of(1, 0, format_.sum);
    format_.tile(1, bias.cols)(bias);
  }

  /// Two middling tiles are faster than a full one and a sliver.
  [[nodiscard]] int next_rows(Index left) const {
    const Index most = plan_.tile_rows;
    if (plan_.dots) return static_cast<int>(std::bit_floor<std::uint64_t>(std::min(most, left)));
    if (left > most && left < 2 * most)
      return static_cast<int>(format_.block > 1 ? most : (left + 1) / 2);
    return static_cast<int>(std::min(most, left));
  }

  void multiply(const Item& item, const Region& block, const std::byte* a, const std::byte* b,
                bool packing) {
    // Without a list of lines to fetch or a diagonal to mind, equal rows of tiles go in one call.
    const bool together = !plan_.prefetch && !plan_.dots && triangle_ == Triangle::full &&
                          block.rows >= 3 * Index{plan_.tile_rows};
    for (Index done = 0; done < block.rows; done += tile_.rows * tile_.outer.count) {
      const Index row = block.row + done;
      tile_.rows = next_rows(block.rows - done);
      tile_.a = a + done * tile_.a_row;
      tile_.outer = {together && done == 0 ? block.rows / tile_.rows - 1 : 1, tile_.rows * tile_.a_row, 0, tile_.rows * tile_.c_row};
      if (plan_.prefetch) look_ahead(item, block, row + tile_.rows, packing);
      if (triangle_ == Triangle::full) {
        run_tiles(b, sums_at(item, row, block.col), block.cols);
      } else {
        run_clipped_tiles(item, {row, block.col, tile_.rows, block.cols}, b);
      }
    }
  }

  /// One row of tiles, from the start of a panel.
  void run_tiles(const std::byte* b, std::byte* c, Index cols) {
    const Index width = plan_.tile_cols;
    tile_.b = b;
    tile_.c = c;
    tile_.cols = plan_.tile_cols;
    if (plan_.dots) return format_.dots(tile_.rows, tile_.cols)(tile_);
    tile_.inner.count = static_cast<std::uint32_t>(cols) / static_cast<std::uint32_t>(width);
    if (tile_.inner.count > 0) {
      const bool main = width == Index{format_.tile_vectors} * format_.lanes &&
                        tile_.rows == plan_.tile_rows && tile_.a_step == format_.word_bytes &&
                        tile_.b_step == width * format_.word_bytes && (plan_.a_ahead | plan_.b_ahead) == 0;
      (main ? format_.main_tile : format_.tile(tile_.rows, tile_.cols))(tile_);
    }
    tile_.cols = static_cast<int>(cols - tile_.inner.count * width);
    if (tile_.cols == 0) return;
    tile_.b += tile_.inner.count * tile_.inner.b;
    tile_.c += tile_.inner.count * tile_.inner.c;
    tile_.inner.count = 1;
    format_.tile(tile_.rows, tile_.cols)(tile_);
  }

  /// Panels that the diagonal crosses are computed in a copy, of which only the triangle goes back.
  void run_clipped_tiles(const Item& item, const Region& strip, const std::byte* b) {
    const Index width = plan_.tile_cols;
    const Span touched = columns_touched(triangle_, strip);
    const Index inner_row = triangle_ == Triangle::lower ? strip.row : strip.row + strip.rows - 1;
    const Span inside = columns_touched(triangle_, {inner_row, strip.col, 1, strip.cols});
    for (Index col = strip.col + round_down(touched.first - strip.col, width);
         col < touched.last && touched.first < touched.last;) {
      const std::byte* panel = b + (col - strip.col) / width * tile_.inner.b;
      const Index whole =
          inside.last == touched.last ? inside.last - col : round_down(inside.last - col, width);
      if (col >= inside.first && whole > 0) {
        run_tiles(panel, sums_at(item, strip.row, col), whole);
        col += whole;
      } else {
        run_diagonal_tile(item, {strip.row, col, strip.rows, std::min(width, touched.last - col)},
                          panel);
        col += width;
      }
    }
  }

  void run_diagonal_tile(const Item& item, const Region& tile, const std::byte* panel) {
    constexpr Index copy_row = Index{max_tile_vectors} * cache_line;
    alignas(cache_line) std::byte copy[32 * copy_row];
    const auto for_rows = [&](auto move) {
      for (Index i = 0; i < tile.rows; ++i) {
        const Span span = columns_touched(triangle_, {tile.row + i, tile.col, 1, tile.cols});
        if (span.first >= span.last) continue;
        move(copy + i * copy_row + (span.first - tile.col) * sum_bytes_,
             sums_at(item, tile.row + i, span.first), (span.last - span.first) * sum_bytes_);
      }
    };
    if (tile_.scaling.update != Scaling::Update::overwrite) {
      std::memset(copy, 0, tile.rows * copy_row);
      for_rows([](std::byte* in_copy, std::byte* in_sums, Index bytes) {
        std::memcpy(in_copy, in_sums, bytes);
      });
    }
    const Index c_row = std::exchange(tile_.c_row, copy_row);
    run_tiles(panel, copy, tile.cols);
    tile_.c_row = c_row;
    for_rows([](std::byte* in_copy, std::byte* in_sums, Index bytes) {
      std::memcpy(in_sums, in_copy, bytes);
    });
  }

  /// Lists the lines of A and C that the row of tiles at `row` will need, for the kernel to fetch
  /// while it works on the row before.
  void look_ahead(const Item& item, const Region& block, Index row, bool packing) {
    auto* const list = reinterpret_cast<const std::byte**>(scratch_ + plan_.ahead_offset);
    constexpr Index pair = Index{2} * cache_line;
    Index count = 0;
    const auto add = [&](const std::byte* first, Index lines, Index stride, Index bytes) {
      for (Index i = 0; i < lines; ++i, first += stride) {
        const Index length = std::min(ceil_div(bytes + static_cast<Index>(reinterpret_cast<std::uintptr_t>(first) % cache_line), pair), plan_.ahead_capacity - count);
        for (Index j = 0; j < length; ++j) list[count + j] = first + j * pair;
        count += length;
      }
    };
    const Index rows = std::min<Index>(plan_.tile_rows, rows_.last - row);
    const Index size = size_of(p_.a.type);
    if (plan_.pack_a && !packing) {
      add(scratch_ + plan_.a_offset + (row - rows_.first) * plan_.a_row, 1, 0, rows * plan_.a_row);
    } else if (p_.a.col == 1) {
      add(item.a.at(row, k_), rows, p_.a.row * size, k_size_ * size);
    } else if (const Index next = block.row + block.rows;
               p_.a.row == 1 && plan_.pack_a && next < rows_.last) {
      // The next block of a transposed A, a share of its columns with each row of tiles.
      const Index from = k_size_ * (row - tile_.rows - block.row) / block.rows;
      const Index to = k_size_ * (row - block.row) / block.rows;
      add(item.a.at(next, k_ + from), to - from, p_.a.col * size,
          std::min(block.rows, rows_.last - next) * size);
    }
    const Span cols = columns_touched(triangle_, {row, block.col, rows, block.cols});
    if (cols.first < cols.last)
      add(sums_at(item, row, cols.first), rows, tile_.c_row, (cols.last - cols.first) * sum_bytes_);
    const bool last_cols = block.col + block.cols == cols_.last;
    if (const Index k = last_cols ? k_ + k_size_ : k_; plan_.prefetch_b && k < depth_.last) {
      // The next block of B, a share of its lines with each row of tiles.
      const Index col = last_cols ? cols_.first : block.col + block.cols;
      const Index width = std::min(plan_.block_cols, cols_.last - col);
      const Index depth = std::min(plan_.k_block, depth_.last - k);
      const bool by_rows = p_.b.col == 1;
      const Index lines = by_rows ? depth : width;
      const Index from = lines * (row - tile_.rows - rows_.first) / (rows_.last - rows_.first);
      const Index to = lines * (row - rows_.first) / (rows_.last - rows_.first);
      const Index stride = (by_rows ? p_.b.row : p_.b.col) * size_of(p_.b.type);
      add(item.b.at(k, col) + from * stride, to - from, stride, (by_rows ? width : depth) * size_of(p_.b.type));
    }
    tile_.ahead = list;
    tile_.ahead_count = count;
  }

  const Product& product_;
  const BlockedPlan& plan_;
  const Format& format_;
  const Problem& p_;
  Triangle triangle_;
  std::byte* scratch_;
  Index sum_bytes_;
  Span rows_{}, cols_{}, depth_{}, items_{};
  Index k_ = 0;
  Index k_size_ = 0;
  Tile tile_;
  Scaling::Update first_update_;
  std::optional<Packer> a_packer_, b_packer_;
  PackedBlock packed_a_;
};

/// Adds the parts of K in order, a line at a time, and stores the totals.
void join_parts(const Product& product) {
  const BlockedPlan& plan = product.plan;
  const Problem& p = product.problem;
  const Index size = size_of(plan.format->sum);
  const Index part_bytes = plan.parts_bytes / plan.k_parts;
  constexpr Index line = 1024;
  const Index lines = ceil_div(p.n, line);
  const Index task_rows = std::max<Index>(1, line / p.n);
  const Index strips = ceil_div(p.m, task_rows);
  const int threads = plan.parts_bytes > (Index{128} << 10) ? plan.work.threads : 1;
  parallel_for({threads, batch_count(p.batch) * strips * lines, 0}, [&](Index task, std::byte*) {
    const Index item = task / lines / strips;
    const Index row = task / lines % strips * task_rows;
    const Index col = task % lines * line;
    const Region region{row, col, std::min(task_rows, p.m - row), std::min(line, p.n - col)};
    std::byte* total = product.parts + ((item * p.m + row) * p.n + col) * size;
    for (Index i = 0; i < region.rows; ++i) {
      const Span span = columns_touched(computed_triangle(p), {row + i, col, 1, region.cols});
      add_in_order(plan.format->sum, total + (i * p.n + span.first - col) * size, part_bytes,
                   plan.k_parts, span.last - span.first);
    }
    product.store->write(total, p.n, p.c.shifted(batch_offset(p.batch, item).c), region);
  });
}

void Product::operator()(Index task, std::byte* scratch) const { Task(*this, task, scratch).run(); }

}  // namespace

void run(const BlockedPlan& plan, const Problem& problem) {
  Product product(plan, problem);
  const Problem& p = product.problem;
  static std::atomic<std::uint64_t> products{0};
  if (plan.pack_b) product.serial = ++products;
  if (plan.k_parts > 1) {
    static thread_local Scratch parts;
    product.parts = parts.reserve(plan.parts_bytes);
  }
  if (plan.k_parts > 1 || plan.buffered) {
    product.store.emplace(*plan.isa, p, plan.format->sum);
  } else if (p.symmetry != Symmetry::none) {
    product.store.emplace(*plan.isa, p, plan.format->sum).drop_scaling();
  }
  parallel_for(plan.work, product);
  if (plan.k_parts > 1) join_parts(product);
}

}  // namespace matloom::cpu
