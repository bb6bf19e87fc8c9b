// The search workload: a kernel streams the offset of each match, a piece of the file at a time.
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "common/input.hpp"
#include "common/launcher.cuh"
#include "common/process.hpp"
#include "stream_demo/monitor.hpp"

namespace demo {
namespace {

using app::u32;
using app::u64;

constexpr std::size_t piece_bytes = std::size_t{32} << 20;

struct Find {
  struct Shared {};
  hoststream::Writer<u64> out;
  const char* text;
  u32 starts;  ///< The places in `text` where the whole pattern fits.
  const char* pattern;
  u32 length;
  u64 base;
  bool relaxed;

  template <class Block>
  HOSTSTREAM_HOST_DEVICE void operator()(const Block& /*block*/, app::Worker me,
                                         Shared& /*shared*/) const {
    for (u32 start = me.index; start < starts && !out.stop_requested(); start += me.count) {
      u32 same = 0;
      while (same < length && text[start + same] == pattern[same]) ++same;
      if (same == length) relaxed ? out.push_relaxed(base + start) : out.push(base + start);
    }
  }
};

/// A window that moves over a file or a pipe. Each piece starts with the last `overlap` bytes of
/// the one before, so that a match across their border is found once.
class Pieces {
 public:
  Pieces(const std::string& path, std::size_t overlap)
      : input_(path), overlap_(overlap), buffer_(new char[capacity()]) {}

  [[nodiscard]] std::size_t capacity() const { return piece_bytes + overlap_; }
  [[nodiscard]] std::string_view text() const { return {buffer_.get(), size_}; }
  [[nodiscard]] u64 base() const { return base_; }

  /// Returns false at the end of the input, or once the monitor is stopping.
  bool advance(const Monitor& monitor, const std::function<void()>& while_idle) {
    const std::size_t kept = std::min(size_, overlap_);
    std::memmove(buffer_.get(), buffer_.get() + size_ - kept, kept);
    base_ += size_ - kept;
    size_ = kept;
    while (size_ < capacity() && !input_.ended() && !monitor.stopping()) {
      const std::size_t got = input_.read({buffer_.get() + size_, capacity() - size_});
      size_ += got;
      if (got != 0) continue;
      if (size_ > kept) break;  // A slow pipe: search what there is.
      while_idle();
    }
    return size_ > kept && !monitor.stopping();
  }

 private:
  app::Input input_;
  std::size_t overlap_;
  std::unique_ptr<char[]> buffer_;
  std::size_t size_ = 0;
  u64 base_ = 0;
};

/// Checks that each offset is a match and comes once, and counts the matches on the host.
class Verifier {
 public:
  Verifier(const Pieces& pieces, std::string_view pattern) : pieces_(pieces), pattern_(pattern) {}

  void start_piece() { seen_.assign(pieces_.text().size(), false); }
  void check(u64 offset) {
    const u64 at = offset - pieces_.base();
    if (at < seen_.size() && !seen_[at] && pieces_.text().substr(at).starts_with(pattern_)) {
      seen_[at] = true;
    } else {
      ++wrong_;
    }
  }
  void count_matches() {
    const std::string_view text = pieces_.text();
    for (auto at = text.find(pattern_); at != text.npos; at = text.find(pattern_, at + 1)) {
      ++matches_;
    }
  }

  [[nodiscard]] std::string problem(const Summary& summary) const {
    if (wrong_ != 0) return std::to_string(wrong_) + " offsets were wrong or came twice";
    const u64 counted = summary.stats.delivered + summary.stats.dropped;
    if (summary.stopped || counted == matches_) return "";
    return std::to_string(counted) + " matches came, of " + std::to_string(matches_);
  }

 private:
  const Pieces& pieces_;
  std::string_view pattern_;
  std::vector<bool> seen_;
  u64 wrong_ = 0;
  u64 matches_ = 0;
};

}  // namespace

Summary run_search(const Settings& settings) {
  const std::string& pattern = settings.pattern;
  Monitor monitor(settings);
  Pieces pieces(settings.input, pattern.size() - 1);
  Verifier verifier(pieces, pattern);
  const u64 wanted = settings.count.value_or(UINT64_MAX);
  u64 taken = 0;

  hoststream::Channel<u64> channel(settings.channel);
  const auto sink = settings.output.open<u64>();
  const auto take = [&](hoststream::Records<u64> offsets) {
    monitor.note_value();
    const u64 due = std::min<u64>(offsets.size(), wanted - std::min(taken, wanted));
    if (sink) sink->write({offsets.data(), due}, offsets.partition());
    std::string lines;
    for (const u64 offset : offsets) {
      verifier.check(offset);
      if (taken++ < wanted && settings.print) lines += std::to_string(offset) + '\n';
    }
    if (taken >= wanted) monitor.stop();
    app::write_stdout(lines);
  };
  channel.subscribe_batches(take, {.on_end = [&](const hoststream::Stats&) {
                              if (sink) sink->flush();
                            }});

  app::Launcher launcher(settings.channel.backend);
  const app::Grid grid = launcher.grid_for<Find>(8, settings.channel.partitions);
  const auto text = launcher.allocate<char>(pieces.capacity());
  const auto needle = launcher.allocate<char>(pattern.size());
  launcher.copy(needle.get(), pattern.data(), pattern.size());

  const auto check_output = [&] {
    if (sink) sink->write({});
  };
  Summary summary = monitor.run(channel, [&] {
    while (pieces.advance(monitor, check_output)) {
      const std::size_t size = pieces.text().size();
      if (size < pattern.size()) continue;
      verifier.start_piece();
      launcher.copy(text.get(), pieces.text().data(), size);
      launcher.launch(
          grid,
          Find{channel.writer(), text.get(), static_cast<u32>(size - pattern.size() + 1),
               needle.get(), static_cast<u32>(pattern.size()), pieces.base(), settings.relaxed});
      verifier.count_matches();
      channel.drain(launcher.streams());  // The callback reads this piece.
    }
  });

  // Matches beyond --count were found before the kernel saw the stop; they are not output.
  const u64 surplus = summary.stats.delivered - std::min<u64>(summary.stats.delivered, wanted);
  if (sink) summary.output = {sink->name(), sink->stored()};
  summary.problem = verifier.problem(summary);
  summary.stats.delivered -= surplus;
  summary.stats.discarded += surplus;
  return summary;
}

}  // namespace demo
