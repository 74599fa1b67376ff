// Include this after the standard headers. conda-forge's mimalloc 3 exports no malloc, so it is called by name.
#pragma once

#include <cstdlib>

#ifdef BENCH_MIMALLOC3
#include <mimalloc-override.h>
#endif
