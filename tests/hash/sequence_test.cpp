// Long seeded sequences of operations, against std::map.

#include <limits>
#include <random>

#include "hash/model.h"
#include "support/resources.h"
#include "support/targets.h"
#include "voxnear/hash_map.h"

namespace voxnear::testing {
namespace {

// One value of the model fills a row of each array, so every way of copying rows is taken.
const std::vector<ValueSpec> kSpecs{{"bytes", DType::uint8, {3}},
                                    {"long bytes", DType::uint8, {131}},
                                    {"number", DType::int32},
                                    {"block", DType::int32, {6, 6}}};

template <class T>
std::vector<T> rows_of(const std::vector<std::int64_t>& values, std::int64_t width) {
  std::vector<T> rows;
  for (const std::int64_t value : values) {
    for (std::int64_t i = 1; i <= width; ++i) rows.push_back(static_cast<T>(value * i));
  }
  return rows;
}

class Sequence : public DeviceTest {
 protected:
  void run(DType dtype, int key_dim, int steps, std::int64_t most_rows) {
    random_.seed(100 * key_dim + size_of(dtype));
    make_universe(dtype, key_dim, 3 * most_rows);
    model_ = {};
    const Stream watched = stream().with_resource(std::make_shared<WatchedResource>());
    HashMap map(kSpecs, {.key_dim = key_dim, .key_dtype = dtype, .device = device()}, watched);
    for (int step = 0; step < steps && !HasFailure(); ++step) {
      SCOPED_TRACE(::testing::Message() << key_dim << " x " << name_of(dtype) << ", step " << step);
      take_step(map, draw_keys(most_rows), watched);
      ASSERT_EQ(map.size(), std::ssize(model_.items()));
      if (step % 8 == 7) expect_same_items(map);
    }
  }

 private:
  std::int64_t below(std::int64_t bound) { return static_cast<std::int64_t>(random_() % bound); }

  /// Keys that differ in few elements, among them the limits of the type.
  void make_universe(DType dtype, int key_dim, std::int64_t count) {
    const int shift = 64 - 8 * static_cast<int>(size_of(dtype));
    const std::int64_t most = std::numeric_limits<std::int64_t>::max() >> shift;
    const Key special{0, -1, -2, 1, most, -most - 1};
    universe_.assign(count, Key(key_dim));
    for (Key& key : universe_) {
      for (std::int64_t& element : key) {
        element = below(3) > 0 ? special[below(6)] : static_cast<std::int64_t>(random_()) >> shift;
      }
    }
  }

  std::vector<Key> draw_keys(std::int64_t most_rows) {
    const std::int64_t span = 1 + below(below(3) == 0 ? 10 : std::ssize(universe_));
    const std::int64_t first = below(std::ssize(universe_) - span + 1);
    std::vector<Key> keys(below(below(4) == 0 ? 5 : most_rows));
    for (Key& key : keys) key = universe_[first + below(span)];
    return keys;
  }

  void take_step(HashMap& map, const std::vector<Key>& keys, const Stream& watched) {
    std::vector<std::int64_t> flat;
    for (const Key& key : keys) flat.insert(flat.end(), key.begin(), key.end());
    const auto rows = to_device(flat, map.key_dim());
    const std::int64_t choice = below(100);
    if (choice < 45) {
      insert(map, keys, rows, choice % 3, watched);
    } else if (choice < 70) {
      EXPECT_EQ(map.erase(rows, watched).to_vector(), model_.erase(keys));
    } else if (choice < 90) {
      EXPECT_EQ(map.find(rows, {}, watched).to_vector(), model_.find(keys));
    } else if (choice < 93) {
      map.reserve(below(2 * std::ssize(universe_)), watched);
    } else if (choice < 96) {
      map = choice == 93 ? map.clone(watched) : round_trip(map, watched);
    } else if (choice < 99) {
      const HashItems items = map.items(watched);
      map = HashMap::from_items(items.slots, items.keys, {items.values.begin(), items.values.end()},
                                kSpecs, {map.key_dim(), map.key_dtype(), 0, device()}, watched);
    } else {
      map.clear(watched);
      model_ = {};
    }
  }

  static HashMap round_trip(const HashMap& map, const Stream& stream) {
    return map.to(Device::cpu(), stream).to(device(), stream);
  }

  /// Mode 0 gives no values, 1 gives them, and 2 overwrites with them.
  void insert(HashMap& map, const std::vector<Key>& keys, const AnyView& rows, std::int64_t mode,
              const Stream& watched) {
    std::vector<std::int64_t> values(keys.size());
    for (std::int64_t& value : values) value = 1 + below(1000000);
    const auto bytes = rows_of<std::uint8_t>(values, 3);
    const auto long_bytes = rows_of<std::uint8_t>(values, 131);
    const auto block = rows_of<std::int32_t>(values, 36);
    const std::int64_t count = rows.rows();
    const ValueRows given{{"bytes", View(bytes.data(), {count, 3})},
                          {"long bytes", View(long_bytes.data(), {count, 131})},
                          {"number", values},
                          {"block", View(block.data(), {count, 6, 6})}};
    const Insertion result =
        map.insert(rows, mode > 0 ? given : ValueRows(), {.overwrite = mode != 1}, watched);
    const auto [slots, inserted] = model_.insert(keys, mode > 0 ? &values : nullptr, mode == 2);
    EXPECT_EQ(result.slots.to_vector(), slots);
    EXPECT_EQ(result.inserted.to_vector(), inserted);
  }

  void expect_same_items(const HashMap& map) {
    std::map<std::int32_t, const Key*> by_slot;
    for (const auto& [key, item] : model_.items()) by_slot[item.slot] = &key;
    Slots slots;
    std::vector<std::int64_t> keys;
    std::vector<std::int64_t> values;
    for (const auto& [slot, key] : by_slot) {
      slots.push_back(slot);
      keys.insert(keys.end(), key->begin(), key->end());
      values.push_back(model_.items().at(*key).value);
    }
    const HashItems items = map.items(stream());
    EXPECT_EQ(map.active_slots(stream()).to_vector(), slots);
    EXPECT_EQ(items.slots.to_vector(), slots);
    if (map.key_dtype() == DType::int16) {
      EXPECT_EQ(items.keys.as<std::int16_t>().to_vector(), rows_of<std::int16_t>(keys, 1));
    } else if (map.key_dtype() == DType::int32) {
      EXPECT_EQ(items.keys.as<std::int32_t>().to_vector(), rows_of<std::int32_t>(keys, 1));
    } else {
      EXPECT_EQ(items.keys.as<std::int64_t>().to_vector(), keys);
    }
    for (const ValueSpec& spec : kSpecs) {
      const AnyArray& rows = items.values.at(spec.name);
      const std::int64_t width = spec.shape.size();
      if (spec.dtype == DType::uint8) {
        EXPECT_EQ(rows.as<std::uint8_t>().to_vector(), rows_of<std::uint8_t>(values, width));
      } else {
        EXPECT_EQ(rows.as<std::int32_t>().to_vector(), rows_of<std::int32_t>(values, width));
      }
    }
  }

  std::mt19937_64 random_;
  std::vector<Key> universe_;
  ModelTable model_;
};

ON_EVERY_DEVICE(Sequence);

TEST_P(Sequence, MatchesStdMapForEveryKindOfKey) {
  const int steps = small_asked() ? 12 : 64;
  for (const DType dtype : {DType::int16, DType::int32, DType::int64}) {
    for (int key_dim = 1; key_dim <= 6; ++key_dim) run(dtype, key_dim, steps, 200);
  }
}

TEST_P(Sequence, MatchesStdMapOverManySmallCalls) {
  run(DType::int32, 3, small_asked() ? 150 : 2000, 40);
}

TEST_P(Sequence, MatchesStdMapWhereThreadsRace) {
  run(DType::int32, 3, 24, 30000);
  run(DType::int32, 4, 16, 30000);
}

}  // namespace
}  // namespace voxnear::testing
