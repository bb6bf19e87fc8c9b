import json
import os
import pty
import random
import re
import signal
import subprocess

from support import BACKEND, ProgramTest, command, main, run

MODES = ["--mode=zerocopy", "--mode=batch"]
NO_GPU = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}


def demo(*flags, **options):
    return run("stream_demo", *flags, **options)


def start(*flags, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    return subprocess.Popen(command("stream_demo", *flags), **options)


class Sequence(ProgramTest):
    def summary(self, *flags):
        result = demo("--json", *flags)
        self.expect(result, 0)
        return json.loads(result.stdout)

    def test_count_values_are_delivered_and_verified_in_both_modes(self):
        for mode in MODES:
            summary = self.summary(mode, "--count", 1000003, "--partitions=3", "--capacity=64KiB")
            wanted = {"mode": mode[7:], "backend": BACKEND, "delivered": 1000003, "dropped": 0}
            self.assertEqual({key: summary[key] for key in wanted}, wanted)
            self.assertIs(summary["verified"], True)

    def test_with_no_flag_values_arrive_early_in_a_two_second_run(self):
        summary = self.summary()
        self.assertGreaterEqual(summary["kernel_end_seconds"], 2)
        self.assertLess(summary["first_value_seconds"], summary["kernel_end_seconds"])

    def test_drops_are_counted(self):
        summary = self.summary("--count=500000", "--overflow=drop", "--capacity=16", "--wait=spin")
        self.assertGreater(summary["dropped"], 0)
        self.assertEqual(summary["delivered"] + summary["dropped"], 500000)

    def test_a_paced_run_takes_its_time_and_reports_latency(self):
        for mode in MODES:
            summary = self.summary(mode, "--rate=20k", "--count=4001", "--partitions=2")
            self.assertEqual((summary["delivered"], summary["verified"]), (4001, True))
            self.assertGreaterEqual(summary["seconds"], 0.199)
            self.assertTrue(0 < summary["latency_p50_seconds"] <= summary["latency_p99_seconds"])
            self.assertLess(summary["latency_p99_seconds"], summary["seconds"])

    def test_a_stop_does_not_wait_for_the_next_paced_value(self):
        summary = self.summary("--rate=1", "--partitions=64", "--count=64", "--duration=0.1")
        self.assertLess(summary["delivered"], 64)

    def test_latency_is_given_at_full_speed_too_and_is_null_without_values(self):
        self.assertGreater(self.summary("--count=300000")["latency_p50_seconds"], 0)
        self.assertIsNone(self.summary("--count=0")["latency_p99_seconds"])

    def test_compare_shows_both_modes_side_by_side(self):
        both = self.summary("--compare", "--count=1000")
        found = {name: (one["mode"], one["delivered"]) for name, one in both.items()}
        self.assertEqual(found, {"zerocopy": ("zerocopy", 1000), "batch": ("batch", 1000)})
        text = demo("--compare", "--count=1000", "--rate=1M").stdout
        self.assertRegex(text, r"(?m)^mode +zerocopy +batch$")
        self.assertRegex(text, r"(?m)^latency p99 +[\d.]+ us +[\d.]+ us$")

    def test_rate_and_compare_refuse_what_they_cannot_do(self):
        search = ["--workload=search", "--input=-", "--pattern=a"]
        self.expect(demo("--rate=0"), 2, "1 to 100G")
        self.expect(demo("--rate=5", *search), 2, "--rate paces only")
        self.expect(demo("--compare", "--mode=batch"), 2, "--compare takes none of")
        self.expect(demo("--compare", *search), 2, "reads it twice")

    def test_a_terminal_shows_a_live_line(self):
        ours, theirs = pty.openpty()
        with start("--duration=inf", stderr=theirs) as process:
            shown = b""
            while b"full" not in shown:
                shown += os.read(ours, 1000)
            process.terminate()
            summary = process.stdout.read().decode()
        os.close(ours)
        os.close(theirs)
        self.assertRegex(shown.decode(), r"\d+ delivered, .*records/s, ring \d+% full")
        for label in [
            "mode",
            "backend",
            "device",
            "dropped",
            "rate",
            "first value",
            "kernel ended",
        ]:
            self.assertRegex(summary, rf"(?m)^{label} ")


class Search(ProgramTest):
    def offsets(self, data, pattern, *flags):
        path = self.folder / "input"
        path.write_bytes(data)
        result = demo("--workload=search", "--input", path, "--pattern", pattern, "--print", *flags)
        self.expect(result, 0, "verified      yes")
        return sorted(map(int, result.stdout.splitlines()))

    def test_overlapping_matches_equal_those_of_a_regular_expression(self):
        data = bytes(random.Random(1).choices(b"ab\0\xff", k=300000))
        wanted = [match.start() for match in re.finditer(b"(?=aba)", data)]
        for mode in MODES:
            found = self.offsets(data, "aba", mode, "--partitions=2", "--capacity=4096")
            self.assertEqual(found, wanted)

    def test_relaxed_pushes_find_the_same_matches(self):
        data = bytes(random.Random(2).choices(b"abcdefgh", k=300000))
        wanted = [match.start() for match in re.finditer(b"abc", data)]
        for mode in MODES:
            self.assertEqual(self.offsets(data, "abc", mode, "--relaxed"), wanted)
        self.expect(run("stream_demo", "--relaxed"), 2, "--relaxed needs --workload=search")

    def test_edges(self):
        self.assertEqual(self.offsets(b"aaaa", "aa"), [0, 1, 2])
        self.assertEqual(self.offsets(b"abc", "abc"), [0])
        self.assertEqual(self.offsets(b"ab", "abc"), [])
        self.assertEqual(self.offsets(b"", "a"), [])
        self.assertEqual(self.offsets("-é-é".encode(), "é"), [1, 4])

    def test_matches_across_the_border_of_two_pieces_come_once(self):
        border = 32 << 20
        data = bytes(border - 4) + b"x" * 10 + bytes(5)
        self.assertEqual(self.offsets(data, "xxx"), list(range(border - 4, border + 4)))

    def test_count_limits_the_output(self):
        self.assertEqual(len(self.offsets(b"a" * 100000, "a", "--count=7")), 7)

    def test_matches_in_a_pipe_come_before_its_end(self):
        flags = ["--workload=search", "--input=-", "--pattern=abc", "--print"]
        with start(*flags, stdin=subprocess.PIPE, bufsize=0) as process:
            process.stdin.write(b"abc.a")
            self.assertEqual(process.stdout.readline(), b"0\n")
            self.assertEqual(process.communicate(b"bc", timeout=60)[0], b"4\n")


class Ending(ProgramTest):
    def test_a_signal_drains_and_reports(self):
        for mode, number in zip(MODES, [signal.SIGINT, signal.SIGTERM], strict=True):
            flags = [mode, "--duration=inf", "--print", "--json", "--capacity=4KiB"]
            with start(*flags, bufsize=0) as process:
                first = process.stdout.read(1)
                process.send_signal(number)
                out, err = process.communicate(timeout=60)
            summary = json.loads(err)
            self.assertEqual(process.returncode, 128 + number)
            self.assertEqual(summary["delivered"], (first + out).count(b"\n"))
            self.assertEqual((summary["verified"], summary["discarded"]), (True, 0))

    def test_a_closed_pipe_ends_it_quietly_even_with_nothing_to_write(self):
        for flags in [[], ["--workload=search", "--input=/dev/zero", "--pattern=x"]]:
            with start("--duration=inf", "--print", *flags) as process:
                process.stdout.close()
                self.assertEqual(process.wait(timeout=60), 0)
                self.assertEqual(process.stderr.read(), b"")

    def test_a_full_disk_is_a_failure(self):
        for flags in [["--print", "--duration=inf"], ["--count=5"], ["--help"]]:
            with open("/dev/full", "w") as full:
                self.expect(demo(*flags, stdout=full), 1, "No space left on device")


class Usage(ProgramTest):
    def test_bad_usage_names_the_cause(self):
        search = ["--workload=search", "--pattern=a"]
        for flags, said in [
            (["--mode=fast"], "--mode is 'fast'; allowed: zerocopy or batch"),
            (["--backend=gpu"], "--backend is 'gpu'"),
            (["--count", "-5"], "--count is '-5'"),
            (["--count=1e3x"], "--count is '1e3x'"),
            (["--duration=nan"], "--duration is 'nan'"),
            (["--partitions=65"], "from 1 to 64"),
            (["--capacity=4MB"], "such as 4MiB"),
            (["--capacity=8"], "16 bytes to 1GiB"),
            (["--capacity=99999999999999GiB"], "--capacity"),
            (["--workload=sort"], "sequence or search"),
            (["--pattern=a"], "need --workload=search"),
            (search, "needs --input"),
            ([*search, "--input=no-such-file"], "'no-such-file': No such file"),
            ([*search, "--input", self.folder], "Is a directory"),
            (["--pattern", "--print"], "--pattern needs a value"),
            (["--frobnicate"], "--frobnicate"),
            (["stray"], "'stray'"),
        ]:
            with self.subTest(flags):
                result = demo(*flags)
                self.expect(result, 2, said)
                self.assertEqual(result.stdout, "")

    def test_help_and_version(self):
        self.assertIn("--workload", demo("--help").stdout)
        self.assertRegex(demo("--version").stdout, r"^stream_demo \d+\.\d+\.\d+\n$")

    def test_only_auto_falls_back_to_the_cpu_and_says_why(self):
        self.expect(demo("--backend=auto", "--count=1", env=NO_GPU), 0, "cpu backend, because")
        self.expect(demo("--backend=cuda", env=NO_GPU), 1, "the CPU backend")

    def test_the_doctor_tests_both_modes_and_warns_of_settings(self):
        result = demo("--doctor", env={**os.environ, "CUDA_DEVICE_MAX_CONNECTIONS": "1"})
        self.expect(result, 0)
        self.assertEqual(result.stdout.count(f"passed on the {BACKEND} backend"), 2)
        self.assertIn("With CUDA_DEVICE_MAX_CONNECTIONS=1", result.stdout)


if __name__ == "__main__":
    main()
