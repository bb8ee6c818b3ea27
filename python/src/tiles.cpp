// The table of matrix engines for matloom/_tiles.py, which passes architectures and types as their
// places in the two lists of names.
#include "tiles.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include "interpreter.hpp"
#include "matloom/tile/machine.hpp"

namespace matloom::python {
namespace {

using Code = std::uint8_t;

nb::tuple to_tuple(const auto& names) {
  nb::list list;
  for (const std::string_view name : names) list.append(name);
  return nb::tuple(list);
}

/// Each as the fields of Python's `TileShape`.
nb::list shapes(std::optional<Code> arch) {
  const std::vector<TileShape> found = [&] {
    const ReleasedGil released;  // CUDA can take seconds to start
    return arch ? tile_shapes(Arch{*arch}) : tile_shapes();
  }();
  nb::list list;
  for (const TileShape& x : found) {
    list.append(nb::make_tuple(name_of(x.arch), name_of(x.a), name_of(x.b), name_of(x.c),
                               name_of(x.d), x.m.max, x.n.max, x.k.max, x.m.min, x.n.min, x.k.min,
                               x.hardware));
  }
  return list;
}

bool supported(Code arch, Code a, Code b, Code c, Code d, std::int64_t m, std::int64_t n,
               std::int64_t k) {
  return tile_supported(Arch{arch}, TileType{a}, TileType{b}, TileType{c}, TileType{d}, m, n, k);
}

nb::object default_size(Code arch, Code a, Code b, Code c, Code d) {
  const auto size = default_tile(Arch{arch}, TileType{a}, TileType{b}, TileType{c}, TileType{d});
  if (!size) return nb::none();
  return nb::make_tuple(size->m, size->n, size->k);
}

}  // namespace

void add_tile_queries(nb::module_& module) {
  module.attr("arch_names") = to_tuple(arch_names);
  module.attr("tile_type_names") = to_tuple(tile_type_names);
  module.def("tile_shapes", shapes, nb::arg("arch").none());
  module.def("tile_supported", supported);
  module.def("default_tile", default_size);
}

}  // namespace matloom::python
