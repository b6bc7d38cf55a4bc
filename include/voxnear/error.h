#pragma once

#include <stdexcept>

#include "voxnear/export.h"

namespace voxnear {

/// The base of everything that voxnear throws. Objects stay as they were, and usable.
class VOXNEAR_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// An argument has a value or a shape that is not allowed. Python sees `ValueError`.
class VOXNEAR_API ValueError : public Error {
 public:
  using Error::Error;
};

/// An argument has an element type that is not allowed. Python sees `TypeError`.
class VOXNEAR_API TypeError : public Error {
 public:
  using Error::Error;
};

/// An allocation failed. Python sees `MemoryError`.
class VOXNEAR_API MemoryError : public Error {
 public:
  using Error::Error;
};

/// A device is absent, lacks a feature, or reported a fault. Python sees `voxnear.DeviceError`.
class VOXNEAR_API DeviceError : public Error {
 public:
  using Error::Error;
};

/// The system refused to open, read or write a file. Python sees `OSError`.
class VOXNEAR_API FileError : public Error {
 public:
  FileError(const std::string& message, int code) : Error(message), code_(code) {}

  /// The `errno` value.
  [[nodiscard]] int code() const noexcept { return code_; }

 private:
  int code_;
};

/// A file or buffer is cut, corrupt or unsupported. Python sees `voxnear.FormatError`.
class VOXNEAR_API FormatError : public ValueError {
 public:
  using ValueError::ValueError;
};

}  // namespace voxnear
