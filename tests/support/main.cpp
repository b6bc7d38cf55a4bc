// Prints failures in full, and skips as one line for each reason.

#include <gtest/gtest.h>

#include <iostream>
#include <map>
#include <memory>
#include <string>

namespace {

class QuietPrinter final : public testing::EmptyTestEventListener {
  void OnTestPartResult(const testing::TestPartResult& result) override {
    if (result.skipped()) ++skips_[result.message()];
    if (result.failed()) std::cout << result << '\n';
  }

  void OnTestEnd(const testing::TestInfo& test) override {
    if (test.result()->Failed()) {
      std::cout << "FAILED: " << test.test_suite_name() << '.' << test.name() << '\n' << std::flush;
    }
  }

  void OnTestProgramEnd(const testing::UnitTest& tests) override {
    for (const auto& [reason, count] : skips_)
      std::cout << "skipped " << count << ": " << reason << '\n';
    std::cout << tests.successful_test_count() << " passed, " << tests.failed_test_count()
              << " failed, " << tests.skipped_test_count() << " skipped\n";
  }

  std::map<std::string, int> skips_;
};

}  // namespace

// --verbose keeps GoogleTest's own output, with the name and time of each test.
int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  if (argc < 2 || std::string(argv[1]) != "--verbose") {
    auto& listeners = testing::UnitTest::GetInstance()->listeners();
    const std::unique_ptr<testing::TestEventListener> usual(
        listeners.Release(listeners.default_result_printer()));
    listeners.Append(new QuietPrinter());
  }
  return RUN_ALL_TESTS();
}
