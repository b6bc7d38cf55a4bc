#include <zlib.h>

#include <cmath>
#include <cstring>

#include "grid/reference.h"

namespace voxnear::testing {
namespace {

using Bytes = std::vector<std::uint8_t>;

using WriteNanoVdb = GridTest;
ON_EVERY_DEVICE(WriteNanoVdb);

template <class T>
T field(const Bytes& bytes, std::size_t offset) {
  T value;
  std::memcpy(&value, &bytes.at(offset), sizeof(T));
  return value;
}

// The sizes and CRCs are those of the output of NanoVDB 32.9.0's host builder.
TEST_P(WriteNanoVdb, GivesNanoVdbsOwnBytes) {
  const auto expect = [&](const std::vector<Ijk>& voxels, std::size_t size, std::uint32_t crc) {
    const Bytes bytes = make({{voxels.begin(), voxels.end()}}).to_nanovdb(stream()).to_vector();
    EXPECT_EQ(bytes.size(), size);
    EXPECT_EQ(crc32_z(0, bytes.data(), bytes.size()), crc);
  };
  expect({}, 832, 0xdbdd3fa7);
  expect({{0, 0, 0}}, 305216, 0xf12e1778);
  expect({{-1, 0, 0}, {1, 2, 3}, {1, 2, 4}}, 609600, 0x4b6389a9);
  expect(block({-1, -1, -1}, {0, 0, 0}), 2435904, 0xb31ca4da);
  EXPECT_TRUE(make({}).to_nanovdb(stream()).empty());
}

TEST_P(WriteNanoVdb, WritesEachMemberAsIfAlone) {
  const Sets sets = scenes()[2];
  const std::vector<Vec3> sizes{{1, 1, 1}, {0.5, 0.25, 3}, {0.1, 0.1, 0.1}, {7, 7, 7}};
  const std::vector<std::string> names{"first", "", std::string(255, 'n'), "gr\xC3\xBCn"};
  const GridBatch grid = make(sets, {sizes, 0.3}).with_names(names).dilate(1, 6, stream());
  const Bytes chain = grid.to_nanovdb(stream()).to_vector();
  const std::vector<std::int64_t> offsets = grid.nanovdb_offsets();
  ASSERT_EQ(offsets.back(), std::ssize(chain));
  for (std::uint32_t g = 0; g < sets.size(); ++g) {
    const GridBatch alone = make({sets[g]}, {std::vector{sizes[g]}, 0.3}).with_names({names[g]});
    Bytes expected = alone.dilate(1, 6, stream()).to_nanovdb(stream()).to_vector();
    EXPECT_EQ(reinterpret_cast<const char*>(&expected[40]), names[g]);
    expected[24] = g;
    expected[28] = sets.size();
    EXPECT_TRUE(Bytes(&chain[offsets[g]], chain.data() + offsets[g + 1]) == expected) << g;
  }
}

TEST_P(WriteNanoVdb, StoresTheTransform) {
  const GridBatch grid = make({{{-2, 0, 3}, {INT32_MAX, 1, 3}}}, {{0.1, 2, 3}, {1.5, -2, 0.3}});
  const Bytes bytes = grid.to_nanovdb(stream()).to_vector();
  using Floats = std::array<float, 22>;
  using Doubles = std::array<double, 22>;
  EXPECT_EQ(field<Floats>(bytes, 296),
            (Floats{0.1F, 0, 0,    0, 2, 0, 0,        0,    3,  1 / 0.1F, 0,
                    0,    0, 0.5F, 0, 0, 0, 1 / 3.0F, 1.5F, -2, 0.3F,     1}));
  EXPECT_EQ(field<Doubles>(bytes, 384),
            (Doubles{0.1, 0, 0,   0, 2, 0, 0,       0,   3,  1 / 0.1, 0,
                     0,   0, 0.5, 0, 0, 0, 1 / 3.0, 1.5, -2, 0.3,     1}));
  EXPECT_EQ(field<Vec3>(bytes, 560), (Vec3{std::fma(-2, 0.1, 1.5), -2, std::fma(3, 3, 0.3)}));
  EXPECT_EQ(field<Vec3>(bytes, 584),
            (Vec3{std::fma(2147483648.0, 0.1, 1.5), 2, std::fma(4, 3, 0.3)}));
  EXPECT_EQ(field<Vec3>(bytes, 608), (Vec3{(0.1 + 1.5) - 1.5, 2, (3 + 0.3) - 0.3}));
}

}  // namespace
}  // namespace voxnear::testing
