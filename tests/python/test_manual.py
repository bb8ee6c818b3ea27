"""The manual's Python snippets run."""

import re
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import matloom
from support import import_dpnp, needs_gpu

ROOT = Path(__file__).parents[2]
OPTIONAL = {"torch": "torch", "da": "dask.array", "jnp": "jax.numpy", "gguf": "gguf"}


def snippets():
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        on_gpu = ""  # each of these goes on from the last
        for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.S)):
            name = f"{page.stem}-{number}"
            if '"cuda"' in code:
                on_gpu += code
                yield pytest.param(on_gpu, id=name, marks=needs_gpu)
            elif ", /, " not in code:  # a signature
                yield pytest.param(code, id=name)


def test_snippets_are_found():
    assert len(list(snippets())) > 10


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("code", list(snippets()))
def test_a_snippet(code):
    names = {"matloom": matloom, "np": np, "scipy": scipy}
    names |= {"a": np.ones((4, 4)), "b": np.ones((4, 3)), "csr": scipy.sparse.csr_array(np.eye(4))}
    for name, module in OPTIONAL.items():
        if re.search(rf"\b{name}\.", code):
            names[name] = pytest.importorskip(module)
    if "dpnp." in code:
        names["dpnp"] = import_dpnp()
    try:
        exec(code, names)
    except RuntimeError as error:
        if '"vendor"' not in code:
            raise
        pytest.skip(str(error))
