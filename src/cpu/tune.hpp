#pragma once
#include <cstdlib>
#define TUNE(name, value)                                         \
  ([&] {                                                          \
    static const char* s = std::getenv("T_" #name);               \
    static const long v = s ? std::atol(s) : 0;                   \
    return s ? static_cast<Index>(v) : static_cast<Index>(value); \
  }())
