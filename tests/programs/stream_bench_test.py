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

    def test_the_plot_script_names_a_file_that_is_no_report(self):
        path = self.folder / "other.json"
        for content in ["", "[1]", '{"cases": []}']:
            path.write_text(content)
            self.expect(plot(path, self.folder), 2, "other.json")


if __name__ == "__main__":
    main()
