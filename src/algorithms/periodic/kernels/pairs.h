#pragma once

// The points' candidates, from which the CPU and the GPUs each write the pairs in their own way.

#include <cstdint>

#include "algorithms/periodic/kernels/images.h"
#include "algorithms/periodic/ops.h"

namespace voxnear::detail::periodic {

/// A row of the result, which one store writes.
template <class Index>
struct alignas(2 * sizeof(Index)) Pair {
  Index i;
  Index j;
};

/// One point's view of the images.
template <class T>
struct Viewpoint {
  [[nodiscard]] VOXNEAR_DEVICE Shift shift_to(const Image<T>& image) const {
    return {{image.shift.along[0] - center.shift.along[0],
             image.shift.along[1] - center.shift.along[1],
             image.shift.along[2] - center.shift.along[2]}};
  }

  /// The definition of a pair's distance. It is the same from either end.
  [[nodiscard]] VOXNEAR_DEVICE T distance_to(const Image<T>& image) const {
    const Shift shift = shift_to(image);
    double sum = 0;
    VOXNEAR_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      const double along = (image.point[axis] - point[axis]) + offset(lattice, shift, axis);
      sum += along * along;
    }
    return static_cast<T>(square_root(sum));
  }

  double point[3];
  Center<T> center;
  const Lattice& lattice;
};

/// The candidates of all points, in CSR form.
template <class T>
struct Rows {
  [[nodiscard]] VOXNEAR_DEVICE Viewpoint<T> viewpoint(std::int64_t row) const {
    const T* point = points + 3 * row;
    return {{point[0], point[1], point[2]}, centers[row], lattices[splits.member_of(row)]};
  }

  const T* points;
  SplitsView splits;
  const Lattice* lattices;
  const Image<T>* images;
  const Center<T>* centers;
  const std::int64_t* starts;
  std::int32_t* candidates;
  const T* s;
};

/// Writes each row's first candidates in order, from its entry of `firsts` up to the next.
void write_pairs_on_cpu(const Rows<float>& rows, const std::int64_t* firsts,
                        const PeriodicPairs& out);
void write_pairs_on_cpu(const Rows<double>& rows, const std::int64_t* firsts,
                        const PeriodicPairs& out);

}  // namespace voxnear::detail::periodic
