// The host's headers include this, so that an older standard gives one clear error.
#pragma once

#if __cplusplus < 202002L
#error \
    "hoststream's host API needs C++20: pass -std=c++20, to nvcc too. With C++17, use hoststream.h"
#endif
