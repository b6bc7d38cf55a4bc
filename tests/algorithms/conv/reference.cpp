#include "algorithms/conv/reference.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <map>
#include <random>
#include <set>

namespace voxnear::testing {
namespace {

Triple offset_of(const Window& window, int tap) {
  const Triple place{tap / window.size[2] / window.size[1], tap / window.size[2] % window.size[1],
                     tap % window.size[2]};
  Triple offset{};
  for (int axis = 0; axis < 3; ++axis) {
    offset[axis] = window.dilation[axis] * place[axis] - window.padding[axis];
  }
  return offset;
}

/// A 16-bit format: its bits of mantissa, and its exponent's bias.
struct Format {
  int mantissa;
  int bias;

  explicit Format(DType dtype)
      : mantissa(dtype == DType::float16 ? 10 : 7), bias(dtype == DType::float16 ? 15 : 127) {}

  [[nodiscard]] double decode(std::uint16_t bits) const {
    const int exponent = (bits & 0x7FFF) >> mantissa;
    const int fraction = bits & ((1 << mantissa) - 1);
    const double size = exponent == 2 * bias + 1
                            ? (fraction == 0 ? INFINITY : NAN)
                            : std::ldexp(fraction + (exponent > 0 ? 1 << mantissa : 0),
                                         std::max(exponent, 1) - bias - mantissa);
    return (bits & 0x8000) != 0 ? -size : size;
  }

  [[nodiscard]] std::uint16_t encode(double value) const {
    if (value == 0) return 0;
    if (std::abs(value) == 1) return (value < 0 ? 0x8000 : 0) | bias << mantissa;
    const int sign = std::signbit(value) ? 0x8000 : 0;
    if (!std::isfinite(value))
      return sign | (2 * bias + 1) << mantissa | (std::isnan(value) ? 1 : 0);
    const int exponent = std::max(1, std::ilogb(value) + bias);
    const auto steps = std::lrint(std::ldexp(std::abs(value), mantissa + bias - exponent));
    return sign | (((exponent - 1) << mantissa) + steps);
  }
};

}  // namespace

std::vector<Site> random_sites(int side, double density, int low, unsigned seed) {
  std::mt19937 random(seed);
  std::bernoulli_distribution active(density);
  std::vector<Site> sites;
  for (const int member : {0, 2}) {
    for (int i = 0; i < side * side * side; ++i) {
      if (!active(random)) continue;
      sites.push_back({member, low + i / side / side, low + i / side % side, low + i % side});
    }
  }
  std::ranges::shuffle(sites, random);
  return sites;
}

std::vector<Site> reached_sites(const std::vector<Site>& inputs, const Window& window,
                                std::optional<Triple> shape) {
  std::set<Site> reached;
  for (const Site& input : inputs) {
    for (int tap = 0; tap < window.taps(); ++tap) {
      Site output{input[0]};
      bool exists = true;
      for (int axis = 0; axis < 3; ++axis) {
        const std::int64_t scaled = input[1 + axis] - offset_of(window, tap)[axis];
        output[1 + axis] = static_cast<std::int32_t>(scaled / window.stride[axis]);
        exists &= scaled % window.stride[axis] == 0;
        if (!shape) continue;
        const std::int64_t last_tap = scaled + offset_of(window, window.taps() - 1)[axis];
        exists &= scaled >= 0 && last_tap < (*shape)[axis] + window.padding[axis];
      }
      if (exists) reached.insert(output);
    }
  }
  return {reached.begin(), reached.end()};
}

std::vector<Pair> find_pairs(const std::vector<Site>& inputs, const std::vector<Site>& outputs,
                             const Window& window, bool submanifold) {
  std::multimap<Site, std::int64_t> rows;
  for (const Site& site : inputs) rows.emplace(site, rows.size());
  std::vector<Pair> pairs;
  for (std::int64_t output = 0; output < std::ssize(outputs); ++output) {
    for (int tap = 0; tap < window.taps(); ++tap) {
      Site site = outputs[output];
      for (int axis = 0; axis < 3; ++axis) {
        site[1 + axis] = site[1 + axis] * window.stride[axis] + offset_of(window, tap)[axis];
      }
      for (auto [at, end] = rows.equal_range(site); at != end; ++at) {
        const std::int64_t only =
            tap == window.taps() / 2 ? output : rows.lower_bound(site)->second;
        if (submanifold && at->second != only) continue;
        pairs.push_back({output, at->second, tap});
      }
    }
  }
  return pairs;
}

std::vector<Pair> transposed(std::vector<Pair> pairs) {
  for (Pair& pair : pairs) std::swap(pair.input, pair.output);
  return pairs;
}

std::vector<double> small_integers(std::int64_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<double> values(count);
  for (double& value : values) value = std::array{1, -1, 0, 0}[random() % 4];
  return values;
}

std::vector<double> uniform_reals(std::int64_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<double> values(count);
  for (double& value : values) value = std::uniform_real_distribution(-1.0, 1.0)(random);
  return values;
}

std::vector<double> rounded(const std::vector<double>& values, DType dtype) {
  std::vector<double> result = values;
  const Format format(dtype);
  for (double& value : result) {
    if (dtype == DType::float32) value = static_cast<float>(value);
    if (size_of(dtype) == 2) value = format.decode(format.encode(value));
  }
  return result;
}

Layer reference_layer(const std::vector<Pair>& pairs, const std::vector<double>& features,
                      const std::vector<double>& weight, const std::vector<double>& bias,
                      const std::vector<double>& gradient, std::int64_t ins) {
  const std::int64_t outs = std::ssize(bias);
  Layer layer{gradient, std::vector<double>(features.size()), std::vector<double>(weight.size())};
  for (std::size_t i = 0; i < gradient.size(); ++i) layer.output[i] = bias[i % outs];
  for (const auto& [output, input, tap] : pairs) {
    double* sums = layer.output.data() + output * outs;
    const double* from_above = gradient.data() + output * outs;
    for (std::int64_t in = 0; in < ins; ++in) {
      const double feature = features[input * ins + in];
      const double* factors = weight.data() + (tap * ins + in) * outs;
      double* of_weight = layer.weight_gradient.data() + (tap * ins + in) * outs;
      double of_feature = 0;
      for (std::int64_t out = 0; out < outs; ++out) {
        sums[out] += feature * factors[out];
        of_weight[out] += feature * from_above[out];
        of_feature += from_above[out] * factors[out];
      }
      layer.input_gradient[input * ins + in] += of_feature;
    }
  }
  return layer;
}

AnyArray ConvTest::upload(const std::vector<double>& values, DType dtype,
                          const Shape& shape) const {
  std::vector<float> singles(values.begin(), values.end());
  std::vector<std::uint16_t> halves;
  if (size_of(dtype) == 2) {
    for (const double value : values) halves.push_back(Format(dtype).encode(value));
  }
  const void* data = values.data();
  if (dtype == DType::float32) data = singles.data();
  if (size_of(dtype) == 2) data = halves.data();
  return AnyArray::copy_of({data, dtype, shape, Device::cpu()}, device(), stream());
}

std::vector<double> ConvTest::download(const AnyArray& array) const {
  const AnyArray host = AnyArray::copy_of(array, Device::cpu(), stream());
  std::vector<double> values(host.size());
  for (std::int64_t i = 0; i < host.size(); ++i) {
    if (host.dtype() == DType::float64) values[i] = host.data_as<double>()[i];
    if (host.dtype() == DType::float32) values[i] = host.data_as<float>()[i];
    if (size_of(host.dtype()) == 2) {
      values[i] = Format(host.dtype()).decode(static_cast<const std::uint16_t*>(host.data())[i]);
    }
  }
  return values;
}

Sites ConvTest::make_sites(const std::vector<Site>& sites) const {
  const View view(reinterpret_cast<const std::int32_t*>(sites.data()), {std::ssize(sites), 4});
  return Sites(view, 3, device(), stream());
}

std::vector<Site> ConvTest::list_sites(const Sites& sites) const {
  const std::vector<std::int32_t> numbers = sites.indices(3, stream()).to_vector();
  std::vector<Site> list(sites.rows());
  for (std::size_t i = 0; i < numbers.size(); ++i) list[i / 4][i % 4] = numbers[i];
  return list;
}

ConvPlan ConvTest::make_plan(const Sites& inputs, const Window& window, const Sites* outputs,
                             std::optional<Triple> shape) const {
  return inputs.conv_plan(per_axis(window.size),
                          {.stride = per_axis(window.stride),
                           .padding = per_axis(window.padding),
                           .dilation = per_axis(window.dilation),
                           .shape = shape ? std::optional(per_axis(*shape)) : std::nullopt,
                           .output = outputs},
                          stream());
}

}  // namespace voxnear::testing
