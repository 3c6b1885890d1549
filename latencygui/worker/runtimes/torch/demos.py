"""Builds the models that need no file. Each has a fixed input for each kind of device."""

from dataclasses import dataclass

from latencygui.records.errors import Failure
from latencygui.worker.runtimes.torch.built import SEED_CODE, Built, run_recipe
from latencygui.worker.runtimes.torch.inputs.arguments import Arguments, Synthetic

Shapes = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class Demo:
    description: str
    code: str
    cuda: Shapes
    cpu: Shapes
    other: Shapes | None = None  # where CUDA's would be too large
    feedback: bool = False


_ROLLOUT = """\
widths = [4] + [64] * 13 + [4]
layers = []
for before, after in zip(widths, widths[1:]):
    layers += [torch.nn.Conv2d(before, after, 3, padding=1), torch.nn.Tanh()]
model = torch.nn.Sequential(*layers[:-1])
"""
_UNFOLD = """\
def model(image, weight):
    patches = torch.nn.functional.unfold(image, 3, padding=1)
    return weight @ patches
"""
_CONV_LSTM = """\
class ConvLSTM(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.features = torch.nn.Sequential(
            torch.nn.Conv1d(80, 256, 5, padding=2), torch.nn.ReLU(),
            torch.nn.Conv1d(256, 256, 5, stride=2, padding=2), torch.nn.ReLU(),
        )
        self.lstm = torch.nn.LSTM(256, 256, num_layers=2, batch_first=True)
        self.head = torch.nn.Linear(256, 32)

    def forward(self, x):
        steps, _ = self.lstm(self.features(x).transpose(1, 2))
        return self.head(steps)

model = ConvLSTM()
"""
DEMOS = {
    # It is large enough on a GPU that computing takes far longer than launching.
    "rollout": Demo(
        "14 convolutions, made to be fed their own output",
        _ROLLOUT,
        cuda=((1, 4, 1024, 1024),),
        cpu=((1, 4, 48, 48),),
        other=((1, 4, 512, 512),),
        feedback=True,
    ),
    "unfold": Demo(
        "a convolution written as a plain function, with unfold and matmul",
        _UNFOLD,
        cuda=((8, 64, 128, 128), (512, 576)),
        cpu=((1, 64, 48, 48), (512, 576)),
    ),
    "conv-lstm": Demo(
        "two convolutions and an LSTM, as in speech recognition",
        _CONV_LSTM,
        cuda=((32, 80, 200),),
        cpu=((2, 80, 100),),
    ),
}


def build_demo(name: str) -> Built:
    if (demo := DEMOS.get(name)) is None:
        known = ", ".join(f"demo:{each}" for each in DEMOS)
        raise Failure("usage", f"There is no demo called {name!r}. Try {known}.")

    def inputs(shapes: Shapes) -> Arguments:
        return Arguments(tuple(map(Synthetic, shapes)))

    return Built(
        run_recipe(demo.code),
        name,
        SEED_CODE + demo.code,
        random_weights=True,
        notes=[f"A demo with random weights: {demo.description}."],
        feedback=demo.feedback,
        usual_inputs=inputs(demo.other or demo.cuda),
        usual_inputs_on={"cuda": inputs(demo.cuda), "cpu": inputs(demo.cpu)},
        input_origin="the demo's size for this device",
    )
