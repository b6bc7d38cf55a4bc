#include "io/codec.h"

#include <blosc.h>
#include <zlib.h>

#include <algorithm>
#include <memory>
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

constexpr std::int64_t kPieceBytes = std::int64_t{1} << 20;
constexpr std::size_t kMostAtOnce = std::size_t{1} << 30;  // zlib counts in 32 bits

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

/// The stream or frame behind the length at `at`, which moves past it. Empty if it is cut.
Bytes next_part(const Bytes& payload, std::int64_t& at) {
  const std::int64_t left = payload.size() - at - kLengthBytes;
  const std::int64_t length = left < 0 ? -1 : load<std::int64_t>(payload, at);
  if (length < 0 || length > left) return payload.slice(0, 0);
  at += kLengthBytes + length;
  return payload.slice(at - length, at);
}

using OpenStream = std::unique_ptr<z_stream, int (*)(z_stream*)>;

void unzip_pieces(const Bytes& packed, std::int64_t size, const Sink& sink) {
  z_stream stream{};
  if (inflateInit(&stream) != Z_OK) throw MemoryError("out of memory in zlib");
  const OpenStream closes(&stream, inflateEnd);
  std::vector<std::uint8_t> piece(kPieceBytes);
  stream.next_in = packed.data();
  for (int status = Z_OK; status == Z_OK && size > 0;) {
    const auto left = static_cast<std::size_t>(packed.data() + packed.size() - stream.next_in);
    stream.avail_in = static_cast<uInt>(std::min(left, kMostAtOnce));
    stream.next_out = piece.data();
    stream.avail_out = static_cast<uInt>(std::min(kPieceBytes, size));
    status = inflate(&stream, Z_NO_FLUSH);
    sink({piece.data(), stream.next_out});
    size -= stream.next_out - piece.data();
  }
}

bool unblosc_pieces(const Bytes& frame, std::int64_t size, const Sink& sink) {
  std::size_t held = 0;
  if (blosc_cbuffer_validate(frame.data(), static_cast<std::size_t>(frame.size()), &held) != 0) {
    return false;
  }
  std::size_t element_bytes = 0;
  int flags = 0;
  blosc_cbuffer_metainfo(frame.data(), &element_bytes, &flags);
  if (std::cmp_not_equal(held, size) || element_bytes != kBloscElementBytes) return false;
  std::vector<std::uint8_t> piece(kPieceBytes);
  for (std::int64_t at = 0; at < size; at += kPieceBytes) {
    const auto bytes = static_cast<int>(std::min(kPieceBytes, size - at));
    if (blosc_getitem(frame.data(), static_cast<int>(at / kBloscElementBytes),
                      bytes / kBloscElementBytes, piece.data()) != bytes) {
      return false;
    }
    sink({piece.data(), static_cast<std::size_t>(bytes)});
  }
  return true;
}

}  // namespace

std::vector<std::uint8_t> zip_pieces(const Pieces& grid) {
  z_stream stream{};
  if (deflateInit(&stream, Z_BEST_SPEED) != Z_OK) throw MemoryError("out of memory in zlib");
  const OpenStream closes(&stream, deflateEnd);
  std::vector<std::uint8_t> out(kLengthBytes);
  std::vector<std::uint8_t> room(kPieceBytes);
  const auto take = [&](std::span<const std::uint8_t> piece, int flush) {
    stream.next_in = const_cast<std::uint8_t*>(piece.data());
    stream.avail_in = static_cast<uInt>(piece.size());
    do {
      stream.next_out = room.data();
      stream.avail_out = kPieceBytes;
      deflate(&stream, flush);
      out.insert(out.end(), room.data(), stream.next_out);
    } while (stream.avail_out == 0);
  };
  grid([&](std::span<const std::uint8_t> piece) {
    for (std::size_t at = 0; at < piece.size(); at += kMostAtOnce) {
      take(piece.subspan(at, std::min(kMostAtOnce, piece.size() - at)), Z_NO_FLUSH);
    }
  });
  take({}, Z_FINISH);
  std::ranges::copy(bytes_of(std::uint64_t{out.size() - kLengthBytes}), out.begin());
  return out;
}

void decode_pieces(const Bytes& payload, std::int64_t size, NvdbCodec codec, const Sink& sink) {
  std::int64_t at = 0;
  for (std::int64_t done = 0; done < size; done += kBloscPiece) {
    const Bytes part = next_part(payload, at);
    if (codec == NvdbCodec::zip) return unzip_pieces(part, size, sink);
    if (!unblosc_pieces(part, std::min(kBloscPiece, size - done), sink)) return;
  }
}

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
    const auto expand = is_zip ? unzip : unblosc;
    if (!expand(next_part(payload, at), grid.slice(done, std::min(done + piece, grid.size())))) {
      throw FormatError(text(label, ": the ", is_zip ? "ZIP" : "Blosc", " data is corrupt"));
    }
  }
  return grid;
}

}  // namespace voxnear::detail::nvdb
