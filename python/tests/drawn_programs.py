"""Draws small PyTorch programs that send, as source text.

A program is `run(x, w, flags)`. Its other names come from whoever runs it: `send`, `cond`,
`while_loop`, `region`, `checkpoint`, `graph_break`, `layer`, `side` and `device`.
"""

import itertools
import random

PLAIN = ["compute", "compute", "in_place", "send", "send", "send_view", "send_dropped", "constant"]
NESTING = ["cond", "loop", "region"]
OUTSIDE_CONTROL_FLOW = ["checkpoint", "autocast", "function", "layer"]
AT_THE_TOP = ["hook", "graph_break", "change_input", "side_stream"]


def draw(seed):
    return "\n".join(_Drawing(random.Random(seed)).program())


def _indented(lines):
    return ["    " + line for line in lines]


class _Drawing:
    def __init__(self, chance):
        self.chance, self.numbers, self.definitions = chance, itertools.count(), []
        self.dispensable = set()
        self.places = []  # The kinds of the blocks around the line that is being drawn.

    def program(self):
        body = self.block(self.chance.randint(4, 9), ["x"])
        return [*self.definitions, "def run(x, w, flags):", *_indented(["x = x + 0", *body])]

    def block(self, length, values):
        """Statements that end in a `return` of a tensor of its own."""
        lines = []
        for _ in range(length):
            kinds = list(PLAIN)
            if len(self.places) < 2:
                kinds += NESTING
                if not {"cond", "loop"} & set(self.places):
                    kinds += OUTSIDE_CONTROL_FLOW
            if not self.places:
                kinds += AT_THE_TOP
            lines += getattr(self, self.chance.choice(kinds))(values)
        # Nothing needs some branches and loops but their sends. All other values are used, since a
        # compiled backward pass runs with zeros where an eager one would not run at all.
        used = [value for value in values if value not in self.dispensable]
        return [*lines, f"return (({' + '.join(used)}) @ w / {len(used)}).tanh().contiguous()"]

    def function_of(self, kind, decorator=()):
        name = f"{kind}{next(self.numbers)}"
        self.places.append(kind)
        body = self.block(self.chance.randint(1, 4), ["x"])
        self.places.pop()
        self.definitions += [*decorator, f"def {name}(x, w, flags):", *_indented(body)]
        return name

    def new(self, values, text):
        """`{}` in the text stands for any of the values."""
        text = text.format(*self.chance.choices(values, k=2))
        values.append(f"v{next(self.numbers)}")
        return [f"{values[-1]} = {text}"]

    def maybe_unused(self, values, text):
        lines = self.new(values, text)
        if self.chance.random() < 0.3:
            self.dispensable.add(values[-1])
        return lines

    def name(self):
        """A send that a checkpoint may repeat says so."""
        return repr(f"{'again' if 'checkpoint' in self.places else 'once'}{next(self.numbers)}")

    def compute(self, values):
        shift = round(self.chance.uniform(-1, 1), 2)
        texts = [
            "({} @ w).sin()",
            "{} * {} - 0.5",
            "{}.t().contiguous().cos()",
            f"({{}} + {shift}).tanh()",
        ]
        return self.new(values, self.chance.choice(texts))

    def in_place(self, values):
        lines, own = self.new(values, "{} + {}"), values[-1]
        change = self.chance.choice(
            [f"{own}.mul_(0.5)", f"{own}[1].add_(1)", f"{own}.t()[:2].neg_()"]
        )
        sends = [f"send({own}, {self.name()})" for _ in range(2)]
        return [*lines, sends[0], change, sends[1]]

    def send(self, values):
        return [f"send({self.chance.choice(values)}, {self.name()})"]

    def send_view(self, values):
        view = self.chance.choice([".t()", "[1:, ::2]", "[2, 3]", "[:0]", "[0].expand(2, 4)"])
        return [f"send({self.chance.choice(values)}{view}, {self.name()})"]

    def send_dropped(self, values):
        return [f"send({self.chance.choice(values)}.exp().sum(0), {self.name()})"]

    def constant(self, _values):
        made = self.chance.choice(
            ["torch.tensor(3.0, device=device)", "torch.ones(2, device=device)"]
        )
        return [f"send({made}, {self.name()})"]

    def cond(self, values):
        one, other = self.function_of("cond"), self.function_of("cond")
        flag = f"flags[{self.chance.randrange(2)}] > 0"
        return self.maybe_unused(
            values, f"cond({flag}, {one}, {other}, ({{}}.contiguous() + 0, w, flags))"
        )

    def loop(self, values):
        step = f"lambda i, y: (i + 1, {self.function_of('loop')}(y, w, flags))"
        start = "(flags[0] * 0, {}.contiguous() + 0)"
        return self.maybe_unused(
            values, f"while_loop(lambda i, y: i < flags[2], {step}, {start})[1]"
        )

    def region(self, values):
        call = f"{self.function_of('region', ['@region'])}({{}} + 0, w, flags)"
        return [line for _ in range(self.chance.randint(1, 3)) for line in self.new(values, call)]

    def checkpoint(self, values):
        function = self.function_of("checkpoint")
        return self.new(values, f"checkpoint({function}, {{}}, w, flags, use_reentrant=False)")

    def autocast(self, values):
        lines, own = self.new(values, "{} @ w"), values[-1]
        block = _indented([*lines, f"send({own}, {self.name()})"])
        return ["with torch.autocast(device, torch.bfloat16):", *block, f"{own} = {own}.float()"]

    def function(self, values):
        name = f"Function{next(self.numbers)}"
        self.definitions += [
            f"class {name}(torch.autograd.Function):",
            "    @staticmethod",
            "    def forward(context, x):",
            "        context.save_for_backward(x)",
            f"        send(x, {self.name()})",
            "        return x * 2",
            "    @staticmethod",
            "    def backward(context, slope):",
            f"        send(slope, 'slope of {name}')",
            f"        send(context.saved_tensors[0], 'input of {name}')",
            "        return slope * 2",
        ]
        return self.new(values, f"{name}.apply({{}})")

    def layer(self, values):
        index = 1 if "checkpoint" in self.places else 0
        return self.new(values, f"layer[{index}]({{}})")

    def hook(self, values):
        lines, own = self.new(values, "{} @ w"), values[-1]
        hook = f"{own}.register_hook(lambda slope: send(slope, {self.name()}))"
        return [*lines, f"if {own}.requires_grad:", "    " + hook]

    def graph_break(self, _values):
        return ["graph_break()"]

    def change_input(self, _values):
        return [f"send(flags, {self.name()})", "flags[3] += 1", f"send(flags, {self.name()})"]

    def side_stream(self, values):
        return [f"side(({self.chance.choice(values)} * 3).detach(), {self.name()} + ' aside')"]
