#pragma once

#include <limits>
#include <optional>

#include "algorithms/conv/ops.h"
#include "primitives/kernels/elements.h"

namespace voxnear::detail::conv {

/// A product's bias and norm as one factor and one term for each output channel.
template <class Real>
class Affine {
 public:
  explicit Affine(const Product& product) : bias_(product.bias) {
    if (const std::optional<Norm>& norm = product.finish.norm) {
      mean_ = Terms(norm->mean);
      variance_ = Terms(norm->variance);
      scale_ = Terms(norm->scale);
      shift_ = Terms(norm->shift);
      epsilon_ = static_cast<Real>(norm->epsilon);
    }
  }

  [[nodiscard]] VOXNEAR_DEVICE Real factor(int out) const {
    return scale_.data == nullptr ? 1 : scale_[out] / square_root(variance_[out] + epsilon_);
  }

  [[nodiscard]] VOXNEAR_DEVICE Real term(int out) const {
    return (bias_[out] - mean_[out]) * factor(out) + shift_[out];
  }

 private:
  /// Zeros, if the array is empty.
  struct Terms {
    Terms() = default;
    explicit Terms(const AnyView& array) : data(array.data()), dtype(array.dtype()) {}

    VOXNEAR_DEVICE Real operator[](int out) const {
      return data != nullptr ? load_feature<Real>(data, dtype, out) : 0;
    }

    const void* data = nullptr;
    DType dtype{};
  };

  Terms bias_, mean_, variance_, scale_, shift_;
  Real epsilon_ = 0;
};

/// The number to which a product's results are raised, unless they are NaN.
template <class Real>
Real least_result(const Product& product) {
  return product.finish.rectify ? 0 : -std::numeric_limits<Real>::infinity();
}

}  // namespace voxnear::detail::conv
