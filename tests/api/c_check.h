// How the C programs of this folder check a promise.
#pragma once

#include <hoststream.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition) check(condition, #condition, __LINE__)
#define OK(call) CHECK((call) == HOSTSTREAM_OK)

static void check(int holds, const char* expression, int line) {
  if (holds) return;
  fprintf(stderr, "%s:%d: this no longer holds: %s\n%s\n", __FILE__, line, expression,
          hoststream_last_error());
  _Exit(1);
}
