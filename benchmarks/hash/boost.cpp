// boost::unordered_flat_map, numbering its keys as voxnear does. It has one thread, so compare with
// --threads 1.

#include <boost/unordered/unordered_flat_map.hpp>
#include <memory>

#include "hash/workloads.h"
#include "support/harness.h"

namespace voxnear::benchmarks {
namespace {

// Two multiplications, and Boost mixes the result: cheaper than its own hash for arrays.
struct TripleHash {
  std::size_t operator()(const Triple& key) const {
    constexpr std::uint64_t kOdd = 0x9E3779B97F4A7C15;
    return (key[0] * kOdd + key[1]) * kOdd + key[2];
  }
};

struct TripleEqual {
  bool operator()(const Triple& a, const Triple& b) const {
    return a[0] == b[0] && a[1] == b[1] && a[2] == b[2];
  }
};

struct BoostWork {
  explicit BoostWork(Batch batch)
      : keys(make_keys(random_triple, batch, key_count(Device::cpu()))), slots(keys.size()) {
    map.reserve(keys.size());
  }

  void insert(const std::vector<Triple>& rows) {
    for (std::size_t row = 0; row < rows.size(); ++row) {
      slots[row] = map.try_emplace(rows[row], static_cast<std::int32_t>(map.size())).first->second;
    }
  }

  void find() {
    for (std::size_t row = 0; row < keys.size(); ++row) {
      const auto found = map.find(keys[row]);
      slots[row] = found == map.end() ? -1 : found->second;
    }
  }

  std::vector<Triple> keys;
  std::vector<std::int32_t> slots;
  boost::unordered_flat_map<Triple, std::int32_t, TripleHash, TripleEqual> map;
};

Case insert_case(Batch batch) {
  const auto work = std::make_shared<BoostWork>(batch);
  return {[=] { work->insert(work->keys); }, [=] { check_slots(work->slots, batch); },
          [=] { work->map.clear(); }};
}

Case find_case(Batch batch) {
  const auto work = std::make_shared<BoostWork>(batch);
  work->insert(make_keys(random_triple, in_order, std::ssize(work->keys)));
  return {[=] { work->find(); }, [=] { check_slots(work->slots, batch); }};
}

void add_cases(Device device) {
  if (!device.is_cpu()) return;
  const auto add = [&](const char* operation, Case (*prepare)(Batch), Batch batch) {
    add_case(workload_name(operation, device, "3xint32"), device, "boost",
             [=] { return prepare(batch); });
  };
  add("insert", insert_case, in_order);
  add("insert repeats", insert_case, repeated);
  add("hits", find_case, shuffled);
  add("misses", find_case, absent);
}

const Suite suite(add_cases);

}  // namespace
}  // namespace voxnear::benchmarks
