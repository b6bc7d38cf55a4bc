#include "io/checksum.h"

#include <zlib.h>

#include <algorithm>
#include <cstddef>
#include <vector>

#include "core/text.h"

namespace voxnear::detail::nvdb {
namespace {

constexpr std::int64_t kHeadStart = offsetof(GridHeader, version);
constexpr std::int64_t kBlockBytes = 4096;
constexpr std::int64_t kBlocksPerTask = 256;
constexpr std::uint32_t kLastVersionByNodes = 32U << 21 | 6U << 10;

std::uint32_t crc(const void* data, std::int64_t bytes, std::uint32_t so_far = 0) {
  return static_cast<std::uint32_t>(
      crc32_z(so_far, static_cast<const Bytef*>(data), static_cast<z_size_t>(bytes)));
}

std::uint32_t crc(const std::vector<std::uint32_t>& parts) {
  return crc(parts.data(), std::ssize(parts) * std::int64_t{sizeof(std::uint32_t)});
}

/// The tail covers blocks, of which the last also takes what is left over.
Checksums by_blocks(const Bytes& grid) {
  const std::int64_t count = (grid.size() - kRootOffset) / kBlockBytes;
  std::vector<std::uint32_t> parts(static_cast<std::size_t>(count));
  parallel_ranges(count, kBlocksPerTask, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) {
      const std::int64_t at = kRootOffset + i * kBlockBytes;
      parts[i] = crc(grid.data() + at, i + 1 == count ? grid.size() - at : kBlockBytes);
    }
  });
  return {crc(grid.data() + kHeadStart, kRootOffset - kHeadStart), crc(parts)};
}

/// The old form: the head runs through the root's tiles, and the tail covers nodes.
Checksums by_nodes(const Bytes& grid, const CheckedGrid& checked) {
  const TreePlan& plan = checked.plan;
  std::vector<std::uint32_t> parts;
  for (const Level level : {kUpperLevel, kLowerLevel, kLeafLevel}) {
    const NodeArray& nodes = plan.nodes[level];
    for (std::int64_t i = 0; i < nodes.count; ++i) {
      parts.push_back(crc(grid.data() + nodes.begin + i * nodes.node_bytes, nodes.node_bytes));
    }
  }
  const std::int64_t root_end =
      plan.tiles + std::int64_t{checked.head.root_tiles} * plan.tile_bytes;
  return {crc(grid.data() + kHeadStart, root_end - kHeadStart), crc(parts)};
}

/// Whether one changed byte among the last `bytes` explains two CRC-32s that differ in these bits.
/// A CRC is linear, so running their difference backwards leads to that byte's own difference.
bool is_one_bad_byte(std::uint32_t difference, std::int64_t bytes) {
  constexpr std::uint32_t kPolynomial = 0xEDB88320;
  for (std::int64_t bit = 1; bit <= 8 * bytes; ++bit) {
    difference = difference >> 31 != 0 ? (difference ^ kPolynomial) << 1 | 1 : difference << 1;
    if (bit % 8 == 0 && difference <= UINT8_MAX) return true;
  }
  return false;
}

}  // namespace

RunningChecksums::RunningChecksums(std::int64_t size) : size_(size) {}

void RunningChecksums::add(std::span<const std::uint8_t> piece) {
  while (!piece.empty() && at_ < size_) {
    std::int64_t end = at_ < kHeadStart ? kHeadStart : kRootOffset;
    if (at_ >= kRootOffset) {
      end = at_ + kBlockBytes - (at_ - kRootOffset) % kBlockBytes;
      if (end + kBlockBytes > size_) end = size_;
    }
    const std::int64_t bytes = std::min(end - at_, std::ssize(piece));
    std::uint32_t& sum = at_ < kRootOffset ? head_ : block_;
    if (at_ >= kHeadStart) sum = crc(piece.data(), bytes, sum);
    at_ += bytes;
    piece = piece.subspan(static_cast<std::size_t>(bytes));
    if (at_ == end && at_ > kRootOffset) {
      tail_ = crc(&block_, sizeof(block_), tail_);
      block_ = 0;
    }
  }
}

Checksums RunningChecksums::result() const { return {head_, tail_}; }

bool has_running_checksums(const GridHead& head) {
  return head.grid.checksum_tail != kNoChecksum && head.grid.version > kLastVersionByNodes;
}

void write_checksums(const Bytes& grid) {
  store(grid, offsetof(GridHeader, checksum_head), by_blocks(grid));
}

void verify_checksums(const Bytes& grid, bool damage_spreads, const std::string& label) {
  const auto head = load<GridHead>(grid, 0);
  const Checksums stored{head.grid.checksum_head, head.grid.checksum_tail};
  if (stored.tail == kNoChecksum) return;
  const bool is_old = head.grid.version <= kLastVersionByNodes;
  if (is_old && !why_unsupported(head.grid).empty()) return;  // its nodes' sizes are not known
  const Checksums actual = is_old ? by_nodes(grid, check_grid(head, 0, label)) : by_blocks(grid);
  const bool tail_is_right = actual.tail == stored.tail;
  const bool head_is_damaged =
      actual.head != stored.head &&
      (damage_spreads || is_one_bad_byte(actual.head ^ stored.head, kRootOffset - kHeadStart));
  if (!tail_is_right || head_is_damaged) {
    throw FormatError(text(label, ": the grid is corrupt: the checksum of its ",
                           tail_is_right ? "header" : "nodes and data", " is wrong"));
  }
}

}  // namespace voxnear::detail::nvdb
