"""Archives, pictures as arrays, sounds and texts as inputs."""

import wave

import generating_models
import numpy as np
import pytest
import torch
from loader_helpers import assert_code_rebuilds, failure_of, load, prepare
from PIL import Image
from torch import nn

from latencygui.records.inputs import parse_input
from latencygui.records.settings import Settings
from latencygui.worker.runtimes import torch as models
from latencygui.worker.timing.subject import Subject

PIXELS = np.random.default_rng(0).integers(0, 256, (12, 16, 3), "uint8")


def given(model, *specs):
    prepared = prepare(models.adopt(model, None), *map(str, specs))
    assert_code_rebuilds(prepared, model=model)
    return prepared.variants[0]


def sound(path, value=2**14):
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(np.full(800, value, "int16").tobytes())
    return path


def test_an_archive_gives_arguments_by_name_or_in_order(tmp_path):
    def product(a, b):
        return a @ b

    row, column = np.ones((1, 2)), np.ones((2, 1))
    np.savez(tmp_path / "named.npz", b=column, labels=row, a=row)
    np.savez(tmp_path / "plain.npz", row, column)
    assert set(given(product, tmp_path / "named.npz")[1]) == {"a", "b"}
    assert [each.shape for each in given(product, tmp_path / "plain.npz")[0]] == [(1, 2), (2, 1)]
    assert given(product, "1x2", f"b={tmp_path}/named.npz")[1]["b"].shape == (2, 1)
    np.savez(tmp_path / "objects.npz", np.array([{}]))
    assert "Object arrays" in failure_of(given, product, tmp_path / "objects.npz").text


def test_a_picture_is_the_same_input_as_an_array_and_at_16_bits(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "a.png")
    Image.fromarray(PIXELS[..., 0].astype("uint16") * 257).save(tmp_path / "deep.png")
    np.save(tmp_path / "a.npy", PIXELS)
    model = nn.Conv2d(3, 2, 1)
    png, array, deep = (given(model, tmp_path / n)[0][0] for n in ("a.png", "a.npy", "deep.png"))
    assert png.shape == (1, 3, 12, 16) and png.equal(array) and deep[0, 2].equal(png[0, 0])

    class TakesBytes(nn.Conv2d):
        def forward(self, picture):
            return super().forward(picture.permute(2, 0, 1) / 255)

    assert given(TakesBytes(3, 2, 1), tmp_path / "a.npy")[0][0].shape == (12, 16, 3)


def test_a_sound_is_its_samples_or_the_features_of_the_model_s_extractor(tmp_path):
    path = sound(tmp_path / "a.wav")
    assert given(nn.Conv1d(1, 2, 3), path)[0][0].equal(torch.full((1, 1, 800), 0.5))
    folder = generating_models.save(generating_models.whisper(), tmp_path / "whisper")
    prepared = prepare(load(folder), str(path))
    assert [each.shape for each in prepared.workload.inputs] == [(1, 80, 200), (1, 1)]
    assert_code_rebuilds(prepared)


def test_a_text_is_tokenized_or_refused_with_what_to_give(tmp_path):
    (path := tmp_path / "a.txt").write_text("the gpu waits")
    folder = generating_models.save(generating_models.gpt2(), tmp_path / "gpt2")
    prepared = prepare(load(folder), str(path))
    assert prepared.variants[0][1]["input_ids"].tolist() == [[3, 5, 10]]
    assert_code_rebuilds(prepared)
    assert "no tokenizer" in failure_of(given, nn.Embedding(4, 4), path).text
    assert "as in --input 1x128" in failure_of(given, generating_models.gpt2(), path).text


WRITERS = {
    "a.npy": lambda path, value: np.save(path, np.full(3, value)),
    "a.npz": lambda path, value: np.savez(path, np.full(3, value)),
    "a.pt": lambda path, value: torch.save(torch.full((3,), value), path),
    "a.bmp": lambda path, value: Image.new("L", (5, 5), value).save(path),
    "a.wav": sound,
    "a.txt": lambda path, value: path.write_text("the gpu" if value == 1 else "gpu the"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_is_read_again_after_an_edit_and_is_then_other_work(name, tmp_path):
    path = tmp_path / name
    if name == "a.txt":
        model = load(generating_models.save(generating_models.gpt2(), tmp_path / "gpt2"))
        settings = Settings("cpu", generate=2, prompt_file=str(path))
    else:
        model, settings = models.adopt(nn.Identity(), None), Settings("cpu", inputs=(str(path),))

    def next_run():
        caller = Subject(model).prepare(settings)
        args, kwargs = caller.variants[0]
        return (*args, *kwargs.values())[0], caller.conditions.work

    WRITERS[name](path, 1)
    (first, work), (again, same_work) = next_run(), next_run()
    assert again is first and same_work == work
    WRITERS[name](path, 2)
    edited, other_work = next_run()
    assert edited.tolist() == [[5, 3]] if name == "a.txt" else edited.equal(2 * first)
    assert other_work != work
    path.unlink()
    assert name in failure_of(next_run).text


@pytest.mark.parametrize(("name", "cure"), [("talk.mp3", "ffmpeg"), ("table.csv", "a .csv file")])
def test_another_kind_of_file_is_refused_by_its_name(name, cure):
    text = failure_of(parse_input, f"/{'long/' * 20}{name}").text
    assert name in text and cure in text
