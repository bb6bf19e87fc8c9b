"""Every flag and choice of the programs, their exit statuses, and what scripts read from them."""

import json
import shlex
import signal
import subprocess
import unittest

from running import BIN, Case

ROWS = "timestamp,value\na,1\nb,3\nc,2\n"
SCORES = "series,timestamp,value,score\nstdin,a,1,0\nstdin,b,3,1\nstdin,c,2,0.5\n"
ACCEPTED = (0, 1)  # It is 1 without a GPU.


class Program:
    def setUp(self):
        super().setUp()
        if self.program.endswith("_bench") and not (BIN / self.program).exists():
            self.skipTest("sanitizer builds have no benchmarks")

    def call(self, flags, **options):
        return self.command(BIN / self.program, *shlex.split(flags), **options)

    def cpu(self, flags, **options):
        return self.call(f"--backend=cpu {flags}", **options).stdout

    def has_keys(self, mapping, keys):
        self.assertEqual(set(keys.split()) - set(mapping), set())

    def check_backends(self, flags, **options):
        self.call(f"--backend auto {flags}", **options)
        self.call(f"--backend cuda {flags}", statuses=ACCEPTED, **options)
        self.call(f"--backend other {flags}", statuses=[2], **options)

    def test_help_version_and_bad_usage(self):
        self.assertIn(self.program, self.call("--help").stdout)
        self.assertIn(self.program, self.call("-h").stdout)
        self.assertRegex(self.call("--version").stdout, rf"^{self.program} \d+\.\d+\.\d+")
        self.assertEqual(self.call("--no-such-flag", statuses=[2]).stdout, "")


class Storing(Program):
    def test_output_spares_a_file_unless_told(self):
        path = self.folder / "out.npy"
        path.write_text("mine")
        self.cpu(f"{self.briefly} --output out.npy", stdin=ROWS, statuses=[2])
        self.assertEqual(path.read_text(), "mine")
        self.cpu(f"{self.briefly} --output out.npy --overwrite", stdin=ROWS)
        self.assertFalse(path.exists() and path.read_bytes() == b"mine")

    def test_a_nats_address_takes_a_timeout(self):
        """It has no subject, so nothing connects. The flag must add no complaint of its own."""
        flags = f"--backend=cpu {self.briefly} --output nats://127.0.0.1"
        plain = self.call(flags, stdin=ROWS, statuses=[1, 2])
        timed = self.call(f"{flags} --output-timeout 2.5", stdin=ROWS, statuses=[plain.returncode])
        self.assertEqual(timed.stderr, plain.stderr)


class StreamDemo(Storing, Case):
    program = "stream_demo"
    briefly = "--count 3"

    def summary(self, flags, **options):
        return json.loads(self.cpu(f"--json {flags}", **options))

    def test_the_summary_keeps_its_keys_and_defaults(self):
        summary = self.summary("--count 3")
        wanted = {
            "mode": "zerocopy",
            "backend": "cpu",
            "workload": "sequence",
            "partitions": 1,
            "delivered": 3,
            "dropped": 0,
            "discarded": 0,
            "verified": True,
            "output": None,
            "stored": None,
        }
        self.assertEqual({key: summary[key] for key in wanted}, wanted)
        self.assertIsInstance(summary["device"], str)
        self.assertIsInstance(summary["stopped"], bool)
        for key in ["seconds", "first_value_seconds", "kernel_end_seconds"]:
            self.assertGreaterEqual(summary[key], 0)
        self.assertAlmostEqual(summary["bytes_per_second"] / summary["records_per_second"], 16)
        self.assertIsNone(self.summary("--count 0")["first_value_seconds"])
        stored = self.summary("--count 3 --output values.npy")
        self.assertEqual((stored["output"], stored["stored"]), ("values.npy", 3))

    def test_the_channel_takes_every_choice(self):
        for mode, flags in [
            ("zerocopy", "--overflow block --wait adaptive --capacity 4096"),
            ("zerocopy", "--workload sequence --capacity 64KiB"),
            ("batch", "--overflow=drop --wait=spin --capacity=1MiB"),
        ]:
            got = self.summary(f"--count 100 --partitions 2 --mode {mode} {flags}")
            self.assertEqual((got["mode"], got["partitions"], got["delivered"]), (mode, 2, 100))
        self.assertTrue(self.summary("--duration 0.05")["stopped"])
        self.check_backends("--count 3")

    def test_values_are_printed_one_a_line(self):
        self.assertRegex(self.cpu("--count 3 --print"), r"\A(\d+ \d+\n){3}\Z")
        (self.folder / "text").write_text("aaa-aa")
        for source in ["text", "-"]:
            found = self.cpu(
                f"--workload search --input {source} --pattern aa --print", stdin="aaa-aa"
            )
            self.assertEqual(sorted(found.splitlines()), ["0", "1", "4"])
        self.cpu("--workload search --input absent --pattern aa", statuses=[2])

    def test_the_doctor_passes(self):
        self.assertNotEqual(self.cpu("--doctor"), "")

    def test_a_signal_gives_128_and_its_number(self):
        words = [BIN / self.program, "--backend=cpu", "--duration=60", "--print"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        for sent, status in [(signal.SIGINT, 130), (signal.SIGTERM, 143)]:
            with subprocess.Popen([*words, "--capacity=4096"], **pipes) as process:
                process.stdout.readline()
                process.send_signal(sent)
                process.stdout.read()
                self.assertEqual(process.wait(), status)


class StreamAnomaly(Storing, Case):
    program = "stream_anomaly"
    briefly = "--max-series 4"

    def scores(self, flags, text):
        return [float(row.split(",")[3]) for row in self.cpu(flags, stdin=text).split()[1:]]

    def test_the_output_does_not_depend_on_how_it_is_made(self):
        for flags in ["", "-", "--mode zerocopy --max-series 1", "--mode batch --partitions 2"]:
            self.assertEqual(self.cpu(flags, stdin=ROWS), SCORES)
        self.check_backends(self.briefly, stdin=ROWS)

    def test_the_detector_takes_its_settings(self):
        self.assertAlmostEqual(self.scores("", ROWS + "d,2\n")[3], 0.5)
        self.assertEqual(self.scores("--threshold 0.5", ROWS), [1, 0.5])
        # The last row is then one deviation from the mean of 3 and 2.
        self.assertAlmostEqual(self.scores("--window 2 --step 1", ROWS + "d,2\n")[3], 0.8413447)

    def test_series_come_from_a_column_or_a_file_name(self):
        (self.folder / "load.csv").write_text(ROWS)
        (self.folder / "more.csv").write_text("series,timestamp,value\nload,d,2\n")
        wanted = SCORES.replace("stdin", "load") + "load,d,2,0.5\n"
        self.assertEqual(self.cpu("load.csv more.csv"), wanted)
        flags = (
            "--header h,t,v --series-column h --timestamp-column t --value-column v --missing NA"
        )
        self.assertEqual(self.cpu(flags, stdin="x,a,NA\nx,b,5\n").split()[1:], ["x,b,5,0"])

    def test_the_decimal_mark_is_chosen_or_found(self):
        for mark, value in [("point", "1234"), ("comma", "1.234")]:
            rows = self.cpu(f"--decimal {mark}", stdin="timestamp;value\na;1,234\n")
            self.assertEqual(rows.split()[1], f"stdin,a,{value},0")
        rows = self.cpu("--decimal auto", stdin="timestamp;value\na;2,5\nb;1,234\n")
        self.assertEqual(rows.split()[2], "stdin,b,1.234,1")

    def test_malformed_input_is_1_and_a_missing_file_2(self):
        self.assertEqual(self.cpu("", stdin=ROWS + "d,oops\n", statuses=[1]), SCORES)
        self.cpu("absent.csv", statuses=[2])


class StreamFrames(Program, Case):
    program = "stream_frames"

    def test_every_flag_is_accepted(self):
        for flags, stdin in [
            ("--generate 2 --mode zerocopy --storage array", ""),
            ("--size 32x16 --threshold 2.5 --mode batch --storage pitched", "a" * 1024),
        ]:
            result = self.call(flags, stdin=stdin, statuses=ACCEPTED)
            # Without a GPU, only the help shows the header.
            text = result.stdout if result.returncode == 0 else self.call("--help").stdout
            self.assertIn("frame,x,y,width,height,change,dx,dy", text.splitlines())
        self.call("--storage other", statuses=[2])


class StreamBench(Program, Case):
    program = "stream_bench"
    briefly = "--quick --only 'batch.*/64 B$'"  # Any case of that kind will do.

    def test_the_report_keeps_its_keys(self):
        self.cpu(f"{self.briefly} --json run.json")
        report = json.loads((self.folder / "run.json").read_text())
        self.has_keys(report, "version machine rounds headline recommendation")
        self.has_keys(report["machine"], "cpu cpus")
        self.assertEqual((report["backend"], report["smoke_run"]), ("cpu", True))
        case = report["cases"][0]
        self.assertRegex("{sweep}/{contender}/{point}".format(**case), "batch.*/64 B$")
        self.has_keys(case["figures"], "first_value_us host_cores memory_growth_mib mrecords_per_s")
        self.has_keys(case["figures"]["gb_per_s"], "median min max")

    def test_every_backend_is_accepted(self):
        self.check_backends(self.briefly)


class SinkBench(Storing, Case):
    program = "sink_bench"
    briefly = "--bytes 1MiB --repeats 1"

    def test_every_mode_and_backend_is_accepted(self):
        for mode in ["zerocopy", "batch"]:
            self.assertNotEqual(self.cpu(f"{self.briefly} --output out.npy --mode {mode}"), "")
            self.assertFalse((self.folder / "out.npy").exists())
        self.check_backends(f"{self.briefly} --output out.npy")


if __name__ == "__main__":
    unittest.main()
