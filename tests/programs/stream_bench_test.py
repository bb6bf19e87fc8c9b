import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

from support import ProgramTest, main, run

ROOT = Path(__file__).parents[2]


def bench(*flags):
    return run("stream_bench", "--quick", *flags)


def plot(report, folder):
    # The distribution's Python has the distribution's matplotlib.
    python = "/usr/bin/python3" if Path("/usr/bin/python3").exists() else sys.executable
    script = [python, ROOT / "bench/plot.py", report, folder]
    return subprocess.run(script, capture_output=True, text=True, check=False)


class Bench(ProgramTest):
    def test_a_cpu_run_is_labelled_and_gives_no_headline(self):
        path = self.folder / "run.json"
        result = bench("--json", path, "--only=^(size|lanes)/|one thread|per-record")
        self.expect(result, 0, "round 5 of 5")
        self.assertIn("Smoke run on the CPU backend", result.stdout)
        report = json.loads(path.read_text())
        self.assertEqual((report["backend"], report["headline"]), ("cpu", {}))
        self.assertEqual(len(report["cases"]), 4 * (4 + 2 + 1 + 1) + 4)  # The last are relaxed.
        for case in report["cases"]:
            rate = case["figures"]["gb_per_s"]
            self.assertTrue(0 < rate["min"] <= rate["median"] <= rate["max"], case)

        self.expect(plot(path, self.folder), 0)
        self.assertIn("smoke run", (self.folder / "throughput.svg").read_text())

    def test_bad_usage_names_the_cause(self):
        self.expect(bench("--only=("), 2, "a regular expression")
        self.expect(bench("--only=nothing"), 2, "--only is 'nothing'")
        self.expect(bench("--json", self.folder / "no/run.json"), 2, "No such file")

    def test_a_full_disk_is_a_failure_that_keeps_the_table(self):
        result = bench("--json=/dev/full", "--only=size/batch push/64")
        self.expect(result, 1, "No space left on device")
        self.assertIn("batch push", result.stdout)

    def test_the_published_run_gives_both_plots(self):
        self.expect(plot(ROOT / "docs/performance/run.json", self.folder), 0)
        for name in ["latency.svg", "throughput.svg"]:
            texts = list(ElementTree.parse(self.folder / name).getroot().itertext())
            self.assertIn("batch push", texts)
        latency = list(ElementTree.parse(self.folder / "latency.svg").getroot().itertext())
        self.assertLessEqual({"push_relaxed", "2"}, set(latency))

    def test_the_plot_script_names_a_file_that_is_no_report(self):
        path = self.folder / "other.json"
        for content in ["", "[1]", '{"cases": []}']:
            path.write_text(content)
            self.expect(plot(path, self.folder), 2, "other.json")


class Choice(ProgramTest):
    def answer(self, *flags):
        path = self.folder / "choice.json"
        result = run("stream_bench", "--json", path, *flags)
        self.expect(result, 0)
        return result.stdout, json.loads(path.read_text())

    def test_each_way_is_tried_with_default_options_and_tuned(self):
        text, report = self.answer("--record-size=13", "--rate=20k", "--latency-budget=5ms")
        self.assertEqual(report["asked"], {"record_bytes": 13, "rate": 20000, "lanes": 32})
        self.assertEqual(report["measured"]["record_bytes"], 16)
        self.assertEqual(report["latency_budget_us"], 5000)
        self.assertIn("Measured 16 B records at 20000 a second", text)
        ways = [f"zerocopy {way}" for way in ["push", "push_relaxed", "BufferedWriter"]]
        ways += ["batch push", "batch BufferedWriter"]
        tried = [(one["way"], one["tuned"]) for one in report["results"]]
        self.assertEqual(tried, [(way, tuned) for tuned in [False, True] for way in ways])
        for one in report["results"]:
            self.assertTrue(0 < one["records_per_second"] < 20200, one)
            if one["held"]:
                self.assertTrue(0 < one["p50_us"] <= one["p99_us"], one)
        self.assertEqual((report["smoke_run"], report["best"]), (True, None))
        self.assertIn("Smoke run on the CPU backend", text)

        self.expect(plot(self.folder / "choice.json", self.folder), 0)
        self.assertIn("batch push, tuned", (self.folder / "choice.svg").read_text())

    def test_a_rate_that_nothing_holds_ends_and_gives_no_latency(self):
        _, report = self.answer("--record-size=4KiB", "--rate=100G", "--lanes=1")
        self.assertEqual(
            {(one["held"], one["p99_us"]) for one in report["results"]}, {(False, None)}
        )
        self.expect(plot(self.folder / "choice.json", self.folder), 0)

    def test_an_endless_budget_needs_no_unit(self):
        _, report = self.answer("--record-size=8", "--rate=20k", "--latency-budget=inf")
        self.assertIsNone(report["latency_budget_us"])

    def test_a_bad_question_is_refused_with_the_range(self):
        for flags, said in [
            *[(f"--rate=1M --record-size={bad}", "1 to 4096") for bad in [0, 4097, -1, "x", 1.5]],
            *[(f"--record-size=8 --rate={bad}", "1 to 100G") for bad in [0, -5, "nan", "1T", "5m"]],
            ("--record-size=8 --rate=1M --lanes=33", "1 to 32"),
            ("--record-size=8 --rate=1M --latency-budget=0", "50us"),
            ("--record-size=8 --rate=1M --latency-budget=100", "needs a unit"),
            ("--record-size=8 --rate=1M --only=size", "--only"),
            ("--record-size=8", "both --record-size and --rate"),
            ("--lanes=1", "both --record-size and --rate"),
        ]:
            self.expect(run("stream_bench", *flags.split()), 2, said)


if __name__ == "__main__":
    main()
