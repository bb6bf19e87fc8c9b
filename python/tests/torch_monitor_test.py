"""Monitor, on a GPU or else on the CPU backend. Skipped without PyTorch."""

import copy
import math
import pickle
import subprocess
import sys
import time
from pathlib import Path

import pytest

import hoststream

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

from hoststream.torch import Monitor  # noqa: E402

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
needs_gpu = pytest.mark.skipif(DEVICE != "cuda", reason="needs a GPU")


class Model(nn.Module):
    """Its layers run in the reverse of the order in which they are declared."""

    def __init__(self, call=lambda layer, x: layer(x)):
        super().__init__()
        torch.manual_seed(0)
        self.layers, self.call = nn.ModuleList(nn.Linear(4, 4) for _ in range(3)), call
        self.to(DEVICE)

    def forward(self, x):
        for layer in reversed(self.layers):
            x = self.call(layer, x).tanh()
        return x.square().mean()


def batch(seed):
    return torch.randn(5, 4, generator=torch.Generator().manual_seed(seed)).to(DEVICE)


def assert_summarizes(got, *tensors):
    values = torch.cat([tensor.detach().double().flatten() for tensor in tensors])
    due = values.min(), values.max(), values.mean(), values.square().mean().sqrt()
    assert (got.count, got.nans, got.infinities) == (values.numel(), 0, 0)
    assert (got.min, got.max, got.mean, got.rms) == pytest.approx([*map(float, due)], abs=1e-5)


@pytest.fixture
def reports():
    torch.compiler.reset()
    return []


def test_the_models_own_output_has_a_name_that_a_guard_cannot_take_for_none(reports):
    model = Model()
    with Monitor(model, "", on_step=reports.append) as monitor:
        model(batch(0) * math.nan)
        monitor.step()
    assert reports[0].first_non_finite == "<model>"
    assert reports[0].outputs["<model>"].nans == 1


def test_the_wrapper_of_a_compiled_model_is_refused_with_the_way_out(reports):
    with pytest.raises(ValueError, match="Pass the model that was given to torch.compile"):
        Monitor(torch.compile(Model(), backend="eager"), "layers.*", on_step=reports.append)


def test_the_wrapper_of_a_compiled_model_is_watched_under_its_own_names(reports):
    model = torch.compile(Model(), backend="aot_eager", fullgraph=True)
    with Monitor(model, "**.layers.0", on_step=reports.append) as monitor:
        model(batch(0)).backward()
        model.eval()(batch(1))
        monitor.step()
    assert {name: one.count for name, one in reports[0].outputs.items()} == {
        "_orig_mod.layers.0": 20
    }


@pytest.mark.parametrize("way", ["no_grad", "eval", "reentrant"])
def test_a_run_that_is_left_out_is_named_if_its_nan_reaches_the_step(reports, way):
    model, bad = Model(), batch(0) * math.nan
    with Monitor(model, "layers.*", on_step=reports.append) as monitor:
        if way == "reentrant":
            target = checkpoint(model, bad.requires_grad_(), use_reentrant=True)
        else:
            with torch.no_grad():
                target = model.train(way != "eval")(bad)
        (model.train()(batch(0)) - target).square().backward()
        monitor.step()
    first = reports[0].outputs[reports[0].first_non_finite]
    assert (reports[0].first_non_finite, first.count, first.nans) == ("layers.2", 40, 20)


def test_a_step_after_the_gradients_are_cleared_says_so(reports):
    with Monitor(model := Model(), on_step=reports.append) as monitor:
        model(batch(0)).backward()
        model.zero_grad()
        with pytest.warns(RuntimeWarning, match="before zero_grad") as said:
            monitor.step()
    assert said[0].filename == __file__


@pytest.mark.parametrize("backend", [None, "aot_eager", "inductor"])
def test_a_report_has_its_own_steps_accumulated_batches_and_no_evaluation(reports, backend):
    model, plain = Model(), Model()
    for each in model, plain:
        each.layers[1].bias.requires_grad_(False)
    run = model if backend is None else torch.compile(model, backend=backend, fullgraph=True)
    with Monitor(model, "layers.*", on_step=reports.append, every=2) as monitor:
        for step in range(5):
            for part in 0, 10:
                (loss := run(batch(step + part))).backward()
            monitor.step(loss=loss, more={"rate": step / 10})
            model.zero_grad()
            with torch.no_grad():
                run(batch(0) * math.nan)
            model.eval()
            run(batch(0) * math.nan)
            model.train()
    assert [report.step for report in reports] == [0, 2, 4]
    for report in reports:
        batches = batch(report.step), batch(report.step + 10)
        plain.zero_grad()
        sum(map(plain, batches)).backward()
        assert report.values == {
            "loss": pytest.approx(plain(batches[1]).item()),
            "more": {"rate": report.step / 10},
        }
        assert list(report.outputs) == ["layers.2", "layers.1", "layers.0"]
        assert_summarizes(report.outputs["layers.2"], *map(plain.layers[2], batches))
        assert [name[7:] for name in report.gradients] == [
            "0.bias",
            "0.weight",
            "1.weight",
            "2.bias",
            "2.weight",
        ]
        for name, summary in report.gradients.items():
            assert_summarizes(summary, plain.get_parameter(name).grad)
        assert report.first_non_finite is None


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoints_second_run_is_not_counted(reports, reentrant):
    model = Model(lambda layer, x: checkpoint(lambda x: layer(x).sin(), x, use_reentrant=reentrant))
    with Monitor(model, "layers.*", on_step=reports.append) as monitor:
        model(batch(0).requires_grad_()).backward()
        monitor.step()
    assert [summary.count for summary in reports[0].outputs.values()] == [20] * 3


def test_a_module_that_runs_twice_has_the_figures_of_both_runs_also_in_inference(reports):
    model = Model(lambda layer, x: layer(layer(x))).eval()
    with Monitor(model, "layers.2", on_step=reports.append) as monitor, torch.inference_mode():
        model(batch(0))
        monitor.step()
    once = model.layers[2](batch(0))
    assert_summarizes(reports[0].outputs["layers.2"], once, model.layers[2](once))
    assert reports[0].gradients == {}


@pytest.mark.parametrize("backend", [None, "aot_eager"])
def test_the_first_value_that_is_not_finite_is_named_in_either_pass(reports, backend):
    model, roots = Model(), torch.ones(3, device=DEVICE)
    index = {layer: i for i, layer in enumerate(model.layers)}
    model.call = lambda layer, x: (y := layer(x)) + (y * 0 + roots[index[layer]]).sqrt()
    run = model if backend is None else torch.compile(model, backend=backend)
    with Monitor(model, "layers.*", on_step=reports.append) as monitor:
        for root in 1, 0, -1:  # The root of 0 has no slope, and that of -1 no value.
            roots[1] = root
            model.zero_grad()
            run(batch(0)).backward()
            monitor.step()
    assert [report.first_non_finite for report in reports] == [None, "layers.1.bias", "layers.0"]


def test_watching_a_module_within_another_keeps_the_gradients_in_order(reports):
    model = nn.Sequential(nn.Sequential(*(nn.Linear(4, 4, bias=False) for _ in range(3)))).to(
        DEVICE
    )
    with Monitor(model, "0", "0.2", on_step=reports.append) as monitor:
        model(batch(0)).sum().backward()
        monitor.step()
    assert list(reports[0].gradients) == ["0.2.weight", "0.1.weight", "0.0.weight"]


def test_a_monitor_whose_step_is_never_called_says_so(reports):
    with (
        pytest.warns(RuntimeWarning, match="step was never"),
        Monitor(model := Model(), "", on_step=print),
    ):
        model(batch(0))


def test_the_first_nan_of_a_step_that_raises_is_named(reports):
    with (
        pytest.warns(RuntimeWarning, match="step 1 did not end.*'layers.1'"),
        pytest.raises(ZeroDivisionError),
        Monitor(model := Model(), "layers.*", on_step=reports.append) as monitor,
    ):
        monitor.step(loss=model(batch(0)))
        model.layers[1].bias.data.fill_(math.nan)
        model(batch(1))
        raise ZeroDivisionError
    assert [report.first_non_finite for report in reports] == [None]


def test_after_a_scalers_step_the_gradients_have_their_true_size(reports):
    model, plain, scaler = Model(), Model(), torch.amp.GradScaler(DEVICE)
    with Monitor(model, on_step=reports.append) as monitor:
        scaler.scale(model(batch(0))).backward()
        scaler.step(torch.optim.SGD(model.parameters()))
        monitor.step()
    plain(batch(0)).backward()
    assert_summarizes(reports[0].gradients["layers.0.weight"], plain.layers[0].weight.grad)


def test_thousands_of_parameters_and_sparse_and_complex_ones_are_reported(reports):
    many = nn.ParameterList(torch.ones(2) for _ in range(2000))
    parts = {
        "many": many,
        "table": nn.Embedding(4, 2, sparse=True),
        "wave": nn.Linear(1, 1, dtype=torch.cfloat),
    }
    model = nn.ModuleDict(parts).to(DEVICE)
    with Monitor(model, "wave", on_step=reports.append) as monitor:
        wave = model.wave(torch.ones(1, dtype=torch.cfloat, device=DEVICE)).abs().sum()
        rows = model.table(torch.tensor([1, 1, 3], device=DEVICE)).sum()
        (sum(i * each.sum() for i, each in enumerate(many)) + rows + wave).backward()
        monitor.step()
    [report] = reports
    assert [report.gradients[f"many.{i}"].mean for i in range(2000)] == list(range(2000))
    assert_summarizes(report.gradients["table.weight"], model.table.weight.grad.to_dense())
    assert report.outputs["wave"].count == 2


def test_an_exception_of_on_step_is_raised_by_step_and_the_monitor_goes_on(reports):
    def guard(report):
        reports.append(report)
        if report.step == 0:
            raise FloatingPointError

    model, steps, deadline = Model(), 0, time.monotonic() + 60
    with Monitor(model, "layers.*", on_step=guard) as monitor:
        while time.monotonic() < deadline:
            model(batch(0))
            steps += 1
            try:
                monitor.step()
            except FloatingPointError:
                break
        assert time.monotonic() < deadline
        model(batch(0))
        monitor.step()
    assert [report.step for report in reports] == list(range(steps + 1))
    with pytest.raises(hoststream.UsageError, match="closed"):
        monitor.step()


def test_an_exception_for_the_last_step_is_raised_by_the_end_or_printed():
    script = """if True:
        import threading, torch, hoststream.torch
        def watch():
            stepped, model = threading.Event(), torch.nn.Linear(1, 1)
            monitor = hoststream.torch.Monitor(model, on_step=lambda _: stepped.wait() / 0)
            monitor.step(), stepped.set()
            return monitor
        for end in "drain", "close":
            try:
                getattr(watch(), end)()
            except ZeroDivisionError:
                print(end)
        kept = watch()
    """
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=300
    )
    assert (done.stdout.split(), done.stderr.count("ZeroDivisionError")) == (["drain", "close"], 1)


def test_a_copy_of_the_model_reports_nothing_and_does_not_need_the_package(reports):
    model = nn.Sequential(nn.Linear(4, 4)).to(DEVICE)
    with Monitor(model, "0", on_step=reports.append) as monitor:
        saved = pickle.dumps(model, protocol=2)
        copies = copy.deepcopy(model), pickle.loads(saved)
        compiled = [torch.compile(each, backend="eager", fullgraph=True) for each in copies]
        (due := model(batch(0))).sum().backward()
        assert all(each(batch(0)).equal(due) for each in (*copies, *compiled))
        monitor.step()
    assert reports[0].outputs["0"].count == 20
    assert b"hoststream" not in saved + pickle.dumps(copies)


def test_a_hook_that_release_1_1_has_saved_loads_and_does_nothing():
    assert pickle.loads(b"\x80\x02choststream.torch\n_Idle\n)R.")(None, (), batch(0)) is None


@needs_gpu
@pytest.mark.parametrize("captures_step", [False, True])
def test_each_replay_of_a_graph_is_a_step(reports, captures_step):
    model, x, graph = Model(), batch(0), torch.cuda.CUDAGraph()
    with torch.cuda.stream(torch.cuda.Stream()):
        model(x).backward()
    torch.cuda.synchronize()
    model.zero_grad()
    with Monitor(model, "layers.*", on_step=reports.append, every=2) as monitor:
        with torch.cuda.graph(graph):
            model(x).backward()
            captures_step and monitor.step(x=x)
        for step in range(5):
            x.fill_(step if step < 4 else math.nan)
            graph.replay()
            captures_step or monitor.step(x=x)
    assert [(r.step, r.first_non_finite) for r in reports] == [
        (0, None),
        (2, None),
        (4, "layers.2"),
    ]
    assert [(r.values["x"].max(), r.outputs["layers.0"].count) for r in reports[:2]] == [
        (0, 20),
        (2, 20),
    ]


def test_it_works_in_a_lightning_trainer(reports, tmp_path):
    lightning = pytest.importorskip("lightning")

    class Task(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = Model().cpu()
            self.monitor = Monitor(self.model, "layers.*", on_step=reports.append)

        def training_step(self, x):
            return self.model(x)

        def validation_step(self, x):
            self.model(x * math.nan)

        def on_before_optimizer_step(self, _optimizer):
            self.monitor.step()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters())

    task, batches = Task(), torch.utils.data.DataLoader([batch(i).cpu() for i in range(4)], None)
    options = {"max_epochs": 2, "accumulate_grad_batches": 2, "default_root_dir": tmp_path}
    with task.monitor:
        lightning.Trainer(devices=1, logger=False, **options).fit(task, batches, batches)
    found = [
        (r.step, r.outputs["layers.0"].count, len(r.gradients), r.first_non_finite) for r in reports
    ]
    assert found == [(step, 40, 6, None) for step in range(4)]


@pytest.mark.parametrize("way", ["eager", "compiled", pytest.param("graph", marks=needs_gpu)])
def test_the_example_writes_each_layers_figures_and_names_the_planted_nan(way, tmp_path):
    pytest.importorskip("transformers")
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    example = Path(__file__).parents[1] / "examples" / "monitor_training.py"
    command = [sys.executable, example, tmp_path, f"--way={way}", "--steps=8", "--layers=2"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert (
        "step 6: the first value that is not finite is in transformer.h.1" in done.stdout
    ), done.stderr
    written = events.EventAccumulator(str(tmp_path)).Reload()
    for tag in "loss", "output rms/transformer.h.1", "gradient rms/transformer.h.0.mlp.c_fc.weight":
        scalars = written.Scalars(tag)[:7]
        assert [(one.step, one.value > 0) for one in scalars] == [(i, i < 6) for i in range(7)]
