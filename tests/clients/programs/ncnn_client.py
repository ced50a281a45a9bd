"""Runs a small convolutional network three times through ncnn, and prints a checksum."""

import hashlib
import tempfile
from pathlib import Path

import ncnn
import numpy as np

NETWORK = """7767517
6 6
Input in 0 1 in
Convolution conv1 1 1 in a 0=16 1=3 4=1 6=432 9=1
Pooling pool1 1 1 a b 0=0 1=2 2=2
Convolution conv2 1 1 b c 0=32 1=3 4=1 6=4608 9=1
Pooling gap 1 1 c d 0=1 4=1
Softmax prob 1 1 d out
"""
WEIGHT_COUNTS = (432, 4608)
FLOAT32_TAG = bytes(4)


def main() -> None:
    random = np.random.default_rng(0)
    weights = [(random.standard_normal(count) * 0.1).astype("f4") for count in WEIGHT_COUNTS]
    net = ncnn.Net()
    net.opt.use_vulkan_compute = True
    net.set_vulkan_device(0)
    with tempfile.TemporaryDirectory() as folder:
        structure, model = Path(folder, "net.param"), Path(folder, "net.bin")
        structure.write_text(NETWORK)
        model.write_bytes(b"".join(FLOAT32_TAG + layer.tobytes() for layer in weights))
        net.load_param(str(structure))
        net.load_model(str(model))

    checksum = hashlib.sha256()
    first, second = random.random((2, 3, 64, 64), np.float32)
    # The last pass repeats its input, as a benchmark does, so some outputs hold the answer already.
    for image in (first, second, second):
        with net.create_extractor() as extractor:
            extractor.input("in", ncnn.Mat(image).clone())
            checksum.update(np.array(extractor.extract("out")[1]).tobytes())
    net.clear()
    print(checksum.hexdigest())


if __name__ == "__main__":
    main()
