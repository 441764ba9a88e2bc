"""Importing this registers `mdplang/Spec-v0`, as `gymnasium.make("mdplang.gym:mdplang/Spec-v0")` does."""

import gymnasium

gymnasium.register(
    "mdplang/Spec-v0",
    entry_point="mdplang.interop.gym.single:SpecEnv",
    vector_entry_point="mdplang.interop.gym.vector:SpecVectorEnv",
)
