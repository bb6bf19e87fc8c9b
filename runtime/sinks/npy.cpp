// Writes NumPy's format 1.0. The count in the header rises only after the records are in the file,
// and readers ignore what follows them, so the file is valid at every moment.
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <charconv>
#include <hoststream/npy.hpp>
#include <mutex>
#include <string_view>
#include <system_error>

#include "sinks/descr.hpp"
#include "sinks/guarded_sink.hpp"

namespace hoststream::detail {
namespace {

/// numpy.load refuses a longer header unless it is told otherwise.
constexpr std::size_t max_header_bytes = 10000;

/// The header's end, from the count on. It lies within one page, so a kill cannot tear its write.
using Ending = std::array<char, 32>;

Ending ending_for(std::uint64_t count) {
  Ending ending;
  ending.fill(' ');
  std::ranges::copy(std::string_view(",), }"),
                    std::to_chars(ending.data(), ending.data() + 20, count).ptr);
  ending.back() = '\n';
  return ending;
}

std::string header_for(const Field& record) {
  constexpr std::size_t lead = 10;  // The magic, the version and the length.
  const std::string shape = "'shape': (";
  const Ending ending = ending_for(0);
  std::string text = "{'descr': " + descr(record, python_notation) + ", 'fortran_order': False, ";
  while ((lead + text.size() + shape.size() + ending.size()) % 64 != 0) text += ' ';
  text.append(shape).append(ending.data(), ending.size());
  if (text.size() > max_header_bytes) {
    throw std::invalid_argument(message("the list of fields takes ", text.size(),
                                        " bytes, and numpy.load reads ", max_header_bytes,
                                        " at most. Use arrays or shorter names."));
  }
  return std::string("\x93NUMPY\x01") + '\0' + static_cast<char>(text.size() & 0xff) +
         static_cast<char>(text.size() >> 8) + text;
}

std::string cause_text(int error) { return std::generic_category().message(error); }

/// Says why a sink may not have this file, or else locks it.
std::string claim(int descriptor) {
  if (descriptor < 0) {
    return errno == EEXIST ? "it exists; remove it, or ask to overwrite it" : cause_text(errno);
  }
  struct stat status{};
  if (fstat(descriptor, &status) != 0) return cause_text(errno);
  if (!S_ISREG(status.st_mode)) return "it is not a regular file";
  const bool taken = flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  return taken ? "another recording is writing it" : "";
}

/// Cutting the file short instead would crash a reader that has it mapped.
std::string remove_old(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for its reader.
  const int old = open(path.c_str(), O_WRONLY | O_CLOEXEC | O_NONBLOCK);
  if (old < 0 && errno == ENOENT) return "";
  std::string problem = claim(old);
  if (problem.empty() && unlink(path.c_str()) != 0) problem = cause_text(errno);
  if (old >= 0) close(old);
  return problem;
}

/// A new file, which no other sink replaces.
class File {
 public:
  File(const std::filesystem::path& path, bool overwrite) {
    std::error_code unresolved;
    std::filesystem::path target = std::filesystem::canonical(path, unresolved);  // Keeps a link.
    if (unresolved) target = path;
    std::string problem = overwrite ? remove_old(target) : "";
    if (problem.empty()) {
      descriptor_ = open(target.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
      problem = claim(descriptor_);
    }
    if (problem.empty()) return;
    if (descriptor_ >= 0) close(descriptor_);
    throw Error(message("cannot create '", path.string(), "': ", problem));
  }
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() {
    flock(descriptor_, LOCK_UN);  // A forked child would keep the lock.
    close(descriptor_);
  }

  /// Returns how much it wrote; if that is not all, errno says why.
  std::size_t write_at(std::size_t offset, const void* data, std::size_t bytes) const {
    std::size_t done = 0;
    while (done < bytes) {
      const ssize_t more =
          pwrite(descriptor_, static_cast<const char*>(data) + done, bytes - done, offset + done);
      if (more < 0 && errno != EINTR) break;
      if (more > 0) done += more;
    }
    return done;
  }
  bool truncate(std::size_t bytes) const { return ftruncate(descriptor_, bytes) == 0; }
  [[nodiscard]] bool sync() const { return fdatasync(descriptor_) == 0 || errno == EINVAL; }

 private:
  int descriptor_ = -1;
};

class NpySink final : public RawSink {
 public:
  NpySink(const std::filesystem::path& path, const Field& record, const NpyOptions& options)
      : path_(path),
        record_bytes_(record.bytes),
        header_(header_for(record)),
        file_(path, options.overwrite) {
    if (file_.write_at(0, header_.data(), header_.size()) == header_.size()) return;
    const int error = errno;
    unlink(path.c_str());  // Nothing could open it.
    fail(error);
  }

  void write(const void* records, std::size_t count, int /*partition*/,
             const WeakChannel& /*caller*/) override {
    const std::scoped_lock lock(mutex_);
    if (failure_) std::rethrow_exception(failure_);
    const std::size_t whole = file_.write_at(end(), records, count * record_bytes_) / record_bytes_;
    const int error = errno;
    if (whole != 0) count_in(whole);
    if (whole != count) fail(error);
  }

  void flush(const WeakChannel& /*caller*/) override {
    const std::scoped_lock lock(mutex_);
    if (failure_) std::rethrow_exception(failure_);
    if (!file_.sync()) fail(errno, ", but they may not all be on the disk");
  }

  [[nodiscard]] std::uint64_t stored() const noexcept override { return stored_; }
  [[nodiscard]] std::string name() const override { return path_; }

 private:
  [[nodiscard]] std::size_t end() const { return header_.size() + stored_ * record_bytes_; }

  void count_in(std::size_t more) {
    const Ending ending = ending_for(stored_ + more);
    const std::size_t at = header_.size() - ending.size();
    if (file_.write_at(at, ending.data(), ending.size()) != ending.size()) fail(errno);
    stored_ += more;
  }

  [[noreturn]] void fail(int error, const char* doubt = "") {
    file_.truncate(end());  // A part of a record does no harm, if this fails too.
    failure_ =
        std::make_exception_ptr(Error(message("cannot write '", path_, "': ", cause_text(error),
                                              "; ", stored(), " records were written", doubt)));
    std::rethrow_exception(failure_);
  }

  const std::string path_;
  const std::size_t record_bytes_;
  const std::string header_;
  const File file_;
  std::mutex mutex_;
  std::atomic<std::uint64_t> stored_{0};
  std::exception_ptr failure_;
};

}  // namespace

std::shared_ptr<RawSink> open_npy(const std::filesystem::path& path, const Field& record,
                                  const NpyOptions& options) {
  return std::make_shared<GuardedSink>(std::make_shared<NpySink>(path, record, options), record);
}

}  // namespace hoststream::detail
