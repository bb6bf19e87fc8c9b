#pragma once

#include <deque>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "backend/device.hpp"
#include "forms.hpp"
#include "system/process.hpp"

namespace hoststream::python {

/// What a tap's consumer must know of a buffer besides its bytes, and the arrays that must outlive
/// their sends. The GIL guards it.
///
/// A tag has the label's id in its lower half and the send's number in the upper. The sends of one
/// thread on one stream keep their order, so an arrival shows that all before it are past, dropped
/// or not. Their labels can then be forgotten, and their arrays freed.
class Labels {
 public:
  /// One thread with one stream.
  struct Sender {
    nb::dict ids;  ///< By label.
    std::uint64_t arrived = 0;
    std::deque<std::pair<std::uint64_t, nb::object>> sources;
    /// A dropped buffer never arrives, so a dropping tap also follows the stream itself.
    std::unique_ptr<detail::Marker> marker;
    std::uint64_t marked = 0;
    std::uint64_t passed = 0;
  };
  struct Label {
    nb::tuple parts;  ///< What `Form::all_of` takes.
    Sender& sender;
    std::vector<Form> forms{};
    std::uint64_t last_send = 0;
    int users = 0;  ///< The sends that are being made, and those that a graph may replay.
  };
  struct Send {
    Label& label;
    std::uint64_t number;
    std::uint64_t tag;
  };

  /// `end_send` must follow.
  Send begin_send(const nb::tuple& parts, detail::Stream stream);
  /// `source` is None if the array need not be kept.
  void end_send(const Send& send, bool captured, nb::handle source);
  /// Gives the parts of a buffer's label. Call it once for each buffer, in any order.
  nb::tuple arrive(std::uint64_t sequence, std::uint64_t tag);
  /// Forgets what is past. Freeing an array may wait for the GPU, so a consumer must not call this.
  void tidy(bool thoroughly);
  /// After the tap's end, nothing is sent any more.
  void release_sources();

 private:
  std::map<std::pair<std::uint64_t, detail::Stream>, Sender> senders_;
  std::unordered_map<std::uint32_t, Label> labels_;
  std::unordered_set<std::uint32_t> captured_;    // Their arrivals say nothing of other sends.
  std::map<std::uint64_t, std::uint64_t> early_;  // Tags that have overtaken another receiver's.
  std::uint64_t next_sequence_ = 0;
  std::uint64_t sends_ = 0;
  std::uint32_t last_id_ = 0;
  std::size_t sources_ = 0;
  std::size_t tidy_at_ = 0;
};

}  // namespace hoststream::python
