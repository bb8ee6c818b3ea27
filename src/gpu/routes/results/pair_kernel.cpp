// A product of two sparse matrices. Each row gets the method that a model expects to be quickest.
// The methods count the rows' entries, and fill them in once the result has its place.
#include "gpu/routes/results/merge.hpp"
#include "gpu/routes/results/sorted_terms.hpp"
#include "gpu/routes/results/windows.hpp"

namespace matloom::gpu::MATLOOM_TARGET {
namespace {

struct TermsOfEntry {
  Rows a;
  Rows b;
  Index entries;

  MATLOOM_DEVICE Index operator()(Index i) const { return i < entries ? b.length(a.cols[i]) : 0; }
};

struct ChooseMethod {
  Rows a;
  Rows b;
  const Index* terms_before;
  int team;
  int window;
  Method* methods;
  Index* lengths;

  /// Costs count the instructions of a sub-group. The bounds keep one row from holding up the rest.
  MATLOOM_DEVICE void operator()(Index number) const {
    constexpr Index merge_step = 40, sorted_term = 150, part_of_row = 25;
    constexpr Index longest_merge = 2048, longest_in_windows = 1 << 19, longest_chain = 4096;
    const auto row = static_cast<int>(number);
    const int first = a.starts[row], length = a.length(row);
    const Index terms = terms_before[first + length] - terms_before[first];
    lengths[row] = 0;
    Method method = terms == 0 ? Method::none : Method::sorting;
    Index cost = sorted_term * terms;
    if (terms > 0 && length <= subgroup_lanes && terms <= longest_merge) {
      const bool by_team = length <= team && team < subgroup_lanes;
      method = by_team ? Method::team_merge : Method::merge;
      cost = merge_step * terms * (by_team ? team : subgroup_lanes) / subgroup_lanes;
    }
    if (cost > window / 2 && length <= longest_chain) {
      const Index windows = min<Index>(span(first, length) / window + 1, terms);
      const Index own =
          windows * (window / 4 + 4 * length) + part_of_row * min(windows * length, terms) + terms;
      if (own < min(cost, +longest_in_windows)) method = Method::windows;
    }
    methods[row] = method;
  }

  /// Of the columns, from a sample of the entries.
  [[nodiscard]] MATLOOM_INLINE int span(int first, int length) const {
    constexpr int samples = 8;
    int low = no_column, high = 0;
    for (int i = 0; i < samples; ++i) {
      const int k = a.cols[first + i * (length - 1) / (samples - 1)];
      if (b.length(k) == 0) continue;
      low = min(low, b.cols[b.starts[k]]);
      high = max(high, b.cols[b.starts[k + 1] - 1]);
    }
    return max(high - low, 0);
  }
};

/// Shuffles take whole chunks.
struct alignas(chunk_bytes) Totals {
  Index least_entries;
  Index sorted_terms;
  Index sorted_rows;
};

MATLOOM_INLINE Totals operator+(const Totals& x, const Totals& y) {
  return {x.least_entries + y.least_entries, x.sorted_terms + y.sorted_terms,
          x.sorted_rows + y.sorted_rows};
}

/// A row has at least as many entries as the rows of B that it names have on average.
struct TotalsOfRow {
  RowArguments args;
  const Index* terms_before;

  MATLOOM_DEVICE Totals operator()(Index row) const {
    if (row == args.m || args.methods[row] == Method::none) return {};
    const int first = args.a.starts[row], last = args.a.starts[row + 1];
    const Index terms = terms_before[last] - terms_before[first];
    const Index sorted = args.methods[row] == Method::sorting ? 1 : 0;
    return {args.b.has_duplicates ? 1 : terms / (last - first), sorted * terms, sorted};
  }
};

struct ListRows {
  const Totals* before;
  Index m;
  int* rows;
  Index* terms_before;

  MATLOOM_DEVICE void operator()(Index row) const {
    const Totals own = before[row];
    if (row < m && before[row + 1].sorted_rows == own.sorted_rows) return;
    rows[own.sorted_rows] = static_cast<int>(row);
    terms_before[own.sorted_rows] = own.sorted_terms;
  }
};

struct CopyStarts {
  const Index* from;
  void* to;
  bool wide;

  MATLOOM_DEVICE void operator()(Index row) const {
    if (wide) {
      static_cast<std::int64_t*>(to)[row] = from[row];
    } else {
      static_cast<std::int32_t*>(to)[row] = static_cast<std::int32_t>(from[row]);
    }
  }
};

/// Both matrices, read.
struct Inputs {
  Inputs(const PairProblem& problem, const Stream& stream)
      : type(sum_type_of_entries(problem.dense)),
        a(read_rows("A", problem.a, problem.dense.a, type, false, stream)),
        b(read_rows("B", problem.b, problem.dense.b, type, true, stream)),
        args{a.rows,
             b.rows,
             static_cast<int>(problem.dense.m),
             static_cast<int>(problem.dense.n),
             nullptr,
             nullptr,
             {problem.dense, problem.dense.c.data}} {}

  DType type;
  OwnedRows a;
  OwnedRows b;
  RowArguments args;
};

class Pair final : public CountedProduct {
 public:
  Pair(const PairProblem& problem, const Stream& stream)
      : problem_(problem),
        stream_(stream),
        inputs_(problem, stream),
        methods_(problem.dense.m, stream),
        starts_(problem.dense.m + 1, stream) {
    RowArguments& args = inputs_.args;
    const Index m = args.m, entries = problem.a.entries;
    args.methods = methods_.get();
    args.starts = starts_.get();
    team_log_ = std::clamp(log2_up(ceil_div(entries, std::max<Index>(m, 1))), 2, +subgroup_log);
    const Owned<Index> terms(entries + 1, stream);
    scan(entries + 1, TermsOfEntry{args.a, args.b, entries}, terms.get(), stream);
    for_each(m, stream,
             ChooseMethod{args.a, args.b, terms.get(), 1 << team_log_,
                          window_cols(size_of(inputs_.type)), methods_.get(), args.starts});
    const Totals totals = list_sorted_rows(terms.get());
    check_size(totals.least_entries);
    run_methods<Counting>(args);
    sort_rows(totals, terms.get());
    stream.platform.fill(args.starts + m, 0, sizeof(Index), stream.handle);
    scan(m + 1, ReadTerm<Index>{args.starts}, args.starts, stream);
    entries_ = stream.download<Index>(args.starts + m);
    check_size(entries_);
  }

  [[nodiscard]] Index entries() const override { return entries_; }

  void fill(const CsrArrays& to) const override {
    const DeviceScope scope(stream_.platform, stream_.device);
    RowArguments args = inputs_.args;
    args.sink.values = to.values;
    args.sink.cols = to.col_indices;
    args.sink.wide = to.index_type == DType::i64;
    for_each(Index{args.m} + 1, stream_, CopyStarts{args.starts, to.row_starts, args.sink.wide});
    with_sum(inputs_.type, [&]<class T>(T) {
      run_methods<T>(args);
      for (const KeptRows& x : kept_) {
        for_each(x.entries, stream_,
                 PlaceEntries<T>{x.listed, x.row_firsts.get(), x.cols.get(),
                                 reinterpret_cast<const T*>(x.sums.get()), args.starts, args.sink});
      }
    });
  }

 private:
  Totals list_sorted_rows(const Index* terms_before) {
    const Index m = inputs_.args.m;
    const Owned<Totals> before(m + 1, stream_);
    scan(m + 1, TotalsOfRow{inputs_.args, terms_before}, before.get(), stream_);
    const auto totals = stream_.download<Totals>(before.get() + m);
    if (totals.sorted_rows == 0) return totals;
    sorted_rows_ = {totals.sorted_rows + 1, stream_};
    sorted_terms_ = {totals.sorted_rows + 1, stream_};
    for_each(m + 1, stream_, ListRows{before.get(), m, sorted_rows_.get(), sorted_terms_.get()});
    return totals;
  }

  /// Only the allocator knows what it could give, so it is asked.
  void check_size(Index least_entries) const {
    constexpr double surely_fits = 1 << 30, never_fits = 0x1p42;
    const double bytes = result_bytes(problem_, static_cast<double>(least_entries));
    try {
      if (bytes >= never_fits) throw Error(Error::Kind::memory, "");
      if (bytes > surely_fits) static_cast<void>(stream_.allocate(static_cast<std::size_t>(bytes)));
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::memory) throw;
      refuse_size(problem_, static_cast<double>(least_entries));
    }
  }

  template <class T>
  void run_methods(RowArguments args) const {
    launch_rows<merge_rows<T>>(args, seeking_subgroups(args.m), stream_);
    launch_rows<sum_in_windows<T>>(args, seeking_subgroups(args.m), stream_);
    if (team_log_ == subgroup_log) return;
    args.team_log = team_log_;
    launch_rows<merge_rows<T>>(args, ceil_div(args.m, subgroup_lanes >> team_log_), stream_);
  }

  /// In batches of whole rows, which grow with the entries found so far.
  void sort_rows(const Totals& totals, const Index* terms_before_entry) {
    if (totals.sorted_rows == 0) return;
    std::vector<Index> before(totals.sorted_rows + 1);
    stream_.transfer(before.data(), sorted_terms_.get(), before.size() * sizeof(Index));
    const int col_bits = log2_up(inputs_.args.n);
    constexpr Index least_room = 48 << 20, most_terms = 1 << 26;
    Index found = 0;
    for (auto first = before.begin(); first + 1 != before.end();) {
      const Index room = least_room + 4 * (problem_.a.entries + problem_.b.entries + found);
      const auto end = std::upper_bound(first + 2, before.end(),
                                        *first + std::min(room / sorted_term_bytes, most_terms)) -
                       1;
      const Index at = first - before.begin(), terms = *end - *first;
      const Listed listed{sorted_rows_.get() + at, sorted_terms_.get() + at,
                          static_cast<int>(end - first), col_bits};
      const bool wide = col_bits + log2_up(listed.count) > 32 || terms >= no_column;
      try {
        kept_.push_back((wide ? sum_by_sorting<std::uint64_t>
                              : sum_by_sorting<std::uint32_t>)(inputs_.args, terms_before_entry,
                                                               listed, terms, inputs_.type,
                                                               stream_));
      } catch (const Error& error) {
        if (error.kind() != Error::Kind::memory) throw;
        refuse_size(problem_, static_cast<double>(std::max(found, totals.least_entries)));
      }
      found += kept_.back().entries;
      first = end;
    }
  }

  PairProblem problem_;
  Stream stream_;
  Inputs inputs_;
  Owned<Method> methods_;
  Owned<Index> starts_;
  Owned<int> sorted_rows_;
  Owned<Index> sorted_terms_;
  std::vector<KeptRows> kept_;
  int team_log_;
  Index entries_;
};

}  // namespace

std::unique_ptr<CountedProduct> count_entries(const PairProblem& problem, const Stream& stream) {
  return std::make_unique<Pair>(problem, stream);
}

void multiply_pair(const PairProblem& problem, const Stream& stream) {
  const Inputs inputs(problem, stream);
  const Problem& p = problem.dense;
  with_sum(inputs.type, [&]<class T>(T) {
    launch_rows<write_windows<T>>(inputs.args, p.m * ceil_div(p.n, dense_window_cols<T>), stream);
  });
}

}  // namespace matloom::gpu::MATLOOM_TARGET
