#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "voxnear/array.h"
#include "voxnear/export.h"
#include "voxnear/kernel/hash_view.h"
#include "voxnear/stream.h"
#include "voxnear/view.h"

namespace voxnear {

struct HashOptions {
  int key_dim = 3;                 ///< 1 to 6
  DType key_dtype = DType::int32;  ///< int16, int32 or int64
  std::int64_t capacity = 0;       ///< keys to make room for at once
  Device device = Device::cpu();
};

/// One array of values, with a row of this shape for each slot.
struct ValueSpec {
  std::string name;
  DType dtype = DType::float32;
  Shape shape = {};
};

/// Rows for some of a map's value arrays, by name.
using ValueRows = std::map<std::string, AnyView>;

struct InsertOptions {
  /// Whether a key that is already there takes the new values.
  bool overwrite = false;
};

struct FindOptions {
  /// Whether keys of a wider type than the table's are checked against its range, which takes a
  /// wait. If not, a key outside the range is a miss.
  bool check = true;
};

struct Insertion {
  Array<std::int32_t> slots;  ///< of every row's key, new or old
  Array<bool> inserted;       ///< true at the first row of each new key
};

/// A copy of what a table holds, by ascending slot.
struct HashItems {
  Array<std::int32_t> slots;
  AnyArray keys;
  std::map<std::string, AnyArray> values;
};

/// What `HashMap` and `HashSet` share: keys of a few integers, each with a slot that stays the same
/// until the key is erased. Slots are the same on every device and in every run.
///
/// Keys come as `[N, key_dim]`, or `[N]` if `key_dim` is 1, of int16, int32 or int64. Results come
/// back in the memory of the keys. A call that throws leaves the table as it was.
class VOXNEAR_API HashTable {
 public:
  /// The most keys in a table, and the most rows in a call.
  static constexpr std::int64_t kMaxSize = std::int64_t{1} << 30;

  [[nodiscard]] Device device() const;
  [[nodiscard]] int key_dim() const;
  [[nodiscard]] DType key_dtype() const;
  /// The number of keys.
  [[nodiscard]] std::int64_t size() const;
  /// The number of slots.
  [[nodiscard]] std::int64_t capacity() const;
  /// The bytes of device memory that the table holds.
  [[nodiscard]] std::int64_t nbytes() const;

  /// Each key's slot, or -1.
  [[nodiscard]] Array<std::int32_t> find(const AnyView& keys, const FindOptions& options = {},
                                         const Stream& stream = {}) const;

  /// Frees the keys' slots. The result is true at the first row of each key that was there.
  Array<bool> erase(const AnyView& keys, const Stream& stream = {});

  /// The slots in use, ascending, on the table's device.
  [[nodiscard]] Array<std::int32_t> active_slots(const Stream& stream = {}) const;

  /// `[capacity, key_dim]`, read-only. After growth it stays valid, but no longer follows the
  /// table.
  [[nodiscard]] AnyArray keys() const;

  /// The slots in use with their keys and values, on the table's device.
  [[nodiscard]] HashItems items(const Stream& stream = {}) const;

  /// Makes room for `capacity` keys. Never shrinks.
  void reserve(std::int64_t capacity, const Stream& stream = {});

  /// Erases every key, and keeps the memory.
  void clear(const Stream& stream = {});

  /// A view for the caller's kernels. Their work on `stream` is ordered after the last change.
  template <class Key>
  [[nodiscard]] HashView<Key> view(const Stream& stream = {}) const {
    const detail::HashIndex<void> index = index_for(dtype_of<Key>(), stream);
    return {{index.entries, static_cast<const Key*>(index.keys), index.count}, key_dim()};
  }

  /// Orders the table's later changes, and its destruction, after the work now on `stream`. Call it
  /// after launching kernels that use `view`, `keys` or `values`.
  void record_use(const Stream& stream = {}) const;

 protected:
  struct State;

  HashTable(const std::vector<ValueSpec>& values, const HashOptions& options, const Stream& stream);
  HashTable(const HashTable& other, Device device, const Stream& stream);
  HashTable(HashTable&& other) noexcept;
  HashTable& operator=(HashTable&& other) noexcept;
  ~HashTable();

  Insertion insert_rows(const AnyView& keys, const ValueRows& values, bool overwrite,
                        const Stream& stream);
  void restore_rows(const AnyView& slots, const AnyView& keys, const ValueRows& values,
                    const Stream& stream);
  [[nodiscard]] const State& state() const { return *state_; }

 private:
  [[nodiscard]] detail::HashIndex<void> index_for(DType key_dtype, const Stream& stream) const;

  std::unique_ptr<State> state_;
};

/// A table with any number of value arrays. A key's slot is its row in each.
class VOXNEAR_API HashMap : public HashTable {
 public:
  explicit HashMap(const std::vector<ValueSpec>& values, const HashOptions& options = {},
                   const Stream& stream = {})
      : HashTable(values, options, stream) {}

  /// The inverse of `items`: a map that holds distinct `keys` in ascending `slots`.
  static HashMap from_items(const AnyView& slots, const AnyView& keys, const ValueRows& values,
                            const std::vector<ValueSpec>& specs, const HashOptions& options = {},
                            const Stream& stream = {});

  /// New keys take the lowest free slots, in order of first appearance. Among equal keys the first
  /// row gives the values. A new key's rows are zero in the arrays that `values` leaves out.
  Insertion insert(const AnyView& keys, const ValueRows& values = {},
                   const InsertOptions& options = {}, const Stream& stream = {}) {
    return insert_rows(keys, values, options.overwrite, stream);
  }

  [[nodiscard]] const std::vector<ValueSpec>& value_specs() const;

  /// `[capacity, ...]`, writable. After growth it stays valid, but no longer follows the table.
  [[nodiscard]] AnyArray values(std::string_view name) const;

  /// An independent copy on `device`, with the same slots. The stream is that of whichever side is
  /// not the CPU, and the destination's if neither is.
  [[nodiscard]] HashMap to(Device device, const Stream& stream = {}) const {
    return {*this, device, stream};
  }
  [[nodiscard]] HashMap clone(const Stream& stream = {}) const { return to(device(), stream); }

 private:
  HashMap(const HashMap& other, Device device, const Stream& stream)
      : HashTable(other, device, stream) {}
};

/// A table without values. Its members mean what those of `HashMap` do.
class VOXNEAR_API HashSet : public HashTable {
 public:
  explicit HashSet(const HashOptions& options = {}, const Stream& stream = {})
      : HashTable({}, options, stream) {}

  static HashSet from_items(const AnyView& slots, const AnyView& keys,
                            const HashOptions& options = {}, const Stream& stream = {});

  Insertion insert(const AnyView& keys, const Stream& stream = {}) {
    return insert_rows(keys, {}, false, stream);
  }

  [[nodiscard]] HashSet to(Device device, const Stream& stream = {}) const {
    return {*this, device, stream};
  }
  [[nodiscard]] HashSet clone(const Stream& stream = {}) const { return to(device(), stream); }

 private:
  HashSet(const HashSet& other, Device device, const Stream& stream)
      : HashTable(other, device, stream) {}
};

}  // namespace voxnear
