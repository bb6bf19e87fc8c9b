#include "sinks/nats/handshake.hpp"

#include <sys/socket.h>
#include <sys/time.h>

#include <cerrno>
#include <chrono>

#include "sinks/nats/client.hpp"

namespace hoststream::detail::nats {
namespace {

thread_local HandshakeLimit* current = nullptr;

/// Zero means none.
void set_timeout(int socket, Seconds time) {
  const auto micro = std::chrono::duration_cast<std::chrono::microseconds>(time).count();
  const timeval value{micro / 1000000, micro % 1000000};
  for (const int way : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    setsockopt(socket, SOL_SOCKET, way, &value, sizeof value);
  }
}

}  // namespace

/// OpenSSL calls the owner of a slot for application data whenever it makes an `SSL` object. The
/// functions and numbers here are part of its binary interface from 1.1 on, so no header is needed.
class HandshakeLimit::Hook : Immovable {
 public:
  static const Hook& installed() {
    static const Hook hook;
    return hook;
  }

 private:
  using OnNew = void(void* ssl, void*, void*, int, long, void*);
  using OnEvent = void(const void* ssl, int event, int result);
  static constexpr int ssl_class = 0;           // CRYPTO_EX_INDEX_SSL
  static constexpr int handshake_start = 0x10;  // SSL_CB_HANDSHAKE_START
  static constexpr int handshake_exit = 0x02;   // SSL_CB_EXIT

  Hook() {
    // A client that was built without TLS has none of them.
    if (take_slot_ && free_slot_ && watch_ && socket_of_) {
      slot_ = take_slot_(ssl_class, 0, nullptr, on_new, nullptr, nullptr);
    }
  }
  /// OpenSSL stays loaded when a plug-in that holds this code does not.
  ~Hook() {
    if (slot_ >= 0) free_slot_(ssl_class, slot_);
  }

  static void on_new(void* ssl, void* /*data*/, void* /*slots*/, int /*slot*/, long /*number*/,
                     void* /*pointer*/) {
    if (current != nullptr) installed().watch_(ssl, on_event);
  }

  static void on_event(const void* ssl, int event, int result) {
    if (current == nullptr) return;
    if ((event & handshake_start) != 0) {
      set_timeout(installed().socket_of_(ssl), current->limit_);
    } else if ((event & handshake_exit) != 0) {
      current->reached_ = result <= 0 && errno == EAGAIN;
      set_timeout(installed().socket_of_(ssl), Seconds(0));
    }
  }

  int (*const take_slot_)(int, long, void*, OnNew*, void*, void*) =
      optional_call<int(int, long, void*, OnNew*, void*, void*)>("CRYPTO_get_ex_new_index");
  int (*const free_slot_)(int, int) = optional_call<int(int, int)>("CRYPTO_free_ex_index");
  void (*const watch_)(void*,
                       OnEvent*) = optional_call<void(void*, OnEvent*)>("SSL_set_info_callback");
  int (*const socket_of_)(const void*) = optional_call<int(const void*)>("SSL_get_fd");
  int slot_ = -1;
};

HandshakeLimit::HandshakeLimit(Seconds limit) : limit_(limit) {
  if (client_before(3, 11)) Hook::installed();
  current = this;
}

HandshakeLimit::~HandshakeLimit() { current = nullptr; }

}  // namespace hoststream::detail::nats
