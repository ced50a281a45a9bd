"""A layer in tinygrad. With DEV=WEBGPU it runs on Dawn. Prints a checksum."""

import hashlib
import os
import platform
import sysconfig

import numpy as np
from tinygrad import Tensor

# tinygrad does not look for Dawn where its wheel puts it.
library = f"pydawn/lib/libwebgpu_dawn_{platform.machine()}.so"
os.environ["WEBGPU_PATH"] = os.path.join(sysconfig.get_path("purelib"), library)

random = np.random.default_rng(0)
weights = Tensor(random.standard_normal((64, 32)).astype("f4"))
for _ in range(2):
    x = Tensor(random.standard_normal((32, 64)).astype("f4"))
    y = (x @ weights).relu().softmax().numpy()
print(hashlib.md5(y.tobytes()).hexdigest())
