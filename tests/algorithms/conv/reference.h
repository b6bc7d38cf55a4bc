#pragma once

// Convolution by its definition, on lists of coordinates.

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "support/targets.h"
#include "voxnear/conv.h"

namespace voxnear::testing {

/// A member, then x, y and z.
using Site = std::array<std::int32_t, 4>;
using Triple = std::array<std::int64_t, 3>;

struct Window {
  Triple size;
  Triple stride = {1, 1, 1};
  Triple padding = {0, 0, 0};
  Triple dilation = {1, 1, 1};

  /// A cube that keeps its centre in place.
  static Window centred(std::int64_t size) {
    return {{size, size, size}, {1, 1, 1}, {size / 2, size / 2, size / 2}};
  }

  [[nodiscard]] int taps() const { return static_cast<int>(size[0] * size[1] * size[2]); }
};

inline PerAxis per_axis(const Triple& values) { return {values[0], values[1], values[2]}; }

/// An output row reads an input row at a tap.
struct Pair {
  std::int64_t output;
  std::int64_t input;
  int tap;
};

/// Distinct sites of three members, the second of them empty, in random order. They fill about
/// `density` of a cube from `low`.
std::vector<Site> random_sites(int side, double density, int low = 0, unsigned seed = 1);

/// Every site that reaches one of `inputs`, sorted. `shape` cuts them as a dense convolution would.
std::vector<Site> reached_sites(const std::vector<Site>& inputs, const Window& window,
                                std::optional<Triple> shape = {});

/// A tap reads every copy of a site, or with `submanifold` the first, and at the centre the row
/// itself.
std::vector<Pair> find_pairs(const std::vector<Site>& inputs, const std::vector<Site>& outputs,
                             const Window& window, bool submanifold = false);

std::vector<Pair> transposed(std::vector<Pair> pairs);

/// Mostly zeros, and otherwise 1 or -1. Their products and sums are exact in every type.
std::vector<double> small_integers(std::int64_t count, unsigned seed);

/// Uniform in -1 to 1.
std::vector<double> uniform_reals(std::int64_t count, unsigned seed);

/// The values after rounding to `dtype`.
std::vector<double> rounded(const std::vector<double>& values, DType dtype);

struct Layer {
  std::vector<double> output;
  std::vector<double> input_gradient;
  std::vector<double> weight_gradient;
};

/// `weight` is `[taps, ins, outs]`, and `bias` has `outs` values.
Layer reference_layer(const std::vector<Pair>& pairs, const std::vector<double>& features,
                      const std::vector<double>& weight, const std::vector<double>& bias,
                      const std::vector<double>& gradient, std::int64_t ins);

class ConvTest : public DeviceTest {
 public:
  [[nodiscard]] AnyArray upload(const std::vector<double>& values, DType dtype,
                                const Shape& shape) const;
  [[nodiscard]] std::vector<double> download(const AnyArray& array) const;

  [[nodiscard]] Sites make_sites(const std::vector<Site>& sites) const;
  [[nodiscard]] std::vector<Site> list_sites(const Sites& sites) const;

  [[nodiscard]] ConvPlan make_plan(const Sites& inputs, const Window& window,
                                   const Sites* outputs = nullptr,
                                   std::optional<Triple> shape = {}) const;
};

}  // namespace voxnear::testing
