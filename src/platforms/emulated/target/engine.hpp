// A copy of the kernels for one of AMD's chips has HIP's own engine, over models of its builtins.
#pragma once

#ifdef MATLOOM_CHIP
#include "platforms/emulated/target/amd_builtins.hpp"
#include "platforms/hip/target/engine.hpp"
#else
#include "platforms/emulated/target/generic_engine.hpp"
#endif
