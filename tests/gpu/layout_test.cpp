// The layouts of a `SparseMatrix`, on every platform that is present, against a plain model.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <random>
#include <utility>

#include "gpu/kernels.hpp"
#include "platforms/emulated/platform.hpp"
#include "support/target.hpp"

namespace matloom::gpu {
namespace {

/// Calls `check(stream)` for each emulated width and each GPU.
template <class Check>
void on_every_platform(Check check) {
  const auto on = [&](const Platform* platform, Device device) {
    if (platform == nullptr) return;
    SCOPED_TRACE(platform->name());
    const DeviceScope scope(*platform, device);
    check(Stream{*platform, device, nullptr});
  };
  for (const Platform* platform : emulated::platforms()) on(platform, Device::cuda());
  for (const Device device : {Device::cuda(), Device::sycl(), Device::hip()})
    on(test::present_platform(device), device);
}

template <class T>
Buffer upload(const std::vector<T>& items, const Stream& stream) {
  const Buffer memory = stream.allocate(items.size() * sizeof(T));
  stream.transfer(memory.get(), items.data(), items.size() * sizeof(T));
  return memory;
}

template <class T>
std::vector<T> download(const T* from, Index count, const Stream& stream) {
  std::vector<T> items(count);
  stream.transfer(items.data(), from, count * sizeof(T));
  return items;
}

/// The entries `first`, `first + (1 << split)`, and so on, below `end`.
struct Piece {
  int target;
  int split;
  int first;
  int end;

  [[nodiscard]] int entry(int number) const {
    return first + (number << split) < end ? first + (number << split) : nowhere;
  }
};

/// What a layout holds, by one sort of all rows.
struct Model {
  std::vector<Piece> pieces;
  std::vector<int> cut_rows;
  std::vector<int> first_stretch{0};
  Index cut_pieces = 0;

  Model(const std::vector<int>& starts, const RowDivision& division) {
    struct Row {
      std::array<int, 3> run;  ///< rank, grade and window
      int shortness;
      int number;
      int split;
    };
    std::vector<Row> rows;
    for (int row = 0; row + 1 < std::ssize(starts); ++row) {
      const int length = starts[row + 1] - starts[row];
      const int split = std::min(log2_up(ceil_div(length, division.piece)), division.max_split);
      const int rank = length > division.stretch ? 0 : division.max_split + 1 - split;
      const auto quads = static_cast<int>(ceil_div(length, quad << split));
      const int grade = rank == 0 || quads > 32 ? 0 : quads > 8 ? 1 : 2;
      rows.push_back({{rank, grade, row / 4096}, -std::min(quads, 255), row, split});
    }
    std::ranges::stable_sort(rows, {}, [](const Row& x) { return std::pair{x.run, x.shortness}; });
    for (auto row = rows.begin(); row != rows.end(); ++row) {
      const int rank = row->run[0], start = starts[row->number];
      const Index length = starts[row->number + 1] - start;
      const Index parts =
          rank == 0 ? std::min<Index>(ceil_div(length, division.stretch), max_stretches) : 1;
      for (int part = 0; part < parts; ++part) {
        for (int i = 0; i < 1 << row->split; ++i) {
          pieces.push_back({rank == 0 ? first_stretch.back() + part : row->number, row->split,
                            static_cast<int>(start + length * part / parts + i),
                            static_cast<int>(start + length * (part + 1) / parts)});
        }
      }
      const bool ends_rank = row + 1 == rows.end() || row[1].run[0] != rank;
      const int whole = ends_rank                             ? division.teams * division.subgroups
                        : rank == 0 || row[1].run != row->run ? division.teams
                                                              : 1;
      pieces.resize(round_up(std::ssize(pieces), whole), {nowhere, row->split, 0, 0});
      if (rank != 0) continue;
      cut_rows.push_back(row->number);
      first_stretch.push_back(first_stretch.back() + static_cast<int>(parts));
      cut_pieces = std::ssize(pieces);
    }
  }
};

/// Each entry's column is its number, and its value one more.
void expect_model(const std::vector<int>& lengths, const RowDivision& division,
                  const Stream& stream) {
  SCOPED_TRACE(testing::Message() << lengths.size() << " rows, " << division.teams << " teams");
  std::vector<int> starts{0};
  std::partial_sum(lengths.begin(), lengths.end(), std::back_inserter(starts));
  std::vector<int> numbers(starts.back() + 1);
  std::iota(numbers.begin(), numbers.end(), 0);
  const Buffer row_data = upload(starts, stream), entries = upload(numbers, stream);
  const auto* const items = reinterpret_cast<const int*>(entries.get());
  const SparseOperand s = CsrView{std::ssize(lengths),
                                  starts.back(),
                                  starts.back(),
                                  reinterpret_cast<const int*>(row_data.get()),
                                  items,
                                  items + 1,
                                  0,
                                  stream.device};
  const Index longest = check_indices(s, stream).longest_row;
  ASSERT_EQ(longest, std::ranges::max(lengths));
  const LayoutKey key{false, s.dtype, s.dtype, division, division.subgroups};
  const Layout layout = stream.kernels().make_layout(s, longest, key, stream);

  const Model model(starts, division);
  const Bundles& made = layout.bundles;
  const Index teams = division.teams, panel = teams * division.subgroups;
  ASSERT_EQ(made.panels * panel, std::ssize(model.pieces));
  ASSERT_EQ(made.stretch_panels * panel, model.cut_pieces);
  ASSERT_EQ(made.stretches, model.first_stretch.back());
  const CutRows& cut = layout.cut_rows;
  ASSERT_EQ(download(cut.rows, cut.count, stream), model.cut_rows);
  ASSERT_EQ(download(cut.first_stretch, cut.count + 1, stream), model.first_stretch);

  const Index places = layout.values.count;
  const auto heads = download(made.heads, Index{made.panels} * made.subgroups, stream);
  const auto targets = download(made.targets, made.panels * panel, stream);
  const auto cols = download(made.cols, places, stream);
  const auto values = download(static_cast<const int*>(made.values), places, stream);
  ASSERT_EQ(download(static_cast<const int*>(layout.values.order), places, stream), cols);
  Index rest = std::ssize(heads);
  for (Index bundle = 0; bundle < std::ssize(heads); ++bundle) {
    const int quads = heads[bundle].quads;
    const Piece* const pieces = &model.pieces[bundle * teams];
    ASSERT_EQ(heads[bundle].split, pieces->split) << bundle;
    // A row's stretches differ by one entry, and all get the room of the longest.
    const int spare = bundle * teams < model.cut_pieces ? 1 : 0;
    if (quads > 1) {
      ASSERT_EQ(heads[bundle].rest, rest) << bundle;
      ASSERT_LT(pieces->first + ((quads - 1) * quad << pieces->split), pieces->end + spare)
          << bundle;
    }
    for (Index team = 0; team < teams; ++team) {
      ASSERT_EQ(targets[bundle * teams + team], pieces[team].target) << bundle;
      ASSERT_EQ(pieces[team].entry(quads * quad), nowhere) << bundle;
      for (int i = 0; i < quads * quad; ++i) {
        const Index at =
            ((i < quad ? bundle : rest + i / quad - 1) * teams + team) * quad + i % quad;
        const int entry = pieces[team].entry(i);
        if (cols.at(at) != entry || values[at] != entry + 1) FAIL() << "bundle " << bundle;
      }
    }
    rest += quads - 1;
  }
  EXPECT_EQ(rest * teams * quad, places);
}

RowDivision division_of(int teams, int subgroups, int piece) {
  const int max_split = log2_up(Index{teams} * subgroups);
  return {teams, subgroups, piece, max_split, Index{std::max(piece, 16)} << max_split};
}

/// Most rows are short, and one in `rarity` has any order of size below `1 << longest_log`.
std::vector<int> uneven_lengths(int rows, unsigned rarity, unsigned longest_log) {
  std::mt19937 random(rows);
  std::vector<int> lengths(rows);
  for (int& length : lengths) {
    const unsigned limit = random() % rarity == 0 ? 2 << random() % longest_log : 7;
    length = static_cast<int>(random() % limit);
  }
  lengths.back() += 1;
  return lengths;
}

int lanes_of(const Stream& stream) { return stream.platform.find_gpu(stream.device).lanes; }

TEST(SparseLayout, SortsEachWindowOfRows) {
  on_every_platform([](const Stream& stream) {
    const int lanes = lanes_of(stream);
    expect_model(uneven_lengths(2 * 4096 + 700, 40, 12), division_of(lanes, 2, 8), stream);
    expect_model(uneven_lengths(4097, 20, 11), division_of(lanes / 4, 2, 256), stream);
    expect_model(uneven_lengths(4096, 9, 4), division_of(lanes, 4, 4), stream);
    expect_model(std::vector(4100, 3), division_of(lanes, 4, 4), stream);
  });
}

TEST(SparseLayout, TakesEveryWidthOfTeam) {
  on_every_platform([](const Stream& stream) {
    for (int teams = 1, turn = 0; teams <= lanes_of(stream); teams *= 2) {
      for (const int piece : {4, 12, 64}) {
        const int rows = std::array{1, 33, 150, 300}[turn++ % 4];
        expect_model(uneven_lengths(rows, 3, 11), division_of(teams, 4, piece), stream);
      }
    }
  });
}

TEST(SparseLayout, CutsLongRows) {
  on_every_platform([](const Stream& stream) {
    // The first row needs more stretches than a row may have.
    expect_model({70000, 0, 33, 32, 2100, 2200}, division_of(1, 2, 4), stream);
    // A bundle holds several stretches, as for a batch-invariant product on 64 lanes.
    expect_model({65, 700, 64, 129, 5, 130}, {lanes_of(stream), 2, 16, 2, 64}, stream);
  });
}

}  // namespace
}  // namespace matloom::gpu
