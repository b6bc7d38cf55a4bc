#pragma once

// Tests that run on every device:
//
//   using Dilate = DeviceTest;
//   ON_EVERY_DEVICE(Dilate);
//   TEST_P(Dilate, GrowsOneVoxelToACube) { ... device() ... stream() ... }
//
// A device that is absent skips its tests and says why. VOXNEAR_REQUIRE=cuda,sycl makes that a
// failure. To choose devices, filter by name: --gtest_filter='*/cpu:*/sycl_in_order'.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "core/counters.h"
#include "voxnear/array.h"
#include "voxnear/error.h"

namespace voxnear::testing {

struct Target {
  const char* name;
  Device device;
  Ordering ordering;

  friend std::ostream& operator<<(std::ostream& out, const Target& target) {
    return out << target.name;
  }
};

std::vector<Target> all_targets();

class DeviceTest : public ::testing::TestWithParam<Target> {
 public:
  [[nodiscard]] static Device device() { return GetParam().device; }

  /// Whether VOXNEAR_TEST_SMALL is set, as for a slow sanitizer.
  [[nodiscard]] static bool small_asked();

  /// SYCL is mostly tested on a CPU that plays a GPU, slowly, so it always gets the small size.
  [[nodiscard]] static std::int64_t sized(std::int64_t usual, std::int64_t small) {
    return small_asked() || device().kind == DeviceKind::sycl ? small : usual;
  }

  /// A stream of this test's own: for SYCL, an in-order or an out-of-order queue.
  [[nodiscard]] const Stream& stream() const { return stream_; }

  /// A copy on the test's device, of shape `[size]` or `[size / columns, columns]`.
  template <class T>
  [[nodiscard]] Array<T> to_device(const std::vector<T>& values, std::int64_t columns = 0) const {
    const Shape shape =
        columns == 0 ? Shape(std::ssize(values)) : Shape{std::ssize(values) / columns, columns};
    return AnyArray::copy_of(View(values.data(), shape), device(), stream_).template as<T>();
  }

 protected:
  void SetUp() override;
  void TearDown() override;

 private:
  Stream stream_;
};

/// The launches and waits that `call` makes.
template <class Call>
detail::Counters count_work(const Call& call) {
  const detail::Counters before = detail::counters();
  call();
  return {detail::counters().launches - before.launches, detail::counters().waits - before.waits};
}

/// The folder in VOXNEAR_TEST_DATA, if it is set.
std::optional<std::filesystem::path> test_data();

}  // namespace voxnear::testing

#define ON_EVERY_DEVICE(Suite)                                                              \
  INSTANTIATE_TEST_SUITE_P(, Suite, ::testing::ValuesIn(::voxnear::testing::all_targets()), \
                           ::testing::PrintToStringParamName())

/// Expects `statement` to throw `Type` with `words` in its message.
#define EXPECT_ERROR(statement, Type, words)         \
  EXPECT_THAT([&] { static_cast<void>(statement); }, \
              ::testing::ThrowsMessage<Type>(::testing::HasSubstr(words)))
