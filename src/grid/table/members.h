#pragma once

// What a batch keeps on the host for each member: its place in the world, and its name.

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "core/context.h"
#include "voxnear/grid_batch.h"
#include "voxnear/kernel/qualifiers.h"

namespace voxnear::detail {

/// The centre of voxel `ijk` is at `origin + ijk * voxel_size`.
struct Transform {
  double voxel_size[3] = {1, 1, 1};
  double origin[3] = {0, 0, 0};

  friend bool operator==(const Transform&, const Transform&) = default;
};

/// The members' transforms as kernels see them.
struct TransformsView {
  const Transform* each = nullptr;  ///< null if all are `common`, which then costs no upload
  Transform common;

  VOXNEAR_HOST_DEVICE Transform operator[](std::int64_t member) const {
    return each != nullptr ? each[member] : common;
  }
};

/// Transforms on a context's device.
struct Transforms {
  Array<Transform> each;
  Transform common;

  [[nodiscard]] TransformsView view() const { return {each.data(), common}; }
};

class VOXNEAR_API Members {
 public:
  /// Throws a `ValueError` unless sizes are positive and everything is finite. There is a transform
  /// for each member, or one for all. `names` is empty, or has one for each member.
  explicit Members(std::vector<Transform> transforms, std::vector<std::string> names = {});

  /// From the arguments `voxel_size` and `origin` of a batch of `count` members.
  Members(std::int64_t count, const PerMember& voxel_size, const PerMember& origin,
          std::vector<std::string> names = {});

  /// One for each member, or a single one if all share it.
  [[nodiscard]] const std::vector<Transform>& transforms() const { return transforms_; }
  [[nodiscard]] const Transform& transform(std::int64_t member) const {
    return transforms_[transforms_.size() == 1 ? 0 : member];
  }
  /// Empty if no member has a name.
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }
  [[nodiscard]] std::string name(std::int64_t member) const {
    return names_.empty() ? std::string() : names_[member];
  }

  [[nodiscard]] Transforms upload(Context& context) const;

 private:
  std::vector<Transform> transforms_;
  std::vector<std::string> names_;
};

/// Throws a `ValueError` unless every name fits in a NanoVDB grid's header.
void check_names(const std::vector<std::string>& names);

}  // namespace voxnear::detail
