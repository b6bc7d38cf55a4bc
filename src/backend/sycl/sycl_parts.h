#pragma once

// The parts of SYCL that kernel files use. They parse in half the time of the whole.

#if __has_include(<sycl/detail/core.hpp>)
#include <sycl/detail/core.hpp>
// These need the one above first.
#include <sycl/atomic_ref.hpp>
#include <sycl/builtins.hpp>
#include <sycl/ext/oneapi/sub_group_mask.hpp>
#include <sycl/group_algorithm.hpp>
#include <sycl/group_barrier.hpp>
#include <sycl/properties/queue_properties.hpp>
#include <sycl/sub_group.hpp>
#include <sycl/usm.hpp>
#else
#include <sycl/sycl.hpp>
#endif
