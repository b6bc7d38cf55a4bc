#include "voxnear/hash_map.h"

#include <algorithm>
#include <bit>
#include <thread>

#include "hash/model.h"
#include "support/resources.h"
#include "support/targets.h"

namespace voxnear::testing {
namespace {

using Ints = std::vector<std::int32_t>;
using Longs = std::vector<std::int64_t>;

class HashMapTest : public DeviceTest {
 protected:
  HashSet make_set(std::int64_t capacity = 0) {
    return HashSet({.capacity = capacity, .device = device()}, stream());
  }
  HashMap make_map(std::int64_t capacity = 0) {
    return HashMap({{"v", DType::int32}}, {.capacity = capacity, .device = device()}, stream());
  }
  Array<std::int32_t> keys(std::int32_t first, std::int32_t count) {
    return to_device(numbered_keys(first, count), 3);
  }
  Slots find(const HashTable& table, const AnyView& rows) {
    return table.find(rows, {}, stream()).to_vector();
  }
  Ints values_of(const HashMap& map) {
    return map.items(stream()).values.at("v").as<std::int32_t>().to_vector();
  }
};

ON_EVERY_DEVICE(HashMapTest);

TEST_P(HashMapTest, ReusesTheLowestFreeSlotsAndZeroesTheirValues) {
  HashMap map = make_map();
  map.insert(keys(0, 5), {{"v", Ints{10, 11, 12, 13, 14}}}, {}, stream());
  map.erase(to_device(Ints{3, 0, -3, 1, 0, -1}, 3), stream());
  EXPECT_EQ(map.insert(keys(7, 3), {}, {}, stream()).slots.to_vector(), (Slots{1, 3, 5}));
  EXPECT_EQ(values_of(map), (Ints{10, 0, 12, 0, 14, 0}));
}

// Keys of two int64 with one digest: they share a home, a tag and a tail.
Longs colliding_keys(std::int64_t count) {
  Longs keys;
  for (std::int64_t i = 0; i < count; ++i) {
    keys.insert(keys.end(), {i, static_cast<std::int64_t>(7 - detail::scramble(i))});
    EXPECT_EQ(detail::digest_of(&keys[2 * i], 2).tail, 7);
  }
  return keys;
}

TEST_P(HashMapTest, KeepsAKeyOnceAfterOneThatItCollidedWithIsErased) {
  HashSet set({.key_dim = 2, .key_dtype = DType::int64, .capacity = 64, .device = device()});
  const auto all = to_device(colliding_keys(20), 2);
  for (int i = 0; i < 10; ++i) set.insert(all.slice(i, i + 1), stream());
  set.insert(all, stream());
  set.erase(all.slice(0, 10), stream());
  const Insertion again = set.insert(all.slice(10, 20), stream());
  EXPECT_EQ(again.slots.to_vector(), counting_from(10, 10));
  EXPECT_EQ(again.inserted.to_vector(), Flags(10, 0));
  EXPECT_EQ(find(set, all.slice(0, 10)), Slots(10, -1));
  EXPECT_EQ(set.size(), 10);
}

TEST_P(HashMapTest, TellsApartNewKeysThatShareATag) {
  Ints rows;
  for (std::int32_t i = 0; i < 500; ++i) {
    std::int32_t key[3] = {i % 250, 1, 0};
    key[2] = static_cast<std::int32_t>(~detail::digest_of(key, 3).tag);  // the tag of empty entries
    rows.insert(rows.end(), key, key + 3);
  }
  HashSet set = make_set();
  const Slots slots = set.insert(to_device(rows, 3), stream()).slots.to_vector();
  for (std::int32_t i = 0; i < 500; ++i) ASSERT_EQ(slots[i], i % 250);
  EXPECT_EQ(find(set, to_device(rows, 3)), slots);
}

TEST_P(HashMapTest, ReservesNoKey) {
  Ints rows{0,         0,         0,         -1,        -1,        -1,        -2, -2, -2,
            INT32_MIN, INT32_MIN, INT32_MIN, INT32_MAX, INT32_MAX, INT32_MAX, -1, -1, 0};
  // The last key's digest has every bit set, as an empty entry does.
  rows.back() = static_cast<std::int32_t>(~detail::digest_of(&rows[15], 3).tag);
  const auto special = to_device(rows, 3);
  HashSet set = make_set(1);
  EXPECT_EQ(find(set, special), Slots(6, -1));
  set.insert(special.slice(0, 1), stream());
  EXPECT_EQ(find(set, special), (Slots{0, -1, -1, -1, -1, -1}));
  EXPECT_EQ(set.insert(special, stream()).slots.to_vector(), counting_from(0, 6));
  EXPECT_EQ(find(set, special), counting_from(0, 6));
  EXPECT_EQ(set.erase(special, stream()).to_vector(), Flags(6, 1));
  EXPECT_EQ(find(set, special), Slots(6, -1));
}

TEST_P(HashMapTest, StaysSmallAfterAMillionCopiesOfOneKey) {
  constexpr std::int64_t kRows = 1000000;
  HashSet set = make_set();
  const Insertion result = set.insert(to_device(Ints(3 * kRows, 5), 3), stream());
  Flags first(kRows, 0);
  first[0] = 1;
  EXPECT_TRUE(result.slots.to_vector() == Slots(kRows, 0));
  EXPECT_TRUE(result.inserted.to_vector() == first);
  EXPECT_EQ(set.size(), 1);
  EXPECT_LE(set.capacity(), 16);
  EXPECT_LE(set.nbytes(), 1024);
}

TEST_P(HashMapTest, KeepsSlotsAndOldViewsThroughGrowth) {
  HashMap map = make_map();
  map.insert(keys(0, 3), {{"v", Ints{7, 8, 9}}}, {}, stream());
  const AnyArray old_view = map.values("v");
  for (std::int32_t size = 3; size < 50000; size *= 3) {
    map.insert(keys(size, 2 * size), {}, {}, stream());
    ASSERT_EQ(find(map, keys(0, 3 * size)), counting_from(0, 3 * size));
  }
  EXPECT_EQ(old_view.as<std::int32_t>().slice(0, 3).to_vector(), (Ints{7, 8, 9}));
  EXPECT_EQ(map.values("v").as<std::int32_t>().slice(0, 4).to_vector(), (Ints{7, 8, 9, 0}));
  EXPECT_FALSE(map.keys().writable());
}

/// The buckets that a search reads on average, for a missing key, counted from the entries.
double buckets_per_miss(const HashSet& set) {
  const HashSet host = set.to(Device::cpu());
  struct Layout {
    detail::HashIndex<std::int32_t> index;
    int key_dim;
  };
  const auto index = std::bit_cast<Layout>(host.view<std::int32_t>()).index;
  std::int64_t reads = 0;
  for (std::uint32_t home = 0; home < index.count; home += detail::kBucketEntries) {
    for (std::uint32_t at = home;; at = (at + detail::kBucketEntries) % index.count) {
      ++reads;
      const auto is_empty = [](const auto& entry) { return entry.slot() == entry.kEmpty; };
      if (std::ranges::any_of(std::span(index.entries + at, detail::kBucketEntries), is_empty))
        break;
    }
  }
  return static_cast<double>(reads) * detail::kBucketEntries / index.count;
}

TEST_P(HashMapTest, StaysSteadyWhileKeysComeAndGo) {
  constexpr std::int32_t kSize = 2000;
  constexpr std::int32_t kBatch = 20;
  const std::int32_t rounds = sized(10000, 500);
  const auto all = keys(0, 2 * kSize + rounds * kBatch);
  HashSet set = make_set();
  set.insert(all.slice(0, kSize), stream());
  const std::int64_t bytes = set.nbytes();
  for (std::int32_t round = 0, oldest = kSize / 2; round < rounds; ++round, oldest += kBatch) {
    set.erase(all.slice(oldest, oldest + kBatch), stream());
    set.insert(all.slice(oldest + kSize / 2, oldest + kSize / 2 + kBatch), stream());
    if (round % 97 != 0) continue;
    ASSERT_EQ(set.nbytes(), bytes);
    ASSERT_LT(buckets_per_miss(set), 2);
  }
  EXPECT_EQ(find(set, all.slice(0, kSize / 2)), counting_from(0, kSize / 2));
  EXPECT_EQ(set.active_slots(stream()).to_vector(), counting_from(0, kSize));
}

TEST_P(HashMapTest, SpreadsLatticesAsWellAsRandomKeys) {
  for (const std::int32_t step : {1, 8, 1024, 1 << 16, 1 << 25}) {
    Ints rows;
    for (std::int32_t i = 0; i < 32 * 32 * 32; ++i) {
      rows.insert(rows.end(), {(i / 1024 - 16) * step, (i / 32 % 32 - 16) * step, i % 32 * step});
    }
    HashSet set = make_set();
    set.insert(to_device(rows, 3), stream());
    EXPECT_LT(buckets_per_miss(set), 1.35) << "step " << step;  // random keys give 1.25
    EXPECT_LE(set.nbytes(), 45 * set.size());
  }
}

TEST_P(HashMapTest, TakesEmptyBatches) {
  HashMap map = make_map();
  const auto none = keys(0, 0);
  EXPECT_TRUE(map.insert(none, {{"v", Ints{}}}, {}, stream()).slots.empty());
  EXPECT_TRUE(find(map, none).empty());
  EXPECT_TRUE(map.erase(none, stream()).empty());
  EXPECT_TRUE(map.active_slots(stream()).empty());
  EXPECT_EQ(map.clone(stream()).items(stream()).keys.shape(), (Shape{0, 3}));
}

TEST_P(HashMapTest, ChecksWiderKeysAgainstItsRange) {
  HashSet set = make_set();
  set.insert(keys(0, 2), stream());
  const auto wide = to_device(Longs{1, 0, -1, 1, std::int64_t{1} << 32, -1}, 3);
  const char* words = "keys must fit in int32, but row 1 holds 4294967296";
  EXPECT_ERROR(set.insert(wide, stream()), ValueError, words);
  EXPECT_ERROR(set.erase(wide, stream()), ValueError, words);
  EXPECT_ERROR(find(set, wide), ValueError, words);
  EXPECT_EQ(set.find(wide, {.check = false}, stream()).to_vector(), (Slots{1, -1}));
  EXPECT_EQ(set.size(), 2);
}

TEST_P(HashMapTest, RefusesBadArgumentsByName) {
  HashMap map = make_map();
  const auto two = keys(0, 2);
  EXPECT_ERROR(find(map, to_device(std::vector<float>(3), 3)), TypeError, "keys must be int16");
  EXPECT_ERROR(find(map, to_device(Ints(4), 4)), ValueError, "keys must have shape [N, 3]");
  EXPECT_ERROR(map.insert(two, {{"w", Ints(2)}}), ValueError, "no array 'w'; the table has 'v'");
  EXPECT_ERROR(map.insert(two, {{"v", Ints(3)}}), ValueError, "values['v'] must have shape [2]");
  EXPECT_ERROR(map.insert(two, {{"v", std::vector<float>(2)}}), TypeError, "must be int32");
  EXPECT_ERROR(map.reserve(-1), ValueError, "capacity must be 0 to");
  EXPECT_ERROR(map.view<std::int64_t>(), TypeError, "key type must be int32");
  EXPECT_ERROR(HashSet({.key_dim = 7}), ValueError, "key_dim must be 1 to 6, but is 7");
  EXPECT_ERROR(HashSet({.key_dtype = DType::uint64}), TypeError, "key_dtype must be");
  EXPECT_ERROR(HashMap({{"v"}, {"v"}}), ValueError, "'v' twice");
  EXPECT_ERROR(HashSet::from_items(Ints{1, 1}, two), ValueError, "slots must ascend");
  EXPECT_ERROR(HashSet::from_items(Ints{0, 1}, to_device(Ints(6), 3), {.device = device()}),
               ValueError, "keys must be distinct");
  EXPECT_EQ(map.size(), 0);
}

TEST_P(HashMapTest, TakesItsOwnRowsAsValues) {
  constexpr std::int32_t kSize = 5000;
  HashMap map = make_map(kSize + 1);
  map.insert(keys(0, kSize + 1), {{"v", counting_from(0, kSize + 1)}}, {}, stream());
  map.insert(keys(1, kSize), {{"v", map.values("v").slice(0, kSize)}}, {.overwrite = true},
             stream());
  Ints shifted = counting_from(-1, kSize + 1);
  shifted[0] = 0;
  EXPECT_EQ(values_of(map), shifted);
}

TEST_P(HashMapTest, IsAsItWasWhenMemoryRunsOut) {
  const Ints rows = numbered_keys(40, 300);
  Ints copies;
  for (int i = 0; i < 30; ++i) copies.insert(copies.end(), rows.begin(), rows.begin() + 3 * 100);
  const auto many = to_device(rows, 3);
  const auto repeated = to_device(copies, 3);
  const Ints values(3000, 9);
  const auto insert = [&](const AnyView& given) {
    return [&, given](HashMap& map, const Stream& failing) {
      map.insert(given, {{"v", View(values.data(), given.rows())}}, {.overwrite = true}, failing);
    };
  };
  const std::vector<std::function<void(HashMap&, const Stream&)>> changes{
      insert(many),               // the index grows first
      insert(many.slice(0, 20)),  // claims are made in place, and fill holes
      insert(many.slice(0, 90)),  // claims are made in place, and the slots grow
      insert(repeated),           // the index grows, and shrinks again
      [&](HashMap& map, const Stream& failing) { map.erase(many, failing); },
      [&](HashMap& map, const Stream& failing) { map.reserve(1000, failing); },
      [&](HashMap& map, const Stream& failing) { static_cast<void>(map.clone(failing)); },
      [&](HashMap& map, const Stream& failing) { static_cast<void>(map.items(failing)); },
      [&](HashMap& map, const Stream& failing) { static_cast<void>(map.find(many, {}, failing)); }};
  for (const auto& change : changes) {
    HashMap map = make_map();
    map.insert(keys(0, 50), {{"v", counting_from(100, 50)}}, {}, stream());
    map.insert(to_device(Ints(3 * 100, 1), 3), {}, {}, stream());  // more room than slots
    map.erase(keys(10, 10), stream());
    HashMap twin = map.clone(stream());
    const auto expect_like_twin = [&] {
      EXPECT_EQ(map.capacity(), twin.capacity());
      EXPECT_EQ(find(map, keys(0, 400)), find(twin, keys(0, 400)));
      EXPECT_EQ(map.active_slots(stream()).to_vector(), twin.active_slots(stream()).to_vector());
      EXPECT_EQ(values_of(map), values_of(twin));
    };
    expect_survives_every_allocation_failure(
        stream(), [&](const Stream& failing) { change(map, failing); }, expect_like_twin);
    change(twin, stream());
    expect_like_twin();
  }
}

TEST_P(HashMapTest, WaitsAsOftenAsTheManualSays) {
  HashSet set = make_set(1000);
  const auto some = keys(0, 600);
  const auto more = keys(300, 900);
  EXPECT_EQ(count_work([&] { set.insert(some, stream()); }).waits, 1);
  const auto found = count_work([&] { static_cast<void>(set.find(some, {}, stream())); });
  EXPECT_EQ(found.waits, 0);
  EXPECT_EQ(found.launches, 1);
  EXPECT_EQ(count_work([&] { set.insert(some, stream()); }).waits, 1);
  EXPECT_EQ(count_work([&] { set.insert(more, stream()); }).waits, 2);
  EXPECT_EQ(count_work([&] { set.erase(some, stream()); }).waits, 1);
  EXPECT_EQ(count_work([&] { static_cast<void>(set.active_slots(stream())); }).waits, 0);
}

TEST_P(HashMapTest, OutlivesItsStreamAndServesManyAtOnce) {
  const Ints rows = numbered_keys(0, 20000);
  const View host_keys(rows.data(), {20000, 3});
  HashSet set({.device = device()}, Stream::create(device()));
  EXPECT_TRUE(set.insert(host_keys, Stream::create(device())).slots.device().is_cpu());
  std::vector<std::jthread> threads(3);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      EXPECT_EQ(set.find(host_keys, {}, Stream::create(device())).to_vector(),
                counting_from(0, 20000));
    });
  }
}

TEST(HashView, FindsWhatTheTableFinds) {
  static_assert(std::is_trivially_copyable_v<HashView<std::int32_t>>);
  const Ints rows = numbered_keys(0, 1000);
  HashSet set;
  set.insert(View(rows.data(), {900, 3}));
  set.erase(View(rows.data(), {100, 3}));
  const auto view = set.view<std::int32_t>();
  for (std::int32_t i = 0; i < 1000; ++i) {
    const std::int32_t slot = i >= 100 && i < 900 ? i : -1;
    ASSERT_EQ(view.find(&rows[3 * i]), slot);
    ASSERT_EQ(view.find(i, 0, -i), slot);
  }
  EXPECT_EQ(view.key(500)[2], -500);
  EXPECT_EQ(view.find(500, 0), -1);
}

}  // namespace
}  // namespace voxnear::testing
