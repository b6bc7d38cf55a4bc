#include "support/harness.h"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <regex>
#include <stdexcept>
#include <vector>

#include "voxnear/stream.h"

namespace voxnear::benchmarks {
namespace {

struct Entry {
  std::string workload;
  Device device;
  std::string implementation;
  std::function<Case()> prepare;

  [[nodiscard]] std::string name() const {
    return workload + "/" + device.name() + "/" + implementation;
  }
};

struct Options {
  std::string pattern;
  std::string json;
  int repeats = 9;
  bool list = false;
};

std::vector<Entry>& entries() {
  static std::vector<Entry> all;
  return all;
}

std::vector<void (*)(Device)>& suites() {
  static std::vector<void (*)(Device)> all;
  return all;
}

Options parse(const std::vector<std::string>& words) {
  Options options;
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (words[i] == "--list") {
      options.list = true;
    } else if (words[i] == "--repeats") {
      options.repeats = std::max(1, std::stoi(words.at(++i)));
    } else if (words[i] == "--threads") {
      set_num_threads(std::stoi(words.at(++i)));
    } else if (words[i] == "--json") {
      options.json = words.at(++i);
    } else {
      options.pattern = words[i];
    }
  }
  return options;
}

double run_once(const Case& work, const Stream& stream) {
  if (work.reset) work.reset();
  stream.synchronize();
  const auto start = std::chrono::steady_clock::now();
  work.run();
  stream.synchronize();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

void measure(const Entry& entry, const Options& options) {
  const Case work = entry.prepare();
  const Stream stream = Stream::of(entry.device);
  // Pools and clocks settle within a few calls. A slow call needs only one, and one repeat, as
  // under a profiler, gets only one.
  constexpr int kMostWarmUps = 5;
  constexpr double kWarmUpMs = 200;
  double warmed = run_once(work, stream);
  for (int i = 1;
       i < kMostWarmUps && options.repeats > 1 && (warmed < kWarmUpMs || !entry.device.is_cpu());
       ++i) {
    warmed += run_once(work, stream);
  }
  std::vector<double> times(options.repeats);
  for (double& time : times) time = run_once(work, stream);
  work.check();
  std::ranges::sort(times);
  const double median = times[times.size() / 2];

  std::string figures;
  std::printf("%-58s %10.3f ms  (%.3f to %.3f)", entry.name().c_str(), median, times.front(),
              times.back());
  if (work.figures) {
    for (const auto& [name, value] : work.figures()) {
      std::printf("  %s=%.4g", name.c_str(), value);
      figures += (figures.empty() ? "\"" : ", \"") + name + "\": " + std::to_string(value);
    }
  }
  std::printf("\n");
  std::fflush(stdout);
  if (options.json.empty()) return;
  std::ofstream(options.json, std::ios::app)
      << R"({"workload": ")" << entry.workload << R"(", "device": ")" << entry.device.name()
      << R"(", "implementation": ")" << entry.implementation << R"(", "ms": )" << median
      << R"(, "figures": {)" << figures << "}}\n";
}

int run_all(const Options& options) {
  for (const Device device : devices()) {
    for (const auto add_cases : suites()) add_cases(device);
  }
  const std::regex pattern(options.pattern);
  int failures = 0;
  for (const Entry& entry : entries()) {
    if (!std::regex_search(entry.name(), pattern)) continue;
    try {
      options.list ? static_cast<void>(std::puts(entry.name().c_str())) : measure(entry, options);
    } catch (const std::exception& error) {
      std::printf("%-58s FAILED: %s\n", entry.name().c_str(), error.what());
      ++failures;
    }
  }
  return failures == 0 ? 0 : 1;
}

}  // namespace

void add_case(const std::string& workload, Device device, const std::string& implementation,
              std::function<Case()> prepare) {
  entries().push_back({workload, device, implementation, std::move(prepare)});
}

void require(bool condition, const std::string& what) {
  if (!condition) throw std::runtime_error(what);
}

Suite::Suite(void (*add_cases)(Device)) noexcept { suites().push_back(add_cases); }

}  // namespace voxnear::benchmarks

int main(int argc, char** argv) {
  try {
    return voxnear::benchmarks::run_all(voxnear::benchmarks::parse({argv + 1, argv + argc}));
  } catch (const std::exception& error) {
    std::fprintf(stderr,
                 "%s\nusage: %s [REGEX] [--repeats N] [--threads N] [--json FILE] [--list]\n",
                 error.what(), argv[0]);
    return 2;
  }
}
