"""What stream_anomaly reads, refuses and prints. None of it depends on the backend."""

import os

from stream_anomaly_support import (
    DEADLINE,
    HEADER,
    AnomalyTest,
    anomaly,
    reference,
    rows_of,
    running,
)
from support import main

VALUES = ["47.5", "45.868", "-3", "1200.25", "44"]
ROWS = [("Zürich 🌡", f"2025-03-03 09:0{n}", value) for n, value in enumerate(VALUES)]
WANTED = [(*row, score) for row, score in zip(ROWS, reference(map(float, VALUES)), strict=True)]


def saved(header="series,timestamp,value", row="{0},{1},{2}", end="\n", mark="."):
    lines = (row.format(series, time, value.replace(".", mark)) for series, time, value in ROWS)
    return end.join([header, *lines]) + end


def with_values(values, delimiter):
    rows = "".join(f't{delimiter}"{value}"\n' for value in values)
    return f"timestamp{delimiter}value\n{rows}".encode()


class AsPeopleSaveThem(AnomalyTest):
    def test_each_form_gives_the_same_scores_without_a_word(self):
        tabs = {"header": "series\ttimestamp\tvalue", "row": "{0}\t{1}\t{2}"}
        semicolons = {"header": "series;timestamp;value", "row": "{0};{1};{2}"}
        forms = {
            "CRLF": saved(end="\r\n"),
            "CR": saved(end="\r"),
            "no final newline": saved()[:-1],
            "tabs": saved(**tabs),
            "semicolons": saved(**semicolons),
            "bars": saved("series|timestamp|value", "{0}|{1}|{2}"),
            "decimal commas": saved(**semicolons, mark=","),
            "decimal commas and tabs": saved(**tabs, mark=","),
            "decimal commas in quotes": saved(row='{0},{1},"{2}"', mark=","),
            "quotes": saved('"series","timestamp","value"', '"{0}","{1}","{2}"')[:-1],
            "case and padding": saved(" SERIES , TimeStamp\u00a0,Value ", " {0} , {1},\u00a0{2} "),
            "order": saved("value,series,timestamp", "{2},{0},{1}"),
            "extra columns": saved(
                ',series,"a\nb",timestamp,value,c;d', '7,{0},"x,\n""y""",{1},{2},z'
            ),
            "unused columns left off": saved("series,timestamp,value,note"),
            "trailing delimiters": saved(row="{0},{1},{2},,"),
            "blank rows": "\n\n" + saved(end='\n\n , ,""\n'),
            "title rows": 'sep=;\n"Q1" of 5" disks, by value\nRows;5\n\n' + saved(**semicolons),
            "a title that opens a quote": '"Report\n' + saved(),
            "a repeated header": saved(end="\n\ufeffseries,timestamp,value\n"),
        }
        files = {name: text.encode() for name, text in forms.items()}
        for encoding in ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]:
            files[encoding] = ("\ufeff" + saved(**tabs, end="\r\n")).encode(encoding)
        for name, data in files.items():
            with self.subTest(name):
                result = anomaly(data=data)
                self.assertEqual((result.returncode, result.stderr), (0, ""))
                self.expect_rows(rows_of(result.stdout), WANTED)

    def test_flags_name_other_columns(self):
        flags = ["--series-column=Host", "--timestamp-column=when", "--value-column=series"]
        data = saved("host,when,series,value", "{0},{1},{2},0").encode()
        self.expect_rows(self.rows(*flags, data=data), WANTED)

    def test_files_are_series_by_their_stem_and_each_has_its_own_form(self):
        (self.folder / "a.b.csv").write_text("timestamp,value\n1,1.5\n")
        (self.folder / "c.txt").write_text("value;timestamp;series\n2,5;2;a.b\n")
        files = [self.folder / "a.b.csv", "-", self.folder / "c.txt"]
        rows = self.rows(*files, data=b"timestamp,value\n3,4\n")
        wanted = [("a.b", "1", "1.5", 0), ("stdin", "3", "4", 0), ("a.b", "2", "2.5", 1)]
        self.assertEqual(rows, wanted)

    def test_files_with_one_stem_are_series_by_their_paths(self):
        files = [self.folder / host / "cpu.csv" for host in ("h1", "h2")]
        for value, path in enumerate(files):
            path.parent.mkdir()
            path.write_text(f"timestamp,value\n1,{value}\n")
        wanted = [(str(path), "1", str(value), 0) for value, path in enumerate(files)]
        self.assertEqual(self.rows(*files, files[0]), [*wanted, (str(files[0]), "1", "0", 0.5)])

    def test_missing_values_are_skipped_and_counted(self):
        data = with_values(["1", "", "NaN", "-nan", " ", "NA", "1"], ",")
        result = anomaly("--missing=NA", data=data)
        self.expect(result, 0, "stdin:3: warning: skipped 5 rows")
        self.assertEqual([row[3] for row in rows_of(result.stdout)], [0, 0.5])

    def test_input_without_rows_gives_the_header(self):
        for data, said in [(b"", "the input is empty"), (b"timestamp,value", "")]:
            result = anomaly(data=data)
            self.expect(result, 0, said)
            self.assertEqual(result.stdout, HEADER)


class Numbers(AnomalyTest):
    def test_a_spelling_is_read_as_the_file_or_the_flag_shows(self):
        for delimiter, flags, written, wanted in [
            (",", [], ["+1.50", "\u22122", ".5", "1E3", "1.234"], "1.50 -2 .5 1E3 1.234"),
            (",", [], ["1,234,567.5", "7", "1,234"], "1234567.5 7 1234"),
            (",", [], ["41.2", "1,210"], "41.2 1210"),
            (",", [], ["0,125", "7", "1,234"], "0.125 7 1.234"),
            (";", [], ["1.234,5", "1.234", "1,5e3"], "1234.5 1234 1.5e3"),
            (";", [], ["1 234,5", "1\u202f234", "1'234'567"], "1234.5 1234 1234567"),
            ("\t", [], ["950", "1.234.567", "1.234"], "950 1234567 1234"),
            (",", [], ["1.234", "2.5", "1,234"], "1.234 2.5 1234"),
            (",", [], ["1.234", "950"], "1.234 950"),
            (",", [], ["41 %", "4.5%", "-1e2 %"], "41 4.5 -1e2"),
            (";", [], ["1.234,5\u00a0€", "1.234 €"], "1234.5 1234"),
            (",", ["--decimal=point"], ["1,234", "1.234"], "1234 1.234"),
            (",", ["--decimal=comma"], ["1,234", "1.234"], "1.234 1234"),
        ]:
            with self.subTest(written):
                rows = self.rows(*flags, data=with_values(written, delimiter))
                scores = reference(map(float, wanted.split()))
                pairs = zip(wanted.split(), scores, strict=True)
                self.expect_rows(rows, [("stdin", "t", *pair) for pair in pairs])

    def test_doubt_and_disagreement_are_refused(self):
        for delimiter, flags, written, line, said in [
            (",", [], ["7", "1,234"], 3, "--decimal=comma for 1.234, or --decimal=point for 1234"),
            ("\t", [], ["1,234", "2,5"], 2, "is ambiguous"),
            (";", [], ["1,200", "1,300"], 2, "is ambiguous"),
            (",", [], ["1.234", "1,234"], 3, "is ambiguous"),
            (
                ";",
                [],
                ["987", "1.234"],
                3,
                "=point for 1.234, or --decimal=comma for 1234",
            ),
            (",", [], ["1.234", "1.234,5"], 3, "for lack of --decimal, line 2 was read with"),
            (";", [], ["1,5", "2.5"], 3, "line 2 was read with a decimal comma"),
            (";", ["--decimal=point"], ["1,5"], 2, "--decimal says point"),
        ]:
            with self.subTest(written):
                result = anomaly(*flags, data=with_values(written, delimiter))
                self.expect(result, 1, said)
                self.assertIn(f"stdin:{line}: ", result.stderr)
                self.assertEqual(len(rows_of(result.stdout)), line - 2)

    def test_what_is_no_finite_number_is_refused(self):
        for text in [
            "1h30m",
            "<5",
            "5 (estimate)",
            "0x10",
            "1,23,456",
            "1.2.3",
            "1,234,5",
            "1 2",
            "+-1",
            "-",
            "e5",
        ]:
            self.expect(anomaly(data=with_values([text], ",")), 1, f"'{text}' is not a number")
        for text in ["inf", "-Infinity", "1e999"]:
            self.expect(anomaly(data=with_values([text], ",")), 1, f"'{text}' is outside the range")


class Refusals(AnomalyTest):
    def refused(self, data, line, said, *flags, delivered=0):
        with self.subTest(said):
            path = self.folder / "in.csv"
            path.write_bytes(data)
            result = anomaly(*flags, path, "-", data=b"timestamp,value\nnever,1\n")
            self.expect(result, 1, said)
            self.assertIn(f"{path}:{line}: ", result.stderr)
            self.assertEqual(len(rows_of(result.stdout)), delivered)

    def test_a_bad_row_gets_file_line_and_cause_after_the_rows_before_it(self):
        for end in [b"\n", b"\r\n", b"\r"]:
            start = b'series,timestamp,value\n\n"a\nb",t,1\n'.replace(b"\n", end)
            for row, said in [
                (b"a,t", "the header has 3 fields, but this row has 2"),
                (b"a,t,1,x", "the header has 3 fields, but this row has 4"),
                (b"a,t,1,5", "a value with a comma needs quotes"),
                (b"a,,1", "the timestamp is empty"),
                (b"a,Total,1", "the timestamp 'Total' marks a summary"),
                (b",t,1", "the series name is empty"),
                (b'a,"t"x,1', "a quote is out of place in field 2"),
                (b'a,"t,1\na,t,2\n', "the quote that opens field 2 is not closed"),
                (b"a,t,1\0", "NUL byte"),
                (b"a,t,\x1b[2J", "the value '?[2J' is not a number"),
            ]:
                self.refused(start + row, 5, said, delivered=1)

    def test_a_bad_header_gets_file_line_and_cause(self):
        self.refused(b"1,2\n3,4\n", 1, "found no header with the columns 'timestamp' and 'value'")
        self.refused(b"Title\ntimestamp,level\n1,2\n", 2, "no column 'value'")
        self.refused(b"timestamp,value\n1,2\n", 1, "no column 'host'", "--series-column=host")
        self.refused(b"value,timestamp,Value\n", 1, "columns 1 and 3 are both called 'Value'")
        self.refused(b"timestamp,value,;timestamp;value\n", 1, "two different delimiters")
        self.refused(b"1,2\ntimestamp,value\n3,4\n", 1, "stands above the header")

    def test_a_bad_encoding_gets_file_line_and_cause(self):
        text = "timestamp,value\n1,2\n"
        self.refused(text.encode("utf-16-le"), 1, "UTF-16 without a byte-order mark")
        wide = ("\ufeff" + text).encode("utf-16-le")
        self.refused(wide + b"\x00\xdc3\x00", 3, "not valid UTF-16LE", delivered=1)
        self.refused(wide + b"3", 3, "ends inside a UTF-16LE character", delivered=1)

    def test_each_limit_is_allowed_and_one_more_is_refused(self):
        header = b"series,timestamp,value,note\n"
        row = b"a,t,1,".ljust(65536, b"x")
        self.refused(header + row + b"\n" + row + b"x\n", 3, "limit of 65536 bytes", delivered=1)
        row = b"a" * 1024 + b",t,1\n"
        self.refused(header + row + b"a" + row, 3, "limit of 1024 bytes", delivered=1)
        rows = b"".join(b"%d,t,1\n" % n for n in range(100001))
        self.refused(header + rows, 100002, "limit of 100000 series", delivered=100000)
        self.refused(header + rows, 4, "limit of 2 series", "--max-series=2", delivered=2)
        self.assertEqual(len(self.rows(data=b"title\n" * 64 + header + row)), 1)

    def test_a_limit_is_refused_without_waiting_for_the_end(self):
        for data, said in [
            (b"x" * 65537, b"the line is longer"),
            (b'timestamp,value\n"' + b"x\n" * 32769, b"is a quote not closed?"),
            (b"title\n" * 65, b"found no header"),
        ]:
            with running() as process:
                process.stdin.write(data)
                self.assertEqual(process.wait(timeout=DEADLINE), 1)
                self.assertIn(said, process.stderr.read())


class Output(AnomalyTest):
    def printed(self, texts):
        quoted = ['"' + text.replace('"', '""') + '"' for text in texts]
        data = "series,timestamp,value\n" + "".join(f"{text},{text},-1\n" for text in quoted)
        return [row[:3] for row in self.rows("--keep-unlike-rows", data=data.encode())]

    def test_text_passes_through_unaltered(self):
        texts = ["a,b", 'say "hi"', "a\r\nb", "a\rb", " x ", "007", "-5", "+1.5", "-", "a=b", "'x"]
        self.assertEqual(self.printed(texts), [(text, text, "-1") for text in texts])

    def test_a_formula_is_escaped(self):
        texts = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", '=HYPERLINK("a","b")', "-inf"]
        self.assertEqual(self.printed(texts), [("'" + text, "'" + text, "-1") for text in texts])

    def test_bytes_of_another_encoding_pass_through(self):
        result = anomaly(data=b"series,timestamp,value\nZ\xfcrich,t,1\n")
        self.assertEqual(result.stdout, HEADER + b"Z\xfcrich,t,1,0\n")


class Usage(AnomalyTest):
    def test_bad_usage_names_the_cause(self):
        for flags, said in [
            (["--mode=fast"], "--mode is 'fast'"),
            (["--threshold=0,9"], "--threshold is '0,9'"),
            (["--threshold=nan"], "--threshold is 'nan'"),
            (["--window=0"], "--window is '0'"),
            (["--window=50", "--step=51"], "--step is '51'; allowed: a whole number from 1 to 50"),
            (["--step=1", "--max-series=1000000"], "--max-series is '1000000'"),
            (["--partitions=65"], "from 1 to 64"),
            (["--decimal=dot"], "auto, point or comma"),
            (["--hash-lines=maybe"], "comment or data"),
            (["--value-column=Timestamp"], "--value-column is 'Timestamp'"),
            (["--header=a,b"], "--header is 'a,b'"),
            (["-", "no-such-file"], "'no-such-file': No such file"),
            ([self.folder], "Is a directory"),
        ]:
            with self.subTest(flags):
                result = anomaly(*flags)
                self.expect(result, 2, said)
                self.assertEqual(result.stdout, b"")

    def test_help_states_the_limits(self):
        self.assertIn(b"65536 bytes a row", anomaly("--help").stdout)

    def test_only_auto_falls_back_to_the_cpu(self):
        no_gpu = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
        self.expect(anomaly("--backend=auto", env=no_gpu), 0, "cpu backend, because")
        self.expect(anomaly("--backend=cuda", env=no_gpu), 1, "the CPU backend")


if __name__ == "__main__":
    main()
