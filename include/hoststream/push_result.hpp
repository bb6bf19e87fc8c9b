#pragma once

namespace hoststream {

/// What became of a push.
enum class PushResult : unsigned char {
  ok,         ///< Published; or, from a BufferedWriter, staged.
  dropped,    ///< The ring was full under Overflow::drop. Counted in Stats::dropped.
  cancelled,  ///< The channel was cancelled or has ended. Not counted; stop producing.
  too_long    ///< A message of more than `max_size()`. Counted as dropped, and `finish` throws.
};

}  // namespace hoststream
