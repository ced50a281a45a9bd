"""Runs a function that XLA fuses ten times, and prints a hash of the result."""

import hashlib

import jax
import jax.numpy as jnp

step = jax.jit(lambda values: jnp.sin(values) * 2 + jnp.maximum(values, 0))
numbers = jax.device_put(jnp.arange(65536.0), jax.devices("gpu")[0])
for _ in range(10):
    numbers = step(numbers)
print(hashlib.sha256(jax.device_get(numbers).tobytes()).hexdigest())
