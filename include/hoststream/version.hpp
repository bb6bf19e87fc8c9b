#pragma once

// CMakeLists.txt reads the project's version from this line.
#define HOSTSTREAM_VERSION "0.1.0"
