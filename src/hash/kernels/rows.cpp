// The steps of a table's operations that do not touch its index: flags, slots and key types.

#include "backend/executor.h"
#include "hash/ops.h"
#include "primitives/kernels/elements.h"

namespace voxnear::detail::hash {
namespace {

void rank(Context& context, const bool* flags, std::int64_t rows, std::int32_t* ranks) {
  Executor(context).exclusive_scan(reinterpret_cast<const std::uint8_t*>(flags), ranks, rows);
}

void tally(Context& context, const bool* flags, std::int64_t rows, std::int32_t* total) {
  constexpr std::int64_t kTile = 1024;  // rows for each atomic on the one total
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(flags);
  Executor(context).for_each_group("tally", (rows + kTile - 1) / kTile,
                                   [=] VOXNEAR_DEVICE(const Group& group, std::int64_t tile) {
                                     const std::int64_t end = minimum(rows, (tile + 1) * kTile);
                                     std::int32_t count = 0;
                                     for (std::int64_t i = tile * kTile + group.lane(); i < end;
                                          i += Group::kLanes) {
                                       count += bytes[i];
                                     }
                                     count = group.sum(count);
                                     if (group.lane() == 0 && count > 0) atomic_add(total, count);
                                   });
}

Array<std::int32_t> lowest_slots(Context& context, std::uint64_t* live, std::int64_t end,
                                 std::int64_t count, bool take) {
  auto slots = context.allocate<std::int32_t>(count);
  if (count == 0) return slots;
  Executor executor(context);
  const std::int64_t words = (end + 63) / 64;
  const auto sizes = context.allocate<std::uint8_t>(words);
  const auto starts = context.allocate<std::int32_t>(words + 1);
  const std::uint64_t flip = take ? ~std::uint64_t{0} : 0;
  std::uint8_t* size = sizes.data();
  executor.for_each("count slots", words, [=] VOXNEAR_DEVICE(std::int64_t word) {
    size[word] = static_cast<std::uint8_t>(popcount(live[word] ^ flip));
  });
  executor.exclusive_scan(size, starts.data(), words);

  const std::int32_t* start = starts.data();
  std::int32_t* out = slots.data();
  executor.for_each("list slots", words, [=] VOXNEAR_DEVICE(std::int64_t word) {
    std::int32_t next = start[word];
    if (next >= count) return;
    const std::uint64_t all = live[word] ^ flip;
    std::uint64_t left = all;
    for (; left != 0 && next < count; left &= left - 1) {
      out[next++] = static_cast<std::int32_t>(word * 64 + lowest_bit(left));
    }
    if (take) live[word] |= all ^ left;
  });
  return slots;
}

void take_range(Context& context, std::uint64_t* live, std::int64_t begin, std::int64_t end) {
  const std::int64_t first = begin / 64;
  const std::int64_t last = (end - 1) / 64;
  Executor(context).for_each("take slots", last - first + 1, [=] VOXNEAR_DEVICE(std::int64_t i) {
    std::uint64_t bits = ~std::uint64_t{0};
    if (first + i == last) bits >>= 63 - (end - 1) % 64;
    if (i == 0) bits &= ~std::uint64_t{0} << begin % 64;
    live[first + i] |= bits;
  });
}

void convert(Context& context, const AnyView& from, const AnyView& to, std::int64_t* misfit) {
  const void* source = from.data();
  void* target = to.mutable_data();
  const DType source_type = from.dtype();
  const DType target_type = to.dtype();
  Executor(context).for_each("convert integers", from.size(), [=] VOXNEAR_DEVICE(std::int64_t i) {
    const std::int64_t value = load_integer(source, source_type, i);
    const bool fits = store_integer(target, target_type, i, value) == value;
    if (!fits && misfit != nullptr) atomic_min(misfit, i);
  });
}

void miss_misfits(Context& context, const AnyView& keys, const AnyView& converted,
                  std::int32_t* slots) {
  const void* wide = keys.data();
  const void* narrow = converted.data();
  const DType wide_type = keys.dtype();
  const DType narrow_type = converted.dtype();
  const std::int64_t key_dim = keys.shape().row_size();
  Executor(context).for_each("miss misfits", keys.rows(), [=] VOXNEAR_DEVICE(std::int64_t row) {
    for (std::int64_t i = row * key_dim; i < (row + 1) * key_dim; ++i) {
      if (load_integer(wide, wide_type, i) != load_integer(narrow, narrow_type, i)) slots[row] = -1;
    }
  });
}

const Implements rank_registration(rank_op, rank);
const Implements tally_registration(tally_op, tally);
const Implements lowest_slots_registration(lowest_slots_op, lowest_slots);
const Implements take_range_registration(take_range_op, take_range);
const Implements convert_registration(convert_op, convert);
const Implements miss_misfits_registration(miss_misfits_op, miss_misfits);

}  // namespace
}  // namespace voxnear::detail::hash
