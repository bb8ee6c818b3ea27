// Matrix engines: which tile shapes they have, and tiles that run on AMX, on NVIDIA's tensor cores
// and, emulated, anywhere. Header-only, in plain C++20 or CUDA; only `tile_shapes` needs the
// library.
#pragma once

#include "matloom/tile/machine.hpp"
#include "matloom/tile/operations.hpp"
#include "matloom/tile/params.hpp"
#include "matloom/tile/queries.hpp"
