#pragma once

// A table as the manual describes it, over std::map.

#include <cstdint>
#include <map>
#include <set>
#include <vector>

namespace voxnear::testing {

using Key = std::vector<std::int64_t>;
using Flags = std::vector<std::uint8_t>;
using Slots = std::vector<std::int32_t>;

class ModelTable {
 public:
  struct Item {
    std::int32_t slot;
    std::int64_t value;
  };

  /// `values` is null for none.
  std::pair<Slots, Flags> insert(const std::vector<Key>& keys,
                                 const std::vector<std::int64_t>* values, bool overwrite) {
    std::pair<Slots, Flags> result;
    std::set<Key> seen;
    for (std::size_t row = 0; row < keys.size(); ++row) {
      const bool first = seen.insert(keys[row]).second;
      const bool fresh = !items_.contains(keys[row]);
      if (fresh) items_[keys[row]] = {take_lowest_free_slot(), 0};
      Item& item = items_[keys[row]];
      if (values != nullptr && (fresh || (overwrite && first))) item.value = (*values)[row];
      result.first.push_back(item.slot);
      result.second.push_back(fresh ? 1 : 0);
    }
    return result;
  }

  [[nodiscard]] Slots find(const std::vector<Key>& keys) const {
    Slots slots;
    for (const Key& key : keys) slots.push_back(items_.contains(key) ? items_.at(key).slot : -1);
    return slots;
  }

  Flags erase(const std::vector<Key>& keys) {
    Flags erased;
    for (const Key& key : keys) {
      if (items_.contains(key)) freed_.insert(items_.at(key).slot);
      erased.push_back(static_cast<std::uint8_t>(items_.erase(key)));
    }
    return erased;
  }

  [[nodiscard]] const std::map<Key, Item>& items() const { return items_; }

 private:
  std::int32_t take_lowest_free_slot() {
    return freed_.empty() ? next_++ : freed_.extract(freed_.begin()).value();
  }

  std::map<Key, Item> items_;
  std::set<std::int32_t> freed_;
  std::int32_t next_ = 0;
};

/// The keys (first, 0, -first), (first + 1, ...) and so on, as rows of three.
inline std::vector<std::int32_t> numbered_keys(std::int32_t first, std::int32_t count) {
  std::vector<std::int32_t> keys;
  for (std::int32_t i = first; i < first + count; ++i) keys.insert(keys.end(), {i, 0, -i});
  return keys;
}

inline Slots counting_from(std::int32_t first, std::int32_t count) {
  Slots slots(count);
  for (std::int32_t& slot : slots) slot = first++;
  return slots;
}

}  // namespace voxnear::testing
