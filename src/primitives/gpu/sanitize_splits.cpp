#include "backend/executor.h"
#include "core/checks.h"
#include "primitives/splits.h"

namespace voxnear::detail {
namespace {

constexpr int kThreads = 256;

// One block, so that a single launch can both judge the splits and write them.
template <class T>
void copy_or_replace(Executor& executor, const T* splits, std::int64_t count, std::int64_t rows,
                     std::int64_t* out) {
  executor.for_each_block<kThreads, int>(
      "sanitize splits", 1, [=] VOXNEAR_DEVICE(const Block& block, int& invalid) {
        if (block.thread() == 0) invalid = splits[0] != 0 || splits[count - 1] != rows;
        block.sync();
        for (std::int64_t i = block.thread() + 1; i < count; i += kThreads) {
          if (splits[i] < splits[i - 1]) atomic_or(&invalid, 1);
        }
        block.sync();
        for (std::int64_t i = block.thread(); i < count; i += kThreads) {
          const std::int64_t replacement = i == 0 ? 0 : rows;
          out[i] = invalid != 0 ? replacement : splits[i];
        }
      });
}

Array<std::int64_t> sanitize_splits(Context& context, const AnyView& splits, std::int64_t rows) {
  Executor executor(context);
  auto out = context.allocate<std::int64_t>(splits.size());
  visit_dtype<std::int32_t, std::int64_t>(splits.dtype(), [&]<class T>(T) {
    copy_or_replace(executor, splits.data_as<T>(), splits.size(), rows, out.data());
  });
  return out;
}

const Implements registration(sanitize_splits_op, sanitize_splits);

}  // namespace
}  // namespace voxnear::detail
