#include "cpu/dense/strip.hpp"

#include <cstring>
#include <utility>

namespace matloom::cpu {

Strip::Strip(const BlockedPlan& plan, const Problem& p, Index c_row)
    : plan_(plan), format_(*plan.format), triangle_(computed_triangle(p)) {
  const Index word = format_.word_bytes;
  tile.a_row = plan.pack_a ? plan.a_row : p.a.row * size_of(format_.a);
  tile.a_step = plan.pack_a || format_.group > 1 ? word : p.a.col * word;
  const bool in_panels = plan.pack_b || plan.reads_panels;
  if (plan.dots) {
    tile.b_step = plan.pack_b ? plan.a_row : p.b.col * word;
  } else {
    tile.b_step = (in_panels ? plan.panel_cols : p.b.row) * word;
  }
  tile.c_row = c_row;
  tile.inner.b = in_panels ? plan.panel_next * ceil_div(plan.tile_cols, plan.panel_cols)
                           : plan.tile_cols * word;
  tile.inner.c = plan.tile_cols * written_bytes(plan);
  tile.a_ahead = plan.a_ahead;
  tile.b_ahead = plan.b_ahead;
  tile.conjugate_a = p.a.conjugate;
  tile.conjugate_b = p.b.conjugate;
  tile.corrected = format_.flips_a;
  tile.narrows = plan.narrows;
  const bool in_c = plan.k_parts == 1 && !plan.buffered;
  tile.scaling = in_c ? scaling_of(p.epilogue, format_.sum) : unscaled;
  const bool main_width = plan.tile_cols == format_.tile_vectors * format_.lanes;
  suits_main_ = format_.main_tile != nullptr && main_width && tile.a_step == word &&
                tile.b_step == plan.tile_cols * word && plan.a_ahead == 0 && plan.b_ahead == 0;
  suits_row_ = format_.row_tile != nullptr && main_width && plan.streams;
}

void Strip::add_correction(std::byte* panels, Index cols) const {
  static constexpr std::uint32_t top_bits = 0x80808080U;
  Tile correction = tile;
  correction.a = reinterpret_cast<const std::byte*>(&top_bits);
  correction.a_step = 0;
  correction.b = panels;
  correction.c = panels + tile.k * tile.b_step;
  correction.rows = 1;
  correction.cols = plan_.tile_cols;
  correction.outer = {};
  correction.inner = {ceil_div(cols, plan_.tile_cols), 0, tile.inner.b, tile.inner.b};
  correction.corrected = false;
  correction.scaling = unscaled;
  format_.tile(1, correction.cols)(correction);
}

Kernel Strip::whole_tiles() const {
  if (suits_main_ && tile.rows == plan_.tile_rows) return format_.main_tile;
  if (tile.rows == 1 && suits_row_ && tile.k == format_.stream_depth) return format_.row_tile;
  return format_.tile(tile.rows, tile.cols);
}

void Strip::run_tiles(const std::byte* b, std::byte* c, Index cols) {
  tile.b = b;
  tile.c = c;
  tile.cols = plan_.tile_cols;
  if (plan_.dots) return format_.dots(tile.rows, tile.cols)(tile);
  const Index whole = static_cast<int>(cols) / plan_.tile_cols;
  if (whole > 0) {
    tile.inner.count = whole;
    whole_tiles()(tile);
  }
  tile.cols = static_cast<int>(cols - whole * plan_.tile_cols);
  if (tile.cols == 0) return;
  tile.b += whole * tile.inner.b;
  tile.c += whole * tile.inner.c;
  tile.inner.count = 1;
  format_.tile(tile.rows, tile.cols)(tile);
}

void Strip::run_clipped(const Region& region, const std::byte* b, std::byte* c) {
  const Span touched = columns_touched(triangle_, region);
  if (touched.first >= touched.last) return;
  const Index width = plan_.tile_cols;
  const Index shortest_row =
      triangle_ == Triangle::lower ? region.row : region.row + region.rows - 1;
  const Span inside = columns_touched(triangle_, {shortest_row, region.col, 1, region.cols});
  for (Index col = region.col + round_down(touched.first - region.col, width);
       col < touched.last;) {
    const std::byte* panel = b + (col - region.col) / width * tile.inner.b;
    std::byte* sums = c + (col - region.col) * size_of(format_.sum);
    const Index whole =
        inside.last == touched.last ? inside.last - col : round_down(inside.last - col, width);
    if (col >= inside.first && whole > 0) {
      run_tiles(panel, sums, whole);
      col += whole;
    } else {
      run_diagonal({region.row, col, region.rows, std::min(width, touched.last - col)}, panel,
                   sums);
      col += width;
    }
  }
}

/// A tile that the diagonal crosses is computed in a copy, of which only the triangle goes back.
void Strip::run_diagonal(const Region& region, const std::byte* b, std::byte* c) {
  constexpr Index copy_row = Index{max_tile_vectors} * cache_line;
  constexpr Index most_rows = 32;
  alignas(cache_line) std::byte copy[most_rows * copy_row];
  const Index size = size_of(format_.sum);
  const Index c_row = std::exchange(tile.c_row, copy_row);
  const auto move_triangle = [&](std::byte* to, Index to_row, const std::byte* from,
                                 Index from_row) {
    for (Index i = 0; i < region.rows; ++i) {
      const Span span = columns_touched(triangle_, {region.row + i, region.col, 1, region.cols});
      if (span.first >= span.last) continue;
      const Index at = (span.first - region.col) * size;
      std::memcpy(to + i * to_row + at, from + i * from_row + at, (span.last - span.first) * size);
    }
  };
  if (tile.scaling.update != Scaling::Update::overwrite) {
    std::memset(copy, 0, region.rows * copy_row);
    move_triangle(copy, copy_row, c, c_row);
  }
  run_tiles(b, copy, region.cols);
  move_triangle(c, c_row, copy, copy_row);
  tile.c_row = c_row;
}

}  // namespace matloom::cpu
