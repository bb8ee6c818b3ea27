// AMX's formats over a plain C++ engine, so that its packing and edges are tested on any CPU. It is
// no part of the library.
#pragma once

namespace matloom::cpu {

struct Isa;

const Isa& emulated_amx();

}  // namespace matloom::cpu
