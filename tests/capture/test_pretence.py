"""With no GPU, programs meet what they would on one, and none seems to pass with its kernels bypassed."""

import re

import pytest

PYTEST = ("-m", "pytest", "-q", "-p", "no:cacheprovider", "-c", "/dev/null")
DEVICES = ["emu", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.mark.parametrize("device", DEVICES)
def test_torch(capture, device):
    # pytest loads `python_files` itself, and some projects name every file there.
    own = ("-o", "python_files=triton/__init__.py torch/__init__.py")
    captured = capture("--require-launch", *PYTEST, *own, "torch_on_a_card.py", device=device)
    assert captured.status == 0, captured.stdout + captured.stderr
    assert "34 passed" in captured.stdout


def test_torch_compile(capture, replay, tmp_path):
    cache = {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path)}
    captured = capture("--validate", *PYTEST, "compiled_on_a_card.py", env=cache)
    assert captured.status == 0, captured.stdout + captured.stderr
    assert "7 passed" in captured.stdout
    assert {name.split("_")[1] for name in captured.names} >= {"poi", "per", "tem"}
    assert set(replay(captured.tests).values()) == {"passed"}


def test_inductor_can_try_every_config(capture, tmp_path):
    (tmp_path / "main.py").write_text(
        "import torch\nf = torch.compile(lambda x: x + 1, options={'max_autotune_pointwise': True})\n"
        "print(f(torch.ones(64, 64, device='cuda').T[::2]).sum().item())"
    )
    captured = capture("--every-config", tmp_path / "main.py", env={"TORCHINDUCTOR_CACHE_DIR": str(tmp_path)})
    assert captured.stdout == "4096.0\n", captured.stderr
    assert len(captured.names) > 1


@pytest.mark.parametrize(("flags", "sms"), [([], 132), (["--target", "sm_100"], 148), (["--sms", "3"], 3)])
def test_the_program_and_its_kernels_agree_on_the_sms(capture, flags, sms):
    captured = capture(*flags, "--max-tests", "0", "sms.py")
    assert captured.stdout == f"{sms} {sms} {sms}\n", captured.stderr


@pytest.mark.parametrize(
    ("flags", "tried", "total"), [([], [1, 2, 2] * 2, 4), (["--every-config"], [1, 2, 4, 2] * 2, 6)]
)
def test_an_autotuner_stops_at_the_first_config_that_works(capture, flags, tried, total):
    """Its trial still runs where the program could tell, as here, with no `reset_to_zero`."""
    captured = capture(*flags, "tuned.py")
    assert captured.stdout == f"{tried} {total}\n", captured.stderr


def test_random_numbers_are_those_of_a_card(capture):
    captured = capture("--sms", "21", "--max-tests", "0", *PYTEST, "draws.py")
    assert "9 passed" in captured.stdout, captured.stdout + captured.stderr


def test_a_product_of_halves_equals_a_kernels_to_the_bit(capture):
    """As on a card, where both go through the tensor cores. One in f32 sums in another order."""
    captured = capture("--max-tests", "0", "product.py")
    assert captured.stdout == "0 True\n" * 2, captured.stderr


def test_a_reference_that_cannot_finish_is_refused_at_once(capture, tmp_path):
    (tmp_path / "main.py").write_text(
        "import torch\nx = torch.ones(1, device='cuda').expand(10**5, 10**5)\nx @ x"
    )
    captured = capture(tmp_path / "main.py")
    assert captured.status == 1
    assert re.search(r"product of \[100000, 100000\] .* would take about \d+ s", captured.stderr)


@pytest.mark.parametrize(("code", "status"), [("pass", 1), ("raise SystemExit(7)", 7)])
def test_a_launch_can_be_required(capture, tmp_path, code, status):
    (tmp_path / "main.py").write_text(code)
    captured = capture("--require-launch", tmp_path / "main.py")
    assert captured.status == status
    assert "WARNING: the program launched no kernel" in captured.stderr


@pytest.mark.parametrize("device", DEVICES)
def test_im2col_descriptors_run_but_give_no_test(capture, device):
    if not hasattr(pytest.importorskip("triton.experimental.gluon.nvidia.hopper"), "TensorDescriptorIm2Col"):
        pytest.skip("this Triton has no im2col descriptors")
    captured = capture("im2col.py", device=device)
    assert (captured.status, captured.names) == (0, []), captured.stderr
    assert "of patches, because `images` is an im2col descriptor" in captured.stderr
