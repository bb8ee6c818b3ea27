// The one timing loop of every native contender. Fortran BLAS, oneDNN's C API and our modules all
// take only pointers and integers, which 64-bit calling conventions pass alike.
#include <array>
#include <chrono>
#include <cstddef>
#include <utility>

#include "array.hpp"

namespace bench {
namespace {

constexpr std::size_t max_arguments = 20;  // the longest BLAS call has 18

template <std::size_t>
using Argument = Word;

template <std::size_t... I>
void loop(void* function, const Word* arguments, Word count, std::index_sequence<I...> /*unused*/) {
  const auto call = reinterpret_cast<void (*)(Argument<I>...)>(function);
  for (Word i = 0; i < count; ++i) call(arguments[I]...);
}

template <std::size_t... Arity>
constexpr auto make_loops(std::index_sequence<Arity...> /*unused*/) {
  return std::array{+[](void* function, const Word* arguments, Word count) {
    loop(function, arguments, count, std::make_index_sequence<Arity + 1>{});
  }...};
}

}  // namespace

/// The seconds that `count` calls of `function` take.
BENCH_EXPORT double repeat(void* function, const Word* arguments, Word arity, Word count) {
  static constexpr auto loops = make_loops(std::make_index_sequence<max_arguments>{});
  const auto start = std::chrono::steady_clock::now();
  loops.at(arity - 1)(function, arguments, count);
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace bench
