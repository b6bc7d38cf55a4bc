#pragma once

// Included before Highway. SSE4 adds nothing to the baseline for these kernels, and every target
// costs build time.

#ifndef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS HWY_SSE4
#endif
