"""Streams the high scores of a PyTorch tensor from a running Triton kernel, and checks them."""

import sys

import numpy as np
import torch
import triton
import triton.language as tl

import hoststream
from hoststream.triton import layout, push

Hit = np.dtype([("id", "u8"), ("score", "f4")], align=True)
HIT = layout(Hit)


@triton.jit
def find(handle: tl.tensor, scores: tl.tensor, count: tl.tensor, BLOCK: tl.constexpr) -> None:
    ids = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    score = tl.load(scores + ids, ids < count, other=0)
    push(handle, HIT, (ids, score), score > 0.5)


def main() -> None:
    count = 210_000_000
    scores = torch.rand(count, device="cuda")
    right = scores.cpu().numpy()
    stream = torch.cuda.current_stream()
    seen = np.zeros(count, bool)
    delivered = while_running = 0

    with hoststream.Channel(Hit) as hits:
        find[(triton.cdiv(count, 1024),)](hits.writer(), scores, count, BLOCK=1024)
        hits.close(stream)
        for batch in hits:
            ids = batch["id"].view(np.int64)
            if not np.array_equal(batch["score"], right[ids]):
                sys.exit("a record is wrong")
            seen[ids] = True
            delivered += len(batch)
            while_running += 0 if stream.query() else len(batch)

    if delivered != seen.sum() or not np.array_equal(seen, right > 0.5):
        sys.exit("records were lost or doubled")
    print(f"{delivered} verified records, {while_running} of them while the kernel ran")


if __name__ == "__main__":
    main()
