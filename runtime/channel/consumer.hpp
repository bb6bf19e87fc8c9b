#pragma once

#include <hoststream/detail/wire/layout.hpp>
#include <hoststream/records.hpp>

#include "system/interface.hpp"

namespace hoststream::detail {

/// Where pollers hand their records: to callbacks, or to leases. A partition's calls come from
/// its poller, so from one thread at a time.
class Consumer : public Interface {
 public:
  /// True if it can take a run now, which may come in two pieces.
  virtual bool ready(u32 partition) = 0;
  /// Once `records` are done with, the ring is free up to `reached`. They may be empty.
  virtual void take(const RawRecords& records, Cursor reached) = 0;
  /// The cursor up to which the ring is free.
  virtual Cursor released(u32 partition) = 0;
  /// The poller is about to stop. When this returns, `Partition::delivered` is final.
  virtual void leave() = 0;
};

}  // namespace hoststream::detail
