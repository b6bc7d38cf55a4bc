// The light passes before and after an engine.

#include "algorithms/conv/ops.h"
#include "primitives/integers.h"
#include "primitives/kernels/elements.h"

namespace voxnear::detail::conv {
namespace {

/// A thread takes this many channels of a row, which spreads the cost of finding the row.
constexpr int kRun = 8;

template <class Real>
void recast_as(Context& context, const AnyView& rows, const AnyView& out) {
  const void* from = rows.data();
  void* to = out.mutable_data();
  const DType from_type = rows.dtype();
  const DType to_type = out.dtype();
  const std::int64_t from_width = rows.shape()[1];
  const std::int64_t to_width = out.shape()[1];
  const std::int64_t runs = ceil_div(to_width, kRun);
  Executor(context).for_each("recast rows", rows.rows() * runs, [=] VOXNEAR_DEVICE(std::int64_t i) {
    const std::int64_t row = i / runs;
    const std::int64_t first = i % runs * kRun;
    for (std::int64_t column = first; column < minimum(first + kRun, to_width); ++column) {
      store_feature<Real>(
          to, to_type, row * to_width + column,
          column < from_width ? load_feature<Real>(from, from_type, row * from_width + column) : 0);
    }
  });
}

template <class Real>
void merge_copies_as(Context& context, CopiesView copies, bool take_maximum, const AnyView& rows) {
  void* data = rows.mutable_data();
  const DType dtype = rows.dtype();
  const std::int64_t width = rows.shape()[1];
  const std::int64_t first_merged = (rows.rows() - copies.voxels) * width;
  Executor(context).for_each_group(
      "merge copies", copies.voxels, [=] VOXNEAR_DEVICE(const Group& group, std::int64_t voxel) {
        const std::int32_t first = copies.starts[voxel];
        const std::int32_t end = copies.starts[voxel + 1];
        if (end - first == 1) return;
        for (std::int64_t column = group.lane(); column < width; column += Group::kLanes) {
          const auto value_of = [&](std::int32_t item) {
            return load_feature<Real>(data, dtype, copies.rows[item] * width + column);
          };
          Real merged = value_of(first);
          for (std::int32_t item = first + 1; item < end; ++item) {
            merged = take_maximum ? larger_or_nan(merged, value_of(item)) : merged + value_of(item);
          }
          store_feature(data, dtype, first_merged + voxel * width + column, merged);
        }
      });
}

template <class Real>
void sum_parts_as(Context& context, const AnyView& array, WeightView out) {
  const Real* parts = array.data_as<Real>();
  const std::int64_t count = array.rows();
  const std::int64_t part_size = array.shape().row_size();
  const std::int64_t ins = array.shape()[2];
  const std::int64_t outs = array.shape()[3];
  // A block takes 8 by 32 channels, so that it reads and writes whole sectors in either layout.
  const int in_blocks = ceil_div(out.ins, 8);
  const int out_blocks = ceil_div(out.outs, 32);
  Executor(context).for_each_block<256, NoShared>(
      "sum parts", std::int64_t{out.taps} * in_blocks * out_blocks,
      [=] VOXNEAR_DEVICE(const Block& block, NoShared& /*shared*/) {
        const auto index = static_cast<std::uint32_t>(block.index());
        const auto tap = static_cast<int>(index / out_blocks / in_blocks);
        const bool ins_adjacent = out.in_step == 1;
        for (int i = block.thread(); i < 256; i += block.size()) {
          const int in = static_cast<int>(index / out_blocks % in_blocks) * 8 +
                         (ins_adjacent ? i % 8 : i / 32);
          const int column =
              static_cast<int>(index % out_blocks) * 32 + (ins_adjacent ? i / 8 : i % 32);
          if (in >= out.ins || column >= out.outs) continue;
          const Real* first = parts + (tap * ins + in) * outs + column;
          Real sum = 0;
          std::int64_t part = 0;
          for (; part + kRun <= count; part += kRun) {  // several loads in flight
            Real terms[kRun];
            VOXNEAR_UNROLL
            for (int j = 0; j < kRun; ++j) terms[j] = first[(part + j) * part_size];
            VOXNEAR_UNROLL
            for (const Real term : terms) sum += term;
          }
          for (; part < count; ++part) sum += first[part * part_size];
          store_feature(out.data, out.dtype, out.at(tap, in, column), sum);
        }
      });
}

void recast(Context& context, const AnyView& rows, const AnyView& out) {
  if (rows.dtype() == out.dtype() && rows.shape()[1] == out.shape()[1]) {
    return context.copy_bytes(out.mutable_data(), rows.data(), rows.bytes());
  }
  visit_sum_type(rows.dtype(), [&]<class Real>(Real) { recast_as<Real>(context, rows, out); });
}

void merge_copies(Context& context, const CopiesView& copies, bool take_maximum,
                  const AnyView& rows) {
  visit_sum_type(rows.dtype(), [&]<class Real>(Real) {
    merge_copies_as<Real>(context, copies, take_maximum, rows);
  });
}

void sum_parts(Context& context, const AnyView& parts, const WeightView& out) {
  visit_sum_type(parts.dtype(), [&]<class Real>(Real) { sum_parts_as<Real>(context, parts, out); });
}

const Implements recast_registration(recast_op, recast);
const Implements merge_registration(merge_copies_op, merge_copies);
const Implements sum_registration(sum_parts_op, sum_parts);

}  // namespace
}  // namespace voxnear::detail::conv
