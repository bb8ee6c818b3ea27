"""The `matloom` command."""

import bz2
import gzip
import io
import lzma
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import scipy.io
import scipy.sparse

import matloom
from matloom import _core
from support import TYPES, assert_same, run_python, values

EXAMPLES = Path(__file__).parents[2] / "examples"
DENSE = [".npy", ".npz", ".mtx", ".mtx.gz"]
SPARSE = ["-sparse.npz", "-sparse.mtx", "-sparse.mtx.gz"]


def save(name, array):
    if "-sparse" in name:
        array = scipy.sparse.csc_array(array)
    if ".mtx" in name:
        with (gzip.open if name.endswith(".gz") else open)(name, "wb") as file:
            scipy.io.mmwrite(file, array)
    elif name.endswith(".npz"):
        (scipy.sparse.save_npz if "-sparse" in name else np.savez)(name, array)
    else:
        np.save(name, array)
    return name


def test_the_example_is_previewed():
    done = run_python("-m", "matloom", "multiply", EXAMPLES / "links.mtx", EXAMPLES / "readers.mtx")
    assert (done.returncode, done.stderr) == (0, "")
    assert "4 x 4 float64, sparse with 7 entries" in done.stdout
    assert re.search(r"\nroute: .+\n(.+\n)*time: +[\d.]+ ms, [\d.]+ GFLOP/s\n", done.stdout)
    assert done.stdout.endswith("[[70. 45.]\n [60. 20.]\n [90. 65.]\n [20. 10.]]\n")


def test_prefix(cli):
    folder = Path(matloom._core.__file__).parent
    if (folder.parents[1] / "CMakeCache.txt").exists():
        assert "not an installed package" in cli("prefix", fails=True)
    else:
        assert Path(cli("prefix").strip(), "include/matloom/matloom.hpp").exists()


def test_info(cli):
    assert cli("info").startswith(f"matloom {matloom.__version__}\n")


@pytest.mark.parametrize("first", DENSE + SPARSE)
def test_every_pairing_of_formats(cli, rng, first):
    a, b = values(rng, (3, 5)), values(rng, (5, 4))
    for second in DENSE + (SPARSE if first in DENSE else []):
        cli("multiply", save("a" + first, a), save("b" + second, b), "-o", "c.npy")
        assert_same(np.load("c.npy"), a @ b)


@pytest.mark.parametrize(("form", "batch"), [(".npy", (2,)), ("-sparse.mtx", ())])
def test_transposes(cli, rng, form, batch):
    a, b = values(rng, (*batch, 5, 3), complex), values(rng, (2, 4, 5))
    files = save("a" + form, a), save("b.npy", b)
    cli("multiply", *files, "--transpose-a", "--transpose-b", "-o", "c.npy")
    assert_same(np.load("c.npy"), a.mT @ b.mT)


def test_vectors(cli):
    save("v.npy", np.array([1, 2]))
    assert cli("multiply", "v.npy", "v.npy", "--transpose-a").endswith("\n5\n")
    cli("multiply", save("a.npy", np.eye(2)), "v.npy", "-o", "c.mtx")
    assert scipy.io.mmread("c.mtx", spmatrix=False).tolist() == [[1], [2]]


@pytest.mark.parametrize(("name", "dtype"), [("f32", "f4"), ("float32", "f4"), ("i8", "i1")])
def test_dtype(cli, name, dtype):
    cli("multiply", save("a.npy", np.array([[3]])), "a.npy", "--dtype", name, "-o", "c.npy")
    assert_same(np.load("c.npy"), np.array([[9]], dtype))


def test_one_file_given_twice_is_one_array(cli, rng):
    save("a.npy", values(rng, (30, 20)))
    report = cli("explain", "a.npy", Path("a.npy").absolute(), "--transpose-b")
    assert ", symmetric" in report
    assert "time:" not in report


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_mtx_output_is_exact(cli, rng, dtype):
    if dtype.kind in "iu":
        a = np.array([[np.iinfo(dtype).min], [np.iinfo(dtype).max]], dtype)
    else:
        a = (values(rng, (5, 1), dtype) / 7).astype(dtype)
    cli("multiply", save("a.npy", a), save("b.npy", np.ones((1, 1), dtype)), "-o", "c.mtx")
    assert scipy.io.mmread("c.mtx", spmatrix=False).tolist() == a.tolist()


@pytest.mark.parametrize(
    ("ending", "module"), [(".mm", io), (".mtx.bz2", bz2), (".MM.GZ", gzip), (".mtx.xz", lzma)]
)
def test_other_endings(cli, ending, module):
    with module.open("a" + ending, "wb") as file:
        file.write(Path(save("a.mtx", np.array([[1, 2], [3, 4]]))).read_bytes())
    assert cli("multiply", "a" + ending, "a.mtx").endswith("[[ 7 10]\n [15 22]]\n")


@pytest.mark.parametrize("form", [".npy", ".npz"])
def test_bfloat16(cli, form):
    save("a" + form, np.array([[1.5, 2], [3, 4]], ml_dtypes.bfloat16))
    save("b-sparse.mtx", np.eye(2))
    assert "add --dtype bf16" in cli("multiply", "a" + form, "b-sparse.mtx", fails=True)
    for output in "c.npy", "c.mtx":
        cli("multiply", "a" + form, "b-sparse.mtx", "--dtype", "bf16", "-o", output)
    assert np.load("c.npy").view(ml_dtypes.bfloat16).tolist() == [[1.5, 2], [3, 4]]
    assert scipy.io.mmread("c.mtx", spmatrix=False).tolist() == [[1.5, 2], [3, 4]]


@pytest.mark.parametrize("form", [".npy", ".mtx", "-sparse.npz"])
@pytest.mark.parametrize(
    ("name", "fits", "too_large"),
    [
        ("i8", 127, 300),
        ("i8", -128, -129),
        ("i32", 2**31 - 1, 2**31),
        ("i64", np.uint64(2**63 - 1), np.uint64(2**63)),
        ("u8", np.uint64(255), np.uint64(256)),
        ("f16", 65504, 65520),
        ("f16", -np.inf, -1e5),
        ("bf16", 2.0**127, 3.4e38),
        ("f32", 2.0**127, 1e39),
        ("c64", 2.0**127, 1e39),
        ("c64", 2.0**127 * 1j, complex(np.inf, 1e39)),
    ],
)
def test_a_cast_keeps_values_or_is_refused(cli, form, name, fits, too_large):
    one = save("one.npy", np.ones((1, 1), bool))
    cli("multiply", save("a" + form, np.array([[fits]])), one, "--dtype", name, "-o", "c.mtx")
    assert scipy.io.mmread("c.mtx", spmatrix=False).item() == fits
    bad = save("a" + form, np.array([[too_large]]))
    for operands in (bad, one), (one, bad):
        message = cli("multiply", *operands, "--dtype", name, fails=True)
        assert message.startswith(f"matloom: {bad}: the value {too_large} is out of range for ")


@pytest.mark.parametrize(("name", "value"), [("i8", 100), ("i8", -100), ("f16", 60000.0)])
def test_a_cast_holds_the_sum_of_duplicates(cli, name, value):
    def multiply(cols, **how):
        matrix = scipy.sparse.coo_array(([value, value], ([0, 0], cols)), shape=(1, 2))
        scipy.sparse.save_npz("a.npz", matrix)
        operands = "a.npz", save("b.npy", np.eye(2, dtype=int))
        return cli("multiply", *operands, "--dtype", name, "-o", "c.npy", **how)

    multiply([0, 1])
    assert np.load("c.npy").tolist() == [[value, value]]
    assert f"their sum {2 * value} is out of range" in multiply([1, 1], fails=True)


def test_a_second_array_in_a_npy_file_is_not_ignored(cli):
    with Path("a.npy").open("wb") as file:
        np.save(file, np.eye(2))
        np.save(file, np.eye(2))
    assert "more data follows" in cli("multiply", "a.npy", "a.npy", fails=True)


@pytest.mark.parametrize("form", DENSE + SPARSE)
def test_a_truncated_file_is_named(cli, rng, form):
    path = Path(save("b" + form, values(rng, (9, 9))))
    content = path.read_bytes()
    Path("c.npy").write_text("precious")
    for size in 0, 5, len(content) // 2, len(content) - 9:
        path.write_bytes(content[:size])
        message = cli("multiply", save("a.npy", np.eye(9)), path, "-o", "c.npy", fails=True)
        assert message.startswith(f"matloom: {path}: ")
    assert Path("c.npy").read_text() == "precious"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.npy a.npy", "absent.npy: No such file"),
        ("a.npy a.csv", "a.csv: .*must end in .npy, .npz, .mtx or .mtx.gz"),
        ("a.npy pickled.npy", "pickled.npy: Object arrays cannot be loaded"),
        ("a.npy pickled.npz", "pickled.npz: Object arrays cannot be loaded"),
        ("a.npy words.npy", "words.npy: .*type <U1"),
        ("a.npy two.npz", "two.npz: expected one array .* found: x, y"),
        ("a.npy wide.npy --transpose-b", "a.npy @ wide.npy: .*2 columns but B has 3 rows"),
        ("a.npy a.npy --dtype i32", "a.npy @ a.npy: cannot cast A from float64 to int32"),
        ("a.npy batch.npy -o c.mtx", r"c.mtx: .*not a batch of shape \(3, 2, 2\)"),
        ("a.npy a.npy -o c.txt", "c.txt: .*must end in .npy, .npz or .mtx"),
        ("a.npy a.npy -o absent/c.npy", "absent/c.npy: there is no folder absent"),
    ],
)
def test_refusals(cli, arguments, message):
    for name in "a.npy", "a-sparse.mtx":
        save(name, np.eye(2))
    for name in "pickled.npy", "pickled.npz":
        save(name, np.eye(2, dtype=object))
    save("words.npy", np.array(["a"]))
    save("wide.npy", np.ones((2, 3)))
    Path("a.csv").write_text("1,0\n0,1\n")
    save("batch.npy", np.ones((3, 2, 2)))
    np.savez("two.npz", x=[1], y=[2])
    assert re.search(message, cli("multiply", *arguments.split(), fails=True))


@pytest.mark.parametrize("kind", ["cuda", "sycl", "hip"])
def test_an_absent_gpu_is_reported(cli, kind):
    save("a.npy", np.eye(2))
    count = _core.device_count(kind)
    device = f"{kind}:{count}" if count else kind
    assert kind in cli("multiply", "a.npy", "a.npy", "--device", device, fails=True).lower()


@pytest.mark.parametrize(
    "name", ["gpu", "cpu:0", "cuda:", "hip:-1", "sycl:0:0", "cuda:" + "9" * 10]
)
def test_a_bad_name_of_a_device_is_a_usage_error(cli, capsys, name):
    with pytest.raises(SystemExit, match="2"):
        cli("multiply", "a.npy", "a.npy", "--device", name)
    assert f"as in 'cuda:1', not '{name}'" in capsys.readouterr().err
