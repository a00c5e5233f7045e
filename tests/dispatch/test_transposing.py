"""Pairwise reductions store their few centres transposed, and run across their outputs."""

import pytest

from tests.support import compare, whole_numbers


def distances(points, centres):
    return ((points[..., None, :] - centres) ** 2).sum(-1)


@pytest.mark.parametrize("length", [5, 16, 37])
def test_the_centres_are_copied_and_the_differences_never_stored(device, length):
    points, centres = whole_numbers((1501, length)), whole_numbers((67, length), seed=1)
    profile = compare(lambda xp, p, c: distances(p, c), points, centres)
    assert [each.nbytes for each in profile.allocations][:2] == [centres.nbytes, 1501 * 67 * 8]
    assert not any("along" in launch.name for launch in profile.launches)


def test_later_writes_and_other_readers_see_what_they_should():
    def run(xp, points, centres):
        moved = centres[::-1] * 2
        differences = points[:, None] - moved + centres[:, ::-1]
        farthest, total = abs(differences).argmax(-1), (differences * moved).sum(-1, keepdims=True)
        centres[...] = 0
        points += 1
        return farthest, total, differences, moved, distances(points.reshape(2, -1, 20), moved)

    compare(run, whole_numbers((2000, 20)), whole_numbers((9, 20), seed=1))
