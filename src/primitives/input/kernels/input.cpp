// Element types are told apart at run time. The branch is the same for every lane, and spares a
// kernel for each type.

#include "primitives/input/input.h"

#include <limits>

#include "backend/executor.h"
#include "primitives/kernels/elements.h"
#include "primitives/kernels/half.h"
#include "primitives/partition_point.h"

namespace voxnear::detail {
namespace {

template <class T>
VOXNEAR_DEVICE T element(const void* data, std::int64_t i) {
  return static_cast<const T*>(data)[i];
}

/// An array of integers of any type. uint64 keeps its bits.
struct Integers {
  explicit Integers(const AnyView& view) : data(view.data()), dtype(view.dtype()) {}

  VOXNEAR_DEVICE std::int64_t operator[](std::int64_t i) const {
    return load_integer(data, dtype, i);
  }

  const void* data;
  DType dtype;
};

template <class Word>
void pack_words(Executor& executor, StridedElements from, Word* to, std::int64_t runs) {
  executor.for_each("pack", runs, [=] VOXNEAR_DEVICE(std::int64_t run) {
    const int last = from.rank - 1;
    const std::byte* source = from.data;
    std::int64_t rest = run;
    for (int axis = last - 1; axis > 0; --axis) {
      source += rest % from.extents[axis] * from.strides[axis];
      rest /= from.extents[axis];
    }
    source += rest * from.strides[0];
    const std::int64_t words = from.size / static_cast<std::int64_t>(sizeof(Word));
    Word* out = to + run * from.extents[last] * words;
    for (std::int64_t i = 0; i < from.extents[last]; ++i, source += from.strides[last]) {
      for (std::int64_t word = 0; word < words; ++word) *out++ = element<Word>(source, word);
    }
  });
}

void pack(Context& context, const StridedElements& from, const AnyView& to) {
  Executor executor(context);
  std::uint64_t low_bits = reinterpret_cast<std::uintptr_t>(from.data) | from.size;
  for (const std::int64_t stride : from.strides) low_bits |= stride;
  const std::int64_t runs = to.size() / from.extents[from.rank - 1];
  if (low_bits % sizeof(std::uint32_t) == 0) {
    pack_words(executor, from, static_cast<std::uint32_t*>(to.mutable_data()), runs);
  } else {
    pack_words(executor, from, static_cast<std::uint8_t*>(to.mutable_data()), runs);
  }
}

template <class T>
VOXNEAR_DEVICE T float_at(Integers from, std::int64_t i, std::int64_t* first_inexact) {
  if (from.dtype == DType::float16) return static_cast<float>(element<Float16>(from.data, i));
  if (from.dtype == DType::bfloat16) return static_cast<float>(element<BFloat16>(from.data, i));
  if (from.dtype == DType::float32) return element<float>(from.data, i);
  if (from.dtype == DType::float64) return element<T>(from.data, i);
  const auto bits = static_cast<std::uint64_t>(from[i]);
  const bool negative = from.dtype != DType::uint64 && bits >> 63 != 0;
  const std::uint64_t size = negative ? 0 - bits : bits;
  if (first_inexact != nullptr && size != 0 &&
      size >> lowest_bit(size) >> std::numeric_limits<T>::digits != 0) {
    atomic_min(first_inexact, i);
  }
  return negative ? -static_cast<T>(size) : static_cast<T>(size);
}

template <class T>
void write_floats(Executor& executor, const AnyView& given, const AnyView& given_lengths, T* to,
                  std::int64_t* first_inexact) {
  const Integers from(given);
  const Integers lengths(given_lengths);
  const bool padded = !given_lengths.empty();
  const std::int64_t member_size = given.shape().row_size();
  const std::int64_t axes = given.shape().extents().back();
  constexpr T kNan = std::numeric_limits<T>::quiet_NaN();
  executor.for_each("to floats", given.size(), [=] VOXNEAR_DEVICE(std::int64_t i) {
    const bool real = !padded || i % member_size / axes < lengths[i / member_size];
    to[i] = real ? float_at<T>(from, i, first_inexact) : kNan;
  });
}

void convert(Context& context, const AnyView& from, const AnyView& lengths, const AnyView& to,
             std::int64_t* first_inexact) {
  Executor executor(context);
  if (to.dtype() == DType::float32) {
    write_floats(executor, from, lengths, static_cast<float*>(to.mutable_data()), first_inexact);
  } else {
    write_floats(executor, from, lengths, static_cast<double*>(to.mutable_data()), first_inexact);
  }
}

void survey_batch(Context& context, const AnyView& given, std::int64_t* summary) {
  const Integers batch(given);
  const std::int64_t rows = given.size();
  Executor(context).for_each("survey batch", rows, [=] VOXNEAR_DEVICE(std::int64_t row) {
    if (row > 0) {
      if (batch[row] < batch[row - 1]) atomic_min(summary, row);
    } else {
      summary[1] = batch[0];
      summary[2] = batch[rows - 1];
    }
  });
}

void split_batch(Context& context, const AnyView& given, const Array<std::int64_t>& splits) {
  const Integers batch(given);
  const std::int64_t rows = given.size();
  std::int64_t* out = splits.data();
  Executor(context).for_each("split batch", splits.size(), [=] VOXNEAR_DEVICE(std::int64_t member) {
    out[member] = partition_point(0, rows, [&](std::int64_t row) { return batch[row] < member; });
  });
}

// Rows of points are below 2^31, so the division is of 32 bits.
template <class T>
void localize(Executor& executor, T* rows, std::int64_t count, std::uint32_t width) {
  executor.for_each("rows within members", count, [=] VOXNEAR_DEVICE(std::int64_t i) {
    if (rows[i] >= 0) rows[i] = static_cast<T>(static_cast<std::uint32_t>(rows[i]) % width);
  });
}

void localize_rows(Context& context, const AnyView& rows, std::int64_t width) {
  Executor executor(context);
  const auto divisor = static_cast<std::uint32_t>(width);
  if (rows.dtype() == DType::int32) {
    localize(executor, static_cast<std::int32_t*>(rows.mutable_data()), rows.size(), divisor);
  } else {
    localize(executor, static_cast<std::int64_t*>(rows.mutable_data()), rows.size(), divisor);
  }
}

const Implements pack_registration(pack_op, pack);
const Implements floats_registration(to_floats_op, convert);
const Implements survey_registration(survey_batch_op, survey_batch);
const Implements split_registration(split_batch_op, split_batch);
const Implements localize_registration(localize_rows_op, localize_rows);

}  // namespace
}  // namespace voxnear::detail
