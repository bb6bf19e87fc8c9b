#include "labels.hpp"

namespace hoststream::python {

Labels::Send Labels::begin_send(const nb::tuple& parts, detail::Stream stream) {
  tidy(false);
  const std::pair key(detail::this_thread_number(), stream);
  std::uint32_t id = 0;
  const auto known = senders_.find(key);
  if (known == senders_.end() || !nb::try_cast(known->second.ids.get(parts, nb::none()), id)) {
    std::vector<Form> forms = Form::all_of(parts);
    end_first_at_exit();
    do id = ++last_id_;
    while (labels_.contains(id));
    Sender& sender = senders_[key];
    labels_.emplace(id, Label{parts, sender, std::move(forms)});
    sender.ids[parts] = id;
  }
  Label& label = labels_.at(id);
  ++label.users;
  label.last_send = ++sends_;
  return {label, sends_, sends_ << 32 | id};
}

void Labels::end_send(const Send& send, bool captured, nb::handle source) {
  if (captured) return void(captured_.insert(send.tag >> 32));
  --send.label.users;
  if (source.is_none()) return;
  send.label.sender.sources.emplace_back(send.number, nb::borrow(source));
  ++sources_;
}

nb::tuple Labels::arrive(std::uint64_t sequence, std::uint64_t tag) {
  const auto note = [&](std::uint64_t one) {
    const std::uint32_t low = one >> 32;
    if (!captured_.contains(low))
      labels_.at(one).sender.arrived = sends_ - static_cast<std::uint32_t>(sends_ - low);
    ++next_sequence_;
  };
  sequence == next_sequence_ ? note(tag) : void(early_.emplace(sequence, tag));
  while (const auto next = early_.extract(next_sequence_)) note(next.mapped());
  return labels_.at(tag).parts;
}

void Labels::tidy(bool thoroughly) {
  std::vector<nb::object> freed;  // That may run any code, so it comes last.
  for (auto at = senders_.begin(); sources_ != 0 && at != senders_.end(); ++at) {
    auto& sources = at->second.sources;
    const std::uint64_t past = std::max(at->second.arrived, at->second.passed);
    for (; !sources.empty() && sources.front().first <= past; --sources_) {
      freed.push_back(std::move(sources.front().second));
      sources.pop_front();
    }
  }
  constexpr std::size_t few = 1024;
  if (labels_.size() < (thoroughly ? few : std::max(few, tidy_at_))) return;
  std::erase_if(labels_, [&](const auto& entry) {
    const Label& label = entry.second;
    if (label.users != 0 || label.last_send > label.sender.arrived) return false;
    nb::del(label.sender.ids[freed.emplace_back(label.parts)]);
    return true;
  });
  std::erase_if(senders_, [](const auto& entry) {
    return entry.second.ids.empty() && entry.second.sources.empty();
  });
  tidy_at_ = 2 * labels_.size();
}

void Labels::release_sources() {
  std::vector<decltype(Sender::sources)> freed;
  freed.reserve(senders_.size());
  for (auto& [key, sender] : senders_) freed.push_back(std::exchange(sender.sources, {}));
  sources_ = 0;
}

}  // namespace hoststream::python
