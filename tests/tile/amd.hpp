// What amd.cpp offers to its tests, which are kept apart so that they are compiled only once.
#pragma once

#include <string>

#include "check.hpp"

namespace matloom::test::amd {

/// The chip that amd.cpp was compiled for.
std::string chip();

Checks modelled_products();
Checks modelled_other_operations();
Checks modelled_foreign_rows();

/// How often a wavefront calls the function of `apply`, on an A of 16 × 16 and on an emulated tile.
int visits_of_16_by_16();
int visits_of_2_by_4();

/// Those of "f16", "tf32", "f64", "32x32", "emulated" and "nvidia" that `on_hardware` affirms.
std::string on_hardware();

}  // namespace matloom::test::amd
