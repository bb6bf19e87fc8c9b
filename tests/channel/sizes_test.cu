#include "support/samples.cuh"

TEST_SUITE_BEGIN("sizes");

TEST_CASE_TEMPLATE("records of any size arrive whole", T, Sample<1>, Sample<3>, Sample<12>,
                   Sample<16>, Sample<24>, Sample<64>, Sample<100>, Sample<400>, Sample<4096>) {
  const Path path = any_path();
  // Rings of less than a warp's records, and of several stages'.
  for (const std::size_t records : {4, 8192}) {
    CAPTURE(records);
    const Grid grid = scaled(Grid{records == 4 || light_run() ? 2U : 30U, 77}, Grid{2, 2});
    Rig<T>({.capacity_bytes = records * sizeof(T)}, grid)
        .check_round_trip(records == 4 || light_run() ? 5 : scaled(21, 3001), path);
  }
}

TEST_SUITE_END();
