// What sycl.cpp offers to its tests, which are kept apart so that icpx need not read GoogleTest.
#pragma once

#include "check.hpp"

namespace matloom::test::on_sycl {

bool present();

/// Tiles that are `emulated`, or of other makers, for any device.
Checks emulated_rows();
/// How often a sub-group calls the function of `apply`, on an emulated tile of 3 × 8.
int emulated_visits();

/// Those of the checks of `joint_matrix` that the device has an engine for.
Checks joint_products();
Checks joint_conversions();
Checks joint_elementwise();
/// Likewise for a tile of 3 × 16 sums; negative without an engine for it.
int joint_visits();

struct Hardware {
  bool intel, emulated, nvidia;
};
/// What `on_hardware` says in a kernel.
Hardware hardware();

}  // namespace matloom::test::on_sycl
