#include "sinks/nats/address.hpp"

#include <algorithm>
#include <boost/algorithm/string/split.hpp>
#include <cctype>
#include <charconv>
#include <cstdint>
#include <stdexcept>

#include "system/text.hpp"

namespace hoststream::detail::nats {
namespace {

constexpr std::size_t max_subject_bytes = 200;
constexpr auto none = std::string_view::npos;

[[noreturn]] void refuse(const char* problem) {
  throw std::invalid_argument(
      message("the NATS address ", problem, "; write it as nats://host:port/subject"));
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  return boost::split(parts, text, [&](char c) { return c == separator; });
}

bool made_of(std::string_view text, std::string_view marks) {
  return !text.empty() && std::ranges::all_of(text, [&](unsigned char c) {
    return (c < 0x80 && std::isalnum(c) != 0) || marks.find(c) != none;
  });
}

template <class Number>
bool read_whole(std::string_view text, Number& number, int base) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, base);
  return error == std::errc{} && end == text.data() + text.size();
}

std::string unescaped(std::string_view text) {
  std::string plain;
  for (std::size_t at = 0; at < text.size(); ++at) {
    std::uint8_t byte = text[at];
    if (byte == '%') {
      if (at + 2 >= text.size() || !read_whole(text.substr(at + 1, 2), byte, 16) || byte == 0) {
        refuse("has a % in its credentials that is no escape (a % itself is %25)");
      }
      at += 2;
    }
    plain += static_cast<char>(byte);
  }
  return plain;
}

void check_server(std::string_view server) {
  const std::size_t colon = server.ends_with(']') ? none : server.rfind(':');
  const std::string_view host = server.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (!(bracketed ? made_of(host.substr(1, host.size() - 2), ":.") : made_of(host, ".-_"))) {
    refuse("has no valid host");
  }
  std::uint16_t port = 0;
  if (colon != none && (!read_whole(server.substr(colon + 1), port, 10) || port == 0)) {
    refuse("has a port that is not 1 to 65535");
  }
}

void read_setting(std::string_view setting, Address& address) {
  const std::size_t equals = setting.find('=');
  const std::string_view name = setting.substr(0, equals);
  const std::string_view value = equals == none ? "" : setting.substr(equals + 1);
  if (name == "domain" && !address.domain) {
    if (!is_domain(value)) refuse("needs a domain of one word, without dots, spaces, * or >");
    address.domain = value;
  } else if (name == "inbox_prefix" && !address.inbox_prefix) {
    if (!is_inbox_prefix(value)) {
      refuse("needs an inbox_prefix with single dots between words, and without spaces, * or >");
    }
    address.inbox_prefix = value;
  } else if (name == "prepare_stream" && !address.prepare_stream.has_value()) {
    if (value != "true" && value != "false") refuse("needs true or false for prepare_stream");
    address.prepare_stream = value == "true";
  } else {
    refuse(
        "may set only domain, inbox_prefix and prepare_stream after its ?, each once, with & "
        "between them");
  }
}

}  // namespace

bool is_inbox_prefix(std::string_view text) {
  const auto allowed = [](char c) { return c > ' ' && c <= '~' && c != '*' && c != '>'; };
  return text.size() <= max_subject_bytes && std::ranges::all_of(text, allowed) &&
         std::ranges::none_of(split(text, '.'), [](const auto& word) { return word.empty(); });
}

bool is_domain(std::string_view text) { return is_inbox_prefix(text) && text.find('.') == none; }

Address::Address(std::string_view url) : tls(url.starts_with("tls://")) {
  const std::string scheme = tls ? "tls://" : "nats://";
  if (!url.starts_with(scheme)) refuse("starts with neither nats:// nor tls://");
  url.remove_prefix(scheme.size());
  if (url.find("://") != none) {
    refuse("repeats its scheme (list servers as nats://user:password@one:port,two:port/subject)");
  }

  // The last @, since a password may hold an @ or a /, and what follows may not hold an @.
  if (const std::size_t at = url.rfind('@'); at != none) {
    const std::size_t colon = std::min(url.find(':'), at);
    user = unescaped(url.substr(0, colon));
    if (colon != at) password = unescaped(url.substr(colon + 1, at - colon - 1));
    url.remove_prefix(at + 1);
  }

  const std::size_t slash = url.find('/');
  if (slash == none || slash + 1 == url.size()) refuse("has no subject");
  for (const std::string& server : split(url.substr(0, slash), ',')) {
    check_server(server);
    servers.push_back(scheme + server);
  }
  const std::size_t query = url.find('?', slash);
  subject = url.substr(0, query).substr(slash + 1);
  const auto is_word = [](const std::string& word) { return made_of(word, "-_"); };
  if (subject.size() > max_subject_bytes || !std::ranges::all_of(split(subject, '.'), is_word)) {
    refuse("needs a subject of up to 200 letters, digits, - and _, with single dots between words");
  }
  if (query != none) {
    for (const std::string& setting : split(url.substr(query + 1), '&'))
      read_setting(setting, *this);
  }
  shown = scheme + std::string(url);
}

NatsOptions Address::applied_to(NatsOptions options) const {
  options.domain = domain.value_or(options.domain);
  options.inbox_prefix = inbox_prefix.value_or(options.inbox_prefix);
  options.prepare_stream = prepare_stream.value_or(options.prepare_stream);
  return options;
}

}  // namespace hoststream::detail::nats
