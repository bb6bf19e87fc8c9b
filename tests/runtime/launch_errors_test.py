"""Every error that the Toolkit's headers document for a launch fails a channel.

The only argument is the folder of those headers.
"""

import re
import sys
import unittest
from pathlib import Path

HEADERS = Path(sys.argv[1])
SOURCE = Path(__file__).resolve().parents[2] / "runtime/backend/cuda_launches.cpp"
CALLS = {
    "cuda_runtime_api.h": [
        "cudaLaunchKernel",
        "cudaLaunchKernelExC",
        "cudaLaunchCooperativeKernel",
    ],
    "cuda.h": ["cuLaunchKernel", "cuLaunchKernelEx", "cuLaunchCooperativeKernel"],
}
ERROR = r"\b(?:cudaError|CUDA_ERROR_)\w+"


def documented(header, call):
    text = (HEADERS / header).read_text()
    end = re.search(rf"API {call}\(", text).start()
    comment = text[text.rindex("/**", 0, end) : end]
    return set(re.findall(ERROR, comment.split("\\return")[-1])) - {"cudaError_t"}


class LaunchErrors(unittest.TestCase):
    def test_each_is_known(self):
        # The runtime and the driver give an error the same number.
        enums = (HEADERS / "driver_types.h").read_text() + (HEADERS / "cuda.h").read_text()
        numbers = dict(re.findall(rf"({ERROR}) += +(\d+)", enums))
        known = {numbers[name] for name in re.findall(rf"case ({ERROR}):", SOURCE.read_text())}
        for header, calls in CALLS.items():
            for call in calls:
                with self.subTest(call):
                    errors = documented(header, call)
                    self.assertGreater(len(errors), 5)
                    self.assertEqual({name for name in errors if numbers[name] not in known}, set())
        self.assertNotIn(numbers["cudaErrorMemoryAllocation"], known)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
