#pragma once

// Puts whole public calls, on every device present, under Google Benchmark. A program registers
// cases from namespace scope, and takes Google Benchmark's flags and one more:
//
//   bench_grid [--benchmark_filter=REGEX] [--benchmark_repetitions=9] [--threads=N]
//
// A case's name starts with "workload/device/implementation/". Each repetition times one call, and
// the figure to read is their median.

#include <functional>
#include <map>
#include <string>

#include "voxnear/device.h"

namespace voxnear::benchmarks {

struct Case {
  /// The whole public call. It is timed together with a wait for the default stream.
  std::function<void()> run;
  /// Throws if the last run's result is wrong.
  std::function<void()> check;
  /// Untimed work before each run, if any.
  std::function<void()> reset = {};
  /// Figures to report beside the time, such as bytes held. Called after `check`.
  std::function<std::map<std::string, double>()> figures = {};
};

/// Adds a case. `prepare` makes its input, and runs only if the case is picked. `implementation` is
/// "voxnear", "voxnear-<variant>" or a peer's name.
void add_case(const std::string& workload, Device device, const std::string& implementation,
              const std::function<Case()>& prepare);

/// Throws unless `condition` holds.
void require(bool condition, const std::string& what);

/// At namespace scope, has `add_cases(device)` called for each usable device.
struct Suite {
  explicit Suite(void (*add_cases)(Device)) noexcept;
};

}  // namespace voxnear::benchmarks
