#pragma once
#include <cstdlib>
inline const bool tune_on = std::getenv("T_ON") != nullptr;
#define TUNE(name, value) ([&] { const char* s = tune_on ? std::getenv("T_" #name) : nullptr; return s ? static_cast<Index>(std::atol(s)) : static_cast<Index>(value); }())
