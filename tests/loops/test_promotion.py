"""When a loop is compiled, and how its native code lives beside the rest of Python."""

import ast
import builtins
import gc
import math
import pickle
import signal
import sys
import threading
import time
import weakref

import numpy as np
import pytest
from scipy import special

import karray as ka
from bench.compiled_loops import QUICK
from karray.backends import diskcache
from karray.lang.errors import KernelError
from karray.launch import background
from karray.loops import blueprint, known, promotion, runtime
from karray.loops.tracing import functions, inlining, operations, root
from karray.runner import loop_sites
from karray.runner.line_profile import LineProfile
from tests.loops.running import Program
from tests.runner.processes import HERE, RUN, python

EXAMPLES = HERE.parents[1] / "examples" / "loops"
COUNT = "total = 0\nfor i in range(n):\n    total += i % 7\n"


@pytest.fixture
def when_hot(configure, no_disk_cache, monkeypatch):
    configure(compile="hot")
    # How long turns take depends on the machine's load.
    monkeypatch.setattr(promotion, "_time_of_a_turn", lambda site: site.turn_cost)
    monkeypatch.setattr(promotion, "_time_since_warm", lambda site: site.heat)


def test_a_short_loop_is_not_looked_at(when_hot):
    program = Program(COUNT)
    assert not program.differences(n=5000)
    assert program.sites[0].record is None


def test_a_loop_with_much_left_to_do_is_compiled_at_once(when_hot):
    program = Program(COUNT)
    assert program.on_karray(n=70_000_000)["total"] == (int, "210000000")
    assert program.native_turns[0] > 69_000_000


def test_a_loop_of_unknown_length_is_compiled_in_the_background(when_hot, monkeypatch):
    monkeypatch.setattr(promotion, "_COMPILING", 0)
    monkeypatch.setattr(promotion, "_LOADING", 0)
    program = Program("i = 0\nwhile i < n:\n    i += 1\n")
    with background.turn:
        assert program.on_karray(n=300_000)["i"] == (int, "300000")
        assert background.is_busy() and program.native_turns == [0]
    background.wait()
    assert not program.differences(n=1000)
    assert program.native_turns == [1000]


@pytest.mark.parametrize(
    ("statement", "is_traced"),
    [("u[1:] += u[:-1]", False), ("step(u)", False), ("u[i % 9] += step(u[i % 9, :3])", True)],
)
def test_slow_turns_count_as_the_interpreters_unless_arrays_may_be_large(
    when_hot, monkeypatch, statement, is_traced
):
    monkeypatch.setattr(promotion, "_time_of_a_turn", lambda site: 10**5)
    monkeypatch.setattr(blueprint, "WARM", 100)
    monkeypatch.setattr(promotion, "_COMPILING", 500)
    monkeypatch.setattr(promotion, "_LOADING", 0)
    program = Program(
        f"""
        def step(x): return x.sum()
        u = np.zeros((200, 200))
        for i in range(60):
            {statement}
        """
    )
    assert not program.differences()
    background.wait()
    assert bool(program.sites[0].record.compiled) == is_traced


@pytest.mark.parametrize(
    "inner", ["for j in range(length): n += j", "j = 0\n  while j < length: j += 1"]
)
@pytest.mark.parametrize(("length", "is_traced"), [(2, False), (400, True)])
def test_a_loop_whose_runs_are_all_short_is_never_traced(
    when_hot, monkeypatch, inner, length, is_traced
):
    monkeypatch.setattr(blueprint, "WARM", 1000)
    monkeypatch.setattr(promotion, "_COMPILING", 5000)
    monkeypatch.setattr(promotion, "_LOADING", 0)
    program = Program(f"n = 0\nfor word in ['a'] * (20_000 // length):\n  {inner}\n")
    assert not program.differences(length=length)
    background.wait()
    assert bool(program.sites[1].record.compiled) == is_traced


@pytest.mark.parametrize(
    ("leaving", "turns_counted"),
    [("pass", 1000), ("if i == 9: break", 10), ("if i == 9: return", 10)],
)
def test_a_run_is_counted_whole_only_if_it_must_reach_its_end(
    when_hot, monkeypatch, leaving, turns_counted
):
    monkeypatch.setattr(blueprint, "WARM", 1000)
    source = f"def f(n=0):\n  for i in range(1000):\n    n += i\n    {leaving}\n"
    program, names = Program(source + "[f() for _ in range(150)]\nkeep(f)"), {}
    program.on_karray(keep=lambda f: names.update(f=f))
    site = program.sites[0]
    site.due, before = 10 * site.heat + 10**5, site.heat
    assert (type(site[range(1000)]) is range) == (leaving == "pass")
    site.heat = before
    names["f"]()
    assert site.heat - before == turns_counted * site.weight


def test_a_trace_that_gives_much_code_waits_until_compiling_it_is_repaid(when_hot, monkeypatch):
    monkeypatch.setattr(promotion, "_COMPILING", 0)
    monkeypatch.setattr(promotion, "_LOADING", 0)
    monkeypatch.setattr(promotion, "_COMPILING_A_LINE", 10**6)
    program = Program("i = 0\nwhile i < n:\n    i += 1\n")
    assert not program.differences(n=300_000)
    (site,) = program.sites
    assert site.record.traced and not site.record.compiled
    site.heat = site.due
    program.on_karray(n=9)
    background.wait()
    assert site.programs


@pytest.mark.parametrize(("test", "is_compiled"), [("i % 1000 == 999", True), ("i > 9", False)])
def test_a_loop_that_may_keep_needing_python_must_run_for_longer(when_hot, test, is_compiled):
    program = Program(f"i = 0\nwhile i < n:\n  i += 1\n  if {test}: big = i + 2**70\n")
    program.on_karray(n=700_000)
    background.wait()
    (site,) = program.sites
    assert (bool(site.programs), bool(site.record.traced)) == (is_compiled, not is_compiled)


@pytest.fixture
def traces(monkeypatch):
    """For each trace: the loop's heat, in units of the usual, and whether the collector was on."""
    found, sites, start, traced = [], [], promotion._traced, root.trace
    monkeypatch.setattr(blueprint, "WARM", 100)
    monkeypatch.setattr(promotion, "_COMPILING", 10_000)
    monkeypatch.setattr(promotion, "_LOADING", 0)

    def trace(request):
        found.append((sites[-1].heat // 10_000, gc.isenabled()))
        return traced(request)

    monkeypatch.setattr(promotion, "_traced", lambda *args: sites.append(args[0]) or start(*args))
    monkeypatch.setattr(root, "trace", trace)
    return found


@pytest.mark.parametrize(
    ("statement", "heat"),
    [
        ("x = a[i % 3] + a.sum() + box.size", 1),
        ("row = rows[i % 2]; x = row[0] + measure(box)", 1),
        ("if i % 500 == 0: seen.add(0)", 1),
        ("if i > 9: seen.add(0)", 5),
        ("x = note(i)", 5),
        ("x = a.tolist()", 5),
        ("x = rows[0].count(1)", 5),
        ("each = boxes[i & 1]; x = each.size", 5),
        ("x = rows != rows[0]", 5),
    ],
)
def test_a_loop_that_is_unlikely_to_compile_waits_longer_for_its_trace(
    when_hot, traces, statement, heat
):
    program = Program(
        f"""
        class Box: size = 2
        def measure(box): return box.size
        def note(i):
            if i: seen.add(0)
        i, a, box, seen, rows, boxes = 0, np.ones(3), Box(), set(), [[1], [2]], [Box(), Box()]
        while i < 30_000:
            i += 1
            {statement}
        """
    )
    assert not program.differences()
    background.wait()
    assert traces[0] == (heat, False) and gc.isenabled()


def test_a_loop_whose_trace_has_failed_waits_longer_in_later_runs(
    when_hot, traces, monkeypatch, tmp_path
):
    monkeypatch.setattr(promotion.Record, "key", lambda *_: diskcache.key_of(str(tmp_path), ""))
    for _ in range(2):
        assert not Program("i = 0\nwhile i < 30_000:\n  i += 1\n  big = i + 2**70\n").differences()
    assert [heat for heat, _ in traces] == [1, 5]


def test_the_first_look_knows_which_methods_the_tracer_has():
    assert set(operations._ARRAY_METHODS) == known.ARRAY_METHODS


def test_a_while_that_cannot_be_compiled_is_not_counted_but_is_profiled(when_hot):
    program = Program("import time\nrest = [1, 2]\nwhile rest:\n    time.sleep(rest.pop() / 20)\n")
    with LineProfile() as profile:
        program.on_karray()
    assert not loop_sites.survey(ast.parse(program.text))[0].is_counted
    assert str(profile).endswith(":4: it calls pop")


@pytest.mark.parametrize("ending", ["pass", "if i == n - 5: break", "if i % 2: continue"])
def test_a_while_goes_on_uncounted_from_the_turn_at_which_it_is_refused(when_hot, ending):
    program = Program(
        f"""
        def is_under(n): tests[0] += 1; return i < n
        i, tests, seen = 0, [0], {{}}
        while is_under(n):
            i += 1
            seen[i % 3] = i
            {ending}
            seen[3] = i
        """
    )
    assert not program.differences(n=100_000)
    (site,) = program.sites
    assert site.is_off and not any(True for _ in site)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("return np.linalg.inv(m)", "it calls numpy.linalg.inv"),
        ("return isinstance(m, int)", "it calls isinstance"),
        ("table[m.size] = 0", "it stores into a dict"),
        ("return self.inner(table)", "it stores into a dict"),
        ("if m.size: return 1\n    return sorted(m)", None),
        ("if not m.size: print(m)", None),
        ("return m if self else sorted(m)", None),
        ("for hook in (): print(m)", None),
        ("key = 'a'; table[key] = 1", None),
    ],
)
def test_a_function_that_cannot_be_compiled_is_found_without_a_trace(
    no_disk_cache, monkeypatch, body, reason
):
    traces = []
    monkeypatch.setattr(root, "trace", lambda request: traces.append(request) or 1 / 0)
    program = Program(
        f"class A:\n  def inner(self, d): d[len(d)] = 0\n  def f(self, m):\n    {body}\n"
        "a, m, table = A(), np.linalg.inv(np.eye(2)), {}\nfor i in range(3): a.f(m)\n"
    )
    assert not program.differences()
    assert (program.refusals == [reason], len(traces)) == (bool(reason), not reason)


def test_the_first_look_knows_which_functions_the_tracer_has():
    modules = {"builtins": builtins, "math": math, "numpy": np, "numpy.linalg": np.linalg}
    modules["scipy.special"] = special
    for name in (f"{module}.{own}" for module, found in modules.items() for own in dir(found)):
        try:
            is_traced = bool(name in inlining._OF_ITERABLES or functions.named(name))
        except KernelError:
            is_traced = False
        assert known.can_be_called(name) == is_traced, name


def test_a_loop_is_no_hotter_than_the_time_that_has_passed(when_hot, monkeypatch):
    monkeypatch.setattr(promotion, "_time_since_warm", lambda site: 0)
    program = Program("i = 0\nwhile i < n:\n    i += 1\n")
    assert not program.differences(n=2_000_000)
    assert not program.sites[0].record.compiled


def test_a_while_is_not_charged_for_what_runs_between_its_runs(when_hot):
    program = Program(
        "for i in range(99):\n  for j in range(50): k = j\n  while k < 51:\n    k += 1\n"
    )
    program.on_karray()
    site = program.sites[2]
    assert site.heat == 99 * 3 * site.weight


def test_a_fault_of_the_compiler_leaves_the_loop_to_python(no_disk_cache, monkeypatch):
    monkeypatch.setattr(promotion.jit, "compile_loop", lambda source: 1 / 0)
    program = Program(COUNT)
    assert not program.differences(n=9)
    assert program.refusals[0].startswith(promotion.COMPILER_FAILED)


def test_a_loop_that_keeps_leaving_native_code_is_seldom_entered(no_disk_cache, configure):
    program = Program("seen = []\nfor i in range(n):\n    if i >= 0: seen.insert(0, i)\n")
    program.on_karray(n=1)
    configure(compile="hot")
    with LineProfile():
        assert not program.differences(n=4000)
        assert 5 < sum(program.sites[0].programs[0].statuses.values()) < 20


@pytest.mark.parametrize("setting", [{"compile": "needed"}, {"small": 0}, {"array_scalars": True}])
def test_some_settings_leave_every_loop_to_python(configure, setting):
    configure(**setting)
    program = Program(COUNT)
    assert not program.differences(n=50)
    assert program.native_turns == [0]


def test_a_tracer_sees_every_line_of_a_loop_that_has_native_code():
    program, lines = Program(COUNT), []
    program.on_karray(n=5)
    assert program.native_turns == [5]

    def trace(frame, event, _):
        if frame.f_code.co_filename == program.filename:
            lines.extend([frame.f_lineno] * (event == "line"))
            return trace
        return None

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        program.on_karray(n=5)
    finally:
        sys.settrace(before)
    assert lines == [1, *[2, 3] * 5, 2]


@pytest.mark.parametrize(
    "wish",
    [
        "np.seterr(over='raise')",
        "warnings.filterwarnings('error', 'overflow encountered in scalar')",
    ],
)
def test_a_floating_point_error_that_the_program_wants_is_raised(wish):
    program = Program(
        f"""
        import warnings
        def grow(x, n):
            for i in range(n):
                x[0] *= 1e100
        x = np.ones(1)
        grow(x, 2)
        {wish}
        grow(x, 5)
        """
    )
    with np.errstate():
        expected = program.on_numpy()
    with np.errstate():
        assert program.on_karray() == expected
    assert expected["the error"] and program.native_turns[0] == 2


def test_arrays_of_other_devices_stay_with_python():
    program = Program("a = np.zeros(4)\nfor i in range(4):\n    a[i] = i\nb = a.tolist()\n")
    with ka.default_device("cpu@nvidia"):
        assert program.on_karray()["b"] == program.on_numpy()["b"]
    assert program.native_turns == [0]


class Interrupt(Exception):
    pass


@pytest.mark.parametrize("inner", ["", "while n == 3: pass"], ids=["outer", "inner"])
def test_a_signal_handler_stops_an_endless_loop_between_iterations(inner):
    program = Program(
        f"""
        a, n = np.zeros(2, int), 0
        try:
            while True:
                a[0] += 1
                n += 1
                a[1] += 1
                {inner}
        except Interrupt:
            counts = n, int(a[0]), int(a[1])
        """
    )

    def handler(*_):
        if sum(program.native_turns) > 10**5:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise Interrupt

    before = signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    try:
        counts = program.on_karray(Interrupt=Interrupt)["counts"]
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    assert len(set(counts[1])) == 1


def test_a_loop_runs_near_the_recursion_limit_and_at_exit(tmp_path):
    main = """
        def count(depth):
            if depth:
                return count(depth - 1)
            total = 0
            for i in range(300_000):
                total += i % 2
            return total
        class Late:
            def __del__(self):
                total = 0
                for i in range(300_000):
                    total += i % 2
                print(total)
        late = Late()
        print(count(975))
        """
    found = python(tmp_path, *RUN, "main.py", variables={"KARRAY_SMALL": ""}, main=main)
    assert found == (0, "150000\n150000\n", "")


def test_a_loop_sees_what_another_thread_changes():
    program, flag = Program("turns = 0\nwhile not flag[0]:\n    turns += 1\n"), ka.zeros(1, bool)

    def release():
        while not program.native_turns[0]:
            time.sleep(0.01)
        flag[0] = True

    thread = threading.Thread(target=release)
    thread.start()
    assert program.on_karray(flag=flag)["the error"] is None
    thread.join()


def test_no_update_is_lost_while_numpy_lets_other_threads_run():
    program = Program(
        """
        import threading
        count, grid = 0, np.ones((100, 100))
        def work(n):
            global count
            for i in range(n):
                total = np.exp(grid).sum()
                count += 1
        work(1)
        threads = [threading.Thread(target=work, args=[300]) for _ in range(3)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        """
    )
    assert program.on_karray()["count"] == (int, "901")
    assert program.sites[0].programs


def test_a_loop_keeps_no_array_alive():
    program, x = Program("def run():\n  for i in range(9):\n    row = x[i:]\nrun()"), ka.ones(9)
    program.on_karray(x=x)
    watched = weakref.ref(x)
    del x
    gc.collect()
    assert program.native_turns == [9]
    assert watched() is None


def test_a_frame_keeps_no_value_that_native_code_has_replaced():
    """From Python 3.14 on, it would keep all that were assigned through `f_locals`."""
    program = Program(
        """
        def run():
            x = np.zeros(3)
            first = ref(x)
            for i in range(9):
                x = x + 1
            collect()
            return first() is None

        is_freed = run()
        """
    )
    assert not program.differences(ref=weakref.ref, collect=gc.collect)
    assert program.native_turns == [9]


def test_a_site_is_pickled_with_its_source():
    (site,) = Program(COUNT).sites
    copy = pickle.loads(pickle.dumps(site))
    assert type(copy) is runtime.Site
    assert (copy.line, copy.weight) == (2, site.weight)
    assert ast.dump(copy.source.contents[0][0]) == ast.dump(site.source.contents[0][0])


def test_the_next_process_needs_neither_llvm_nor_the_tracer_until_a_function_is_edited(tmp_path):
    main = """
        import sys, helper
        total = 0
        for i in range(20_000_000):
            total += helper.step(i)
        print(total, "llvmlite.binding" in sys.modules, "karray.loops.tracing" in sys.modules)
        """
    usual = {"KARRAY_SMALL": "", "KARRAY_COMPILE": "", "KARRAY_CACHE_DIR": str(tmp_path / "cache")}
    printed = [
        python(tmp_path, "-B", *RUN, "main.py", variables=usual, main=main, helper=helper)[1]
        for helper in [f"def step(i):\n    return i % {n}" for n in (2, 2, 4)]
    ]
    assert printed == ["10000000 True True\n", "10000000 False False\n", "30000000 True True\n"]


def test_the_profile_says_which_loops_were_compiled_and_why_others_were_not(tmp_path):
    main = """\
        import numpy as np
        a, seen = np.zeros(100), []
        for i in range(100):
            a[i] = i
            if i % 25 == 0: print(i)
        for i in range(100):
            a[i] += 1
            seen.insert(0, i)
        """
    variables = {"KARRAY_SMALL": ""}
    _, _, report = python(tmp_path, *RUN, "--profile", "main.py", variables=variables, main=main)
    first, second = (" ".join(line.split()) for line in report.splitlines()[-2:])
    assert first == "main.py:3 96 compiled; left to Python 4 times at main.py:5: it calls print"
    assert second == "main.py:6 0 not compiled, because of main.py:8: it calls insert"


@pytest.mark.parametrize("name", QUICK)
def test_an_example_prints_what_numpy_does_from_native_code(name, capsys, no_disk_cache):
    text = (EXAMPLES / f"{name}.py").read_text().replace("import numpy as np", "")
    program = Program(text.replace("*map(int, sys.argv[1:])", str(QUICK[name])))
    program.on_numpy()
    expected = capsys.readouterr().out
    assert program.on_karray()["the error"] is None
    assert capsys.readouterr().out == expected != ""
    assert any(program.native_turns)


def test_every_example_is_tested_and_timed():
    assert {path.stem for path in EXAMPLES.glob("*.py")} == set(QUICK)
