"""Users' kernels under Oclgrind. It has no sub-groups, so they are emulated in local memory."""

import subprocess

import pytest

from tests.toolchains import test_oclgrind, user_kernels

grind = test_oclgrind.grind


@pytest.fixture(autouse=True)
def own_cases(monkeypatch):
    """Makes `grind` start `user_kernels`, which adds its cases to those of `under_oclgrind`."""
    run, scripts = subprocess.run, {"tests.toolchains.under_oclgrind": user_kernels.__name__}

    def redirected(command, **options):
        return run([scripts.get(word, word) for word in command], **options)

    monkeypatch.setattr(subprocess, "run", redirected)


@pytest.mark.parametrize("group", user_kernels.GROUPS)
def test_users_kernels_are_right_and_clean(grind, group):
    progress, log = grind(group)
    assert not log, f"{progress[-1]}\n{log}"
    assert progress == [*(f"{group}: {name}" for name in user_kernels.GROUPS[group]), "all done"]
