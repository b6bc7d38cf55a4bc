#include "io/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <random>
#include <system_error>
#include <utility>

#include "core/text.h"
#include "voxnear/error.h"

namespace voxnear::detail {
namespace {

namespace fs = std::filesystem;

constexpr mode_t kNewFileMode = 0666;  // less the umask
constexpr int kMostLinks = 40;         // as in the kernel

[[noreturn]] void throw_file_error(std::string_view verb, const std::string& name, int code) {
  throw FileError(text("cannot ", verb, " ", name, ": ", std::generic_category().message(code)),
                  code);
}

std::string checked_name(const fs::path& path) {
  if (path.native().find('\0') != std::string::npos) throw ValueError("path must not hold a NUL");
  return path.string();
}

/// Where a chain of symbolic links ends, whether or not a file is there.
fs::path follow_links(fs::path path) {
  for (int links = 0; links < kMostLinks; ++links) {
    std::error_code not_a_link;
    const fs::path next = fs::read_symlink(path, not_a_link);
    if (not_a_link) break;
    path = path.parent_path() / next;
  }
  return path;
}

fs::path folder_of(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

fs::path random_name_beside(const fs::path& path) {
  std::random_device random;
  return folder_of(path) / text(".voxnear-", random(), "-", random(), ".tmp");
}

std::string link_to(int descriptor) { return text("/proc/self/fd/", descriptor); }

}  // namespace

bool Descriptor::reset(int number) noexcept {
  if (number_ >= 0) close(number_);
  number_ = number;
  return number >= 0;
}

InputFile::InputFile(const fs::path& path) : name_(checked_name(path)) {
  struct stat status{};
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  if (!descriptor_.reset(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) ||
      fstat(descriptor_.get(), &status) != 0) {
    throw_file_error("read", name_, errno);
  }
  if (!S_ISREG(status.st_mode)) {
    throw_file_error("read", name_, S_ISDIR(status.st_mode) ? EISDIR : ESPIPE);
  }
  size_ = status.st_size;
}

void InputFile::check_holds(std::int64_t at, std::uint64_t bytes) const {
  if (std::cmp_greater(bytes, size_ - at)) {
    throw FormatError(text(name_, ": the file is cut: it ends at byte ", size_, ", but ", bytes,
                           " bytes should follow byte ", at));
  }
}

void InputFile::read(void* destination, std::int64_t at, std::int64_t bytes) const {
  check_holds(at, static_cast<std::uint64_t>(bytes));
  for (std::int64_t done = 0; done < bytes;) {
    const ssize_t got = pread(descriptor_.get(), static_cast<char*>(destination) + done,
                              static_cast<std::size_t>(bytes - done), at + done);
    if (got == 0) {
      throw FormatError(text(name_, ": the file was cut at byte ", at + done, " while being read"));
    }
    if (got < 0 && errno != EINTR) throw_file_error("read", name_, errno);
    if (got > 0) done += got;
  }
}

AtomicFile::AtomicFile(const fs::path& path) : name_(checked_name(path)) {
  struct stat old{};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (!exists && (errno != ENOENT || !path.has_filename())) fail();
  if (exists && !S_ISREG(old.st_mode)) {
    if (!descriptor_.reset(open(path.c_str(), O_WRONLY | O_CLOEXEC))) fail();
    return;
  }
  // Renaming would replace a file that the user has made read-only.
  if (exists && faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) != 0) fail();
  target_ = follow_links(path);
  open_temporary();
  if (exists) fchmod(descriptor(), old.st_mode & 0777);  // some file systems have no modes
}

void AtomicFile::open_temporary() {
#ifdef O_TMPFILE
  // A file without a name vanishes even if the process is killed.
  if (descriptor_.reset(
          open(folder_of(target_).c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, kNewFileMode)) &&
      access(link_to(descriptor()).c_str(), F_OK) == 0) {
    return;
  }
#endif
  descriptor_.reset(-1);
  fs::path name = random_name_beside(target_);
  if (!descriptor_.reset(
          open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, kNewFileMode))) {
    fail();
  }
  temporary_ = std::move(name);
}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::fail() const { throw_file_error("write", name_, errno); }

void AtomicFile::write(std::span<const std::uint8_t> bytes) {
  while (!bytes.empty()) {
    const ssize_t put = ::write(descriptor(), bytes.data(), bytes.size());
    if (put < 0 && errno != EINTR) fail();
    if (put > 0) bytes = bytes.subspan(static_cast<std::size_t>(put));
  }
}

void AtomicFile::commit() {
  if (target_.empty()) return;
  // A full disk may show only now, and the data must be on it before the name is.
  if (fsync(descriptor()) != 0 && errno != EINVAL) fail();
  if (temporary_.empty()) {
    fs::path name = random_name_beside(target_);
    const std::string link = link_to(descriptor());
    if (linkat(AT_FDCWD, link.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) != 0) fail();
    temporary_ = std::move(name);
  }
  if (std::rename(temporary_.c_str(), target_.c_str()) != 0) fail();
  temporary_.clear();
  Descriptor folder;
  if (folder.reset(open(folder_of(target_).c_str(), O_RDONLY | O_CLOEXEC))) fsync(folder.get());
}

}  // namespace voxnear::detail
