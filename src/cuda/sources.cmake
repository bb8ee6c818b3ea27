target_sources(matloom_internal PRIVATE src/cuda/absent.cpp)
