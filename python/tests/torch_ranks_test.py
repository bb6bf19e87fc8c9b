"""DDP, FSDP2 and tensor parallelism, with two ranks on the CPU backend. Skipped without PyTorch.

The test runs this file under torchrun, with gloo on loopback.
"""

import copy
import importlib.util
import os
import socket
import subprocess
import sys
import unittest
from contextlib import contextmanager

import hoststream

if importlib.util.find_spec("torch") is None:
    raise unittest.SkipTest("needs PyTorch")

import torch
import torch.distributed as dist
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import Partial, init_device_mesh
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

from hoststream.torch import Monitor, hook, send

check = unittest.TestCase()


@contextmanager
def expecting(*due):
    got = []
    with hoststream.Tap(backend="cpu", capacity_bytes=1 << 20) as tap:
        tap.subscribe(lambda name, array: got.append((name, torch.from_numpy(array))))
        yield tap
    check.assertEqual([name for name, _ in got], [name for name, _ in due])
    torch.testing.assert_close([value for _, value in got], [value for _, value in due])


def one_rank():
    dist.init_process_group("gloo")
    mesh, rank = init_device_mesh("cpu", (2,)), dist.get_rank()
    torch.manual_seed(0)
    plain = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.ReLU(), torch.nn.Linear(8, 8))
    batches = torch.randn(2, 4, 8)
    own = batches[rank]
    slopes = torch.autograd.grad(plain(batches).sum() / 2, list(plain.parameters()))
    norm = torch.cat([slope.flatten() for slope in slopes]).norm()

    for wrap in lambda model: model, lambda model: torch.compile(model, backend="aot_eager"):
        torch.compiler.reset()
        model = copy.deepcopy(plain)
        with expecting(("1", plain[:2](own)), ("slope", slopes[0])) as tap:
            hook(tap, model, "1")
            replicated = wrap(torch.nn.parallel.DistributedDataParallel(model))
            replicated(own).sum().backward()
            send(tap, model[0].weight.grad, "slope")

        model = fully_shard(copy.deepcopy(plain), mesh=mesh)
        due = ("1", plain[:2](own)), ("shard", slopes[0].chunk(2)[rank]), ("norm", norm)
        with expecting(*due) as tap:
            hook(tap, model, "1")
            wrap(model)(own).sum().backward()
            tap.send(model[0].weight.grad, "shard")
            found = torch.nn.utils.clip_grad_norm_(model.parameters(), 1e9)
            send(tap, found.full_tensor(), "norm")

        for spread, rows in (torch.nn.parallel.DistributedDataParallel, 8), (fully_shard, 4):
            model, reports = copy.deepcopy(plain), []
            run = wrap(spread(model, **({"mesh": mesh} if spread is fully_shard else {})))
            with Monitor(model, "1", on_step=reports.append) as monitor:
                run(own).sum().backward()
                monitor.step()
            part, found = slopes[0].split(rows)[rank * 4 // rows], reports[0].gradients["0.weight"]
            check.assertEqual(found.count, part.numel())
            check.assertAlmostEqual(found.mean, part.mean().item(), 5)
            check.assertAlmostEqual(reports[0].outputs["1"].max, plain[:2](own).max().item(), 5)

        plan = {
            "0": ColwiseParallel(use_local_output=False),
            "2": RowwiseParallel(use_local_output=False),
        }
        model, both = parallelize_module(copy.deepcopy(plain), mesh, plan), batches[0]
        with expecting(("1", plain[:2](both).chunk(2, 1)[rank]), ("2", plain(both))) as tap:
            hook(tap, model, "1", "2")
            wrap(model)(both).sum().backward()

        partial = dist.tensor.DTensor.from_local(own, mesh, [Partial()])
        with expecting() as tap:
            for refused in tap.send, wrap(lambda tensor, tap=tap: send(tap, tensor)):
                with check.assertRaisesRegex(ValueError, r"full_tensor\(\)"):
                    refused(partial)
    dist.barrier()
    dist.destroy_process_group()


class Ranks(unittest.TestCase):
    def test_each_rank_sends_its_own_part_and_no_partial_sum(self):
        with socket.create_server(("127.0.0.1", 0)) as spare:
            port = spare.getsockname()[1]
        flags = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
        command = [sys.executable, "-m", "torch.distributed.run", *flags, __file__, "--rank"]
        variables = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
        subprocess.run(command, env=variables, check=True, timeout=300)


if __name__ == "__main__":
    one_rank() if "--rank" in sys.argv else unittest.main()
