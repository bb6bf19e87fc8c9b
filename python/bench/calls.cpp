// The C++ side of calls.py: the same work through the C API, on the CPU backend.
#include <hoststream.h>

#include <chrono>
#include <cstring>
#include <functional>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

constexpr double forever = HOSTSTREAM_FOREVER;
constexpr std::size_t record_bytes = 8;
constexpr std::size_t message_bytes = 64;

void must(hoststream_status status) {
  if (status != HOSTSTREAM_OK) throw std::runtime_error(hoststream_last_error());
}

template <class Options>
Options on_cpu(hoststream_status (*init)(Options*, std::size_t)) {
  Options options;
  must(init(&options, sizeof options));
  options.backend = HOSTSTREAM_BACKEND_CPU;
  return options;
}

/// The objects of one case. Each is made when the case first asks for it.
class Bench {
 public:
  Bench(std::size_t bytes, std::string path)
      : from_(bytes, 1),
        to_(bytes + 4096),
        messages_((bytes + message_bytes - 1) / message_bytes, {text_.data(), message_bytes}),
        path_(std::move(path)) {}
  Bench(const Bench&) = delete;
  Bench& operator=(const Bench&) = delete;
  ~Bench() {
    hoststream_listener_destroy(listener_);
    hoststream_channel_destroy(channel_);
    hoststream_feed_destroy(feed_);
    hoststream_sink_destroy(sink_);
  }

  void receive() { push(), take(count(), record_bytes); }
  void lease() { push(), take(count(), 0); }
  void subscribe() {
    if (channel_ == nullptr) open(record_bytes), add_subscriber(copy_records);
    push(), drain();
  }
  void listen() {
    if (channel_ == nullptr) {
      hoststream_listen_options options;
      must(hoststream_listen_options_init(&options, sizeof options));
      must(hoststream_channel_listen(open(record_bytes), copy_records, this, &options, &listener_));
    }
    push(), drain();
  }
  void messages() {
    must(hoststream_channel_push(open(HOSTSTREAM_MESSAGES), 0, messages_.data(), messages_.size(),
                                 forever, &done_));
    take(messages_.size(), message_bytes);
  }
  void feed() {
    const auto options = on_cpu(hoststream_feed_options_init);
    if (feed_ == nullptr) must(hoststream_feed_create(record_bytes, &options, nullptr, &feed_));
    must(hoststream_feed_write(feed_, 0, from_.data(), count(), forever, &done_));
    for (std::size_t left = count(); left != 0; left -= done_)
      must(hoststream_feed_read(feed_, 0, to_.data(), left, forever, &done_));
  }
  void tap_receive() {
    send();
    hoststream_records records;
    hoststream_lease* lease = nullptr;
    must(hoststream_channel_receive(channel_, forever, 0, &records, &lease));
    copy_buffer(this, &records);
    hoststream_lease_release(lease);
  }
  void tap_subscribe() {
    if (channel_ == nullptr) open_tap(), add_subscriber(copy_buffer);
    for (int sent = 0; sent < 32; ++sent) send();
    drain();
  }
  void sink() {
    const hoststream_field field{"", 0, record_bytes, "<u8", nullptr, 0, nullptr, 0};
    if (sink_ == nullptr) must(hoststream_npy_sink(path_.c_str(), &field, 1, &sink_));
    must(hoststream_sink_write(sink_, 0, from_.data(), count()));
  }
  void stats() {
    hoststream_stats stats;
    must(hoststream_channel_stats(open(record_bytes), &stats));
  }
  void drain() { must(hoststream_channel_drain(open(record_bytes), nullptr, 0, forever)); }
  void life() {
    subscribe();
    hoststream_channel_destroy(channel_);
    channel_ = nullptr;
  }

 private:
  [[nodiscard]] std::size_t count() const { return from_.size() / record_bytes; }
  hoststream_channel* open(std::size_t bytes) {
    if (channel_ != nullptr) return channel_;
    const auto options = on_cpu(hoststream_options_init);
    must(hoststream_channel_create(bytes, &options, &channel_));
    return channel_;
  }
  void open_tap() {
    const auto options = on_cpu(hoststream_tap_options_init);
    must(hoststream_tap_create(&options, &channel_));
  }
  void add_subscriber(hoststream_on_records callback) {
    hoststream_subscriber subscriber;
    must(hoststream_subscriber_init(&subscriber, sizeof subscriber));
    subscriber.on_records = callback;
    subscriber.context = this;
    must(hoststream_channel_subscribe(channel_, &subscriber));
  }
  void push() {
    must(hoststream_channel_push(open(record_bytes), 0, from_.data(), count(), forever, &done_));
  }
  void send() {
    if (channel_ == nullptr) open_tap();
    must(hoststream_tap_send(channel_, nullptr, from_.data(), from_.size(), 0));
  }
  void take(std::size_t left, std::size_t copied_bytes) {
    for (hoststream_records records; left != 0; left -= records.count) {
      hoststream_lease* lease = nullptr;
      must(
          hoststream_channel_receive(channel_, forever, HOSTSTREAM_RECEIVE_JOIN, &records, &lease));
      std::memcpy(to_.data(), records.data, records.count * copied_bytes);
      hoststream_lease_release(lease);
    }
  }
  static int32_t copy_records(void* self, const hoststream_records* records) {
    std::memcpy(static_cast<Bench*>(self)->to_.data(), records->data,
                records->count * record_bytes);
    return 0;
  }
  static int32_t copy_buffer(void* self, const hoststream_records* records) {
    hoststream_buffer buffer;
    hoststream_records_buffers(records, &buffer);
    std::memcpy(static_cast<Bench*>(self)->to_.data(), buffer.data, buffer.size);
    return 0;
  }

  std::string text_ = std::string(message_bytes, 'x');
  std::vector<char> from_;
  std::vector<char> to_;
  std::vector<hoststream_message> messages_;
  std::string path_;
  std::size_t done_ = 0;
  hoststream_channel* channel_ = nullptr;
  hoststream_listener* listener_ = nullptr;
  hoststream_feed* feed_ = nullptr;
  hoststream_sink* sink_ = nullptr;
};

}  // namespace

/// Returns the seconds for `turns` of a case, after as many to warm up.
extern "C" double time_case(const char* name, std::size_t bytes, int turns, const char* path) {
  const std::map<std::string, void (Bench::*)()> cases{{"receive", &Bench::receive},
                                                       {"lease", &Bench::lease},
                                                       {"subscribe", &Bench::subscribe},
                                                       {"listen", &Bench::listen},
                                                       {"messages", &Bench::messages},
                                                       {"feed", &Bench::feed},
                                                       {"tap_receive", &Bench::tap_receive},
                                                       {"tap_subscribe", &Bench::tap_subscribe},
                                                       {"sink", &Bench::sink},
                                                       {"stats", &Bench::stats},
                                                       {"drain", &Bench::drain},
                                                       {"life", &Bench::life}};
  Bench bench(bytes, path);
  const auto turn = cases.at(name);
  for (int warm = 0; warm < turns; ++warm) std::invoke(turn, bench);
  const auto began = std::chrono::steady_clock::now();
  for (int done = 0; done < turns; ++done) std::invoke(turn, bench);
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
}
