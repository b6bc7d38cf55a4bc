#pragma once

// CUDA's runtime makes a context, which takes hundreds of megabytes, on any device that is made
// current, and on device 0 at almost any call while none is. So every call to the runtime is made
// with our device current, and a thread that had no context is given none back, not device 0's.

namespace voxnear::detail {

/// Makes a device current for a scope.
class CurrentDevice {
 public:
  explicit CurrentDevice(int index) : index_(index), previous_(enter(index)) {}
  CurrentDevice(const CurrentDevice&) = delete;
  CurrentDevice& operator=(const CurrentDevice&) = delete;
  ~CurrentDevice() { leave(index_, previous_); }

  /// Returns what `leave` needs.
  static int enter(int index);
  static void leave(int index, int previous) noexcept;

 private:
  int index_;
  int previous_;
};

}  // namespace voxnear::detail
