#include "primitives/scan_sort.h"

#include "backend/executor.h"
#include "core/checks.h"

namespace voxnear::detail {
namespace {

Array<std::int64_t> scan(Context& context, const AnyView& counts) {
  auto sums = context.allocate<std::int64_t>(counts.size() + 1);
  visit_dtype<std::int32_t, std::int64_t>(counts.dtype(), [&]<class T>(T) {
    Executor(context).exclusive_scan(counts.data_as<T>(), sums.data(), counts.size());
  });
  return sums;
}

void sort(Context& context, AnyArray& keys, Array<std::uint32_t>* values, int end_bit,
          int begin_bit) {
  Executor executor(context);
  visit_dtype<std::uint32_t, std::uint64_t>(keys.dtype(), [&]<class Key>(Key) {
    Array<Key> typed = keys.as<Key>();
    if (values != nullptr) {
      executor.sort_pairs(typed, *values, end_bit, begin_bit);
    } else {
      executor.sort_keys(typed, end_bit, begin_bit);
    }
    keys = typed;
  });
}

const Implements scan_registration(scan_op, scan);
const Implements sort_registration(sort_op, sort);

}  // namespace
}  // namespace voxnear::detail
