#pragma once

#include <type_traits>

#include "voxnear/kernel/qualifiers.h"

namespace voxnear::detail {

/// Binary search: the first index from `begin` up to `end` at which `holds` is false, or `end`.
/// `holds` is true up to some index and false from there on, and `Index` has room for twice `end`.
template <class Index, class Predicate>
VOXNEAR_HOST_DEVICE Index partition_point(std::type_identity_t<Index> begin, Index end,
                                          Predicate holds) {
  while (begin < end) {
    const Index middle = (begin + end) / 2;
    const bool is_before = holds(middle);
    begin = is_before ? middle + 1 : begin;
    end = is_before ? end : middle;
  }
  return begin;
}

}  // namespace voxnear::detail
