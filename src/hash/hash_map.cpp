// The tables' checks of arguments, and the way of arrays to and from the device.

#include "voxnear/hash_map.h"

#include <algorithm>
#include <mutex>
#include <shared_mutex>

#include "core/checks.h"
#include "core/fork_aware_mutex.h"
#include "core/phase.h"
#include "core/text.h"
#include "hash/table.h"

namespace voxnear {

using namespace detail;
using namespace detail::hash;

struct HashTable::State {
  HashOptions options;
  std::vector<ValueSpec> specs;
  Table table;
  /// Python releases the GIL, so a change that races with another call must not corrupt memory.
  mutable ForkAwareMutex mutex;
};

namespace {

constexpr int kMaxKeyDim = 6;

bool is_key_type(DType dtype) {
  return dtype == DType::int16 || dtype == DType::int32 || dtype == DType::int64;
}

void check_capacity(std::int64_t capacity) {
  if (capacity < 0 || capacity > HashTable::kMaxSize) {
    throw ValueError(text("capacity must be 0 to ", HashTable::kMaxSize, ", but is ", capacity));
  }
}

void check_options(const HashOptions& options) {
  if (options.key_dim < 1 || options.key_dim > kMaxKeyDim) {
    throw ValueError(text("key_dim must be 1 to ", kMaxKeyDim, ", but is ", options.key_dim));
  }
  if (!is_key_type(options.key_dtype)) {
    throw TypeError(text("key_dtype must be int16, int32 or int64, but is ", options.key_dtype));
  }
  check_capacity(options.capacity);
}

std::string label_of(std::string_view name) { return text("values['", name, "']"); }

Shape shape_of_rows(const ValueSpec& spec, std::int64_t rows) {
  if (spec.shape.rank() >= Shape::kMaxRank) {
    throw ValueError(text(label_of(spec.name), " may have rows of up to ", Shape::kMaxRank - 1,
                          " axes, but has ", spec.shape));
  }
  std::vector<std::int64_t> extents{rows};
  extents.insert(extents.end(), spec.shape.extents().begin(), spec.shape.extents().end());
  return Shape(extents);
}

std::size_t number_of(const std::vector<ValueSpec>& specs, std::string_view name) {
  const auto found = std::ranges::find(specs, name, &ValueSpec::name);
  if (found != specs.end()) return found - specs.begin();
  std::string known;
  for (const ValueSpec& spec : specs) known += text(known.empty() ? "'" : ", '", spec.name, "'");
  throw ValueError(text("values has no array '", name, "'; the table has ",
                        specs.empty() ? std::string("none") : known));
}

/// The keys as `[N, key_dim]`.
AnyView checked_keys(const AnyView& keys, int key_dim) {
  check_dtype(keys, "keys", {DType::int16, DType::int32, DType::int64});
  if (key_dim != 1 || keys.shape().rank() != 1) check_shape(keys, "keys", {kAnyExtent, key_dim});
  if (keys.rows() > HashTable::kMaxSize) {
    throw ValueError(text("keys may have ", HashTable::kMaxSize, " rows, but has ", keys.rows()));
  }
  return {keys.data(), keys.dtype(), {keys.rows(), key_dim}, keys.device()};
}

/// Integers on the device, as `dtype`. Checking a narrowing takes a wait.
AnyArray converted(Context& context, const AnyArray& array, DType dtype, std::string_view name,
                   bool check = true) {
  if (array.dtype() == dtype) return array;
  AnyArray result = context.allocate(dtype, array.shape());
  if (!check || array.empty() || size_of(dtype) > size_of(array.dtype())) {
    convert_op(context, array, result, nullptr);
    return result;
  }
  const auto misfit = context.allocate<std::int64_t>(1);
  context.fill_bytes(misfit.data(), 0x7F, sizeof(std::int64_t));
  convert_op(context, array, result, misfit.data());
  const std::int64_t at = context.read(misfit.data());
  if (at >= array.size()) return result;
  const std::int64_t value = visit_dtype<std::int32_t, std::int64_t>(
      array.dtype(),
      [&]<class T>(T) -> std::int64_t { return context.read(array.data_as<T>() + at); });
  throw ValueError(text(name, " must fit in ", dtype, ", but row ", at / array.shape().row_size(),
                        " holds ", value));
}

/// An argument of a call that changes the table. One that lies in the table itself is copied first.
AnyArray stable_input(Context& context, const Table& table, const AnyView& view, DType dtype,
                      std::string_view name) {
  AnyArray array = converted(context, context.input(view), dtype, name);
  const auto holds_it = [&](const AnyArray& own) { return overlap(array, own); };
  if (!holds_it(table.keys) && std::ranges::none_of(table.values, holds_it)) return array;
  return AnyArray::copy_of(array, context.device(), context.stream());
}

NewRows checked_rows(Context& context, const Table& table, const std::vector<ValueSpec>& specs,
                     const ValueRows& values, std::int64_t rows) {
  NewRows result(specs.size());
  for (const auto& [name, given] : values) {
    const std::size_t number = number_of(specs, name);
    const ValueSpec& spec = specs[number];
    const std::string label = label_of(name);
    if (!is_key_type(spec.dtype) || !is_key_type(given.dtype())) {
      check_dtype(given, label, {spec.dtype});
    }
    if (const Shape shape = shape_of_rows(spec, rows); given.shape() != shape) {
      throw ValueError(text(label, " must have shape ", shape, ", but has ", given.shape()));
    }
    result[number] = stable_input(context, table, given, spec.dtype, label);
  }
  return result;
}

/// Starts a call that changes the table. A graph would replay its kernels without its bookkeeping.
void begin_change(Context& context, const Table& table) {
  if (context.stream().impl()->capturing()) {
    throw ValueError("stream is being captured in a graph, where a table cannot be changed");
  }
  table.declare_write(context);
}

/// A result of a change. All its copies are allocated first, so that none can fail afterwards.
template <class T>
struct Result {
  Result(Context& context, const AnyView& keys)
      : on_device(context.allocate<T>(keys.rows())),
        on_the_way(keys.device() == context.device() ? on_device : moved(on_device, Device::cpu())),
        delivered(moved(on_the_way, keys.device())) {}

  Array<T> deliver(Context& context) const {
    context.deliver_into(on_device, on_the_way);
    if (delivered.device() != on_the_way.device()) {
      Context(Device::cpu(), {}).deliver_into(on_the_way, delivered);
    }
    return delivered;
  }

  /// Room for the array on that device.
  static Array<T> moved(const Array<T>& array, Device device) {
    return array.device() == device ? array : Context(device, {}).allocate<T>(array.size());
  }

  Array<T> on_device;
  Array<T> on_the_way;  // from one device to another, it passes through the host
  Array<T> delivered;
};

std::vector<std::int64_t> checked_slots(Context& context, const AnyView& slots, std::int64_t rows) {
  check_dtype(slots, "slots", {DType::int32, DType::int64});
  check_shape(slots, "slots", {rows});
  const AnyArray wide = converted(context, context.input(slots), DType::int64, "slots");
  std::vector<std::int64_t> host = context.download(wide.data_as<std::int64_t>(), rows);
  for (std::size_t i = 0; i < host.size(); ++i) {
    if (host[i] <= (i == 0 ? -1 : host[i - 1]) || host[i] >= HashTable::kMaxSize) {
      throw ValueError(text("slots must ascend from 0 or more to below ", HashTable::kMaxSize,
                            ", but holds ", host[i], " at position ", i));
    }
  }
  return host;
}

Array<std::int32_t> slots_in_use(Context& context, const Table& table) {
  return lowest_slots_op(context, table.live.data(), table.end, table.size, /*take=*/false);
}

}  // namespace

HashTable::HashTable(const std::vector<ValueSpec>& values, const HashOptions& options,
                     const Stream& stream)
    : state_(std::make_unique<State>()) {
  check_options(options);
  state_->options = options;
  state_->specs = values;
  Context context(options.device, stream);
  Table& table = state_->table;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (number_of(values, values[i].name) != i) {
      throw ValueError(
          text("values must have distinct names, but has '", values[i].name, "' twice"));
    }
    table.values.push_back(context.allocate(values[i].dtype, shape_of_rows(values[i], 0)));
  }
  table.keys = context.allocate(options.key_dtype, {0, options.key_dim});
  table.live = context.allocate<std::uint64_t>(0);
  table.entries = make_entries(context, options.capacity);
  begin_change(context, table);
  hash::reserve(context, table, options.capacity);
}

HashTable::HashTable(const HashTable& other, Device device, const Stream& stream)
    : state_(std::make_unique<State>()) {
  const std::shared_lock lock(other.state_->mutex);
  state_->options = other.state_->options;
  state_->options.device = device;
  state_->specs = other.state_->specs;
  state_->table = copy_to(other.state_->table, device, stream);
}

HashTable::HashTable(HashTable&& other) noexcept = default;
HashTable& HashTable::operator=(HashTable&& other) noexcept = default;
HashTable::~HashTable() = default;

Device HashTable::device() const { return state_->options.device; }
int HashTable::key_dim() const { return state_->options.key_dim; }
DType HashTable::key_dtype() const { return state_->options.key_dtype; }

std::int64_t HashTable::size() const {
  const std::shared_lock lock(state_->mutex);
  return state_->table.size;
}

std::int64_t HashTable::capacity() const {
  const std::shared_lock lock(state_->mutex);
  return state_->table.capacity();
}

std::int64_t HashTable::nbytes() const {
  const std::shared_lock lock(state_->mutex);
  const Table& table = state_->table;
  std::size_t bytes =
      table.entries.size() * sizeof(HashEntry) + table.keys.bytes() + AnyView(table.live).bytes();
  for (const AnyArray& values : table.values) bytes += values.bytes();
  return static_cast<std::int64_t>(bytes);
}

Array<std::int32_t> HashTable::find(const AnyView& keys, const FindOptions& options,
                                    const Stream& stream) const {
  const Phase phase("HashTable::find");
  const AnyView rows = checked_keys(keys, key_dim());
  const std::shared_lock lock(state_->mutex);
  const Table& table = state_->table;
  Context context(device(), stream);
  context.reads(table.entries, table.keys);
  const AnyArray given = context.input(rows);
  const AnyArray own = converted(context, given, key_dtype(), "keys", options.check);
  const auto slots = context.allocate<std::int32_t>(rows.rows());
  find_op(context, table.index(), own, {slots.data()});
  if (!options.check && size_of(own.dtype()) < size_of(given.dtype())) {
    miss_misfits_op(context, given, own, slots.data());
  }
  return context.deliver(slots, keys.device()).as<std::int32_t>();
}

Insertion HashTable::insert_rows(const AnyView& keys, const ValueRows& values, bool overwrite,
                                 const Stream& stream) {
  const Phase phase("HashTable::insert");
  const AnyView rows = checked_keys(keys, key_dim());
  const std::scoped_lock lock(state_->mutex);
  Table& table = state_->table;
  Context context(device(), stream);
  begin_change(context, table);
  const NewRows new_rows = checked_rows(context, table, state_->specs, values, rows.rows());
  const AnyArray own = stable_input(context, table, rows, key_dtype(), "keys");
  const Result<std::int32_t> slots(context, rows);
  const Result<bool> inserted(context, rows);
  insert(context, table, own, new_rows, overwrite, {slots.on_device, inserted.on_device});
  return {slots.deliver(context), inserted.deliver(context)};
}

Array<bool> HashTable::erase(const AnyView& keys, const Stream& stream) {
  const Phase phase("HashTable::erase");
  const AnyView rows = checked_keys(keys, key_dim());
  const std::scoped_lock lock(state_->mutex);
  Context context(device(), stream);
  begin_change(context, state_->table);
  const AnyArray own = converted(context, context.input(rows), key_dtype(), "keys");
  const Result<bool> erased(context, rows);
  hash::erase(context, state_->table, own, erased.on_device.data());
  return erased.deliver(context);
}

void HashTable::restore_rows(const AnyView& slots, const AnyView& keys, const ValueRows& values,
                             const Stream& stream) {
  const Phase phase("HashTable::from_items");
  const AnyView rows = checked_keys(keys, key_dim());
  Table& table = state_->table;
  Context context(device(), stream);
  begin_change(context, table);
  const std::vector<std::int64_t> host_slots = checked_slots(context, slots, rows.rows());
  const NewRows new_rows = checked_rows(context, table, state_->specs, values, rows.rows());
  restore(context, table, host_slots, stable_input(context, table, rows, key_dtype(), "keys"),
          new_rows);
}

Array<std::int32_t> HashTable::active_slots(const Stream& stream) const {
  const Phase phase("HashTable::active_slots");
  const std::shared_lock lock(state_->mutex);
  Context context(device(), stream);
  context.reads(state_->table.live);
  return slots_in_use(context, state_->table);
}

AnyArray HashTable::keys() const {
  const std::shared_lock lock(state_->mutex);
  const AnyArray& keys = state_->table.keys;
  return {{keys.data(), keys.dtype(), keys.shape(), keys.device()}, keys.storage()};
}

HashItems HashTable::items(const Stream& stream) const {
  const Phase phase("HashTable::items");
  const std::shared_lock lock(state_->mutex);
  const Table& table = state_->table;
  Context context(device(), stream);
  table.declare_read(context);
  HashItems items;
  items.slots = slots_in_use(context, table);
  items.keys = gather_rows(context, table.keys, items.slots);
  for (std::size_t i = 0; i < table.values.size(); ++i) {
    items.values[state_->specs[i].name] = gather_rows(context, table.values[i], items.slots);
  }
  return items;
}

void HashTable::reserve(std::int64_t capacity, const Stream& stream) {
  const Phase phase("HashTable::reserve");
  check_capacity(capacity);
  const std::scoped_lock lock(state_->mutex);
  Context context(device(), stream);
  begin_change(context, state_->table);
  hash::reserve(context, state_->table, capacity);
}

void HashTable::clear(const Stream& stream) {
  const Phase phase("HashTable::clear");
  const std::scoped_lock lock(state_->mutex);
  Context context(device(), stream);
  begin_change(context, state_->table);
  hash::clear(context, state_->table);
}

void HashTable::record_use(const Stream& stream) const {
  const std::shared_lock lock(state_->mutex);
  Context context(device(), stream);
  state_->table.declare_read(context);
}

HashIndex<void> HashTable::index_for(DType dtype, const Stream& stream) const {
  if (dtype != key_dtype()) {
    throw TypeError(text("the view's key type must be ", key_dtype(), ", but is ", dtype));
  }
  record_use(stream);
  const std::shared_lock lock(state_->mutex);
  const IndexRef index = state_->table.index();
  return {index.entries, index.keys, index.count};
}

HashMap HashMap::from_items(const AnyView& slots, const AnyView& keys, const ValueRows& values,
                            const std::vector<ValueSpec>& specs, const HashOptions& options,
                            const Stream& stream) {
  HashMap map(specs, options, stream);
  map.restore_rows(slots, keys, values, stream);
  return map;
}

const std::vector<ValueSpec>& HashMap::value_specs() const { return state().specs; }

AnyArray HashMap::values(std::string_view name) const {
  const std::shared_lock lock(state().mutex);
  return state().table.values[number_of(state().specs, name)];
}

HashSet HashSet::from_items(const AnyView& slots, const AnyView& keys, const HashOptions& options,
                            const Stream& stream) {
  HashSet set(options, stream);
  set.restore_rows(slots, keys, {}, stream);
  return set;
}

}  // namespace voxnear
