"""Users' kernels under Oclgrind. It has no sub-groups, so they are emulated in local memory."""

import pytest

from tests.toolchains import test_oclgrind, user_kernels

grind = test_oclgrind.grind


@pytest.mark.parametrize("group", user_kernels.GROUPS)
def test_users_kernels_are_right_and_clean(grind, group):
    progress, log = grind(group, module=user_kernels.__name__)
    assert not log, f"{progress[-1]}\n{log}"
    assert progress == [*(f"{group}: {name}" for name in user_kernels.GROUPS[group]), "all done"]
