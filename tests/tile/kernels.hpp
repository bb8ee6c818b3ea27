// The only code of the generic checks that touches tiles. It is the same for the host and every
// device.
#pragma once

#include <type_traits>

#include "check.hpp"
#include "matloom/tile.hpp"

namespace matloom::test {

template <class T>
MATLOOM_HOST_DEVICE typename T::value_type* first_of(const Access& at) {
  return reinterpret_cast<typename T::value_type*>(at.block + at.origin);
}

// Not inlined, since most kernels share their tile types, and these are most of their code. But a
// `joint_matrix` must stay within one function.
#if defined(__SYCL_DEVICE_ONLY__)
#define MATLOOM_TEST_SHARED MATLOOM_TILE_INLINE
#else
#define MATLOOM_TEST_SHARED __attribute__((noinline)) MATLOOM_HOST_DEVICE
#endif

template <class T>
MATLOOM_TEST_SHARED void get(T& tile, const Access& at) {
  if (at.bounded) return load(tile, first_of<T>(at), at.stride, at.rows, at.columns);
  load(tile, first_of<T>(at), at.stride);
}

template <class T>
MATLOOM_TEST_SHARED void put(const T& tile, const Access& at) {
  if (at.bounded) return store(tile, first_of<T>(at), at.stride, at.rows, at.columns);
  store(tile, first_of<T>(at), at.stride);
}

template <class T>
inline constexpr TileInfo info_of = {detail::tile_type<typename T::element_type>, T::rows,
                                     T::columns, T::layout, T::packed_size};

/// Loads A, B and C from accesses 0 to 2, multiplies, and stores A, B, C and D to 3 to 6.
template <class A, class B, class C, class D>
struct Product {
  static constexpr Check check = {
      Check::Kind::product, A::arch, {info_of<A>, info_of<B>, info_of<C>, info_of<D>}, nullptr};

  MATLOOM_HOST_DEVICE static void run(const Job& job) {
    A a;
    B b;
    C c;
    get(a, job.at[0]);
    get(b, job.at[1]);
    get(c, job.at[2]);
    if (job.step == Step::mad) {
      D d;
      mad(d, a, b, c);
      put(d, job.at[6]);
    } else if constexpr (std::is_same_v<typename C::element_type, typename D::element_type>) {
      mad(c, a, b, c);
    }
    put(a, job.at[3]);
    put(b, job.at[4]);
    put(c, job.at[5]);
  }
};

/// A `Product` whose A and B come from accumulators, as in a second layer, and go back to them.
template <class P>
struct ChainedProduct {
  using C = typename P::C;
  static constexpr Check check = Product<C, C, C, C>::check;

  MATLOOM_HOST_DEVICE static void run(const Job& job) {
    typename P::A a;
    typename P::B b;
    C c, d;
    get(c, job.at[0]);
    copy(a, c);
    get(c, job.at[1]);
    copy(b, c);
    get(c, job.at[2]);
    mad(job.step == Step::mad ? d : c, a, b, c);
    if (job.step == Step::mad) put(d, job.at[6]);
    put(c, job.at[5]);
    copy(c, a);
    put(c, job.at[3]);
    copy(c, b);
    put(c, job.at[4]);
  }
};

/// Converts access 0 to access 1.
template <class To, class From>
struct Conversion {
  static constexpr Check check = {
      Check::Kind::conversion, To::arch, {info_of<From>, info_of<To>}, nullptr};

  MATLOOM_HOST_DEVICE static void run(const Job& job) {
    From from;
    To to;
    get(from, job.at[0]);
    copy(to, from);
    put(to, job.at[1]);
  }
};

/// Loads access 0, takes the job's step, and stores to access 1. Access 2 has room for the tile,
/// packed or row by row.
template <class T>
struct Elementwise {
  static constexpr Check check = {Check::Kind::elementwise, T::arch, {info_of<T>}, nullptr};

  MATLOOM_HOST_DEVICE static void run(const Job& job) {
    using Value = typename T::value_type;
    Value* const spare = first_of<T>(job.at[2]);
    T tile;
    get(tile, job.at[0]);
    if (job.step == Step::fill || job.step == Step::fill_zero) {
      fill(tile, job.step == Step::fill ? fill_value : 0);
    } else if (job.step == Step::apply) {
      apply(tile, [](Value& x) { x = static_cast<Value>(static_cast<float>(x) + 1); });
    } else if (job.step == Step::apply_at) {
      apply(tile, [](Value& x, int row, int column) {
        x = static_cast<Value>(static_cast<float>(x) + static_cast<float>(mark(row, column)));
      });
    } else if (job.step == Step::apply_const) {
      const T& constant = tile;
      apply(constant, [=](Value x, int row, int column) { spare[row * T::columns + column] = x; });
    } else if (job.step == Step::packed) {
      store_packed(tile, spare);
      fill(tile, fill_value);
      InSlot<T, 1> other;
      load_packed(other, spare);
      store_packed(other, spare + T::packed_size);
      load_packed(tile, spare + T::packed_size);
    } else {
      T other = tile;
      fill(tile, 0);
      if (job.step == Step::construct) return put(other, job.at[1]);
      tile = other;
      fill(other, 0);
      const T& same = tile;
      tile = same;
      copy(tile, same);
    }
    put(tile, job.at[1]);
  }
};

/// A runner turns a kernel into a function of the host.
template <class Kernel>
struct OnHost {
  static void run(const Job& job) { Kernel::run(job); }
};

template <template <class> class Runner, class... Kernels>
Checks checks_of() {
  Checks checks = {Kernels::check...};
  std::size_t i = 0;
  ((checks[i++].run = &Runner<Kernels>::run), ...);
  return checks;
}

template <class T>
using ColumnMajor = WithLayout<T, Layout::column_major>;

template <class P>
using ByRows = Product<typename P::A, typename P::B, typename P::C, typename P::D>;
template <class P>
using ByColumns = Product<ColumnMajor<typename P::A>, ColumnMajor<typename P::B>,
                          ColumnMajor<typename P::C>, ColumnMajor<typename P::D>>;

/// `down` × `across` sums, `deep` steps of K.
template <class P, int down, int across, int deep>
using GridProduct =
    Product<TileGrid<typename P::A, down, deep>, TileGrid<ColumnMajor<typename P::B>, deep, across>,
            TileGrid<typename P::C, down, across>, TileGrid<typename P::D, down, across>>;

}  // namespace matloom::test
