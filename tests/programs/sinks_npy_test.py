"""Recordings, as NumPy reads them."""

import json
import os
import resource
import subprocess
import sys
import unittest

from sinks_support import ROOT, SAMPLE, SinkTest, documented_reader, eventually, np, started
from support import BACKEND, BIN, command, main, run


class Recording(SinkTest):
    def setUp(self):
        super().setUp()
        self.path = self.folder / "values.npy"
        self.output = f"--output={self.path}"

    def test_numpy_opens_all_values(self):
        for mode, count in [("zerocopy", 300000), ("batch", 300000), ("zerocopy", 0)]:
            flags = [f"--mode={mode}", f"--count={count}", "--partitions=3", "--json"]
            result = run("stream_demo", *flags, self.output, "--overwrite")
            self.expect(result, 0)
            summary = json.loads(result.stdout)
            self.assertEqual((summary["output"], summary["stored"]), (str(self.path), count))
            self.assertEqual(len(np.load(self.path)), count)
            self.check_values(np.load(self.path))

    def test_the_documented_reader_works(self):
        self.expect(run("stream_demo", "--count=5", self.output), 0)
        reader = [sys.executable, "-c", documented_reader("sinks.md")]
        self.assertIn(b"5 records", subprocess.check_output(reader, cwd=self.folder))

    def test_every_type_of_field(self):
        self.run_cases("--test-case=*written for NumPy", HOSTSTREAM_TEST_FOLDER=str(self.folder))
        self.check_everything(np.load(self.folder / "everything.npy"))
        arrays = np.load(self.folder / "arrays.npy", mmap_mode="r")
        self.assertEqual(arrays["values"].tolist(), [[1, 2, 3], [4, 5, 6]])

    def test_a_killed_run_leaves_a_prefix(self):
        for size in [1000, 30000, 500000, 2000000, 7000000]:
            with started("stream_demo", "--duration=60", self.output) as process:
                eventually(lambda size=size: self.path.exists() and self.path.stat().st_size > size)
                process.kill()
            values = np.load(self.path)
            # All but the last write, which takes 128 KiB at most.
            self.assertLess(self.path.stat().st_size - values.nbytes, (128 << 10) + 1024)
            self.check_values(values)
            self.path.unlink()

    def test_a_full_disk_is_reported_with_the_count(self):
        disk, kept = self.folder / "disk", self.folder / "kept.npy"
        disk.mkdir()
        inside = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
        mount = f"mount -t tmpfs -o size=1m none {disk}"
        if subprocess.run([*inside, mount], capture_output=True, check=False).returncode != 0:
            self.skipTest("this user cannot mount a small disk")
        script = f'{mount}; "$@"; status=$?; cp {disk}/x.npy {kept}; exit $status'
        demo = command("stream_demo", "--duration=60", f"--output={disk}/x.npy")
        result = subprocess.run(
            [*inside, script, "sh", *demo], capture_output=True, text=True, check=False
        )
        values = np.load(kept)
        self.expect(result, 1, f"x.npy': No space left on device; {len(values)} records were")
        self.assertEqual(kept.stat().st_size, 1 << 20)
        self.check_values(values)

    def test_a_size_limit_ends_stream_anomaly_too(self):
        def limit():
            resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

        result = run("stream_anomaly", SAMPLE, self.output, preexec_fn=limit)
        self.expect(result, 1, "values.npy': File too large; 37 records were written")
        self.assertEqual(len(np.load(self.path)), 37)

    def test_nothing_is_overwritten_unasked(self):
        self.path.write_text("precious")
        search = ["--workload=search", "--pattern=p", f"--input={self.path}"]
        for result, said in [
            (run("stream_demo", "--count=1", self.output), "exists; add --overwrite"),
            (run("stream_anomaly", SAMPLE, self.output), "exists; add --overwrite"),
            (run("stream_demo", *search, self.output, "--overwrite"), "is also the input"),
            (run("stream_anomaly", self.path, self.output, "--overwrite"), "is also the input"),
            (run("stream_demo", "--output=x.csv"), "must be NAME.npy or nats://"),
            (run("stream_demo", "--overwrite"), "--overwrite needs"),
        ]:
            self.expect(result, 2, said)
        self.assertEqual(self.path.read_text(), "precious")

    def test_input_that_has_not_proved_readable_neither_replaces_nor_leaves_a_file(self):
        header = "timestamp,value\n"
        for text, flags, status, said in [
            ("time,level\n1,2\n", [], 1, "found no header"),
            (header + "1,oops\n", [], 1, "is not a number"),
            (header + "t" * 49 + ",1\n", [], 1, "stores 48 at most"),
            ("", [], 0, "is left as it was"),
            ("", ["--header=timestamp,value"], 0, "is left as it was"),
            (header + "1,\n#REF!,#REF!\n", ["--hash-lines=comment"], 0, "is left as it was"),
            (header + "1,oops\n", ["--skip-bad-rows"], 0, "is left as it was"),
        ]:
            with self.subTest(text=text, flags=flags):
                self.path.write_text("precious")
                result = run("stream_anomaly", self.output, "--overwrite", *flags, input=text)
                self.expect(result, status, said)
                self.assertEqual(self.path.read_text(), "precious")
                self.path.unlink()
                self.expect(run("stream_anomaly", self.output, *flags, input=text), status)
                self.assertEqual(self.path.exists(), status == 0)

    def test_a_header_without_rows_gives_an_empty_recording(self):
        self.path.write_text("old")
        self.expect(run("stream_anomaly", self.output, "--overwrite", input="timestamp,value"), 0)
        self.assertEqual(len(np.load(self.path)), 0)

    def test_overwriting_spares_a_reader_and_a_link(self):
        self.expect(run("stream_demo", "--count=50000", self.output), 0)
        mapped = np.load(self.path, mmap_mode="r")
        link = self.folder / "link.npy"
        link.symlink_to(self.path)
        self.expect(run("stream_demo", "--count=1", f"--output={link}", "--overwrite"), 0)
        self.check_values(mapped)
        self.assertTrue(link.is_symlink())
        self.assertEqual(len(np.load(self.path)), 1)

    def test_search_stores_offsets(self):
        search = ["--workload=search", "--pattern=ab", "--input=-", self.output, "--overwrite"]
        self.expect(run("stream_demo", *search, input="abc" * 1000), 0)
        self.assertEqual(sorted(np.load(self.path)), list(range(0, 3000, 3)))
        self.expect(run("stream_demo", *search, "--count=7", input="abc" * 1000), 0)
        self.assertEqual(len(np.load(self.path)), 7)

    def test_stream_anomaly_stores_what_it_would_print(self):
        for flags in [[], ["--threshold=0.999", "--mode=batch", "--partitions=2"]]:
            result = run("stream_anomaly", SAMPLE, *flags, self.output, "--overwrite")
            self.expect(result, 0)
            self.assertEqual(result.stdout, "")
            self.check_rows(np.load(self.path), run("stream_anomaly", SAMPLE, *flags).stdout)

    def test_stream_anomaly_cuts_no_text_short(self):
        text = f"series,timestamp,value\n={'a' * 63},{'t' * 48},1\n{'b' * 65},tt,1\n"
        result = run("stream_anomaly", self.output, input=text)
        self.expect(result, 1, "has 65 bytes; --output stores 64 at most")
        self.assertIn("stdin:3: the series", result.stderr)
        self.assertEqual(np.load(self.path).tolist(), [(b"=" + b"a" * 63, b"t" * 48, 1, 0)])

    @unittest.skipUnless((BIN / "sink_bench").exists(), "it is not built with sanitizers")
    def test_the_benchmark_runs_and_tidies_up(self):
        result = run("sink_bench", self.output, "--bytes=2MiB", "--repeats=1")
        self.expect(result, 0)
        self.assertRegex(result.stdout, r"sink_vs_alone +\d")
        self.assertFalse(self.path.exists())


@unittest.skipUnless(BACKEND == "cpu" and (BIN / "sink_bench").exists(), "once is enough")
class FieldLists(SinkTest):
    def test_a_list_that_differs_from_the_type_does_not_compile(self):
        many = [f"m{n}" for n in range(256)]
        for members, names, said in [
            ("int a; float b;", "b, a", None),
            (f"char {', '.join(many)};", ", ".join(many), None),
            ("int a; char b; char c;", "a, b", "decomposes into 3|binds to 3"),
            ("int a; float b;", "a, a", "hoststream_member_a"),
            ("int a; float b;", "a, c", "is not a member|no member named"),
            ("int a; int* b;", "a, b", "a sink cannot describe this type"),
            ("struct { int x; } a;", "a", "a sink cannot describe this type"),
            ("int a : 3;", "a", "bit-field"),
        ]:
            source = f"""#include <hoststream/fields.hpp>
                struct R {{ {members} }};
                HOSTSTREAM_FIELDS(R, {names});"""
            compiler = [os.environ.get("CXX", "c++"), "-std=c++20", f"-I{ROOT}/include"]
            result = subprocess.run(
                [*compiler, "-fsyntax-only", "-xc++", "-"],
                input=source,
                capture_output=True,
                text=True,
                check=False,
            )
            self.expect(result, 1 if said else 0)
            self.assertRegex(result.stderr, said or "^$")


if __name__ == "__main__":
    main()
