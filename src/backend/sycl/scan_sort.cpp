// Scans and sorts through oneDPL, whose headers are slow to compile and so stay in this one file.

#include <oneapi/dpl/async>
#include <oneapi/dpl/execution>
#include <oneapi/dpl/iterator>

#include "backend/executor.h"

namespace voxnear::detail {
namespace {

namespace dpl = oneapi::dpl;

// The only oneDPL sort that does not block takes no values and promises no stability. So it sorts
// records whose position breaks ties, and that position then fetches the pair.
struct Record {
  std::uint64_t key;
  std::uint64_t position;
};

struct ByKeyThenPosition {
  bool operator()(const Record& a, const Record& b) const {
    return a.key < b.key || (a.key == b.key && a.position < b.position);
  }
};

template <class Key>
void sort_records(Executor& executor, Array<Key>& keys, Array<std::uint32_t>* values, int end_bit,
                  int begin_bit) {
  const std::int64_t count = keys.size();
  const std::int64_t launches = counters().launches + 1;
  if (count >= 2 && end_bit > begin_bit) {
    Context& context = executor.context();
    const auto records = context.allocate<Record>(count);
    auto new_keys = context.allocate<Key>(keys.shape());
    auto new_values = context.allocate<std::uint32_t>(values != nullptr ? count : 0);
    const std::uint64_t mask = ~std::uint64_t{0} >> (64 - (end_bit - begin_bit));
    const Key* key_in = keys.data();
    const std::uint32_t* value_in = values != nullptr ? values->data() : nullptr;

    executor.for_each("sort records", count, [=, record = records.data()](std::int64_t i) {
      record[i] = {(key_in[i] >> begin_bit) & mask, static_cast<std::uint64_t>(i)};
    });
    executor.stream().run_library("sort", [&](::sycl::queue& queue) {
      return dpl::experimental::sort_async(dpl::execution::make_device_policy(queue),
                                           records.data(), records.data() + count,
                                           ByKeyThenPosition());
    });
    executor.for_each("sort gather", count,
                      [=, record = records.data(), key = new_keys.data(),
                       value = new_values.data()](std::int64_t i) {
                        key[i] = key_in[record[i].position];
                        if (value != nullptr) value[i] = value_in[record[i].position];
                      });
    keys = std::move(new_keys);
    if (values != nullptr) *values = std::move(new_values);
  }
  counters().launches = launches;  // a sort counts as one launch on every device
}

// The input widened and followed by a zero, so that one pass also writes the total.
template <class In, class Out>
struct Padded {
  Out operator()(std::int64_t i) const { return i < count ? Out{in[i]} : 0; }

  const In* in;
  std::int64_t count;
};

}  // namespace

template <class In, class Out>
void Executor::exclusive_scan(const In* in, Out* out, std::int64_t count) {
  ++counters().launches;
  const auto padded = dpl::make_transform_iterator(dpl::counting_iterator<std::int64_t>(0),
                                                   Padded<In, Out>{in, count});
  stream().run_library("scan", [&](::sycl::queue& queue) {
    return dpl::experimental::exclusive_scan_async(dpl::execution::make_device_policy(queue),
                                                   padded, padded + count + 1, out, Out{0});
  });
}

template <class Key>
void Executor::sort_pairs(Array<Key>& keys, Array<std::uint32_t>& values, int end_bit,
                          int begin_bit) {
  sort_records(*this, keys, &values, end_bit, begin_bit);
}

template <class Key>
void Executor::sort_keys(Array<Key>& keys, int end_bit, int begin_bit) {
  sort_records(*this, keys, nullptr, end_bit, begin_bit);
}

VOXNEAR_INSTANTIATE_SCANS
VOXNEAR_INSTANTIATE_SORTS

}  // namespace voxnear::detail
