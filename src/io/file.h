#pragma once

// Files, with the system's refusals as `FileError`s that name the path.

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

#include "voxnear/export.h"

namespace voxnear::detail {

class Descriptor {
 public:
  Descriptor() = default;
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { reset(-1); }

  /// Takes over the result of `open`, and says whether that succeeded.
  bool reset(int number) noexcept;
  [[nodiscard]] int get() const { return number_; }

 private:
  int number_ = -1;
};

/// A regular file that any number of threads may read.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& path);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] std::int64_t size() const { return size_; }

  /// Reads exactly these bytes. Throws a `FormatError` if the file ends before they do.
  void read(void* destination, std::int64_t at, std::int64_t bytes) const;

  template <class T>
  [[nodiscard]] T read(std::int64_t at) const {
    T value{};
    read(&value, at, sizeof(T));
    return value;
  }

  /// Throws that error without reading. `bytes` is what the file claims, so it may be anything.
  void check_holds(std::int64_t at, std::uint64_t bytes) const;

 private:
  std::string name_;
  Descriptor descriptor_;
  std::int64_t size_ = 0;
};

/// A file that takes the place of `path` when it is committed, and otherwise leaves no trace.
///
/// It follows symbolic links and keeps the permissions of the file that it replaces. A device or a
/// pipe cannot be replaced, and is written directly.
class VOXNEAR_API AtomicFile {
 public:
  explicit AtomicFile(const std::filesystem::path& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::span<const std::uint8_t> bytes);
  void commit();

  [[nodiscard]] int descriptor() const { return descriptor_.get(); }

 private:
  [[noreturn]] void fail() const;
  void open_temporary();

  std::string name_;
  std::filesystem::path target_;     // empty when writing directly
  std::filesystem::path temporary_;  // empty while the new file has no name
  Descriptor descriptor_;
};

}  // namespace voxnear::detail
