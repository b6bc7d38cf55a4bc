// Every table is reserved beforehand, and ends at load 0.5.

#include <memory>

#include "hash/workloads.h"
#include "support/harness.h"
#include "voxnear/downsample.h"
#include "voxnear/hash_map.h"

namespace voxnear::benchmarks {
namespace {

/// Makes a batch of keys on the device.
using MakeKeys = AnyArray (*)(Batch, Device);

template <auto kMake>
AnyArray keys_on(Batch batch, Device device) {
  const auto keys = make_keys(kMake, batch, key_count(device));
  const bool single = sizeof(keys[0]) == sizeof(std::int64_t);
  return AnyArray::copy_of({keys.data(),
                            single ? DType::int64 : DType::int32,
                            {std::ssize(keys), single ? 1 : 3},
                            Device::cpu()},
                           device);
}

struct Work {
  Work(MakeKeys make, Batch batch, Device device)
      : keys(make(batch, device)),
        set({static_cast<int>(keys.shape()[1]), keys.dtype(), keys.rows(), device}) {}

  AnyArray keys;
  HashSet set;
  Array<std::int32_t> slots;
};

Case insert_case(MakeKeys make, Batch batch, Device device) {
  const auto work = std::make_shared<Work>(make, batch, device);
  return {[=] { work->slots = work->set.insert(work->keys).slots; },
          [=] { check_slots(work->slots.to_vector(), batch); }, [=] { work->set.clear(); },
          [=]() -> std::map<std::string, double> {
            return {{"bytes_per_key", static_cast<double>(work->set.nbytes()) /
                                          static_cast<double>(work->set.capacity())}};
          }};
}

Case find_case(MakeKeys make, Batch batch, Device device) {
  const auto work = std::make_shared<Work>(make, batch, device);
  work->set.insert(make(in_order, device));
  return {[=] { work->slots = work->set.find(work->keys); },
          [=] { check_slots(work->slots.to_vector(), batch); }};
}

Case erase_case(MakeKeys make, Device device) {
  const auto work = std::make_shared<Work>(make, shuffled, device);
  return {[=] { work->set.erase(work->keys); },
          [=] { require(work->set.size() == 0, "keys are left"); },
          [work, all = make(in_order, device)] { work->set.insert(all); }};
}

// A million points in the unit cube, in 50^3 voxels.
Case downsample_case(Device device) {
  std::vector<float> points(3'000'000);
  for (std::size_t i = 0; i < points.size(); ++i) {
    points[i] = static_cast<float>(random_word(i) >> 40) / (1 << 24);
  }
  const AnyArray input = AnyArray::copy_of(View(points.data(), {1'000'000, 3}), device);
  const auto result = std::make_shared<Downsampled>();
  return {[=] { *result = voxel_downsample(input, 0.02, {.origin = {0.01, 0.01, 0.01}}); },
          [=] {
            const std::int64_t voxels = result->points.rows();
            require(voxels > 124'900 && voxels <= 125'000, "wrong number of voxels");
          }};
}

void add_cases(Device device) {
  const std::pair<const char*, MakeKeys> kinds[] = {{"3xint32", keys_on<random_triple>},
                                                    {"int64", keys_on<random_long>},
                                                    {"lattice", keys_on<lattice_triple>}};
  for (const auto& kind : kinds) {
    const MakeKeys make = kind.second;
    const auto add = [&](const char* operation, const std::function<Case()>& prepare) {
      add_case(workload_name(operation, device, kind.first), device, "voxnear", prepare);
    };
    add("insert", [=] { return insert_case(make, in_order, device); });
    add("hits", [=] { return find_case(make, shuffled, device); });
    add("misses", [=] { return find_case(make, absent, device); });
    if (&kind != kinds) continue;
    add("insert repeats", [=] { return insert_case(make, repeated, device); });
    add("erase", [=] { return erase_case(make, device); });
  }
  add_case("voxel_downsample 1M", device, "voxnear", [=] { return downsample_case(device); });
}

const Suite suite(add_cases);

}  // namespace
}  // namespace voxnear::benchmarks
