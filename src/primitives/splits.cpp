#include "primitives/splits.h"

#include "core/checks.h"
#include "core/text.h"

namespace voxnear::detail {

constinit decltype(sanitize_splits_op) sanitize_splits_op;

namespace {

std::vector<std::int64_t> to_host(Context& context, const AnyView& splits) {
  const AnyArray host = context.on_host(splits);
  return visit_dtype<std::int32_t, std::int64_t>(host.dtype(), [&]<class T>(T) {
    return std::vector<std::int64_t>(host.data_as<T>(), host.data_as<T>() + host.size());
  });
}

void check_values(const std::vector<std::int64_t>& offsets, std::int64_t rows,
                  std::string_view name) {
  if (offsets.front() != 0) {
    throw ValueError(text(name, " must start at 0, but starts at ", offsets.front()));
  }
  for (std::size_t i = 1; i < offsets.size(); ++i) {
    if (offsets[i] < offsets[i - 1]) {
      throw ValueError(text(name, " must never fall, but falls from ", offsets[i - 1], " to ",
                            offsets[i], " at position ", i));
    }
  }
  if (offsets.back() != rows) {
    throw ValueError(
        text(name, " must end at the number of rows, ", rows, ", but ends at ", offsets.back()));
  }
}

}  // namespace

Splits prepare_splits(Context& context, const RowSplits& splits, std::int64_t rows,
                      std::string_view name, bool check) {
  if (!splits) return {{}, 1, rows, {0, rows}};
  check_shape(*splits, name, {kAnyExtent});
  if (splits->empty()) throw ValueError(text(name, " must have B + 1 entries, but has none"));
  check_dtype(*splits, name, {DType::int32, DType::int64});

  Splits result{{}, splits->size() - 1, rows, {}};
  const bool on_gpu = splits->device() == context.device() && !context.device().is_cpu();
  if (check || !on_gpu) {
    result.host = to_host(context, *splits);
    check_values(result.host, rows, name);
    if (result.members != 1) result.offsets = context.upload<std::int64_t>(result.host);
  } else if (result.members == 0 && rows > 0) {
    throw ValueError(text(name, " describes no members, but there are ", rows, " rows"));
  } else if (result.members != 1) {
    result.offsets = sanitize_splits_op(context, *splits, rows);
  }
  return result;
}

}  // namespace voxnear::detail
