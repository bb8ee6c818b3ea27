// A product of two sparse matrices. Each row gets the method that suits its terms.
// The methods count the rows' entries, and fill them in once the result has its place.
#include "gpu/routes/results/merge.hpp"
#include "gpu/routes/results/ranks.hpp"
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
  RowArguments args;
  const Index* terms_before;
  int team;
  int longest_chain;
  Method* methods;

  MATLOOM_DEVICE void operator()(Index row) const {
    args.starts[row] = 0;
    if (row < args.m) methods[row] = method_of(static_cast<int>(row));
  }

  /// No row may hold up the rest, so what a sub-group or a block takes alone grows with the work
  /// of all. A window of ranks takes as long as sorting `window_terms` does.
  [[nodiscard]] MATLOOM_INLINE Method method_of(int row) const {
    constexpr Index subgroups = 1 << 14, blocks = 1 << 8, window_terms = 32, free_windows = 4;
    const int first = args.a.starts[row], length = args.a.length(row);
    const Index terms = terms_before[first + length] - terms_before[first];
    const Index all = terms_before[args.a.starts[args.m]];
    if (terms == 0) return Method::none;
    if (length <= subgroup_lanes && terms <= min<Index>(64 + all / subgroups, 1024))
      return length <= team && team < subgroup_lanes ? Method::team_merge : Method::merge;
    const Index longest = min<Index>((1 << 18) + all / blocks, +most_ranked_terms);
    const bool is_crowded = span(first, length) / rank_window < free_windows + terms / window_terms;
    return is_crowded && terms <= longest && length <= longest_chain ? Method::ranks
                                                                     : Method::sorting;
  }

  /// Of the columns, from a sample of the entries.
  [[nodiscard]] MATLOOM_INLINE int span(int first, int length) const {
    constexpr Index samples = 8;
    const Rows& b = args.b;
    int low = no_column, high = 0;
    for (Index i = 0; i < samples && args.n > rank_window; ++i) {
      const int k = args.a.cols[first + i * (length - 1) / (samples - 1)];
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
  int rows[4];  ///< of each method after `none`

  [[nodiscard]] MATLOOM_HOST_DEVICE int rows_of(Method method) const {
    return rows[static_cast<int>(method) - 1];
  }
};

MATLOOM_INLINE Totals operator+(const Totals& x, const Totals& y) {
  Totals sum{x.least_entries + y.least_entries, x.sorted_terms + y.sorted_terms, {}};
#pragma unroll
  for (int i = 0; i < 4; ++i) sum.rows[i] = x.rows[i] + y.rows[i];
  return sum;
}

/// A row has at least as many entries as the rows of B that it names have on average.
struct TotalsOfRow {
  RowArguments args;
  const Index* terms_before;

  MATLOOM_DEVICE Totals operator()(Index row) const {
    if (row == args.m || args.methods[row] == Method::none) return {};
    const int first = args.a.starts[row], last = args.a.starts[row + 1];
    const Index terms = terms_before[last] - terms_before[first];
    const Method method = args.methods[row];
    Totals own{args.b.has_duplicates ? 1 : terms / (last - first),
               method == Method::sorting ? terms : 0,
               {}};
#pragma unroll
    for (int i = 0; i < 4; ++i) own.rows[i] = static_cast<int>(method) == i + 1 ? 1 : 0;
    return own;
  }
};

/// The sorted rows end with one more.
struct ListRows {
  const Totals* before;
  const Method* methods;
  Index m;
  int* ranked_rows;
  int* sorted_rows;
  Index* terms_before;

  MATLOOM_DEVICE void operator()(Index row) const {
    const Method method = row < m ? methods[row] : Method::sorting;
    if (method != Method::ranks && method != Method::sorting) return;
    const int rank = before[row].rows_of(method);
    (method == Method::ranks ? ranked_rows : sorted_rows)[rank] = static_cast<int>(row);
    if (method == Method::sorting) terms_before[rank] = before[row].sorted_terms;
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

/// Both matrices, read. That is done once for a square.
struct Inputs {
  Inputs(const PairProblem& problem, const Stream& stream)
      : type(sum_type_of_entries(problem.dense)),
        a(read_rows("A", problem.a, problem.dense.a, type, is_square_of_one(problem), stream)),
        b(is_square_of_one(problem)
              ? OwnedRows{a.rows, {}, {}, {}}
              : read_rows("B", problem.b, problem.dense.b, type, true, stream)),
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
    const bool is_single = inputs_.type == DType::f32 || inputs_.type == DType::c64;
    for_each(m + 1, stream,
             ChooseMethod{args, terms.get(), 1 << team_log_,
                          is_single ? longest_row_chain : no_column, methods_.get()});
    list_rows(terms.get());
    check_size(totals_.least_entries);
    run_methods<Counting>(args);
    sort_rows(terms.get());
    entries_ = scan_and_wait(m + 1, ReadTerm<Index>{args.starts}, args.starts, stream);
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
  void list_rows(const Index* terms_before) {
    const Index m = inputs_.args.m;
    const Owned<Totals> before(m + 1, stream_);
    totals_ = scan_and_wait(m + 1, TotalsOfRow{inputs_.args, terms_before}, before.get(), stream_);
    const Index ranked = totals_.rows_of(Method::ranks), sorted = totals_.rows_of(Method::sorting);
    if (ranked + sorted == 0) return;
    listed_rows_ = {sorted + 1 + ranked, stream_};
    sorted_terms_ = {sorted + 1, stream_};
    int* const ranked_rows = listed_rows_.get() + sorted + 1;
    inputs_.args.ranked_rows = ranked_rows;
    for_each(m + 1, stream_,
             ListRows{before.get(), methods_.get(), m, ranked_rows, listed_rows_.get(),
                      sorted_terms_.get()});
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
    if (const int rows = totals_.rows_of(Method::ranks); rows > 0)
      stream_.platform.launch({entry_of<rank_rows<T>>(), rows, rank_threads}, &args, {}, stream_,
                              false);
    if (totals_.rows_of(Method::merge) > 0)
      launch_rows<merge_rows<T>>(args, seeking_subgroups(args.m), stream_);
    if (totals_.rows_of(Method::team_merge) == 0) return;
    args.team_log = team_log_;
    launch_rows<merge_rows<T>>(args, ceil_div(args.m, subgroup_lanes >> team_log_), stream_);
  }

  /// In batches of whole rows, which grow with the entries found so far.
  void sort_rows(const Index* terms_before_entry) {
    if (totals_.rows_of(Method::sorting) == 0) return;
    std::vector<Index> before(totals_.rows_of(Method::sorting) + 1);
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
      const Listed listed{listed_rows_.get() + at, sorted_terms_.get() + at,
                          static_cast<int>(end - first), col_bits};
      const bool wide = col_bits + log2_up(listed.count) > 32 || terms >= no_column;
      try {
        kept_.push_back((wide ? sum_by_sorting<std::uint64_t>
                              : sum_by_sorting<std::uint32_t>)(inputs_.args, terms_before_entry,
                                                               listed, terms, inputs_.type,
                                                               stream_));
      } catch (const Error& error) {
        if (error.kind() != Error::Kind::memory) throw;
        refuse_size(problem_, static_cast<double>(std::max(found, totals_.least_entries)));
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
  Totals totals_{};
  Owned<int> listed_rows_;  ///< those to be sorted come first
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
    launch_rows<write_windows<T>>(inputs.args, p.m * ceil_div(p.n, Window<T>::cols), stream);
  });
}

}  // namespace matloom::gpu::MATLOOM_TARGET
