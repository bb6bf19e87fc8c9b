#include "log/reporter.hpp"

#include "channel/port.hpp"
#include "log/text.hpp"
#include "system/arguments.hpp"

namespace hoststream::detail::log {
namespace {

/// A check gets this many entries. After those, its count is told at each power of a thousand.
constexpr u32 entries_for_a_check = 4;

u64 power_of_a_thousand_above(u64 count) {
  u64 power = 1000;
  while (power <= count) power *= 1000;
  return power;
}

/// An entry without its text.
LogEntry entry_of(const Received& received, DeviceClock::Wall::time_point time) {
  return {.file = received.file,
          .line = received.header.line,
          .block = std::to_array(received.header.block),
          .thread = std::to_array(received.header.thread),
          .time = time,
          .text = {}};
}

/// The entry of a HOSTSTREAM_PRINTF. Its text is kept in `text`.
LogEntry printed(const Received& received, DeviceClock::Wall::time_point time, std::string& text) {
  LogEntry entry = entry_of(received, time);
  text.clear();
  if (!append_text(text, received)) entry.level = LogLevel::warning;
  entry.text = text;
  return entry;
}

Options channel_options(const LogOptions& options, bool has_callback) {
  // The ring must hold the longest message.
  require(options.capacity_bytes >= 2 * Message::max_size && options.capacity_bytes <= 1 << 30,
          "capacity_bytes", options.capacity_bytes, "128 KiB to 1 GiB");
  require(has_callback || options.file != nullptr, "file", "null", "an open file");
  return {.backend = options.backend,
          .device = options.device,
          .capacity_bytes = options.capacity_bytes,
          .stall_timeout = options.stall_timeout,
          .on_stall = options.on_stall};
}

RawChannel open_channel(const LogOptions& options, bool has_callback) {
  const auto lay_out = [&](ChannelShape& shape) {
    // The formatters are woken for each run, which takes as long as making a few hundred lines.
    if (!has_callback) shape.run_bytes = 512 << 10;
  };
  return RawChannel(ChannelPort::start({"a log", {sizeof(MessageUnit), true}, {}, lay_out},
                                       channel_options(options, has_callback)));
}

}  // namespace

Reporter::Reporter(const LogOptions& options, LogCallback callback, std::atomic<u64>& beats)
    : callback_(std::move(callback)),
      file_(options.file),
      beats_(beats),
      stops_at_failed_check_(options.stop_at_failed_check) {}

Reporter::~Reporter() {
  if (forks_ != fork_depth()) std::ignore = formatters_.release();  // Their threads are not here.
}

template <class Messages>
void Reporter::take(const Messages& messages) {
  clock_.note_arrival(DeviceClock::Steady::now(), DeviceClock::Wall::now());
  try {
    for (const Message message : messages) {
      take_one(Received(message));
      if (lines_.text().size() >= 16 << 10) write(lines_);
    }
  } catch (...) {
    has_thrown_ = true;
    lines_.write_to(file_);
    throw;
  }
  lines_.write_to(file_);
}

void Reporter::write(Lines& lines) {
  lines.write_to(file_);
  add_to(beats_, 1);
}

void Reporter::take_many(Records<Message> messages) {
  constexpr std::size_t slice = 128;
  const auto is_check = [](Message message) { return header_of(message).failures != 0; };
  if (messages.size() < 2 * slice || std::ranges::any_of(messages, is_check)) return take(messages);
  if (!formatters_) formatters_ = std::make_unique<Formatters>();
  clock_.note_arrival(DeviceClock::Steady::now(), DeviceClock::Wall::now());
  std::vector<std::future<Lines>> slices;
  slices.reserve(messages.size() / slice + 1);
  try {
    for (auto next = messages.begin(); next != messages.end();) {
      std::vector<std::pair<Message, DeviceClock::Wall::time_point>> timed;
      timed.reserve(slice);
      for (std::size_t bytes = 0; next != messages.end() && timed.size() < slice; ++next) {
        if (bytes >= 32 << 10) break;
        bytes += (*next).size();
        timed.emplace_back(*next, clock_.to_host(header_of(*next).time));
      }
      slices.push_back(formatters_->start(Formatters::Task([timed = std::move(timed)] {
        Lines lines;
        std::string text;
        for (const auto& [message, time] : timed) lines.add(printed(Received(message), time, text));
        return lines;
      })));
    }
    for (std::future<Lines>& lines : slices) {
      formatters_->await(lines);
      Lines made = lines.get();
      write(made);
    }
  } catch (...) {
    formatters_.reset();  // They read the ring, which is given back after this call.
    throw;
  }
}

void Reporter::end() {
  formatters_.reset();
  for (auto& [place, check] : checks_) {
    if (check.told != check.failures) tell_count(place, check);
  }
  lines_.write_to(file_);
}

void Reporter::take_one(const Received& received) {
  const auto time = clock_.to_host(received.header.time);
  if (received.header.failures != 0) return take_failure(received, entry_of(received, time));
  LogEntry entry = printed(received, time, text_);
  pass_on(entry);
}

void Reporter::take_failure(const Received& received, LogEntry entry) {
  const u32 threads = received.header.failures;
  failed_checks_ += threads;
  entry.level = LogLevel::error;
  const std::tuple here(entry.line, received.file, received.condition, format_of(received));
  auto found = checks_.find(here);
  if (found == checks_.end()) found = checks_.emplace(here, Check{}).first;
  Check& check = found->second;
  check.failures += threads;
  check.last = entry;
  check.last.file = {};
  if (check.entries == entries_for_a_check) {
    if (check.failures >= power_of_a_thousand_above(check.told)) tell_count(found->first, check);
    return;
  }

  text_.assign("check failed");
  if (threads > 1) text_ += " in " + std::to_string(threads) + " threads of the warp";
  text_.append(": ").append(received.condition);
  if (!received.format.empty() || received.header.arguments != 0) {
    append_text(text_ += ": ", received);
  }
  if (text_.ends_with('\n')) text_.pop_back();
  if (++check.entries == entries_for_a_check) text_ += " (further failures are only counted)";
  check.told = check.failures;
  pass_on(entry);
  if (stops_at_failed_check_) throw std::logic_error(message(to_string(entry)));
}

/// Formats that are built at run time may be countless, so a place has only a few of its own.
std::string_view Reporter::format_of(const Received& received) const {
  constexpr int most = 4;
  const std::tuple place(received.header.line, received.file, received.condition);
  auto known = checks_.lower_bound(std::tuple_cat(place, std::tuple(std::string_view())));
  for (int seen = 0; seen < most; ++seen, ++known) {
    if (known == checks_.end()) return received.format;
    const auto& [line, file, condition, format] = known->first;
    if (std::tie(line, file, condition) != place || format == received.format)
      return received.format;
  }
  return {};
}

void Reporter::tell_count(const Place& place, Check& check) {
  const auto& [line, file, condition, format] = place;
  text_ = "check has failed " + std::to_string(check.failures) + " times: " + condition;
  check.told = check.failures;
  LogEntry entry = check.last;
  entry.file = file;
  pass_on(entry);
}

void Reporter::pass_on(LogEntry& entry) {
  entry.text = text_;
  if (!callback_) return lines_.add(entry);
  if (!has_thrown_) callback_(entry);
}

LogChannel::LogChannel(const LogOptions& options, const LogCallback& callback)
    : channel(Access::around<Channel<Message>>(open_channel(options, callback != nullptr))),
      reporter(std::make_shared<Reporter>(options, callback,
                                          Access::port(Access::raw(channel)).partition(0).beats)) {
  const SubscribeOptions ending{.on_end = [kept = reporter](const Stats&) { kept->end(); }};
  // A file takes many lines in one write. A callback may be slow, so the channel must see each
  // call.
  if (callback) {
    const auto take = [kept = reporter, weak = Access::raw(channel).weak(),
                       first = true](Message one) mutable {
      kept->take(std::array{one});
      // A callback's static variables are made in its first call, and must outlive its last.
      if (std::exchange(first, false)) weak.precede_statics();
    };
    channel.subscribe(take, ending);
  } else {
    channel.subscribe_batches([kept = reporter](Records<Message> many) { kept->take_many(many); },
                              ending);
  }
  logger = Logger(channel.writer().handle());
}

}  // namespace hoststream::detail::log
