import csv
import os
import random
import signal
import subprocess
import unittest

from support import BACKEND, BIN, ProgramTest, main

PROGRAM = BIN / "stream_frames"
HEADER = "frame,x,y,width,height,change,dx,dy"
WIDTH, HEIGHT = 101, 67
SIZE = f"--size={WIDTH}x{HEIGHT}"
on_gpu = unittest.skipUnless(BACKEND == "cuda", "needs a GPU")


def frames(*flags, data=b"", **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 60, **options}
    given = data.decode("latin-1")
    return subprocess.run([PROGRAM, *flags], input=given, encoding="latin-1", **options)


def scene(left, top):
    """Noise that lies `left` and `top` pixels further on than in scene(0, 0)."""
    noise = random.Random(1).randbytes(200 * 200)
    starts = ((y + 20 - top) * 200 + 20 - left for y in range(HEIGHT))
    return b"".join(noise[start : start + WIDTH] for start in starts)


def rows_of(result):
    rows = csv.DictReader(result.stdout.splitlines())
    return [{name: float(value) for name, value in row.items()} for row in rows]


class Anywhere(ProgramTest):
    def test_without_a_gpu_it_says_that_it_needs_one(self):
        result = frames(env={**os.environ, "CUDA_VISIBLE_DEVICES": ""})
        self.expect(result, 1, "needs a GPU")
        self.assertNotIn("--backend", result.stderr)
        self.assertEqual(result.stdout, "")

    def test_bad_flags_are_refused_by_name(self):
        for size in ["640", "640x", "x480", "0x4", "-4x4", "4x4x4", "99999x4", "4.5x4", "1e99x4"]:
            self.expect(frames(f"--size={size}"), 2, "WIDTHxHEIGHT")
        self.expect(frames("--storage=linear"), 2, "array or pitched")
        self.expect(frames("--threshold=256"), 2, "0 to 255")
        self.expect(frames("in.raw"), 2, "unexpected argument")


@on_gpu
class OnGpu(ProgramTest):
    def test_a_shifted_frame_gives_its_shift_in_every_mode_and_storage(self):
        data = scene(0, 0) + scene(0, 0) + scene(3, -2)
        outputs = set()
        for mode in ["zerocopy", "batch"]:
            for storage in ["array", "pitched"]:
                result = frames(SIZE, f"--mode={mode}", f"--storage={storage}", data=data)
                self.expect(result, 0, "35 detections in 3 frames")
                outputs.add(tuple(sorted(result.stdout.splitlines())))
        self.assertEqual(len(outputs), 1)
        rows = rows_of(result)
        self.assertEqual({row["frame"] for row in rows}, {2})
        self.assertEqual(sum(row["width"] * row["height"] for row in rows), WIDTH * HEIGHT)
        inner = [row for row in rows if 0 < row["x"] < 96 and 0 < row["y"] < 48]
        self.assertEqual({(row["dx"], row["dy"]) for row in inner}, {(3, -2)})

    def test_only_the_cell_that_changes_is_reported_with_its_mean_change(self):
        changed = bytearray(WIDTH * HEIGHT)
        for y in range(32, 40):
            changed[y * WIDTH + 16 : y * WIDTH + 32] = [100] * 16
        data = bytes(WIDTH * HEIGHT) + changed
        self.assertEqual(frames(SIZE, data=data).stdout, f"{HEADER}\n1,16,32,16,16,50.0,0.0,0.0\n")
        self.assertEqual(frames(SIZE, "--threshold=51", data=data).stdout, f"{HEADER}\n")

    def test_its_own_frames_move_by_two_and_a_half_pixels(self):
        rows = rows_of(frames())
        self.assertEqual({row["frame"] for row in rows}, set(range(1, 100)))
        inner = [
            row
            for row in rows
            if 4 <= row["x"] - 2.5 * row["frame"] <= 44 and 4 <= row["y"] - row["frame"] <= 44
        ]
        self.assertGreater(len(inner), 400)
        self.assertEqual({(row["dx"], row["dy"]) for row in inner}, {(2.5, 1)})

    def test_a_short_last_frame_names_the_sizes_after_the_whole_ones(self):
        result = frames(SIZE, data=scene(0, 0) + scene(1, 1) + bytes(100))
        self.expect(result, 1, "within frame 2, after 100 bytes; a grey frame of 101x67 has 6767")
        self.assertEqual(len(rows_of(result)), 35)
        self.expect(frames(SIZE), 0, "0 detections in 0 frames")
        self.expect(frames(SIZE, data=b"YUV4MPEG2 W101 H67"), 1, "-f rawvideo")

    def test_detections_come_before_the_next_frame_and_a_signal_ends_the_wait(self):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        with subprocess.Popen([PROGRAM, SIZE], **pipes) as process:
            process.stdin.write(scene(0, 0) + scene(2, 0) + bytes(10))
            process.stdin.flush()
            lines = [process.stdout.readline() for _ in range(36)]
            self.assertTrue(lines[-1].startswith(b"1,"))
            process.send_signal(signal.SIGINT)
            self.assertEqual(process.wait(30), 130)
            self.assertIn(b"35 detections in 2 frames", process.stderr.read())

    def test_a_closed_pipe_ends_an_endless_run_and_a_full_disk_fails_it(self):
        with subprocess.Popen([PROGRAM, f"--generate={10**12}"], stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            process.stdout.close()
            self.assertEqual(process.wait(30), 0)
        with open("/dev/full", "w") as full:
            self.expect(frames(stdout=full), 1, "No space left")


if __name__ == "__main__":
    main()
