"""A saved program holds the arguments of our operators, which makes those a stored format.

The files data/torch-export-N*.jsonl have each operator call, and its result, of the programs below
as format N exported them. Never edit one: a change needs a new format, and a new file beside them.
"""

import io
import json
from pathlib import Path

import numpy as np
import pytest
from machine import needs, run_python

import fastidx as fx

torch = needs("torch")
# PyTorch's own modules warn about each other as they are imported.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")

FORMAT = 5
READABLE = (0, 3, 4, FORMAT)
X, INDEX = np.arange(1.0, 9).reshape(4, 2), np.array([2, 0, 2, 1])
CALLS = {
    "gather": lambda x, i: fx.gather(x, (i, i), bounds="drop", fill=np.float32(-1)),
    "gather_along": lambda x, i: fx.gather_along(x, i[:, None], 0),
    "scatter": lambda x, i: fx.scatter(x * 1, i, x, "mean", include_self=False),
    "scatter_along": lambda x, i: fx.scatter_along(x * 1, i[:, None] % 2, 0.5),
    "at": lambda x, i: fx.at(x * 1)[i, ..., ::-1].subtract(fx.at(x)[1:2, :].get()),
    "sum": lambda x, i: fx.sum(x, (0,), dtype="float32", weights=2, initial=1.5),
    "var": lambda x, i: fx.nanvar(x, 0, where=x > 2, ddof=1, keepdims=True),
    "out": lambda x, i: fx.max(x, 1, out=x[:, 0] * 0),
    "view": lambda x, i: fx.view(x, i - 1, bounds="drop").copy(),
    "group_reduce": lambda x, i: fx.group_reduce(fx.view(x, i), i, "max", size=x.shape[0], fill=0),
    "plan": lambda x, i: fx.group_reduce(x, fx.plan(INDEX, 5), weights=x),
    "group_softmax": lambda x, i: fx.group_softmax(x, i, size=3),
    "segments": lambda x, i: fx.segment_reduce(fx.segment_softmax(x, [0, 3]), [0, 1, 4], "last"),
    "rolling": lambda x, i: fx.rolling(x, 2, "min", axis=0, align="trailing", min_count=1),
    "fold": lambda x, i: fx.fold(x, 5, "mean"),
    "products": lambda x, i: fx.vecdot(
        fx.matmul(x, x[:2]), fx.gather_matmul(x, x[:4].reshape(2, 2, 2), i % 2)
    ),
}
SINCE_FORMAT_3 = {
    "border": lambda x, i: fx.rolling(x, 3, "sum", axis=0, align="center", border="wrap"),
    "blend": lambda x, i: fx.fold(x, 5, "mean", weights=x[0], fill=-1),
    "about": lambda x, i: fx.std(x, 0, mean=x[0], correction=1),
    "weighted": lambda x, i: fx.group_reduce(x, i, ("max", "var"), size=3, weights=x)[1],
    "bins": lambda x, i: (
        fx.histogram(x, 3, (0, 9), weights=x)[0] + fx.bins(x, [0, 2, 3, 9]).edges[1:]
    ),
    "exact": lambda x, i: fx.sum(fx.segment_reduce(x, [0, 4], method="exact"), method="exact"),
    "quantile": lambda x, i: fx.nanquantile(x, (0.2, 0.6), 0, method="lower") + fx.median(x),
    "several": lambda x, i: sum(fx.reduce(x, ("mean", "std", "quantile"), 0, ddof=1, q=0.3)),
    "group order": lambda x, i: sum(fx.group_reduce(x, i, ("mode", "quantile"), size=3, q=0.1)),
    "segment order": lambda x, i: fx.segment_reduce(x, [0, 1, 4], "median", dtype="float32"),
    "stops": lambda x, i: sum(
        fx.segment_reduce(x, [0, 1], ("var", "median"), stops=[3, 4], ddof=1)
    ),
    "rolling order": lambda x, i: sum(fx.rolling(x, 2, ("count", "median"), axis=0, min_count=2)),
    "by": lambda x, i: fx.rolling(x, 2, "var", axis=0, align="trailing", by=i, ddof=0.5),
    "on": lambda x, i: fx.rolling(x, 2, "median", axis=0, align="trailing", on=i.cumsum(0)),
    "scan": lambda x, i: fx.scan(x, "ewm", by=i, alpha=0.25, reverse=True),
    "sparse": lambda x, i: fx.gather(x, i, sparse_grad=True),
}
SINCE_FORMAT_4 = {
    "gaps": lambda x, i: fx.gather(x[:2], fx.bins(x[:, 0], [0, 2, 4])),
    "filled": lambda x, i: fx.rolling(i, 2, "max", align="trailing", min_count=2, fill=-1),
}
ADDED = {3: SINCE_FORMAT_3, 4: SINCE_FORMAT_4}
CALLS |= SINCE_FORMAT_3 | SINCE_FORMAT_4


def export(call, *arguments, **keywords):
    class Program(torch.nn.Module):
        def forward(self, x, i):
            return call(x, i)

    arguments = arguments or (torch.tensor(X), torch.tensor(INDEX))
    return torch.export.export(Program(), arguments, **keywords)


def operator_calls(name, program):
    """Run it, and list what a file of samples holds."""
    calls = []

    def plain(value):
        if isinstance(value, torch.Tensor):
            return {"type": str(value.dtype).removeprefix("torch."), "values": value.tolist()}
        return list(map(plain, value)) if isinstance(value, list | tuple) else value

    class Recorder(torch.fx.Interpreter):
        def call_function(self, target, args, keywords):
            before = plain(args)
            result = super().call_function(target, args, keywords)
            if getattr(target, "namespace", "") == "fastidx":
                after = plain(args[0] if result is None else result)
                calls.append({"of": name, "op": target.name(), "args": before, "result": after})
            return result

    Recorder(program.module(check_guards=False)).run(torch.tensor(X), torch.tensor(INDEX))
    return calls


def samples(version):
    files = sorted((Path(__file__).parents[1] / "data").glob(f"torch-export-{version}*.jsonl"))
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]


def restored(value):
    if isinstance(value, dict):
        return torch.tensor(value["values"], dtype=getattr(torch, value["type"]))
    return list(map(restored, value)) if isinstance(value, list) else value


@pytest.mark.parametrize("version", READABLE)
def test_every_format_still_runs(version):
    fx.sum(torch.zeros(1))  # which defines the operators
    later = {name for since, calls in ADDED.items() if version < since for name in calls}
    assert {sample["of"] for sample in samples(version)} == CALLS.keys() - later
    for sample in samples(version):
        args = restored(sample["args"])
        result = getattr(torch.ops.fastidx, sample["op"].partition("::")[2])(*args)
        found = args[0] if result is None else result
        torch.testing.assert_close(found, restored(sample["result"]), equal_nan=True)


@pytest.mark.filterwarnings("ignore:.*treespec:FutureWarning")  # PyTorch's own
def test_format_0_has_gradients_and_shapes():
    fx.sum(torch.zeros(1))
    (_, numbers, spec), i = samples(0)[0]["args"], torch.tensor(INDEX)

    def call(x, i):
        return torch.ops.fastidx.call([x, i, i], numbers, spec)

    assert torch.autograd.gradcheck(call, (torch.tensor(X, requires_grad=True), i))
    decomposed = export(call).run_decompositions().module()
    assert decomposed(torch.tensor(X), i).tolist() == [-1, 1, -1, 4]


def test_the_format_has_not_changed():
    found = [call for name in CALLS for call in operator_calls(name, export_sample(name))]
    for now, stored in zip(found, samples(FORMAT), strict=True):
        (*head, options), (*stored_head, stored_options) = (
            json.loads(x["args"][-1]) for x in (now, stored)
        )
        assert (now["op"], head) == (stored["op"], stored_head)
        assert options.keys() >= stored_options.keys()  # a new option has a default
    assert {json.loads(x["args"][-1])[0] for x in found} == {FORMAT}


def export_sample(name):
    lengths = [{0: torch.export.Dim.DYNAMIC}] * 2
    with torch.set_grad_enabled(name not in ("at", "out")):  # so that these write in place
        return export(CALLS[name], dynamic_shapes=lengths if name == "group_reduce" else None)


def test_a_later_format_is_refused():
    tensors, numbers, spec = restored(samples(FORMAT)[0]["args"])
    fx.sum(torch.zeros(1))
    with pytest.raises(ValueError, match="upgrade fastidx"):
        torch.ops.fastidx.run(tensors, numbers, json.dumps([FORMAT + 1, *json.loads(spec)[1:]]))


def test_a_saved_program_takes_other_lengths_and_trains():
    file = io.BytesIO()
    torch.export.save(export_sample("group_reduce"), file)
    loaded = torch.export.load(io.BytesIO(file.getvalue())).module()
    x, i = torch.rand(7, 2, dtype=torch.float64, requires_grad=True), torch.arange(7) // 2
    results = loaded(x, i), CALLS["group_reduce"](x, i)
    torch.testing.assert_close(*((y, *torch.autograd.grad(y.sum(), x)) for y in results))


@pytest.mark.parametrize("strict", [False, True])
def test_a_program_that_was_exported_without_gradients_has_them(strict):
    call, i = CALLS["scatter"], torch.tensor(INDEX)
    x = torch.tensor(X, requires_grad=True)
    results = export(call, strict=strict).module()(x, i), call(x, i)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), x) for y in results))


def test_a_strict_export_refuses_a_plan_that_it_would_lose():
    plan = fx.plan(INDEX, 3)
    with pytest.raises(Exception, match="make the plan from a tensor"):
        export(lambda x, i: fx.group_reduce(x, plan), strict=True)


@pytest.mark.parametrize(
    ("make", "strict"), [(torch.tensor, False), (torch.tensor, True), (np.array, False)]
)
def test_a_plan_that_was_exported_still_gives_tensors(make, strict):
    plan, x = fx.plan(make(INDEX), 3), torch.tensor(X)
    program = export(lambda x, i: fx.group_reduce(x, plan), strict=strict)
    for result in (fx.group_reduce(x, plan), program.module()(x, torch.tensor(INDEX))):
        assert type(result) is torch.Tensor and result.tolist() == [[3, 4], [7, 8], [6, 8]]


def test_a_plan_may_be_an_input_and_one_import_loads_the_program(tmp_path):
    x, plans = torch.tensor(X), [fx.plan(labels, 4) for labels in (INDEX, INDEX[::-1])]

    def call(x, plan):
        return fx.group_reduce(fx.view(x, plan), plan, "max", fill=0)

    program = export(call, x, plans[0])
    torch.testing.assert_close(program.module()(x, plans[1]), call(x, plans[1]))
    program.example_inputs = None
    torch.export.save(program, tmp_path / "saved.pt2")
    code = f"""import torch, fastidx.torch
program = torch.export.load({str(tmp_path / "saved.pt2")!r}).module()
print(program(torch.tensor({X.tolist()}).double(), fx.plan([0, 1, 1, 3], 4))[:, 0].tolist())"""
    assert run_python(code).strip() == "[1.0, 3.0, 0.0, 7.0]"
