// How a contraction is cut. A *box* is a range of each axis. Its part of an operand is either a
// batch of matrices as it lies, or is gathered into one, so that a box is an ordinary product.
#pragma once

#include <vector>

#include "core/contraction.hpp"
#include "cpu/machine.hpp"

namespace matloom::cpu {

/// The list of a `Contraction` that an axis is in. A box's arrays nest their axes in this order.
enum class Role : std::uint8_t { item, row, sum, col };

struct BoxAxis : BatchAxis {
  Role role;
  Index box;  ///< the extent of each box but perhaps the last

  [[nodiscard]] Index count() const { return ceil_div(extent, box); }
  [[nodiscard]] bool is_uneven() const { return extent % box != 0; }
};

/// By role, and within a role from the outermost in a box's arrays.
using BoxAxes = std::vector<BoxAxis>;

/// An operand has the axes of all roles but one.
struct Side {
  Index BatchAxis::*stride;
  Role lacks;
};
inline constexpr Side side_a{&BatchAxis::a, Role::col}, side_b{&BatchAxis::b, Role::row},
    side_c{&BatchAxis::c, Role::sum}, side_bias{&BatchAxis::bias, Role::sum};

/// Each size of box has a plan of its own, and each uneven axis doubles their number.
inline constexpr int most_uneven_axes = 5;

struct Boxes {
  BoxAxes axes;
  Index parts;  ///< of the boxes along the summed axes; they are summed apart, then added in order
  double cycles;
};

/// It decides the order of each sum, so it never looks at the number of threads or at an address.
/// `rate` is the kernels' multiply-adds in a cycle.
Boxes choose_boxes(const Contraction& x, DType sum, double rate, const Machine& machine);

/// Of A, B and C together.
double bytes_of(const Contraction& x);

/// The elements of a box, along the axes of one role.
Index box_extent(const BoxAxes& axes, Role role);
/// How many boxes there are along those axes.
Index box_count(const BoxAxes& axes, Role role);

/// Whether a box's part of this operand is a batch of matrices as it lies.
bool is_matrices(const BoxAxes& axes, Side side);

}  // namespace matloom::cpu
