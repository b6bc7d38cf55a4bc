#include "support/targets.h"

#include <cstdlib>
#include <string_view>

namespace voxnear::testing {

std::vector<Target> all_targets() {
  return {{"cpu", Device::cpu(), Ordering::in_order},
          {"cuda", Device::cuda(), Ordering::in_order},
          {"sycl_in_order", Device::sycl(), Ordering::in_order},
          {"sycl_out_of_order", Device::sycl(), Ordering::out_of_order}};
}

bool DeviceTest::small_asked() { return std::getenv("VOXNEAR_TEST_SMALL") != nullptr; }

void DeviceTest::SetUp() {
  try {
    stream_ = Stream::create(device(), GetParam().ordering);
  } catch (const DeviceError& error) {
    const char* required = std::getenv("VOXNEAR_REQUIRE");
    const std::string kind = device().name().substr(0, 4);
    if (required != nullptr && std::string_view(required).find(kind) != std::string_view::npos) {
      FAIL() << error.what();
    }
    GTEST_SKIP() << error.what();
  }
}

void DeviceTest::TearDown() { stream_.synchronize(); }

std::optional<std::filesystem::path> test_data() {
  const char* folder = std::getenv("VOXNEAR_TEST_DATA");
  if (folder == nullptr || *folder == '\0') return std::nullopt;
  return folder;
}

}  // namespace voxnear::testing
