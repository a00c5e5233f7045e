"""Reductions that leave elements out: by `where=`, or because they are NaN."""

NANS = "x = np.where(nm, np.nan, na); x[:, 0] = np.nan; x = xp.asarray(x)"


def test_where_initial_out_and_mean(agree):
    agree(
        """
        a.sum(0, initial=2, where=m), xp.max(a, 0, out=f, initial=0, where=m), m.all(where=m)
        a.mean(0, where=m), a.std(0, where=m, mean=v)
        """,
        ulps=4,
    )


def test_nans_are_left_out(agree):
    agree(
        f"""
        {NANS}; xp.nansum(x, 0), np.nanprod(x, 0), xp.nancumsum(x, 0), xp.nancumprod(x, 0)
        {NANS}; xp.nanmin(x, 0), xp.nanmax(x, 0)
        {NANS}; xp.nanargmin(x), xp.nanargmax(x)
        {NANS}; xp.nanmean(x, 0)
        {NANS}; xp.nanvar(x, 0, ddof=1), xp.nanstd(x, 0)
        """,
        ulps=4,
    )


def test_refusals(refuse):
    refuse(f"""
        {NANS}; xp.nanargmax(x, 0)  # All-NaN
        xp.nanmean(a, dtype=int)  # inexact
        xp.nanvar(a, 0, out=k)  # inexact
        xp.nanmin(e)  # zero-size
    """)
