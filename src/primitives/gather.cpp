#include "primitives/gather.h"

namespace voxnear::detail {

constinit decltype(move_rows_op) move_rows_op;

AnyArray gather_rows(Context& context, const AnyView& array, const AnyView& rows) {
  AnyArray gathered = context.allocate(array.dtype(), array.shape().with_rows(rows.size()));
  move_rows_op(context, {gathered.mutable_data(), array.data(), row_bytes(array),
                         static_cast<const std::int32_t*>(rows.data()), nullptr, rows.size(),
                         /*gather=*/true});
  return gathered;
}

}  // namespace voxnear::detail
