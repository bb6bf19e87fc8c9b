#pragma once

// CMakeLists.txt reads the project's version from this line.
#define HOSTSTREAM_VERSION "1.2.0"
