"""The ticks example makes the bars that DuckDB makes."""

import os
import pty
import re
import subprocess
import sys
from pathlib import Path

from support import BACKEND, BIN, ProgramTest, main, require

require("duckdb")
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "python/examples"))
reference = require("ticks_reference")
SECONDS, EACH = 3, 200 if BACKEND == "cuda" else 7


class Ticks(ProgramTest):
    def run_example(self, *words, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        command = [BIN / "example_ticks", *map(str, words)]
        return subprocess.run(command, text=True, timeout=300, check=False, **options)

    def test_the_bars_are_those_of_duckdb(self):
        path = self.folder / "bars.npy"
        result = self.run_example(BACKEND, SECONDS, EACH, path)
        self.expect(result, 0)
        self.assertTrue(reference.check(path, SECONDS, EACH))
        ticks, alerts = re.match(r"(\d+) ticks .* (\d+) alerts", result.stdout).groups()
        self.assertEqual(int(ticks), 32_000 * SECONDS * EACH)
        # Each bar whose high is that far above its open has had an alert, and perhaps several.
        bars = reference.np.load(path)
        jumped = (bars["high"] > bars["open"] + bars["open"] // 20).sum()
        self.assertTrue(0 < jumped <= int(alerts) <= 2 * jumped, (jumped, alerts))

    def test_a_terminal_gets_the_live_view(self):
        screen, terminal = pty.openpty()
        self.addCleanup(os.close, screen)
        command = [BIN / "example_ticks", BACKEND, "3", "1", self.folder / "bars.npy"]
        with subprocess.Popen(command, stdout=terminal) as process:
            os.close(terminal)  # A read now fails if the program ends early.
            shown = b""
            while b"alerts" not in shown:
                shown += os.read(screen, 65536)
        self.assertEqual(process.returncode, 0)
        self.assertIn(b"second symbol   open", shown)

    def test_bad_arguments_and_an_existing_file_are_refused(self):
        for words in ["gpu"], [BACKEND, "0"], [BACKEND, "1", "-5"]:
            self.expect(self.run_example(*words), 2, "usage")
        (self.folder / "there.npy").touch()
        self.expect(self.run_example(BACKEND, 1, 1, self.folder / "there.npy"), 1, "it exists")


if __name__ == "__main__":
    main()
