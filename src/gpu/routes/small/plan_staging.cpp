// Shared memory keeps the order that the axes have in global memory, so that any dense layout,
// transposed or not, is a few long runs. Padding goes between the runs where threads would
// otherwise conflict in a bank.
#include "gpu/routes/small/plan_staging.hpp"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <utility>

namespace matloom::gpu {
namespace {

/// Shared memory has about ten times the bandwidth of global memory. After the copy's own use of
/// it, reads may take this many cycles for each row of banks in an operand and still be hidden by
/// the wait for global memory. Padding gains nothing below that.
constexpr int hidden_cycles = 4;
/// What loads cost, in the same cycles, if their sub-group must wait for each.
constexpr int stalled_cycles = 32;
constexpr int word_bytes = 4;
/// A shorter run with ragged ends has too few whole chunks to pay for them.
constexpr int min_ragged_run_bytes = 128;

/// For items, rows and columns, whether the axis is kept from joining the level inside it, so that
/// it can have a pitch of its own. In order of the copy's cost.
using Padding = std::array<bool, 3>;
constexpr Padding paddings[] = {
    {false, false, false}, {true, false, false}, {false, true, true}, {true, true, true}};

/// Where an axis went: a step along it is `steps` along a level. 0 for a broadcast axis.
struct Place {
  int level = 0;
  int steps = 0;
};

/// Whether `axis` can lengthen `level` instead of starting the next.
bool continues(const Level& level, const BoxAxis& axis) {
  return level.per_cut == 0 && level.side == 0 && axis.side == 0 && axis.stride % level.size == 0 &&
         axis.stride / level.size == level.global;
}

std::array<Place, 3> find_levels(const Share& share, Padding padding,
                                 std::array<Level, 3>& levels) {
  std::array order{2, 1, 0};
  std::ranges::sort(order, {}, [&](int i) { return std::abs(share.axes[i].stride); });
  std::array<Place, 3> places{};
  int top = -1;
  for (const int i : order) {
    const BoxAxis& axis = share.axes[i];
    if (axis.size <= 1 || axis.stride == 0) continue;
    if (top < 0 || (padding[i] && axis.readers > 1) || !continues(levels[top], axis)) {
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

Staging lay_out(const Share& share, Padding padding) {
  std::array<Level, 3> levels;
  const std::array<Place, 3> places = find_levels(share, padding, levels);
  auto& [run, middle, outer] = levels;
  const int chunk = chunk_bytes / share.element_bytes;
  const bool aligned = share.aligned && middle.global % chunk == 0 && outer.global % chunk == 0;
  Staging staging;
  staging.moves = choose_moves(levels, aligned && run.size % chunk == 0, share.element_bytes);
  const bool chunked = staging.moves != Moves::elements;
  staging.stalls = share.element_bytes < word_bytes && staging.moves != Moves::flat &&
                   !(chunked && aligned && run.size % chunk == 0);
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
  staging.size = static_cast<int>(round_up(span + skew, chunk)) * share.element_bytes;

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
  staging.planes = std::max(small_threads / (moves * middle.size * unit), 1) * unit;
  staging.places = moves * middle.size * std::min(staging.planes, outer.size);
  return staging;
}

/// Moving single elements takes so many instructions that it pays only if it avoids severe bank
/// conflicts.
int copy_cycles(const Share& share, const Staging& staging) {
  return (staging.moves == Moves::elements ? hidden_cycles + 2 * share.reads : 0) +
         (staging.stalls ? stalled_cycles : 0);
}

}  // namespace

int bank_conflicts(std::array<Reach, 3> axes) {
  // In this order the lanes that share a word, and are served together, follow each other.
  std::ranges::sort(axes, std::greater{}, &Reach::stride);
  const auto [outer, middle, inner] = axes;
  std::array<std::uint8_t, bank_row_bytes / word_bytes> visits{};
  int most = 0;
  int last = -1;
  for (int z = 0; z < outer.places; ++z) {
    for (int y = 0; y < middle.places; ++y) {
      for (int x = 0; x < inner.places; ++x) {
        const int word = (z * outer.stride + y * middle.stride + x * inner.stride) / word_bytes;
        if (std::exchange(last, word) == word) continue;
        most = std::max<int>(most, ++visits[word % visits.size()]);
      }
    }
  }
  return most;
}

Staging stage(const Share& share, int& used) {
  Staging best;
  int least = std::numeric_limits<int>::max();
  for (const Padding padding : paddings) {
    const Staging staging = lay_out(share, padding);
    const auto& [items, rows, cols] = share.axes;
    const int conflicts = bank_conflicts({{{items.readers, staging.item},
                                           {rows.readers, staging.row},
                                           {cols.readers, staging.col}}});
    const int cycles = share.reads * conflicts + copy_cycles(share, staging);
    if (cycles < least) {
      best = staging;
      least = cycles;
    }
    if (least <= hidden_cycles) break;
  }
  best.start = used;
  used += best.size;
  return best;
}

}  // namespace matloom::gpu
