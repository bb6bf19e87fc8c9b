#include "log/reporter.hpp"
#include "system/text.hpp"

namespace hoststream {

class detail::OpenLog : public log::LogChannel {
 public:
  using LogChannel::LogChannel;
};

Log::Log(const LogOptions& options, const detail::LogCallback& callback)
    : log_(std::make_shared<detail::OpenLog>(options, callback)) {}

Log::Log(Log&&) noexcept = default;
Log& Log::operator=(Log&&) noexcept = default;
Log::~Log() = default;

detail::OpenLog& Log::open() const {
  if (!log_) throw std::logic_error(detail::message("this log has been moved from"));
  return *log_;
}

Logger Log::logger() const { return open().logger; }
std::uint64_t Log::failed_checks() const { return open().reporter->failed_checks(); }
Stats Log::stats() const noexcept { return log_ ? log_->channel.stats() : Stats{}; }

void Log::cancel() noexcept {
  if (log_) log_->channel.cancel();
}

bool Log::drain_after(Seconds timeout, const detail::Streams& streams) {
  return open().channel.drain_for(timeout, streams);
}

std::optional<Stats> Log::finish_after(Seconds timeout, const detail::Streams& streams) {
  return open().channel.finish_for(timeout, streams);
}

}  // namespace hoststream
