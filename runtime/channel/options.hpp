// Each of these throws std::invalid_argument, naming the value and what is allowed.
#pragma once

#include <cstddef>
#include <hoststream/detail/wire/basics.hpp>
#include <hoststream/feed_options.hpp>
#include <hoststream/options.hpp>

namespace hoststream::detail {

void validate(std::size_t record_bytes, const Options& options);

/// `channel` has the options of the channel that the feed is made from, if there is one.
void validate(std::size_t record_bytes, const FeedOptions& options, const Options* channel);

u32 validated_partition(int partition, u32 partitions);

}  // namespace hoststream::detail
