#include <cub/device/device_radix_sort.cuh>

#include "backend/cuda/cub_call.h"

namespace voxnear::detail {
namespace {

// An array and its spare, of which CUB picks one to hold the result.
template <class T>
struct Halves {
  Halves(Context& context, Array<T>& array)
      : array(array), spare(context.allocate<T>(array.shape())), both(array.data(), spare.data()) {}

  void keep_result() {
    if (both.Current() != array.data()) array = std::move(spare);
  }

  Array<T>& array;
  Array<T> spare;
  cub::DoubleBuffer<T> both;
};

// CUB is faster with 32-bit offsets, and the values that ride along are 32-bit rows anyway.
std::uint32_t sort_count(std::int64_t count) {
  if (count > UINT32_MAX) {
    throw ValueError(text("the input is too large: it needs a sort of ", count,
                          " keys, and the most is ", UINT32_MAX));
  }
  return static_cast<std::uint32_t>(count);
}

}  // namespace

template <class Key>
void Executor::sort_pairs(Array<Key>& keys, Array<std::uint32_t>& values, int end_bit,
                          int begin_bit) {
  Halves key_halves(context_, keys);
  Halves value_halves(context_, values);
  call_cub(context_, "sort pairs", [&](void* scratch, std::size_t& bytes) {
    return cub::DeviceRadixSort::SortPairs(scratch, bytes, key_halves.both, value_halves.both,
                                           sort_count(keys.size()), begin_bit, end_bit, stream());
  });
  key_halves.keep_result();
  value_halves.keep_result();
}

template <class Key>
void Executor::sort_keys(Array<Key>& keys, int end_bit, int begin_bit) {
  Halves halves(context_, keys);
  call_cub(context_, "sort keys", [&](void* scratch, std::size_t& bytes) {
    return cub::DeviceRadixSort::SortKeys(scratch, bytes, halves.both, sort_count(keys.size()),
                                          begin_bit, end_bit, stream());
  });
  halves.keep_result();
}

VOXNEAR_INSTANTIATE_SORTS

}  // namespace voxnear::detail
