"""The service example: answers in order, back-pressure, and a shutdown that is bounded."""

import signal
import subprocess

from support import BIN, ProgramTest, main

SERVICE = BIN / "example_service"
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
NUMBERS = range(1, 50001)
QUESTIONS = "".join(f"{n}\n" for n in NUMBERS)


def steps(n):
    count = 0
    while n != 1:
        n, count = n // 2 if n % 2 == 0 else 3 * n + 1, count + 1
    return count


def answers():
    return "".join(f"{n} {steps(n)}\n" for n in NUMBERS)


class Service(ProgramTest):
    def serve(self, **options):
        return subprocess.run(SERVICE, timeout=60, check=False, **PIPES, **options)

    def questions(self):
        (self.folder / "questions").write_text(QUESTIONS)
        return (self.folder / "questions").open()

    def test_a_pipe_and_a_file_are_answered_in_order(self):
        with self.questions() as file:
            for result in [self.serve(input=QUESTIONS), self.serve(stdin=file)]:
                self.expect(result, 0, "50000 answered, 0 unanswered")
                self.assertTrue(result.stdout == answers())

    def test_a_malformed_line_is_named_and_the_rest_are_answered(self):
        result = self.serve(input=" 27 \r\nx\n0\n4294967296\n" + "1" * 9000 + "\n4294967295")
        self.expect(result, 1, "line 5: not a number")
        self.assertEqual(result.stdout, "27 111\n4294967295 451\n")

    def test_a_signal_ends_an_idle_service(self):
        with subprocess.Popen(SERVICE, stdin=subprocess.PIPE, **PIPES) as process:
            print(27, file=process.stdin, flush=True)
            self.assertEqual(process.stdout.readline(), "27 111\n")
            process.send_signal(signal.SIGINT)
            self.assertEqual(process.wait(timeout=30), 0)

    def test_a_signal_ends_it_although_nobody_reads(self):
        with self.questions() as file, subprocess.Popen(SERVICE, stdin=file, **PIPES) as process:
            first = process.stdout.readline()
            process.terminate()
            process.wait(timeout=30)
            out = first + process.stdout.read()
            self.assertTrue(answers().startswith(out))
            self.assertRegex(process.stderr.read(), rf" {len(out.splitlines())} answered, \d+ un")


if __name__ == "__main__":
    main()
