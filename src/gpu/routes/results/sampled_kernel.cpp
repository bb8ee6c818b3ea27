// A product at the entries of a pattern. Each thread finds where one entry is, and teams of lanes
// then take the sub-group's dot products in turn.
#include "gpu/routes/results/rows.hpp"
#include "gpu/sparse/stored.hpp"
#include "gpu/sparse/words.hpp"

namespace matloom::gpu::MATLOOM_TARGET {
namespace {

constexpr int sample_threads = 256;
/// A larger team would spend more on adding up than it saves, unless the lines are very long.
constexpr int usual_team = 8;

/// Each dot gives one member's share of an entry's sum.
template <class Element, int Size>
struct DenseDot {
  using Sum = SumOf<Element>;
  using Word = Pack<Element, Size>;

  const Word* a;
  const Word* b;
  Index a_pitch;
  Index b_pitch;
  Index words;

  MATLOOM_INLINE Sum operator()(Index row, Index col, int member, int team, bool flips_a) const {
    constexpr int chain = 256;
    const Word *const left = a + row * a_pitch, *const right = b + col * b_pitch;
    const Reader read_a({}, flips_a), read_b({}, false);
    Sum total{};
    for (Index first = member; first < words; first += Index{chain} * team) {
      const auto end = static_cast<int>(min<Index>(words - first, Index{chain} * team));
      Sum sum{};
#pragma unroll 4
      for (int i = 0; i < end; i += team) {
        const Word x = left[first + i], y = right[first + i];
#pragma unroll
        for (int j = 0; j < Size; ++j) sum = add_term(read_a(x.at[j]), read_b(y.at[j]), sum);
      }
      total = total + sum;
    }
    return total;
  }
};

/// It looks for each entry of the shorter line in the longer.
template <class T>
struct SparseDot {
  using Sum = T;

  Rows a;
  Rows b;  ///< transposed

  MATLOOM_INLINE Sum operator()(Index row, Index col, int member, int team, bool flips_a) const {
    const bool walks_a = a.length(static_cast<int>(row)) <= b.length(static_cast<int>(col));
    const Rows few = walks_a ? a : b, many = walks_a ? b : a;
    const Index own = walks_a ? row : col, other = walks_a ? col : row;
    const int last = many.starts[other + 1];
    int from = many.starts[other];
    Tally<T> sum;
    for (Index i = Index{few.starts[own]} + member; i < few.starts[own + 1]; i += team) {
      const int k = few.cols[i];
      from = many.find(from, last, k);
      for (int j = from; j < last && many.cols[j] == k; ++j) {
        const T x = few.value<T>(static_cast<int>(i)), y = many.value<T>(j);
        sum.add(add_term(conjugate_if(flips_a, walks_a ? x : y), walks_a ? y : x, T{}));
      }
    }
    return sum.total();
  }
};

template <class Dot>
struct SampleArguments {
  SparseOperand pattern;
  Dot dot;
  Sink sink;
  int team_log;
};

template <class Dot>
MATLOOM_KERNEL(sample_threads)
sample_entries(const Given<SampleArguments<Dot>> args, const Operands /*operands*/,
               const Index first_block) {
  using Sum = typename Dot::Sum;
  struct Entries {
    Index rows[sample_threads];
    Index cols[sample_threads];
    Sum sums[sample_threads];
  };
  wait_for_earlier_kernel();
  Entries& entries = shared_object<Entries>();
  const Index entry = (first_block + block_id()) * sample_threads + thread_id();
  const Index clamped = min(entry, args.pattern.entries - 1);
  entries.rows[thread_id()] = stored_row(args.pattern, clamped);
  entries.cols[thread_id()] = stored_col(args.pattern, clamped);
  sync_lanes();
  const int team = 1 << args.team_log, member = static_cast<int>(lane_id()) & (team - 1);
  unsigned place = thread_id() - lane_id() + (lane_id() >> args.team_log);
#pragma unroll 1
  for (int turn = 0; turn < team; ++turn, place += subgroup_lanes >> args.team_log) {
    const Sum sum = team_sum(
        args.dot(entries.rows[place], entries.cols[place], member, team, args.sink.flips_a), team);
    if (member == 0) entries.sums[place] = sum;
  }
  sync_lanes();
  if (entry == clamped) args.sink.put(entry * args.sink.c.strides.col, entries.sums[thread_id()]);
}

/// A line has about so many `steps` for the team to share.
template <class Dot>
void launch(const SampledProblem& problem, const Dot& dot, Index steps, const Stream& stream) {
  constexpr Index long_line = 512;
  const Index team = steps > long_line ? subgroup_lanes : std::min<Index>(steps, usual_team);
  const SampleArguments<Dot> args{
      problem.pattern, dot, {problem.dense, problem.dense.c.data}, log2_up(team)};
  const Kernel kernel{entry_of<sample_entries<Dot>>(),
                      ceil_div(problem.pattern.entries, sample_threads), sample_threads};
  stream.platform.launch(kernel, &args, {}, stream, false);
}

void sample_dense(const SampledProblem& problem, const Stream& stream) {
  const Problem& p = problem.dense;
  Strips words{};
  words.sum = sum_type_of_entries(p);
  const bool are_halves = words.sum == DType::f32 && p.a.type == p.b.type &&
                          (p.a.type == DType::f16 || p.a.type == DType::bf16) &&
                          p.a.cast == p.a.type && p.b.cast == p.b.type;
  words.format = are_halves ? p.a.type : words.sum;
  const int size = size_of(words.format);
  Owned<std::byte> copies[2];
  const void* lines[] = {p.a.data, p.b.data};
  const Index pitches[] = {p.m == 1 ? 0 : p.a.row, p.n == 1 ? 0 : p.b.col};
  Index alignment = p.k * size;
  for (int i = 0; i < 2; ++i) {
    const Index count = i == 0 ? p.m : p.n;
    lines[i] = converted(lines[i], i == 0 ? p.a : p.b, words.format, nullptr, count * p.k,
                         copies[i], stream);
    alignment |= static_cast<Index>(reinterpret_cast<std::uintptr_t>(lines[i])) | pitches[i] * size;
  }
  words.word = alignment % chunk_bytes == 0 ? chunk_bytes / size : 1;
  with_word(words, [&]<class Element, int Size>(Pack<Element, Size>) {
    using Word = Pack<Element, Size>;
    const DenseDot<Element, Size> dot{static_cast<const Word*>(lines[0]),
                                      static_cast<const Word*>(lines[1]), pitches[0] / Size,
                                      pitches[1] / Size, p.k / Size};
    launch(problem, dot, dot.words, stream);
  });
}

}  // namespace

void multiply_sampled(const SampledProblem& problem, const Stream& stream) {
  const Problem& p = problem.dense;
  const SparseOperand& s = problem.pattern;
  if (!s.trusted && s.prepared == nullptr)
    naming("the pattern", [&] { return check_indices(s, stream); });
  if (!problem.a || !problem.b) return sample_dense(problem, stream);
  const DType type = sum_type_of_entries(p);
  const OwnedRows a = read_rows(p.transposed ? "B" : "A", *problem.a, p.a, type, true, stream);
  const OwnedRows b =
      read_rows(p.transposed ? "A" : "B", transposed(*problem.b), p.b, type, true, stream);
  const Index steps = std::min(problem.a->entries / p.m, problem.b->entries / p.n);
  with_sum(type, [&]<class T>(T) { launch(problem, SparseDot<T>{a.rows, b.rows}, steps, stream); });
}

}  // namespace matloom::gpu::MATLOOM_TARGET
