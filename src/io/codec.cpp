#include "io/codec.h"

#include <blosc.h>
#include <zlib.h>

#include <algorithm>
#include <utility>

#include "core/text.h"
#include "voxnear/error.h"

namespace voxnear::detail::nvdb {
namespace {

constexpr std::int64_t kLengthBytes = sizeof(std::uint64_t);
constexpr std::int64_t kBloscPiece = std::int64_t{1} << 30;
constexpr int kBloscLevel = 9;  // for LZ4 the higher levels cost little
constexpr int kBloscElementBytes = 4;
constexpr std::size_t kBloscBlockBytes = std::size_t{1} << 18;

// Deflate's limit. LZ4's is 255.
constexpr std::uint64_t kMostGrowth = 1032;

Bytes zip(Context& host, const Bytes& grid) {
  uLongf size = compressBound(static_cast<uLong>(grid.size()));
  const Bytes out = host.allocate<std::uint8_t>(kLengthBytes + static_cast<std::int64_t>(size));
  if (compress2(out.data() + kLengthBytes, &size, grid.data(), static_cast<uLong>(grid.size()),
                Z_BEST_SPEED) != Z_OK) {
    throw MemoryError("out of memory in zlib");
  }
  store<std::uint64_t>(out, 0, size);
  return out.slice(0, kLengthBytes + static_cast<std::int64_t>(size));
}

Bytes blosc(Context& host, const Bytes& grid) {
  const std::int64_t pieces = (grid.size() + kBloscPiece - 1) / kBloscPiece;
  const Bytes out =
      host.allocate<std::uint8_t>(grid.size() + pieces * (kLengthBytes + BLOSC_MAX_OVERHEAD));
  std::int64_t at = 0;
  for (std::int64_t done = 0; done < grid.size(); done += kBloscPiece) {
    const auto piece = static_cast<std::size_t>(std::min(kBloscPiece, grid.size() - done));
    const int size = blosc_compress_ctx(kBloscLevel, BLOSC_SHUFFLE, kBloscElementBytes, piece,
                                        grid.data() + done, out.data() + at + kLengthBytes,
                                        piece + BLOSC_MAX_OVERHEAD, BLOSC_LZ4_COMPNAME,
                                        kBloscBlockBytes, /*numinternalthreads=*/1);
    if (size <= 0) throw Error(text("Blosc cannot compress with LZ4: it gives the code ", size));
    store<std::uint64_t>(out, at, static_cast<std::uint64_t>(size));
    at += kLengthBytes + size;
  }
  return out.slice(0, at);
}

bool unzip(const Bytes& stream, const Bytes& out) {
  auto size = static_cast<uLongf>(out.size());
  const int status =
      uncompress(out.data(), &size, stream.data(), static_cast<uLong>(stream.size()));
  if (status == Z_MEM_ERROR) throw MemoryError("out of memory in zlib");
  return status == Z_OK && std::cmp_equal(size, out.size());
}

bool unblosc(const Bytes& frame, const Bytes& out) {
  std::size_t size = 0;
  return blosc_cbuffer_validate(frame.data(), static_cast<std::size_t>(frame.size()), &size) == 0 &&
         std::cmp_equal(size, out.size()) &&
         blosc_decompress_ctx(frame.data(), out.data(), size, /*numinternalthreads=*/1) ==
             out.size();
}

}  // namespace

Bytes encode(Context& host, const Bytes& grid, NvdbCodec codec) {
  if (codec == NvdbCodec::zip) return zip(host, grid);
  return codec == NvdbCodec::blosc ? blosc(host, grid) : grid;
}

Bytes decode(Context& host, const Bytes& payload, std::uint64_t size, NvdbCodec codec,
             const std::string& label) {
  const bool is_zip = codec == NvdbCodec::zip;
  const bool compressed = is_zip || codec == NvdbCodec::blosc;
  const auto stored = static_cast<std::uint64_t>(payload.size());
  if (compressed ? size / kMostGrowth > stored : size != stored) {
    throw FormatError(text(label, ": its ", stored, " bytes cannot hold a grid of ", size));
  }
  if (!compressed) return payload;

  const Bytes grid = host.allocate<std::uint8_t>(static_cast<std::int64_t>(size));
  const std::int64_t piece = is_zip ? grid.size() : kBloscPiece;
  std::int64_t at = 0;
  for (std::int64_t done = 0; done < grid.size(); done += piece) {
    const std::int64_t left = payload.size() - at - kLengthBytes;
    const std::int64_t length = left < 0 ? -1 : load<std::int64_t>(payload, at);
    const auto expand = is_zip ? unzip : unblosc;
    if (length < 0 || length > left ||
        !expand(payload.slice(at + kLengthBytes, at + kLengthBytes + length),
                grid.slice(done, std::min(done + piece, grid.size())))) {
      throw FormatError(text(label, ": the ", is_zip ? "ZIP" : "Blosc", " data is corrupt"));
    }
    at += kLengthBytes + length;
  }
  return grid;
}

}  // namespace voxnear::detail::nvdb
