"""What stream_anomaly makes of other tools' exports: comments, several tables, odd rows, units."""

import re

from stream_anomaly_support import AnomalyTest, anomaly, rows_of
from support import main

SKIP, KEEP = "--skip-bad-rows", "--keep-unlike-rows"
COMMENT, DATA = "--hash-lines=comment", "--hash-lines=data"


class Export(AnomalyTest):
    def check(self, text, values, *flags, said=(), status=0):
        """Each of `said` is in stderr; without any, it must be empty. Returns the rows."""
        with self.subTest(text=text[:200], flags=flags):
            result = anomaly(*flags, data=text.encode())
            self.expect(result, status)
            rows = rows_of(result.stdout)
            self.assertEqual([row[2] for row in rows], values.split())
            for part in said:
                self.assertIn(part, result.stderr)
            if not said:
                self.assertEqual(result.stderr, "")
            return rows


class UnlikeRows(Export):
    def test_another_width_is_refused_with_both_lines_and_the_flag(self):
        header = "timestamp,value,note\n"
        text = header + "1,950\n2,1,234\n3,980\n"
        said = ["stdin:3: this row has 3 fields, but line 2 has 2", KEEP, SKIP]
        self.check(text, "950", said=said, status=1)
        self.check(text, "950 1 980", KEEP)
        self.check(text, "950 980", SKIP, said=["skipped 1 row"])
        said = ["stdin:4: this row has 2 fields, but line 2 has 3"]
        self.check(header + "1,1,234\n" + header + "2,950\n", "1", said=said, status=1)

    def test_another_form_of_timestamp_is_refused_with_both_lines_and_the_flag(self):
        for usual, odd in [
            ("2026-01-01 00:00", "Median"),
            ("2026-01-01 00:00", "Mittelwert 2026"),
            ("2026-01-01 00:00", "00:02"),
            ("2026-01-01", "2026-01-01 Total"),
            ("2026-01-01", "2026-01"),
            ("01.02.2026", "02.2026"),
            ("1767225600", "合計"),
            ("17", "2 rows"),
        ]:
            for first, second in [(usual, odd), (odd, usual)]:
                said = [f"stdin:3: the timestamp '{second}' is unlike '{first}' in line 2", KEEP]
                text = f"timestamp,value\n{first},5\n{second},6\n"
                self.check(text, "5", said=said, status=1)
                self.check(text, "5 6", KEEP)

    def test_what_varies_within_one_export_is_read(self):
        for timestamps in [
            ["9", "10", "-1", "10.5", "1e-05"],
            ["2026-01-01T00:00:00Z", "2026-01-01T00:00:00.25Z", "2026-07-01T00:00:00+01:00"],
            ["2026-03-29 01:00:00-01:00", "2026-03-29 02:00:00.5+00:00"],
            ["9/30/26 9:59 AM", "10/1/26 12:00 PM"],
            ["Sep  9 10:00:00", "Oct 10 10:00:00"],
            ["2026-01-01", "2026-01-01 01:00"],
            ["May", "Août"],
        ]:
            rows = "".join(f"{timestamp},1\n" for timestamp in timestamps)
            self.check("timestamp,value\n" + rows, "1 " * len(timestamps))

    def test_many_are_counted_and_only_the_first_five_are_named(self):
        result = anomaly(SKIP, data=b"timestamp,value\n1,1\n" + b"x,1\n" * 1000)
        self.expect(result, 0, "stdin:3: warning: skipped 1000 rows")
        self.assertEqual(len(result.stderr.splitlines()), 6)


class Comments(Export):
    def test_a_comment_that_cannot_be_a_row_is_skipped_and_counted(self):
        for comment in ["#", '# 5" disks, "new', "#a,b,c", "# restarted at 10:02"]:
            text = f"timestamp,value\n{comment}\n1,5\n{comment}\r\n2,6\n"
            self.check(text, "5 6", said=["stdin:2: warning: skipped 2 rows commented out"])

    def test_a_line_that_could_be_a_row_or_a_header_needs_the_flag(self):
        for line in ["# 2,600", "#2,600", "# when,temperature"]:
            text = f"timestamp,value\n1,5\n{line}\n3,6\n"
            for flags in [], [SKIP]:
                self.check(text, "5", *flags, said=["stdin:3: ", COMMENT, DATA], status=1)
            self.check(text, "5 6", COMMENT, said=["stdin:3: warning: skipped 1 row commented out"])

    def test_data_may_start_with_a_hash(self):
        self.check("series,timestamp,value\ndev,1,5\n#ops,2,6\n# of jobs,2,7\n", "5 6 7", DATA)
        self.check('series,timestamp,value\na,1,5\n"# b",2,6\n"c\n# d",3,7\n', "5 6 7")


class LaterHeaders(Export):
    def test_each_annotated_table_of_influxdb_is_read_by_its_own_header(self):
        text = (
            "#datatype,string,long,dateTime:RFC3339,double\r\n#default,_result,,,\r\n"
            ",result,table,_time,_value\r\n,,0,2026-01-01T00:00:00Z,1.5\r\n\r\n"
            "#datatype,string,long,string,double,dateTime:RFC3339\r\n#default,_result,,,,\r\n"
            ",result,table,host,_value,_time\r\n,,1,n2,2.5,2026-01-01T00:01:00Z\r\n"
        )
        flags = ["--timestamp-column=_time", "--value-column=_value", "--series-column=table"]
        wanted = [("0", "2026-01-01T00:00:00Z", "1.5", 0), ("1", "2026-01-01T00:01:00Z", "2.5", 0)]
        self.assertEqual(self.check(text, "1.5 2.5", *flags, said=["2 rows commented out"]), wanted)
        text += ",result,table,host,count,_stop\r\n,,2,n3,8640,2026-01-02T00:00:00Z\r\n"
        self.check(text, "1.5 2.5", *flags, SKIP, said=["the header has no column '_time'"])

    def test_columns_may_move_even_to_where_the_old_value_is_empty(self):
        self.check("timestamp,value\n1,5\nvalue,timestamp\n6,2\ntimestamp,,value\n3,0,7\n", "5 6 7")

    def test_a_header_may_be_a_comment(self):
        text = "# host;timestamp;value\na;1;5\n# host;value;timestamp\nb;6;2\n"
        rows = self.check(text, "5 6", "--series-column=host")
        self.assertEqual([row[:2] for row in rows], [("a", "1"), ("b", "2")])

    def test_rows_under_a_header_without_the_column_are_never_scored(self):
        for mark in ["", "# "]:
            text = f"timestamp;value\n1;5\n{mark}timestamp;free\n2;900\nvalue;timestamp\n6;3\n"
            self.check(text, "5", said=["stdin:3: the header has no column 'value'"], status=1)
            self.check(text, "5 6", SKIP, said=["stdin:3: warning: skipped 2 rows"])

    def test_the_wanted_table_need_not_be_the_first(self):
        for rows in [1, 100]:
            text = "# timestamp;user\n" + "1;900\n" * rows + "# timestamp;value\n1;5\n"
            self.check(text, "", said=["stdin:1: the header has no column", SKIP], status=1)
            self.check(text, "5", SKIP, said=[f"skipped {rows + 1} rows"])
        self.check("timestamp;user\n1;900\n", "", SKIP, said=["no column 'value'"], status=1)

    def test_series_do_not_run_together_under_a_header_without_theirs(self):
        text = "series,timestamp,value\na,1,5\nhost,timestamp,value\nb,2,6\n"
        self.check(text, "5", said=["stdin:3: the header has no column 'series'"], status=1)

    def test_joined_files_may_each_have_a_byte_order_mark_before_a_quote(self):
        self.check('\ufeff"timestamp","value"\n1,5\n\ufeff"value","timestamp"\n6,2\n', "5 6")

    def test_a_row_without_a_value_is_no_header_for_naming_a_column(self):
        self.check("timestamp,field,value\n1,timestamp,\n2,value,5\n", "5", said=["skipped 1 row"])


class MissingValues(Export):
    def test_a_number_is_missing_however_it_is_spelled(self):
        text = "timestamp;value\n1;5\n2;-999,0\n3;-9,99e2\n4;6\n"
        self.check(text, "5 6", "--missing=-999", said=["skipped 2 rows"])
        text = "timestamp;value\n1;1.234,5\n2;9.999\n"
        self.check(text, "1234.5", "--missing=9999", said=["skipped 1 row"])
        text = "timestamp,value\n1,5 ms\n2,-1.0\n3,-1 ms\n"
        self.check(text, "5", "--missing=-1", said=["skipped 2 rows"])

    def test_a_doubtful_number_is_missing_only_as_it_is_spelled(self):
        text = "timestamp;value\n1;1\n2;1.000\n"
        self.check(text, "1", "--missing=1.000", said=["skipped 1 row"])

    def test_there_may_be_several(self):
        text = "timestamp, value\n1, [N/A]\n2, [Not Supported]\n3, 41\n"
        flags = ["--missing", "[N/A]", "--missing", "[Not Supported]"]
        self.check(text, "41", *flags, said=["skipped 2 rows"])


class Units(Export):
    def test_each_series_has_its_own(self):
        self.check("series,timestamp,value\na,1,41 %\nb,1,512 MiB\nc,1,7\na,2,43%\n", "41 512 7 43")

    def test_a_currency_may_come_first(self):
        self.check('timestamp,value\n1,$5.00\n2,"-$1,234.50"\n', "5.00 -1234.50")
        self.check("timestamp,value\n1,$5\n2,€6\n", "5", said=["the unit '€'"], status=1)

    def test_a_change_within_a_series_is_refused(self):
        for first, second, said in [
            ("5 MiB", "1 GiB", "the unit 'GiB', but the series 'stdin' began with the unit 'MiB'"),
            ("5 mW", "1 MW", "the unit 'MW'"),
            ("5", "1k", "began with no unit"),
            ("5k", "900", "the value has no unit"),
        ]:
            text = f"timestamp,value\n1,{first}\n2,{second}\n"
            self.check(text, "5", said=["stdin:3: ", said], status=1)

    def test_a_series_keeps_its_unit_in_the_next_file(self):
        (self.folder / "first.csv").write_text("series,timestamp,value\nstdin,1,5 ms\n")
        files = [self.folder / "first.csv", "-"]
        self.check("timestamp,value\n2,1 s\n", "5", *files, said=["the unit 's'"], status=1)


class Advice(Export):
    def test_the_flag_skips_and_counts_each_row_for_which_it_is_advised(self):
        bad = ["LINUX-RESTART", "2,6,7", "2,oops", "2,inf", ",6", "Total,6", '2,"6"x', "2,6 ms"]
        for row in bad:
            text = f"timestamp,value\n1,5\n{row}\n3,7\n"
            self.check(text, "5", said=["stdin:3: ", SKIP], status=1)
            self.check(text, "5 7", SKIP, said=["stdin:3: warning: skipped 1 row that"])
        text = "timestamp,value\n1,5\n" + "\n".join([*bad, "Mean,6", "3,7"])
        self.check(text, "5 7", SKIP, said=["stdin:3: warning: skipped 9 rows that"])

    def test_missing_is_advised_only_for_a_value_without_digits(self):
        for value, advised in [("n/a", True), ("inf", True), ("(5.00)", False), ("1h30", False)]:
            result = anomaly(data=f"timestamp,value\n1,{value}\n".encode())
            self.assertEqual((result.returncode, "--missing" in result.stderr), (1, advised))

    def test_a_first_column_without_a_name_can_be_named(self):
        text = ",value\n2026-01-01,5\n"
        self.check(text, "", said=["--timestamp-column"], status=1)
        self.check(text, "5", "--timestamp-column", "")

    def test_the_flag_hides_nothing_that_reaches_beyond_one_row(self):
        for rows, said in [
            ('2,"6\n3,7\n4,"8"\n', "a quote is out of place"),
            ('2,"6,5"\n', "the value needs a decimal comma"),
            ("2,6\0\n", "NUL byte"),
        ]:
            text = "timestamp,value\n1,5.5\n" + rows
            self.check(text, "5.5", SKIP, said=[said], status=1)
            self.assertNotIn(SKIP, anomaly(data=text.encode()).stderr)

    def test_each_decimal_mark_that_is_offered_gives_the_number_promised(self):
        for values in [["7", "1,234"], ["1.234", "5,678"]]:
            data = ("timestamp\tvalue\n" + "".join(f"t\t{value}\n" for value in values)).encode()
            offers = re.findall(r"(--decimal=\w+) for ([\d.]+)", anomaly(data=data).stderr)
            self.assertTrue(offers, values)
            for flag, number in offers:
                self.assertIn(number, [row[2] for row in self.rows(flag, data=data)])


if __name__ == "__main__":
    main()
