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

// CUB sorts a few thousand keys in one block, and more in about ten launches, whose time on the
// host is most of a small call's. Up to here it is quicker to compare every key with every other,
// on the whole device and in one launch.
constexpr std::int64_t kMostKeysToRank = 8192;
constexpr int kKeysPerGroup = 4;  // each key that a lane loads is compared with this many

/// Sends each key, and its value if there are `values`, to the place that is the number of keys
/// before it: those that are less, and those that are equal and earlier.
template <class Key>
void sort_by_rank(Executor& executor, Array<Key>& keys, Array<std::uint32_t>* values, int end_bit,
                  int begin_bit) {
  if (end_bit <= begin_bit) return;
  const auto count = static_cast<int>(keys.size());
  auto sorted_keys = executor.context().allocate<Key>(keys.shape());
  auto sorted_values = executor.context().allocate<std::uint32_t>(values != nullptr ? count : 0);
  const Key* in = keys.data();
  const std::uint32_t* values_in = values != nullptr ? values->data() : nullptr;
  Key* out = sorted_keys.data();
  std::uint32_t* values_out = sorted_values.data();
  const Key mask = ~Key{0} >> (8 * sizeof(Key) - (end_bit - begin_bit)) << begin_bit;
  executor.for_each_group("sort by rank", (count + kKeysPerGroup - 1) / kKeysPerGroup,
                          [=] VOXNEAR_DEVICE(const Group& group, std::int64_t index) {
                            const int first = static_cast<int>(index) * kKeysPerGroup;
                            Key own[kKeysPerGroup];
                            int before[kKeysPerGroup] = {};
                            VOXNEAR_UNROLL
                            for (int i = 0; i < kKeysPerGroup; ++i)
                              own[i] = in[minimum(first + i, count - 1)] & mask;
#pragma unroll 8
                            for (int at = group.lane(); at < first; at += Group::kLanes) {
                              const Key earlier = in[at] & mask;
                              VOXNEAR_UNROLL
                              for (int i = 0; i < kKeysPerGroup; ++i)
                                before[i] += earlier <= own[i] ? 1 : 0;
                            }
#pragma unroll 8
                            for (int at = first + group.lane(); at < count; at += Group::kLanes) {
                              const Key later = in[at] & mask;
                              VOXNEAR_UNROLL
                              for (int i = 0; i < kKeysPerGroup; ++i)
                                before[i] += later < own[i] ? 1 : 0;
                            }
                            VOXNEAR_UNROLL
                            for (int i = 0; i < kKeysPerGroup; ++i) {
                              int place = group.sum(before[i]);
                              for (int j = 0; j < i; ++j) place += own[j] == own[i] ? 1 : 0;
                              if (group.lane() != i || first + i >= count) continue;
                              out[place] = in[first + i];
                              if (values_in != nullptr) values_out[place] = values_in[first + i];
                            }
                          });
  keys = std::move(sorted_keys);
  if (values != nullptr) *values = std::move(sorted_values);
}

}  // namespace

template <class Key>
void Executor::sort_pairs(Array<Key>& keys, Array<std::uint32_t>& values, int end_bit,
                          int begin_bit) {
  if (keys.size() <= kMostKeysToRank) return sort_by_rank(*this, keys, &values, end_bit, begin_bit);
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
  if (keys.size() <= kMostKeysToRank) return sort_by_rank(*this, keys, nullptr, end_bit, begin_bit);
  Halves halves(context_, keys);
  call_cub(context_, "sort keys", [&](void* scratch, std::size_t& bytes) {
    return cub::DeviceRadixSort::SortKeys(scratch, bytes, halves.both, sort_count(keys.size()),
                                          begin_bit, end_bit, stream());
  });
  halves.keep_result();
}

VOXNEAR_INSTANTIATE_SORTS

}  // namespace voxnear::detail
