// Matrix engines: which tile shapes they have, and tiles that run on AMX, on the engines of
// NVIDIA's, Intel's and AMD's GPUs and, emulated, anywhere. Header-only, in plain C++20, CUDA, SYCL
// or HIP; only `tile_shapes` needs the library.
#pragma once

#include "matloom/tile/machine.hpp"
#include "matloom/tile/operations.hpp"
#include "matloom/tile/params.hpp"
#include "matloom/tile/queries.hpp"
