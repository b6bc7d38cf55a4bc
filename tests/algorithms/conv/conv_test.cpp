#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <set>

#include "algorithms/conv/ops.h"
#include "algorithms/conv/reference.h"
#include "support/resources.h"
#include "voxnear/voxnear.h"

namespace voxnear::testing {
namespace {

using detail::conv::Engine;
using detail::conv::engine_control;

/// A type, and the fastest engine that may take it.
struct Arithmetic {
  DType dtype;
  Engine engine;
};

class Conv : public ConvTest {
 protected:
  void TearDown() override {
    engine_control() = {};
    ConvTest::TearDown();
  }

  /// Each engine of the device, in each of its types.
  static std::vector<Arithmetic> arithmetics() {
    using enum DType;
    std::vector<Arithmetic> all{
        {float32, Engine::plain}, {float16, Engine::plain}, {float64, Engine::plain}};
    if (device().kind != DeviceKind::cuda) return all;
    for (const DType dtype : {float16, bfloat16, float32}) all.push_back({dtype, Engine::mma});
    for (const DType dtype : {float16, bfloat16}) all.push_back({dtype, Engine::wgmma});
    return all;
  }

  static ConvOptions use(const Arithmetic& arithmetic) {
    engine_control().fastest_allowed = arithmetic.engine;
    return {.allow_tf32 = arithmetic.engine != Engine::plain};
  }

  static void expect_equal(const std::vector<double>& found, const std::vector<double>& expected,
                           const char* what) {
    ASSERT_EQ(found.size(), expected.size()) << what;
    const auto at = std::ranges::mismatch(found, expected).in1 - found.begin();
    if (at == std::ssize(found)) return;
    ADD_FAILURE() << what << "[" << at << "] is " << found[at] << ", not " << expected[at];
  }

  /// Expects the exact result and gradients from every engine.
  void expect_layer(const ConvPlan& plan, const std::vector<Pair>& pairs, std::int64_t ins,
                    std::int64_t outs) {
    const auto features = small_integers(plan.input_rows() * ins, 1);
    const auto weight = small_integers(plan.taps() * ins * outs, 2);
    const auto bias = small_integers(outs, 3);
    const auto gradient = small_integers(plan.output_rows() * outs, 4);
    const Layer expected = reference_layer(pairs, features, weight, bias, gradient, ins);
    const Stream junk = stream().with_resource(std::make_shared<WatchedResource>());
    for (const Arithmetic& arithmetic : arithmetics()) {
      const DType dtype = arithmetic.dtype;
      SCOPED_TRACE(detail::text(ins, " to ", outs, " in ", dtype, " on engine ",
                                static_cast<int>(arithmetic.engine)));
      const ConvOptions options = use(arithmetic);
      const AnyArray x = upload(features, dtype, {plan.input_rows(), ins});
      const AnyArray w = upload(weight, dtype, {plan.taps(), ins, outs});
      const AnyArray dy = upload(gradient, dtype, {plan.output_rows(), outs});
      expect_equal(download(conv(x, w, plan, upload(bias, dtype, outs), options, junk)),
                   rounded(expected.output, dtype), "output");
      expect_equal(download(conv_input_gradient(dy, w, plan, options, junk)),
                   rounded(expected.input_gradient, dtype), "input gradient");
      expect_equal(download(conv_weight_gradient(dy, x, plan, {}, options, junk)),
                   rounded(expected.weight_gradient, dtype), "weight gradient");
    }
  }

  void expect_nans_kept(const std::vector<Site>& list, std::int64_t width);

  void expect_submanifold(const std::vector<Site>& list, const Window& window, std::int64_t ins,
                          std::int64_t outs) {
    const Sites sites = make_sites(list);
    expect_layer(make_plan(sites, window, &sites), find_pairs(list, list, window, true), ins, outs);
  }

  /// Expects the sites that the window reaches, and the layers there and back.
  void expect_strided(const std::vector<Site>& list, const Window& window,
                      std::optional<Triple> shape = {}) {
    const ConvPlan plan = make_plan(make_sites(list), window, nullptr, shape);
    const std::vector<Site> outputs = list_sites(Sites(plan.output()));
    ASSERT_THAT(std::set(outputs.begin(), outputs.end()),
                ::testing::ElementsAreArray(reached_sites(list, window, shape)));
    const std::vector<Pair> pairs = find_pairs(list, outputs, window);
    expect_layer(plan, pairs, 5, 8);
    expect_layer(plan.transposed(), transposed(pairs), 8, 3);
  }
};

ON_EVERY_DEVICE(Conv);

TEST_P(Conv, TakesAnyWidths) {
  const auto sites = random_sites(static_cast<int>(sized(9, 5)), 0.3, -3);
  for (const auto& [ins, outs] : std::vector<std::pair<int, int>>{{1, 1},
                                                                  {3, 6},
                                                                  {6, 32},
                                                                  {32, 32},
                                                                  {64, 64},
                                                                  {96, 96},
                                                                  {100, 20},
                                                                  {40, 100},
                                                                  {128, 256},
                                                                  {264, 136}}) {
    expect_submanifold(sites, Window::centred(3), ins, outs);
  }
}

TEST_P(Conv, TakesAnyNumberOfTaps) {
  const auto sites = random_sites(static_cast<int>(sized(10, 6)), 0.15);
  for (const int size : {1, 5, 7}) expect_submanifold(sites, Window::centred(size), 6, 16);
  expect_submanifold(sites, Window::centred(5), 72, 72);
}

// Large maps have taller blocks, several bands for each, and parts of the weight's gradient.
TEST_P(Conv, TakesManyRows) {
  const bool is_large = device().kind == DeviceKind::cuda && !small_asked();
  const auto sites = random_sites(is_large ? 60 : 24, 0.1);
  const Window window{{1, 3, 3}, {1, 1, 1}, {0, 1, 1}};
  expect_submanifold(sites, window, 40, 32);
  if (is_large) {
    for (const int width : {64, 96, 128}) expect_submanifold(sites, window, 72, width);
  }
  expect_submanifold(random_sites(is_large ? 45 : 8, 0.1), window, 72, 256);
  expect_submanifold(random_sites(is_large ? 33 : 8, 0.1), window, 72, 256);
}

TEST_P(Conv, FollowsStridePaddingAndDilationOnEachAxis) {
  const auto sites = random_sites(static_cast<int>(sized(11, 7)), 0.1, -5);
  for (const Window& window : std::vector<Window>{{{2, 2, 2}, {2, 2, 2}},
                                                  {{3, 3, 3}, {2, 2, 2}, {1, 1, 1}},
                                                  {{3, 1, 2}, {2, 1, 3}, {0, 2, 1}, {2, 1, 5}},
                                                  {{1, 1, 1}, {2, 3, 1}},
                                                  {{2, 3, 1}, {1, 9, 1}, {30, 0, 0}, {40, 3, 1}}}) {
    expect_strided(sites, window);
  }
}

TEST_P(Conv, CutsItsOutputToTheShape) {
  const auto sites = random_sites(7, 0.3);
  for (const Window& window : std::vector<Window>{{{2, 2, 2}, {2, 2, 2}},
                                                  Window::centred(3),
                                                  {{3, 3, 3}},
                                                  {{4, 3, 1}, {2, 2, 2}, {1, 2, 0}, {1, 2, 1}},
                                                  {{9, 1, 1}}}) {
    expect_strided(sites, window, Triple{7, 7, 8});
  }
}

TEST_P(Conv, KeepsItsSitesUnderAnEvenOrDilatedKernel) {
  const auto list = random_sites(7, 0.4);
  expect_submanifold(list, {{3, 1, 3}, {1, 1, 1}, {2, 0, 3}, {2, 1, 3}}, 4, 4);
  const Sites sites = make_sites(list);
  const Window even{{2, 4, 1}, {1, 1, 1}, {0, 1, 0}};
  expect_layer(make_plan(sites, even, &sites), find_pairs(list, list, even), 4, 4);
  const Window cube = Window::centred(3);
  expect_layer(make_plan(sites, cube, &sites).transposed(),
               transposed(find_pairs(list, list, cube)), 4, 4);
}

TEST_P(Conv, FollowsTheRuleForCopiesOfASite) {
  auto list = random_sites(6, 0.3);
  for (int i = 0; i < 60; ++i) list.push_back(list[i * i % 23]);
  EXPECT_EQ(list_sites(make_sites(list)), list);
  expect_submanifold(list, Window::centred(3), 6, 40);
  const Sites sites = make_sites(list);
  expect_layer(make_plan(sites, Window::centred(3), &sites).transposed(),
               transposed(find_pairs(list, list, Window::centred(3), true)), 8, 8);
  expect_strided(list, {{3, 3, 3}, {2, 2, 2}, {1, 1, 1}});
}

TEST_P(Conv, GivesTheBiasToRowsThatReadNothing) {
  const auto near = random_sites(4, 0.5);
  const auto far = random_sites(9, 0.5, 100);
  const Sites outputs = make_sites(far);
  for (const auto& inputs : {near, std::vector<Site>{}}) {
    const ConvPlan plan = make_plan(make_sites(inputs), Window::centred(3), &outputs);
    expect_layer(plan, {}, 72, 72);
  }
  expect_submanifold({}, Window::centred(3), 3, 5);
  expect_strided({}, {{2, 2, 2}, {2, 2, 2}});
}

TEST_P(Conv, ReadsFloat32WeightsWithTheirOutputsFirst) {
  constexpr std::int64_t kIns = 40;
  constexpr std::int64_t kOuts = 35;
  const auto list = random_sites(6, 0.3);
  const Sites sites = make_sites(list);
  const ConvPlan plan = make_plan(sites, Window::centred(3), &sites);
  const auto features = small_integers(sites.rows() * kIns, 1);
  const auto weight = small_integers(27 * kIns * kOuts, 2);
  const auto gradient = small_integers(sites.rows() * kOuts, 3);
  const auto bias = small_integers(kOuts, 4);
  const Layer expected = reference_layer(find_pairs(list, list, Window::centred(3)), features,
                                         weight, bias, gradient, kIns);
  const auto outputs_first = [](const std::vector<double>& values) {
    std::vector<double> moved(values.size());
    for (std::size_t i = 0; i < values.size(); ++i)
      moved[i % kOuts * 27 * kIns + i / kOuts] = values[i];
    return moved;
  };
  const ConvOptions options{.layout = WeightLayout::out_taps_in};
  const AnyArray x = upload(features, DType::bfloat16, {sites.rows(), kIns});
  const AnyArray dy = upload(gradient, DType::bfloat16, {sites.rows(), kOuts});
  const AnyArray w = upload(outputs_first(weight), DType::float32, {kOuts, 27, kIns});
  EXPECT_EQ(download(conv(x, w, plan, upload(bias, DType::float32, kOuts), options, stream())),
            expected.output);
  EXPECT_EQ(download(conv_input_gradient(dy, w, plan, options, stream())), expected.input_gradient);
  const AnyArray dw = conv_weight_gradient(dy, x, plan, DType::float32, options, stream());
  EXPECT_EQ(dw.shape(), w.shape());
  EXPECT_EQ(download(dw), outputs_first(expected.weight_gradient));
}

TEST_P(Conv, IsAccurateAndTheSameOnEveryRunWithAnyThreads) {
  constexpr std::int64_t kWidth = 72;
  const auto list = random_sites(static_cast<int>(sized(20, 7)), 0.2);
  const Sites sites = make_sites(list);
  const auto pairs = find_pairs(list, list, Window::centred(3));
  for (const Arithmetic& arithmetic : arithmetics()) {
    const DType dtype = arithmetic.dtype;
    const ConvOptions options = use(arithmetic);
    const auto features = rounded(uniform_reals(sites.rows() * kWidth, 1), dtype);
    const auto weight = rounded(uniform_reals(27 * kWidth * kWidth, 2), dtype);
    const Layer expected =
        reference_layer(pairs, features, weight, std::vector<double>(kWidth), features, kWidth);
    const AnyArray x = upload(features, dtype, {sites.rows(), kWidth});
    const AnyArray w = upload(weight, dtype, {27, kWidth, kWidth});
    const auto run = [&](int threads) {
      set_num_threads(threads);
      const ConvPlan plan = make_plan(sites, Window::centred(3), &sites);
      return std::array{download(conv(x, w, plan, {}, options, stream())),
                        download(conv_input_gradient(x, w, plan, options, stream())),
                        download(conv_weight_gradient(x, x, plan, {}, options, stream()))};
    };
    const auto found = run(1);
    EXPECT_TRUE(found == run(0));

    // The tolerances of docs/convolution.md.
    double allowed = dtype == DType::float64 ? 1e-14 : 2e-6;
    if (dtype == DType::float16 || options.allow_tf32) allowed = 5e-4;
    if (dtype == DType::bfloat16) allowed = 4e-3;
    const std::array exact{expected.output, expected.input_gradient, expected.weight_gradient};
    for (int i = 0; i < 3; ++i) {
      double error = 0;
      double size = 0;
      for (std::size_t j = 0; j < exact[i].size(); ++j) {
        error += std::pow(found[i][j] - exact[i][j], 2);
        size += std::pow(exact[i][j], 2);
      }
      EXPECT_LT(std::sqrt(error / size), allowed) << name_of(dtype) << " " << i;
    }
  }
}

TEST_P(Conv, UsesTensorCoresForHalvesAndForFloat32OnlyWhenAsked) {
  const Sites sites = make_sites(random_sites(3, 0.5));
  const ConvPlan plan = make_plan(sites, Window::centred(1), &sites);
  const auto engine_of = [&](DType dtype, bool allow_tf32) {
    static_cast<void>(conv(upload(small_integers(sites.rows(), 1), dtype, {sites.rows(), 1}),
                           upload({1}, dtype, {1, 1, 1}), plan, {}, {.allow_tf32 = allow_tf32},
                           stream()));
    return engine_control().last_used;
  };
  EXPECT_EQ(engine_of(DType::float32, false), Engine::plain);
  EXPECT_EQ(engine_of(DType::float64, true), Engine::plain);
  EXPECT_EQ(engine_of(DType::float16, false) != Engine::plain, device().kind == DeviceKind::cuda);
  // The GPUs that have bfloat16 have TF32.
  EXPECT_EQ(engine_of(DType::float32, true) == Engine::mma,
            engine_of(DType::bfloat16, false) != Engine::plain);
  RecordProperty("float16_engine", static_cast<int>(engine_of(DType::float16, false)));
}

void Conv::expect_nans_kept(const std::vector<Site>& list, std::int64_t width) {
  const Sites sites = make_sites(list);
  const ConvPlan plan = make_plan(sites, Window::centred(3), &sites);
  auto features = small_integers(sites.rows() * width, 1);
  features[3] = NAN;
  features[41 * width - 2] = INFINITY;
  const auto weight = small_integers(27 * width * width, 2);
  const Layer expected = reference_layer(find_pairs(list, list, Window::centred(3)), features,
                                         weight, std::vector<double>(width), features, width);
  const auto finite_part = [](std::vector<double> values) {
    for (double& value : values) value = std::isfinite(value) ? value : 0.5;
    return values;
  };
  for (const Arithmetic& arithmetic : arithmetics()) {
    const ConvOptions options = use(arithmetic);
    const AnyArray x = upload(features, arithmetic.dtype, {sites.rows(), width});
    const AnyArray w = upload(weight, arithmetic.dtype, {27, width, width});
    expect_equal(finite_part(download(conv(x, w, plan, {}, options, stream()))),
                 finite_part(expected.output), "output");
    expect_equal(finite_part(download(conv_weight_gradient(x, x, plan, {}, options, stream()))),
                 rounded(finite_part(expected.weight_gradient), arithmetic.dtype),
                 "weight gradient");
  }
}

TEST_P(Conv, KeepsANanToTheRowsAndTapsThatReadIt) {
  expect_nans_kept(random_sites(8, 0.2), 72);
  if (device().kind != DeviceKind::cuda) return;
  // Hopper's weight gradient goes over its tiles again. These have more than its ring holds.
  for (const int width : {40, 72}) expect_nans_kept(random_sites(14, 0.2), width);
}

TEST_P(Conv, NormalisesAndRectifiesItsResult) {
  const auto list = random_sites(6, 0.3);
  const Sites sites = make_sites(list);
  const ConvPlan plan = make_plan(sites, Window::centred(3), &sites);
  for (const std::int64_t width : {5, 72}) {
    auto features = small_integers(sites.rows() * width, 1);
    features[2] = NAN;
    const auto weight = small_integers(27 * width * width, 2);
    const auto bias = small_integers(width, 3);
    const auto mean = small_integers(width, 4);
    const auto scale = small_integers(width, 5);
    const auto shift = small_integers(width, 6);
    std::vector<double> variance(width, 3.75);  // with the epsilon, its root is 2
    variance[1] = 0;
    const Layer plain = reference_layer(find_pairs(list, list, Window::centred(3)), features,
                                        weight, bias, features, width);
    for (const Arithmetic& arithmetic : arithmetics()) {
      const DType dtype = arithmetic.dtype;
      const auto terms = [&](const auto& values) { return upload(values, dtype, width); };
      const std::array held{terms(mean), terms(variance), terms(scale), terms(shift)};
      for (const bool rectify : {false, true}) {
        std::vector<double> expected = plain.output;
        for (std::size_t i = 0; i < expected.size(); ++i) {
          const std::size_t out = i % width;
          const double y =
              (expected[i] - mean[out]) / std::sqrt(variance[out] + 0.25) * scale[out] + shift[out];
          expected[i] = rectify && y < 0 ? 0 : y;
        }
        const AnyArray found = detail::conv::forward(
            upload(features, dtype, {sites.rows(), width}),
            upload(weight, dtype, {27, width, width}), detail::PlanMaps::of(plan), terms(bias),
            use(arithmetic), stream(),
            {detail::conv::Norm{held[0], held[1], held[2], held[3], 0.25}, rectify});
        EXPECT_THAT(download(found), ::testing::Pointwise(::testing::NanSensitiveDoubleEq(),
                                                          rounded(expected, dtype)));
      }
    }
  }
}

TEST_P(Conv, NormalisesWithFactorsBeyondTheRangeOfFloat16) {
  constexpr std::int64_t kWidth = 40;
  const Sites sites = make_sites({{0, 0, 0, 0}});
  const ConvPlan plan = make_plan(sites, Window::centred(1), &sites);
  const auto all = [&](double value, DType dtype, const Shape& shape) {
    return upload(std::vector(shape.size(), value), dtype, shape);
  };
  const AnyArray zeros = all(0, DType::float32, kWidth);
  const AnyArray ones = all(1, DType::float32, kWidth);
  for (const int exponent : {-26, 18}) {
    const AnyArray scale = all(std::ldexp(1, exponent), DType::float32, kWidth);
    for (const Engine engine : {Engine::plain, Engine::mma, Engine::wgmma}) {
      const AnyArray found =
          detail::conv::forward(all(std::ldexp(1, -exponent / 2), DType::float16, {1, kWidth}),
                                all(1, DType::float16, {1, kWidth, kWidth}),
                                detail::PlanMaps::of(plan), {}, use({DType::float16, engine}),
                                stream(), {detail::conv::Norm{zeros, ones, scale, zeros, 0}});
      EXPECT_THAT(download(found), ::testing::Each(std::ldexp(kWidth, exponent / 2)));
    }
  }
}

TEST_P(Conv, TakesRowsThatStartAnywhere) {
  const auto list = random_sites(5, 0.4);
  const Sites sites = make_sites(list);
  const ConvPlan plan = make_plan(sites, Window::centred(3), &sites);
  const AnyArray w = upload(small_integers(27 * 64, 2), DType::float16, {27, 8, 8});
  const AnyArray shifted =
      upload(small_integers(sites.rows() * 8 + 1, 1), DType::float16, sites.rows() * 8 + 1)
          .slice(1, sites.rows() * 8 + 1)
          .reshape({sites.rows(), 8});
  EXPECT_EQ(
      download(conv(shifted, w, plan, {}, {}, stream())),
      download(conv(AnyArray::copy_of(shifted, device(), stream()), w, plan, {}, {}, stream())));
}

TEST_P(Conv, MakesTwoLaunchesAndNoWaitAndStoresNoGatheredCopy) {
  constexpr std::int64_t kWidth = 32;
  const Sites sites = make_sites(random_sites(16, 0.5));
  std::optional<ConvPlan> plan;
  EXPECT_EQ(count_work([&] { plan = make_plan(sites, Window::centred(3), &sites); }).waits, 0);
  const AnyArray x =
      upload(small_integers(sites.rows() * kWidth, 1), DType::float32, {sites.rows(), kWidth});
  const AnyArray w =
      upload(small_integers(27 * kWidth * kWidth, 2), DType::float32, {27, kWidth, kWidth});
  const auto memory = std::make_shared<WatchedResource>();
  const auto work = count_work(
      [&] { static_cast<void>(conv(x, w, *plan, {}, {}, stream().with_resource(memory))); });
  EXPECT_LE(memory->peak_bytes(), x.bytes() + w.bytes() + 1024);
  EXPECT_EQ(work.waits, 0);
  EXPECT_EQ(work.launches, 2);
  const auto backward = count_work([&] {
    static_cast<void>(conv_input_gradient(x, w, *plan, {}, stream()));
    static_cast<void>(conv_weight_gradient(x, x, *plan, {}, {}, stream()));
  });
  EXPECT_EQ(backward.waits, 0);
  EXPECT_EQ(backward.launches, 4);
}

// Sorting is what keeps the taps that a tile visits close to those that its rows have.
TEST_P(Conv, SortsRowsSoThatFewVisitedTapsAreUnused) {
  if (device().is_cpu()) GTEST_SKIP() << "the CPU visits pairs, not tiles";
  std::vector<Site> shell;
  for (int i = 0; i < 101 * 101 * 101; ++i) {
    const Site site{0, i / 101 / 101 - 50, i / 101 % 101 - 50, i % 101 - 50};
    if (std::lround(std::hypot(site[1], site[2], site[3])) == 50) shell.push_back(site);
  }
  const Sites sites = make_sites(shell);
  const ConvPlan plan = make_plan(sites, Window::centred(3), &sites);
  const auto& map = detail::PlanMaps::of(plan).forward;
  const std::vector<std::int32_t> data = map.data.to_vector();
  const auto masks = data.end() - map.tiles();
  std::vector<std::int64_t> of_bands(map.tiles() / 8);
  for (std::int64_t tile = 0; tile < map.tiles(); ++tile) {
    of_bands[tile / 8] += std::int64_t{32} * std::popcount(static_cast<std::uint32_t>(masks[tile]));
  }
  EXPECT_TRUE(std::ranges::is_sorted(of_bands, std::greater())) << "the heaviest must go first";
  const std::int64_t visited = std::reduce(of_bands.begin(), of_bands.end());
  const auto needed = std::ssize(find_pairs(shell, shell, Window::centred(3)));
  EXPECT_GE(visited, needed);
  EXPECT_LT(visited, needed * 13 / 10);
}

TEST_P(Conv, SurvivesEveryAllocationFailure) {
  auto list = random_sites(4, 0.5);
  list.push_back(list[0]);
  const View indices(list[0].data(), {std::ssize(list), 4});
  const AnyArray x =
      upload(small_integers(indices.rows() * 3, 1), DType::float16, {indices.rows(), 3});
  const AnyArray w = upload(small_integers(8 * 3 * 3, 2), DType::float16, {8, 3, 3});
  expect_survives_every_allocation_failure(stream(), [&](const Stream& failing) {
    const Sites sites(indices, 3, device(), failing);
    static_cast<void>(sites.conv_plan(3, {.output = &sites}, failing));
    const ConvPlan plan = sites.conv_plan(2, {.stride = 2}, failing);
    const AnyArray y = conv(x, w, plan, {}, {}, failing);
    static_cast<void>(conv_input_gradient(y, w, plan, {}, failing));
    static_cast<void>(conv_weight_gradient(y, x, plan, {}, {}, failing));
    for (const Reduction reduce : {Reduction::mean, Reduction::max}) {
      static_cast<void>(pool_gradient(y, x, pool(x, plan, reduce, failing), plan, reduce, failing));
    }
  });
}

TEST_P(Conv, NamesWhatIsWrong) {
  const Sites sites = make_sites({{0, 0, 0, 0}, {0, 0, 0, 5}});
  const ConvPlan plan = make_plan(sites, Window::centred(3), &sites);
  const auto zeros = [&](const Shape& shape, DType dtype = DType::float32) {
    return upload(std::vector<double>(shape.size()), dtype, shape);
  };
  const AnyArray x = zeros({2, 4});
  const AnyArray w = zeros({27, 4, 6});
  EXPECT_ERROR(conv(zeros({3, 4}), w, plan), ValueError, "a row for each of the plan's inputs");
  EXPECT_ERROR(conv(zeros({2, 5}), w, plan), ValueError, "in = 5, the width of features");
  EXPECT_ERROR(conv(x, zeros({8, 4, 6}), plan), ValueError, "the plan's 27 taps");
  EXPECT_ERROR(conv(x, zeros({27, 4}), plan), ValueError, "[taps, in, out]");
  EXPECT_ERROR(conv(x, zeros({27, 4, 0}), plan), ValueError, "from 1 to");
  EXPECT_ERROR(conv(x, zeros({27, 4, 6}, DType::float16), plan), TypeError,
               "weight must be float32");
  EXPECT_ERROR(conv(x, w, plan, zeros(5)), ValueError, "bias");
  EXPECT_ERROR(conv_input_gradient(x, w, plan), ValueError, "out = 4, the width of gradient");
  EXPECT_ERROR(conv_weight_gradient(x, x, plan, DType::float64), TypeError,
               "dtype must be float32");
  EXPECT_ERROR(make_sites({{0, 0, 0, 0}, {3, 1, 2, 4}}), ValueError, "indices[1] is (3, 1, 2, 4)");
  EXPECT_ERROR(
      Sites(View<const std::int64_t>(std::array<std::int64_t, 2>{0, 1LL << 31}.data(), {1, 2}), 1,
            device()),
      ValueError, "fit in int32");
  EXPECT_ERROR(sites.conv_plan(3, {.shape = 5}), ValueError, "extent 5 they run from 0 to 5");
  EXPECT_ERROR(sites.grid().kernel_map(sites.grid(), 3, {.shape = 5}), ValueError, "extent 5");
  EXPECT_ERROR(sites.conv_plan(3, {.padding = -1}), ValueError, "padding");
  EXPECT_ERROR(sites.conv_plan(3, {.dilation = 0}), ValueError, "dilation");
  EXPECT_ERROR(sites.conv_plan(3, {.dilation = 1 << 30}), ValueError, "span");
}

TEST_P(Conv, IndicesLeaveOutOnlyAxesThatAreZero) {
  const Sites flat = make_sites({{0, 0, 4, 5}});
  EXPECT_THAT(flat.indices(2, stream()).to_vector(), ::testing::ElementsAre(0, 4, 5));
  EXPECT_ERROR(flat.indices(1, stream()), ValueError, "leaves out y, but that runs from 4 to 4");
  const Sites thick(flat.conv_plan(3, {}, stream()).output());
  EXPECT_ERROR(thick.indices(2, stream()), ValueError, "leaves out x, but that runs from -1 to 1");
  EXPECT_EQ(make_sites({}).indices(1, stream()).rows(), 0);
}

TEST_P(Conv, IsNotRefusedForAVoxelThatAStrideSkips) {
  const Sites sites = make_sites({{0, 0, 0, 0}, {0, INT32_MAX, 1, 0}});
  EXPECT_THAT(sites.grid().conv_grid({3, 1, 1}, {1, 2, 1}, stream()).coords(stream()).to_vector(),
              ::testing::ElementsAre(-1, 0, 0, 0, 0, 0, 1, 0, 0));
  EXPECT_ERROR(sites.grid().conv_grid({3, 1, 1}, {1, 1, 2}, stream()), ValueError, "outside int32");
}

}  // namespace
}  // namespace voxnear::testing
