"""Makes Triton's kernels run on the mock driver.

Triton really compiles each one. Its cubin is then exchanged for the mock's kernel of the same shape.
"""

import os
import subprocess
import tempfile
from typing import Any

import triton
from triton.backends.compiler import GPUTarget

KERNEL = os.path.join(os.path.dirname(__file__), "../../kernels/step.c")

real_compile = triton.compile


def mock_compile(source: Any, target: Any = None, options: Any = None) -> Any:
    compiled = real_compile(source, target=GPUTarget("cuda", 90, 32), options=options)
    block = source.constants[(source.fn.arg_names.index("BLOCK"),)]
    edit = "plus_one" if "+ 1" in source.fn.src else "original"
    with tempfile.NamedTemporaryFile() as output:
        flags = ["-shared", "-fPIC", "-nostdlib", f"-DEDIT={edit}", f"-DBLOCK={block}"]
        subprocess.run(["cc", *flags, "-o", output.name, KERNEL], check=True)
        with open(output.name, "rb") as cubin:
            compiled.asm["cubin"] = cubin.read()
    return compiled


triton.compile = mock_compile
