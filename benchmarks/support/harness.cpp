#include "support/harness.h"

#include <benchmark/benchmark.h>

#include <chrono>
#include <optional>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "voxnear/stream.h"

namespace voxnear::benchmarks {
namespace {

std::vector<void (*)(Device)>& suites() {
  static std::vector<void (*)(Device)> all;
  return all;
}

/// The case whose repetitions are running. Inputs are large, so only one is kept at a time.
struct Current {
  std::string name;
  Case work = {};
  std::map<std::string, double> figures = {};
};

std::optional<Current> current;
bool any_failed = false;

double seconds_of_one_run(const Case& work, const Stream& stream) {
  if (work.reset) work.reset();
  stream.synchronize();
  const auto start = std::chrono::steady_clock::now();
  work.run();
  stream.synchronize();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// Makes the input, checks a result, and warms up.
Current start_case(const std::string& name, const Case& work, const Stream& stream) {
  double warmed = seconds_of_one_run(work, stream);
  work.check();
  Current started{name, work};
  if (work.figures) started.figures = work.figures();
  // Pools and clocks settle within a few calls. A slow call on the CPU needs no more.
  constexpr int kMostWarmUps = 4;
  constexpr double kWarmUpSeconds = 0.2;
  for (int i = 0; i < kMostWarmUps && (warmed < kWarmUpSeconds || !stream.device().is_cpu()); ++i) {
    warmed += seconds_of_one_run(work, stream);
  }
  return started;
}

}  // namespace

void add_case(const std::string& workload, Device device, const std::string& implementation,
              const std::function<Case()>& prepare) {
  const std::string name = workload + "/" + device.name() + "/" + implementation;
  const auto repetition = [=](benchmark::State& state) {
    try {
      const Stream stream = Stream::of(device);
      if (!current || current->name != name) {
        current.reset();
        current = start_case(name, prepare(), stream);
      }
      while (state.KeepRunning()) state.SetIterationTime(seconds_of_one_run(current->work, stream));
      state.counters.insert(current->figures.begin(), current->figures.end());
    } catch (const std::exception& error) {
      any_failed = true;
      state.SkipWithError(error.what());
    }
  };
  benchmark::RegisterBenchmark(name.c_str(), repetition)
      ->Iterations(1)
      ->UseManualTime()
      ->Unit(benchmark::kMillisecond);
}

void require(bool condition, const std::string& what) {
  if (!condition) throw std::runtime_error(what);
}

Suite::Suite(void (*add_cases)(Device)) noexcept { suites().push_back(add_cases); }

}  // namespace voxnear::benchmarks

int main(int argc, char** argv) {
  using namespace voxnear::benchmarks;
  // These come first, so that the caller's flags override them.
  std::string defaults[] = {"--benchmark_repetitions=9", "--benchmark_display_aggregates_only"};
  std::vector<char*> words(argv, argv + argc);
  words.insert(words.begin() + 1, {defaults[0].data(), defaults[1].data()});
  int count = static_cast<int>(words.size());
  benchmark::Initialize(&count, words.data());
  constexpr std::string_view kThreads = "--threads=";
  if (count == 2 && std::string_view(words[1]).starts_with(kThreads)) {
    voxnear::set_num_threads(std::stoi(words[--count] + kThreads.size()));
  }
  if (benchmark::ReportUnrecognizedArguments(count, words.data())) return 2;

  for (const voxnear::Device device : voxnear::devices()) {
    for (const auto add_cases : suites()) add_cases(device);
  }
  benchmark::RunSpecifiedBenchmarks();
  current.reset();
  benchmark::Shutdown();
  return any_failed ? 1 : 0;
}
