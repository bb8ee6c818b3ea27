"""`accelerate()` and `matloom run` in a process of their own: imports, threads, workers, exits."""

import ctypes.util
import importlib.util
import json
import os
import signal
import textwrap

import pytest

from support import run_python, run_script

needs_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")

# Products that the cost model gives to matloom on any machine.
OURS = """
import numpy as np, scipy.sparse
batch = np.ones((20_000, 3, 3))
assert (batch @ batch == 3).all()
"""


def write(folder, name, text):
    (folder / name).write_text(textwrap.dedent(text))
    return folder / name


def run(*arguments, **environment):
    return run_python("-m", "matloom", "run", *arguments, **environment)


def test_hosts_are_hooked_when_they_are_imported_and_not_imported_for_it():
    done = run_python(
        "-c",
        textwrap.dedent("""
        import sys, matloom
        from matloom._accelerate import report
        finders = list(sys.meta_path)
        matloom.accelerate().undo()
        assert sys.meta_path == finders
        matloom.accelerate()
        assert not {"numpy", "scipy", "torch"} & set(sys.modules)
        import numpy as np, scipy.sparse
        assert type(np.__spec__.loader).__name__ == "SourceFileLoader"
        report.start()
        scipy.sparse.eye_array(2, format="csr") @ np.dot(np.ones((2, 2)), np.ones(2))
        print(sorted(x.call.split()[0] for x in report.products()))
        """),
    )
    assert (done.stdout, done.stderr) == ("['numpy.dot', 'scipy.csr']\n", "")


def test_a_version_that_cannot_be_hooked_is_left_alone_with_one_warning():
    done = run_script("""
        import scipy.sparse
        tools = scipy.sparse._compressed._sparsetools
        del scipy.sparse._coo.coo_matmat_dense
        for _ in range(2):
            with matloom.accelerate():
                assert scipy.sparse._compressed._sparsetools is tools
                assert np.dot is not np._core.multiarray.dot
    """)
    assert done.stderr.count("matloom leaves this version of scipy.sparse alone") == 1


@pytest.mark.parametrize("as_module", [False, True])
@pytest.mark.parametrize("path", [None, "/nowhere"])
def test_run_looks_like_python_to_the_program(tmp_path, monkeypatch, as_module, path):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, "sitecustomize.py", "import os; os.environ['SITE_RAN'] = 'yes'")
    script = write(
        tmp_path,
        "program.py",
        """
        import json, os, sys
        os.environ.pop("OPENBLAS_THREAD_TIMEOUT", None)
        print(json.dumps([sys.argv, sys.path, __name__, dict(os.environ), "numpy" in sys.modules]))
        def fail(): raise KeyError("mine")
        fail()
        """,
    )
    arguments = *(("-m", "program") if as_module else (script,)), "--report", "-h", "two words"
    paths = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), path, path and "."]))
    environment = {"PYTHONPATH": paths} if paths else {}
    ours, theirs = run(*arguments, **environment), run_python(*arguments, **environment)
    assert json.loads(ours.stdout) == json.loads(theirs.stdout)
    assert (ours.returncode, ours.stderr) == (1, theirs.stderr)
    assert ("SITE_RAN" in ours.stdout) == bool(path)


def test_exit_status_signals_and_bad_arguments(tmp_path):
    assert run("-c", "raise SystemExit(7)").returncode == 7
    # A background job starts with Ctrl-C ignored.
    heed = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    for number in signal.SIGTERM, signal.SIGINT:
        assert run("-c", f"{heed}; signal.raise_signal({number})").returncode == -number
    for arguments, words in [
        ((), "name a script"),
        (("--fast", "x.py"), "unknown option --fast"),
        ((tmp_path / "absent.py",), "No such file"),
    ]:
        done = run(*arguments)
        assert done.returncode == 2
        assert words in done.stderr


@pytest.mark.parametrize(
    "words", ["-O -W error -m matloom", "-Werror -Om matloom", "-OWerror -mmatloom"]
)
def test_the_interpreters_options_pass_through(words):
    show = "import os, sys; print(sys.flags.optimize, sys.warnoptions, sys.path[1:2])"
    ours = run_python(*words.split(), "run", "-c", show)
    assert ours.stdout == run_python("-O", "-Werror", "-c", show).stdout, ours.stderr


def test_the_spin_of_openblas_is_shortened_unless_the_user_has_set_it(monkeypatch):
    monkeypatch.delenv("OPENBLAS_THREAD_TIMEOUT", raising=False)
    show = "-c", "import os; print(os.environ['OPENBLAS_THREAD_TIMEOUT'])"
    assert run(*show).stdout == "18\n"
    assert run(*show, OPENBLAS_THREAD_TIMEOUT="25").stdout == "25\n"


def test_the_report_says_who_ran_each_product_and_why():
    done = run("--report", "-c", OURS + "for _ in range(7): np.eye(2) @ np.eye(2)")
    head, _, *rows = done.stderr.splitlines()
    assert (done.stdout, done.returncode) == ("", 0)
    assert "8 products" in head
    by_count = {row.split()[1]: row for row in rows}
    assert "numpy.matmul f64 20000 of 3x3x3 on cpu  matloom: " in by_count["1"]
    assert "the host: " in by_count["7"]


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_and_threads(tmp_path, method):
    script = write(
        tmp_path,
        "program.py",
        OURS
        + textwrap.dedent(f"""
        import multiprocessing
        from concurrent.futures import ThreadPoolExecutor
        def work(scale):
            return int(np.dot((scale * batch @ batch).reshape(-1, 9), np.ones(9)).sum())
        if __name__ == "__main__":
            with ThreadPoolExecutor(4) as threads:
                print(list(threads.map(work, range(4))))
            with multiprocessing.get_context("{method}").Pool(2) as pool:
                print(pool.map(work, range(4)))
        """),
    )
    done = run("--report", script, OPENBLAS_NUM_THREADS="2")
    assert done.stdout == "[0, 540000, 1080000, 1620000]\n" * 2, done.stderr
    assert done.stderr.count(" took ") == 1


COUNT_OURS = """
import glob
def our_threads():
    return sum(open(x).read() == "matloom\\n" for x in glob.glob("/proc/self/task/*/comm"))
"""


def test_a_limit_that_the_program_puts_on_numpys_threads_holds():
    program = f"import os; os.environ['OPENBLAS_NUM_THREADS'] = '1'\n{OURS}{COUNT_OURS}"
    done = run("-c", program + "print(our_threads())", MATLOOM_NUM_THREADS="4")
    assert done.stdout == "0\n", done.stderr


@needs_torch
def test_tensors_use_pytorchs_threads_and_a_forked_child_does_not():
    run_script(
        COUNT_OURS
        + textwrap.dedent("""
        import os, signal, torch
        matloom.accelerate()
        matloom.set_num_threads(3)
        torch.set_num_threads(3)
        a, before = torch.from_numpy(np.ones((400, 400), "f4")), len(os.listdir("/proc/self/task"))
        matloom.matmul(a[:8, :8], a[:8, :8])
        assert len(os.listdir("/proc/self/task")) == before, "a small product started the team"
        assert (matloom.matmul(a, a).numpy() == 400).all()
        assert len(os.listdir("/proc/self/task")) == before + 2 and our_threads() == 0
        if os.fork() == 0:
            signal.alarm(20)
            os._exit(0 if (matloom.matmul(a, a).numpy() == 400).all() else 1)
        assert os.wait()[1] == 0, "the child hung, or was wrong"

        # Ctrl-C stops a product on the team, and the team goes on working.
        long = torch.ones(1, 1).expand(20_000, 20_000)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        try:
            matloom.matmul(long[:3000], long)
        except KeyboardInterrupt:
            assert (matloom.matmul(a, a) + a == 401).all()
        else:
            raise AssertionError("it was not stopped")
        """)
    )


@needs_torch
def test_forks_that_work_without_matloom_still_do():
    script = """
        import os, signal, numpy as np, torch

        def in_a_child(work):
            if os.fork() == 0:
                signal.alarm(20)
                os._exit(0 if work() else 1)
            assert os.wait()[1] == 0, "the child hung, or was wrong"

        def after_a_serial_product():
            import matloom
            matloom.accelerate()
            whole = torch.from_numpy(np.ones((300, 300), "i8"))
            whole @ whole, matloom.matmul(whole, whole)
            in_a_child(lambda: torch.ones(1 << 20).sum() == 1 << 20)

        def with_a_late_import():
            import matloom
            return matloom.matmul(a, a).numpy().min() == 400

        torch.set_num_threads(2)
        if os.environ["LATE"]:
            a = torch.ones(400, 400) + 0  # which starts the team
            in_a_child(with_a_late_import)
        else:
            after_a_serial_product()
    """
    for late in "", "1":
        done = run_python("-c", textwrap.dedent(script), LATE=late, MATLOOM_NUM_THREADS="2")
        assert done.returncode == 0, done.stderr


def test_a_product_inside_a_parallel_region_uses_one_thread():
    if not ctypes.util.find_library("gomp"):
        pytest.skip("needs GCC's OpenMP runtime")
    run_script(
        COUNT_OURS
        + textwrap.dedent("""
        import ctypes
        a, sums = np.ones((300, 300)), []
        work = lambda _: sums.append(matloom.matmul(a, a).sum())
        body = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(work)
        ctypes.CDLL("libgomp.so.1").GOMP_parallel(body, None, 2, 0)
        assert sums == [300**3] * 2 and our_threads() == 0
        matloom.matmul(a, a)
        assert our_threads() == 2
        """),
        MATLOOM_NUM_THREADS="3",
    )
