// Shared memory keeps the order that the axes have in global memory, so that any dense layout,
// transposed or not, is a few long runs. Runs are set apart where threads would meet in a bank.
#include "cuda/staging.hpp"

#include <algorithm>
#include <cstdlib>

namespace matloom::cuda {
namespace {

/// Threads read the same place in neighbouring matrices at once. At a pitch that is a multiple of
/// this they would reach only an eighth of the 32 banks.
constexpr int clashing_matrix_bytes = 32;
/// Likewise for neighbouring rows, of which fewer are read at once.
constexpr int clashing_row_bytes = 64;
/// A shorter run with ragged ends has too few whole chunks to pay for them.
constexpr int min_ragged_run_bytes = 128;

constexpr int item_axis = 0;

/// Where an axis went: a step along it is `steps` along a level. 0 for a broadcast axis.
struct Place {
  int level = 0;
  int steps = 0;
};

/// Whether `axis` can lengthen `level` instead of starting the next.
bool continues(const Level& level, const BoxAxis& axis, int clashing_bytes, int element_bytes) {
  return level.per_cut == 0 && level.side == 0 && axis.side == 0 && axis.stride % level.size == 0 &&
         axis.stride / level.size == level.global &&
         level.size * element_bytes % clashing_bytes != 0;
}

std::array<Place, 3> find_levels(const Share& share, std::array<Level, 3>& levels) {
  std::array order{2, 1, 0};
  std::ranges::sort(order, {}, [&](int i) { return std::abs(share.axes[i].stride); });
  std::array<Place, 3> places{};
  int top = -1;
  for (const int i : order) {
    const BoxAxis& axis = share.axes[i];
    if (axis.size <= 1 || axis.stride == 0) continue;
    const int clashing_bytes = i == item_axis ? clashing_matrix_bytes : clashing_row_bytes;
    if (top < 0 || !continues(levels[top], axis, clashing_bytes, share.element_bytes)) {
      levels[++top] = {.side = axis.side, .global = axis.stride};
    }
    Level& level = levels[top];
    places[i] = {top, level.size};
    if (axis.cut) level.per_cut = level.size;
    level.size *= axis.size;
  }
  return places;
}

/// The least pitch from `span` up that keeps each element's place in its chunk and is not an even
/// number of chunks.
int chunked_pitch(int span, Index global, int chunk) {
  const int pitch = span + static_cast<int>((global - span) & (chunk - 1));
  return pitch % (2 * chunk) == 0 ? pitch + chunk : pitch;
}

Moves choose_moves(const std::array<Level, 3>& levels, bool whole_chunks, int element_bytes) {
  const auto& [run, middle, outer] = levels;
  if (run.global != 1 || run.side != 0 || middle.side != 0 || outer.side != 0) {
    return Moves::elements;
  }
  if (middle.size == 1) return Moves::flat;
  const bool long_runs = run.size * element_bytes >= min_ragged_run_bytes;
  return whole_chunks || long_runs ? Moves::chunks : Moves::elements;
}

}  // namespace

Staging stage(const Share& share, int threads, int& used) {
  std::array<Level, 3> levels;
  const std::array<Place, 3> places = find_levels(share, levels);
  auto& [run, middle, outer] = levels;
  const int chunk = chunk_bytes / share.element_bytes;
  const bool aligned = share.aligned && middle.global % chunk == 0 && outer.global % chunk == 0;
  Staging staging;
  staging.moves = choose_moves(levels, aligned && run.size % chunk == 0, share.element_bytes);
  const bool chunked = staging.moves != Moves::elements;
  const int skew = chunked && !aligned ? chunk - 1 : 0;

  run.shared = 1;
  int span = run.size;
  for (Level* level : {&middle, &outer}) {
    if (level->size == 1) break;
    level->shared = chunked ? chunked_pitch(span, level->global, chunk) : span | 1;
    span = level->shared * level->size;
  }
  const auto stride = [&](Place place) {
    return levels[place.level].shared * place.steps * share.element_bytes;
  };
  staging.item = stride(places[0]);
  staging.row = stride(places[1]);
  staging.col = stride(places[2]);
  staging.start = used;
  used += static_cast<int>(round_up(span + skew, chunk));

  // The sweep is the cheap loop, so it gets the last level in use.
  if (!chunked && middle.size == 1) std::swap(run, middle);
  if (outer.size == 1) std::swap(middle, outer);
  staging.run = run;
  staging.middle = middle;
  staging.outer = outer;
  const int moves = chunked ? static_cast<int>(ceil_div(run.size + skew, chunk)) : run.size;
  staging.moves_per_run = make_divisor(moves);
  staging.runs_per_plane = make_divisor(middle.size);
  // A step of a sweep must keep a chunk a chunk.
  const int unit = chunked && outer.global % chunk != 0 ? chunk : 1;
  staging.planes = std::max(threads / (moves * middle.size * unit), 1) * unit;
  staging.places = moves * middle.size * std::min(staging.planes, outer.size);
  return staging;
}

}  // namespace matloom::cuda
