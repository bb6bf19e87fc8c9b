// Images and volumes as textures. Link hoststream::frames; the headers need no CUDA header.
#pragma once

#include <hoststream/error.hpp>
#include <hoststream/frames/copy.hpp>
#include <hoststream/frames/frame_queue.hpp>
#include <hoststream/frames/texture.hpp>
#include <hoststream/frames/view.hpp>
