"""Forking, idling, Ctrl-C and exiting."""

from tests.concurrency.processes import python

DEFAULT_DEVICES = ("cpu", "opencl")


def test_multiprocessing_works_after_the_parent_has_used_its_threads(tmp_path):
    program = """
        import multiprocessing

        def work(x):
            y = x * 2
            ka.evaluate(y)
            return y, sum(thread.name == "karray" for thread in threading.enumerate())

        if __name__ == "__main__":
            x = ka.arange(10**6)
            print(work(x)[1])
            for method in ("fork", "forkserver", "spawn"):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    y, workers = pool.apply(work, [x * 2])
                print(workers, np.array_equal(np.asarray(y), np.arange(10**6) * 4))
    """
    assert python(program, tmp_path) == ["2", *["2 True"] * 3]


def test_a_fork_while_other_threads_are_in_karray(tmp_path):
    program = """
        from karray import backends

        x = ka.zeros(10**6, int)
        x[0] = 0
        state, started, stop = {"before": x - 1}, threading.Barrier(3), threading.Event()

        def update():
            started.wait()
            while not stop.is_set():
                state["before"] = x + 0
                ka.add(x, 1, out=x)

        def open_slowly():
            with backends.queued.opening:
                started.wait()
                stop.wait()

        for work in (update, open_slowly):
            threading.Thread(target=work).start()
        started.wait()
        for _ in range(10):
            time.sleep(0.002)
            if not os.fork():
                now, before = np.asarray(x), np.asarray(state["before"])
                is_whole = not np.ptp(now) and not np.ptp(before) and now[0] - before[0] in (0, 1)
                # The lock must be free for the child's own threads too.
                (other := threading.Thread(target=lambda: ka.evaluate(x + 0))).start()
                other.join()
                os._exit(not (is_whole and ka.Device("cpu@amd")))
            print(os.wait()[1])
        stop.set()
    """
    assert python(program, tmp_path) == ["0"] * 10


def test_a_fork_waits_for_a_thread_that_logs_within_karray(tmp_path):
    program = """
        import logging
        from karray.launch.device import CPU

        lock = CPU.lock

        signal.alarm(60)
        inside, forking = threading.Event(), threading.Event()

        def compile_and_log():
            with lock:
                inside.set()
                forking.wait()
                time.sleep(0.02)
                print(logging.getLogger("compiler").name, flush=True)

        threading.Thread(target=compile_and_log).start()
        inside.wait()
        os.register_at_fork(before=forking.set)
        if not os.fork():
            os._exit(0)
        print(os.wait()[1])
    """
    assert python(program, tmp_path) == ["compiler", "0"]


def test_a_child_is_refused_any_inherited_device_but_cpu_and_exits_cleanly(device, tmp_path):
    program = """
        from karray.launch.device import survey

        x = ka.array(np.zeros(2**20))
        for _ in range(30):
            x += 1
        pending, device = x * 2, x.device
        if not os.fork():
            new = lambda: ka.array([1.0])
            for use in (x.tolist, pending.tolist, new, lambda: x.fill(0), lambda: ka.evaluate(x)):
                try:
                    use()
                except RuntimeError as error:
                    print(all(word in str(error) for word in ("fork", "'spawn'", "'cpu'")))
            del x, pending, use
            gc.collect()
            print(np.asarray(ka.arange(10**6, device="cpu") * 2)[-1])
            print(type(next(survey([str(device).split("@")[0]]))[1]).__name__)
            sys.exit()
        print(os.wait()[1], np.asarray(x)[-1])
    """
    on_cpu = str(device).startswith("cpu")
    refusals, listed = ([], "Device") if on_cpu else (["True"] * 5, "DeviceUnavailableError")
    assert python(program, tmp_path, device) == [*refusals, "1999998", listed, "0 30.0"]


def test_idle_workers_use_no_processor_time(tmp_path):
    program = """
        ka.evaluate(ka.arange(10**6) * 2)
        workers = [thread for thread in threading.enumerate() if thread.name == "karray"]
        clocks = [time.pthread_getcpuclockid(thread.ident) for thread in workers]

        def is_asleep(thread):
            with open(f"/proc/self/task/{thread.native_id}/stat") as file:
                return file.read().rpartition(")")[2].split()[0] == "S"

        def used_while_idle():
            before = sum(map(time.clock_gettime_ns, clocks))
            time.sleep(0.2)
            return sum(map(time.clock_gettime_ns, clocks)) - before

        # On a loaded machine, their last spins may be long in coming.
        print(len(workers), any(not used_while_idle() for _ in range(300)))
        print(all(map(is_asleep, workers)), used_while_idle())
    """
    assert python(program, tmp_path) == ["2 True", "True 0"]


def test_ctrl_c_during_a_loop_leaves_every_array_valid(device, tmp_path):
    program = """
        # Python ignores Ctrl-C in a finaliser.
        sys.unraisablehook = lambda lost: lost.exc_type is KeyboardInterrupt or print(lost)
        size = 2**18 if ka.zeros(1).device == "cpu" else 64
        ramp = np.arange(float(size))
        x, one = ka.array(ramp), ka.array(np.ones(size))
        before, steps = x - 1, 0

        def step():
            global before, steps, x
            before = x * 1
            x += one
            steps += 1

        def save_and_stop(*_):
            saved.append(np.ptp(np.array(x * 1) - ramp))
            raise KeyboardInterrupt

        def press(delay, done):
            time.sleep(delay)
            os.kill(os.getpid(), signal.SIGINT)
            done.append(True)

        step()
        caught, saved = 0, []
        while caught < 40:
            signal.signal(signal.SIGINT, (signal.default_int_handler, save_and_stop)[caught % 2])
            done = []
            keyboard = threading.Timer(0, press, [0.003 + caught / 10**5, done])
            try:
                keyboard.start()
                while not done:
                    step()
                keyboard.join()
            except KeyboardInterrupt:
                caught += 1
            keyboard.join()
            now, old = np.array(x) - ramp, np.array(before) - ramp
            assert not np.ptp(now) and now[0] - steps in (0, 1), (now, steps)
            assert not np.ptp(old) and now[0] - old[0] in (0, 1), (now, old)
            steps = now[0]
        print(len(saved) >= 20, any(saved))
    """
    assert python(program, tmp_path, device) == ["True False"]


def test_a_signal_handler_can_use_the_workers_at_every_point_of_their_job(tmp_path):
    program = """
        from tests.concurrency import points

        x, sums = ka.array(np.ones(2**18)), []
        job = lambda: sums.append(np.asarray(x * 2).sum())
        for _ in range(3):
            job()
        total = points.count(job)
        for point in range(total):
            points.break_in(job, point, job)
        print(threading.active_count(), len(sums) > 1.5 * total, set(sums) == {2**19})
    """
    assert python(program, tmp_path, KARRAY_SMALL="0") == ["3 True True"]


def test_the_interpreter_exits_with_work_pending_queued_and_running(device, tmp_path):
    program = """
        import atexit, queue

        x, jobs, started = ka.array(np.zeros(2**20)), queue.Queue(), threading.Barrier(4)

        def forever():
            ka.evaluate(x * 2)
            started.wait()
            while True:
                ka.evaluate(x * 2)

        def serve():
            while True:
                print(np.asarray(jobs.get() * 2)[0], flush=True)
                jobs.task_done()

        class Last:
            # Daemon threads get the time to come back into a finalising interpreter.
            def __del__(self, sleep=time.sleep, evaluate=ka.evaluate, write=os.write):
                sleep(0.2)
                evaluate(self.pending)
                write(1, b"finalised")

        for work in (forever, forever, forever, serve):
            threading.Thread(target=work, daemon=True).start()
        started.wait()
        for _ in range(20):
            x += 1
        # The threads keep this module's names alive to the end.
        sys.modules["last"], pending = Last(), ka.sin(x).sum()
        sys.modules["last"].pending = x * 2
        atexit.register(lambda: (jobs.put(x), jobs.join()))
    """
    assert python(program, tmp_path, device) == ["40.0", "finalised"]


def test_a_finaliser_can_take_new_memory_as_the_interpreter_exits(tmp_path):
    program = """
        class Last:
            def __del__(self, evaluate=ka.evaluate, write=os.write):
                evaluate(self.pending)
                write(1, b"finalised")

        x = ka.array(np.zeros(2**20))
        ka.evaluate(kept := x * 2)
        sys.modules["last"] = Last()
        sys.modules["last"].pending = x * 2
        os.kept = kept
    """
    assert python(program, tmp_path, "cpu") == ["finalised"]


def test_no_finaliser_needs_its_modules_names_as_the_interpreter_exits(device, tmp_path):
    """Python clears the names of modules that are still held, and arrays can outlive those."""
    program = """
        x = ka.array(np.ones(2**18)) * 2
        results = [x, ka.roll(x, 1) + ka.roll(x, -1), ka.sort(x)]
        ka.evaluate(*results)
        results.append(np.asarray(x + 1))
        # Modules are cleared in the reverse order of their imports.
        os.kept = results, [module for name, module in sys.modules.items() if "karray" in name]
        print("done")
    """
    assert python(program, tmp_path, device) == ["done"]
