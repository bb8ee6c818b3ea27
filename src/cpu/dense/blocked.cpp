// The cache-blocked driver.
//
// A task is a rectangle of C, for some batch items and one part of K. It packs what it needs in its
// own scratch, so tasks never wait for one another. For each block of K, a block of B sits in the
// L2 cache while rows of tiles pass over it.
#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include "cpu/costs.hpp"
#include "cpu/dense/decoder.hpp"
#include "cpu/dense/look_ahead.hpp"
#include "cpu/dense/plan.hpp"
#include "cpu/dense/strip.hpp"
#include "cpu/scratch.hpp"
#include "cpu/store.hpp"
#include "cpu/watch.hpp"

namespace matloom::cpu {
namespace {

/// What the tasks of one product share. It holds copies and not references, so that a worker can
/// prefetch all of it at once.
struct Shared {
  Shared(const BlockedPlan& planned, const Problem& given);
  void operator()(Index task, std::byte* scratch) const;

  BlockedPlan plan;
  /// Differs for each product, so that no stale packed block is reused.
  std::uint64_t serial = 0;
  std::byte* parts = nullptr;
  std::optional<Store> store;
  Problem problem;
};

/// The matrices of one batch item, and where its sums go.
struct Item {
  Matrix a;
  Index scale_a;
  Index first_row;  ///< in A's scales
  ItemOfB b;
  Destination to;
  std::byte* sums;
  Index in_scratch;  ///< bytes from the start of the buffer, or of the totals, to this item's
  bool is_gate;      ///< its sums wait for those of the next item
};

/// The elements from a gate's sum to its factor's.
Index gate_to_factor(const BlockedPlan& plan, const Problem& p) {
  if (!p.epilogue.has_gate()) return 0;
  return plan.k_parts > 1 ? p.m * plan.part_row : plan.task_rows * plan.sums_row;
}

/// Names what a scratch area holds, so that nothing is packed twice in a row.
struct PackedBlock {
  std::uint64_t serial = 0;
  const std::byte* first = nullptr;
  Index depth = 0;
  Index cols = 0;
  /// An operand that is broadcast or packed has the same address for different scales or places.
  Index scales = 0;
  Index k = 0;
  Index line = 0;
  bool operator==(const PackedBlock&) const = default;
};

/// A thread's next task often needs the same block of B, for the rows below or for the next item of
/// a broadcast B. So the thread remembers what it packed last.
thread_local constinit PackedBlock packed_b;

class Task {
 public:
  Task(const Shared& shared, Index index, std::byte* scratch)
      : shared_(shared),
        plan_(shared.plan),
        format_(*plan_.format),
        p_(shared.problem),
        triangle_(computed_triangle(p_)),
        scratch_(scratch),
        sum_bytes_(written_bytes(plan_)),
        strip_(plan_, p_,
               (plan_.k_parts > 1 ? plan_.part_row
                : plan_.buffered  ? plan_.sums_row
                                  : p_.c.row) *
                   sum_bytes_),
        tile_(strip_.tile),
        first_update_(tile_.scaling.update) {
    const auto take = [&](Index extent, Index size) -> Span {
      if (size >= extent) return {0, extent};
      const Index count = ceil_div(extent, size);
      const Index first = index % count * size;
      index /= count;
      return {first, std::min(extent, first + size)};
    };
    rows_ = take(p_.m, plan_.task_rows);
    cols_ = take(p_.n, plan_.task_cols);
    depth_ = take(p_.k, plan_.k_part);
    items_ = take(batch_count(p_.batch), plan_.task_items);
    cols_ = columns_touched(
        triangle_, {rows_.first, cols_.first, rows_.last - rows_.first, cols_.last - cols_.first});
    origin_ = {rows_.first, cols_.first};

    if (plan_.pack_a)
      a_packer_.emplace(*plan_.isa, format_, p_.a, format_.a, scratch + plan_.stage_offset);
    if (plan_.pack_b)
      b_decoder_.emplace(*plan_.isa, format_, p_, !plan_.scales_sums, scratch + plan_.stage_offset);
  }

  void run() {
    if (cols_.first >= cols_.last) return;
    if (format_.acquire != nullptr) format_.acquire();
    const Index together = std::min(items_together(plan_, p_), items_.last - items_.first);
    for (Index first = items_.first; first < items_.last; first += together) {
      Item item = locate(first, 0);
      for (k_ = depth_.first; k_ < depth_.last; k_ += plan_.k_block) {
        k_size_ = std::min(plan_.k_block, depth_.last - k_);
        tile_.k = words_of(format_, k_size_);
        tile_.odd_k = !plan_.pack_a && k_size_ % 2 != 0;
        tile_.scaling.update = starts_chain(k_) ? first_update_ : Scaling::Update::add;
        for (Index i = 0; i < together; ++i) {
          if (together > 1) item = locate(first + i, i);
          multiply(item);
        }
      }
    }
    if (format_.release != nullptr) format_.release();
  }

 private:
  /// `place` counts the items that are worked on together.
  [[nodiscard]] Item locate(Index index, Index place) const {
    const BatchOffset offset = batch_offset(p_.batch, index);
    const Index half = p_.epilogue.has_gate() ? place : 0;
    Item item{p_.a.shifted(offset.a),
              offset.scale_a,
              p_.transposed ? half * p_.m : 0,
              {p_.b.shifted(offset.b), offset.scale_b, p_.transposed ? 0 : half * p_.n},
              destination_of(p_, offset),
              nullptr,
              plan_.keep_sums ? place * plan_.task_rows * plan_.sums_row * sum_bytes_ : 0,
              p_.epilogue.has_gate() && place == 0};
    // The store comes after the factors, and is given the gates.
    if (p_.epilogue.has_gate()) item.to.bias -= place * p_.batch.back().bias;
    if (plan_.k_parts > 1) {
      item.sums = shared_.parts + depth_.first / plan_.k_part * plan_.part_bytes +
                  ((index * p_.m + rows_.first) * plan_.part_row + cols_.first) * sum_bytes_;
    } else if (plan_.buffered) {
      item.sums = scratch_ + plan_.sums_offset + item.in_scratch;
    } else {
      item.sums = item.to.c.at(rows_.first, cols_.first);
    }
    return item;
  }

  [[nodiscard]] std::byte* sums_at(const Item& item, Index row, Index col) const {
    return item.sums + (row - origin_.row) * tile_.c_row + (col - origin_.col) * sum_bytes_;
  }

  /// One block of K, for one item.
  void multiply(const Item& item) {
    const bool last = k_ + k_size_ == depth_.last && shared_.store && plan_.k_parts == 1;
    const PackedBlock all_a{shared_.serial, item.a.at(rows_.first, k_), k_size_, 0,
                            item.scale_a,   p_.scale_a.given ? k_ : 0};
    for (Index col = cols_.first; col < cols_.last; col += plan_.block_cols) {
      const Index cols = std::min(plan_.block_cols, cols_.last - col);
      const std::byte* b = place_b(item.b, col, cols);
      const bool a_is_ready = plan_.keep_a && packed_a_ == all_a;
      for (Index row = rows_.first; row < rows_.last; row += plan_.block_rows) {
        const Region block{row, col, std::min(plan_.block_rows, rows_.last - row), cols};
        const Span touched = columns_touched(triangle_, block);
        if (touched.first >= touched.last && !plan_.keep_a) continue;
        if (plan_.buffered && !plan_.keep_sums) origin_ = {row, col};
        multiply(item, block, place_a(item, block, a_is_ready), b, !a_is_ready);
        if (plan_.k_chain != 0) carry(item, block);
        if (last && plan_.scales_sums) scale_sums(item, block);
        if (last && !item.is_gate) store(item, block);
        report(area(block.rows, std::max<Index>(touched.last - touched.first, 0)));
      }
      packed_a_ = all_a;
    }
  }

  [[nodiscard]] bool starts_chain(Index k) const {
    return k == depth_.first || (plan_.k_chain != 0 && (k - depth_.first) % plan_.k_chain == 0);
  }

  /// Keeps chains short in a very long K. Where a chain ends, its sums are added to the running
  /// totals in scratch. After the last chain, the totals are left where the sums were.
  void carry(const Item& item, const Region& block) const {
    const Index end = k_ + k_size_;
    const bool first = end - depth_.first <= plan_.k_chain, last = end == depth_.last;
    if (last ? first : !starts_chain(end)) return;
    for (Index row = block.row; row < block.row + block.rows; ++row) {
      const Span span = columns_touched(triangle_, {row, block.col, 1, block.cols});
      const Index count = span.last - span.first;
      if (count <= 0) continue;
      std::byte* sums = sums_at(item, row, span.first);
      std::byte* totals =
          scratch_ + plan_.totals_offset + item.in_scratch +
          ((row - rows_.first) * plan_.sums_row + span.first - cols_.first) * sum_bytes_;
      if (!first) add_in_order(format_.sum, sums, totals - sums, 2, count);
      if (!last) std::memcpy(totals, sums, count * sum_bytes_);
    }
  }

  /// Reports progress. The `Watch` may run a signal handler or throw, so the matrix engine is
  /// released around it.
  void report(double sums) const {
    if (!Watch::count(sums * static_cast<double>(k_size_))) return;
    if (format_.release != nullptr) format_.release();
    Watch::check_in();
    if (format_.acquire != nullptr) format_.acquire();
  }

  /// Leaves floats in the buffer, whatever it held.
  void scale_sums(const Item& item, const Region& block) const {
    std::byte* const sums = sums_at(item, block.row, block.col);
    for (Index i = 0; format_.sum == DType::i32 && i < block.rows; ++i) {
      auto* const row = reinterpret_cast<std::int32_t*>(sums + i * tile_.c_row);
      for (Index j = 0; j < block.cols; ++j)
        row[j] = std::bit_cast<std::int32_t>(static_cast<float>(row[j]));
    }
    const Region places{item.first_row + block.row, item.b.first_col + block.col, block.rows,
                        block.cols};
    // The caller's A goes first, so that the rounding does not depend on the plan's orientation.
    for (const bool of_a : {!p_.transposed, p_.transposed}) {
      apply_scales(*plan_.isa, of_a ? p_.scale_a : p_.scale_b, of_a ? item.scale_a : item.b.scales,
                   places, DType::f32, sums, tile_.c_row);
    }
  }

  void store(const Item& item, const Region& block) const {
    const std::byte* sums =
        sums_at(item, block.row, block.col) - gate_to_factor(plan_, p_) * sum_bytes_;
    if (plan_.buffered) return shared_.store->write(sums, plan_.sums_row, item.to, block);
    if (p_.symmetry == Symmetry::none) return shared_.store->write(sums, p_.c.row, item.to, block);
    shared_.store->mirror(sums, p_.c.row, item.to, block);
  }

  const std::byte* place_a(const Item& item, const Region& block, bool ready) const {
    const Matrix a = item.a.from(block.row, k_);
    if (!plan_.pack_a) return a.data;
    std::byte* to =
        scratch_ + plan_.a_offset + (plan_.keep_a ? block.row - rows_.first : 0) * plan_.a_row;
    if (ready) return to;
    a_packer_->rows(a, block.rows, k_size_, to, plan_.a_row);
    if (!plan_.scales_sums) {
      apply_scales(*plan_.isa, p_.scale_a, item.scale_a, {block.row, k_, block.rows, k_size_},
                   format_.a, to, plan_.a_row);
    }
    if (rounds_a(plan_)) plan_.weights->round_rows(to, block.rows, plan_.a_row, weights_);
    const Index flipped = format_.flips_a ? block.rows * plan_.a_row : 0;
    for (Index i = 0; i < flipped; ++i) to[i] ^= std::byte{0x80};
    return to;
  }

  const std::byte* place_b(const ItemOfB& item, Index col, Index cols) {
    const Matrix b = item.matrix.from(k_, col);
    if (plan_.reads_panels) {
      weights_ = weights_at(*p_.packed, b.data, {k_, item.first_col + col, k_size_, cols});
      weights_.depth = tile_.k;
      return weights_.words + weights_.first_col / weights_.panel_cols * plan_.panel_next;
    }
    if (!plan_.pack_b) return b.data;
    std::byte* to = scratch_ + plan_.b_offset;
    const PackedBlock wanted{shared_.serial,      b.data, k_size_, cols, item.scales, k_,
                             item.first_col + col};
    if (std::exchange(packed_b, wanted) == wanted) return to;
    if (plan_.dots) {
      b_decoder_->packer().rows(b.transposed(), cols, k_size_, to, plan_.a_row);
    } else {
      b_decoder_->panels(item, {k_, col, k_size_, cols}, {to, plan_.panel_cols, plan_.panel_next});
    }
    if (format_.flips_a) strip_.add_correction(to, cols);
    return to;
  }

  /// The height of the next row of tiles. The last two share their rows equally, because two tiles
  /// of half height are faster than a full one and a very thin one.
  [[nodiscard]] int next_rows(Index left) const {
    const Index most = plan_.tile_rows;
    if (plan_.dots) return static_cast<int>(std::bit_floor<std::uint64_t>(std::min(most, left)));
    if (left > most && left < 2 * most)
      return static_cast<int>(is_engine(format_) ? most : (left + 1) / 2);
    return static_cast<int>(std::min(most, left));
  }

  void multiply(const Item& item, const Region& block, const std::byte* a, const std::byte* b,
                bool packing) {
    // One kernel call can cover many rows of tiles, unless each row needs its own list of
    // prefetches or is clipped to a triangle.
    const bool together = plan_.ahead_capacity == 0 && !plan_.dots && plan_.weights == nullptr &&
                          triangle_ == Triangle::full && block.rows >= 3 * Index{plan_.tile_rows};
    for (Index done = 0; done < block.rows; done += tile_.rows * tile_.outer.count) {
      const Index row = block.row + done;
      tile_.rows = next_rows(block.rows - done);
      tile_.a = a + done * tile_.a_row;
      tile_.outer = {together && done == 0 ? block.rows / tile_.rows - 1 : 1,
                     tile_.rows * tile_.a_row, 0, tile_.rows * tile_.c_row};
      if (plan_.ahead_capacity > 0) look_ahead(item, block, row + tile_.rows, packing);
      tile_.c = sums_at(item, row, block.col);
      plan_.weights != nullptr ? plan_.weights->multiply[tile_.rows - 1](tile_, weights_)
                               : strip_.run({row, block.col, tile_.rows, block.cols}, b, tile_.c);
    }
  }

  /// Lists the cache lines that the row of tiles at `row` will need.
  void look_ahead(const Item& item, const Region& block, Index row, bool packing) {
    auto* const list = reinterpret_cast<const std::byte**>(scratch_ + plan_.ahead_offset);
    LookAhead ahead(plan_, {rows_, cols_, depth_, block, k_, k_size_, {row - tile_.rows, row}},
                    list);
    const Index rows = ahead.next_rows();
    if (plan_.pack_a && !packing) {
      ahead.add(scratch_ + plan_.a_offset + (row - rows_.first) * plan_.a_row, 1, 0,
                rows * plan_.a_row);
    } else {
      ahead.add_a(item.a);
    }
    const Span cols = columns_touched(triangle_, {row, block.col, rows, block.cols});
    const Index count_of_cols = cols.last - cols.first;
    if (count_of_cols > 0 && (plan_.keep_sums || !plan_.buffered)) {
      ahead.add(sums_at(item, row, cols.first), rows, tile_.c_row, count_of_cols * sum_bytes_);
    } else if (const Index c_size = size_of(p_.c.type); count_of_cols > 0 && p_.c.col == 1) {
      ahead.add(item.to.c.at(row, cols.first), rows, p_.c.row * c_size, count_of_cols * c_size);
    }
    if (plan_.prefetch_b) ahead.add_b(p_, item.b);
    tile_.ahead = list;
    tile_.ahead_count = ahead.count();
  }

  const Shared& shared_;
  const BlockedPlan& plan_;
  const Format& format_;
  const Problem& p_;
  Triangle triangle_;
  std::byte* scratch_;
  Index sum_bytes_;
  Span rows_{}, cols_{}, depth_{}, items_{};
  struct {
    Index row, col;
  } origin_{};  ///< the element whose sum is at `Item::sums`
  Index k_ = 0;
  Index k_size_ = 0;
  Strip strip_;
  Tile& tile_;
  Scaling::Update first_update_;
  std::optional<Packer> a_packer_;
  std::optional<Decoder> b_decoder_;
  Weights weights_;  ///< the block at hand, if it is read where it lies
  PackedBlock packed_a_;
};

/// Adds the sums of K's parts in order, and stores the totals.
void join_parts(const Shared& shared) {
  const BlockedPlan& plan = shared.plan;
  const Problem& p = shared.problem;
  const Index size = size_of(plan.format->sum);

  constexpr Index width = 1024;
  const Index across = ceil_div(p.n, width);
  const Index task_rows = std::max<Index>(1, width / p.n);
  const Index strips = ceil_div(p.m, task_rows);
  constexpr Index worth_sharing = 128 * KiB;
  const int threads = plan.k_parts * plan.part_bytes > worth_sharing ? plan.work.threads : 1;
  const Index step = p.epilogue.items_per_result();
  parallel_for(
      {threads, batch_count(p.batch) / step * strips * across, 0}, [&](Index task, std::byte*) {
        const Index item = task / across / strips * step;
        const Index row = task / across % strips * task_rows;
        const Index col = task % across * width;
        const Region region{row, col, std::min(task_rows, p.m - row), std::min(width, p.n - col)};
        std::byte* total = shared.parts + ((item * p.m + row) * plan.part_row + col) * size;
        for (Index half = 0; half < step; ++half) {
          for (Index i = 0; i < region.rows; ++i) {
            const Span span = columns_touched(computed_triangle(p), {row + i, col, 1, region.cols});
            add_in_order(plan.format->sum,
                         total + ((half * p.m + i) * plan.part_row + span.first - col) * size,
                         plan.part_bytes, plan.k_parts, span.last - span.first);
          }
        }
        shared.store->write(total, plan.part_row, destination_of(p, batch_offset(p.batch, item)),
                            region);
      });
}

Shared::Shared(const BlockedPlan& planned, const Problem& given) : plan(planned), problem(given) {
  arrange(problem, plan);
  const Problem& p = problem;
  static std::atomic<std::uint64_t> serials{0};
  if (plan.pack_b) serial = ++serials;
  if (plan.k_parts > 1) parts = thread_scratch(Use::shared, plan.k_parts * plan.part_bytes);
  if (plan.k_parts > 1 || plan.buffered) {
    store.emplace(*plan.isa, p, plan.scales_sums ? DType::f32 : plan.format->sum,
                  gate_to_factor(plan, p));
  } else if (p.symmetry != Symmetry::none || !p.epilogue.is_linear()) {
    store.emplace(*plan.isa, p, plan.format->sum).skip_scaling();
  }
}

void Shared::operator()(Index task, std::byte* scratch) const { Task(*this, task, scratch).run(); }

}  // namespace

void run(const BlockedPlan& plan, const Problem& problem) {
  const Shared shared(plan, problem);
  Watch::expect(multiply_adds(shared.problem));
  parallel_for(plan.work, shared);
  if (plan.k_parts > 1) join_parts(shared);
}

void run_alone(const Plan& plan, const Problem& problem, std::byte* scratch) {
  if (const auto* small = std::get_if<SmallPlan>(&plan)) {
    for (Index task = 0; task < small->work.tasks; ++task) run_task(*small, problem, task, scratch);
    return Watch::report(multiply_adds(problem));
  }
  const Shared shared(std::get<BlockedPlan>(plan), problem);
  for (Index task = 0; task < shared.plan.work.tasks; ++task) shared(task, scratch);
}

void run(std::span<const Planned> products, int threads) {
  std::vector<Shared> all;
  std::vector<Index> ends;  // of each product's tasks
  all.reserve(products.size());
  Work work{0, 0, 0};
  double terms = 0;
  for (const auto& [plan, problem] : products) {
    all.emplace_back(plan, problem);
    work = {std::min(threads, work.threads + plan.work.threads), work.tasks + plan.work.tasks,
            std::max(work.scratch_bytes, plan.work.scratch_bytes)};
    ends.push_back(work.tasks);
    terms += multiply_adds(problem);
  }
  if (work.tasks == 0) return;
  Watch::expect(terms);
  parallel_for(work, [&](Index task, std::byte* scratch) {
    const auto i = std::ranges::upper_bound(ends, task) - ends.begin();
    if (!all[i].plan.pack_b) packed_b = {};  // its scratch has other uses
    all[i](task - ends[i] + all[i].plan.work.tasks, scratch);
  });
}

}  // namespace matloom::cpu
