"""A pool of threads that share out a kernel's workgroups.

Handing over a job through Python costs tens of microseconds, so it happens in native code: the
caller and the workers claim batches of groups from one counter. A worker spins there briefly
after a job, then sleeps on a lock. The caller never waits for a worker to wake, only for batches
already claimed. Unlike OpenMP's, this pool survives `fork`: the child starts a new one.
"""

import ctypes
import functools
import os
import platform
import threading

from karray.settings import settings

# Estimated instructions below which waking other threads costs more than it saves.
_PARALLEL_WORK = 500_000
_BATCHES_PER_THREAD = 8
_SPINS = 20_000

_PAUSES = {
    "x86_64": ("declare void @llvm.x86.sse2.pause()", "call void @llvm.x86.sse2.pause()"),
    "aarch64": ("declare void @llvm.aarch64.isb(i32)", "call void @llvm.aarch64.isb(i32 15)"),
}

# The job's fields are read only after a batch is claimed, when the job cannot end or change.
_SOURCE = """
%job = type {{ i64, i64, ptr, ptr, i64, i64, i64 }}
; unclaimed batches, finished batches, kernel, arguments, groups, groups per batch, batches
declare i32 @sched_yield()
{declare_pause}

define internal i1 @run_batch(ptr %job) noinline {{
  br label %claim
claim:
  %unclaimed = load atomic i64, ptr %job monotonic, align 8
  %none = icmp eq i64 %unclaimed, 0
  br i1 %none, label %idle, label %try
try:
  %fewer = sub i64 %unclaimed, 1
  %outcome = cmpxchg ptr %job, i64 %unclaimed, i64 %fewer acquire monotonic
  %won = extractvalue {{ i64, i1 }} %outcome, 1
  br i1 %won, label %work, label %claim
work:
  %fields = getelementptr %job, ptr %job, i32 0, i32 2
  %all = load {{ ptr, ptr, i64, i64, i64 }}, ptr %fields
  %kernel = extractvalue {{ ptr, ptr, i64, i64, i64 }} %all, 0
  %arguments = extractvalue {{ ptr, ptr, i64, i64, i64 }} %all, 1
  %groups = extractvalue {{ ptr, ptr, i64, i64, i64 }} %all, 2
  %size = extractvalue {{ ptr, ptr, i64, i64, i64 }} %all, 3
  %batches = extractvalue {{ ptr, ptr, i64, i64, i64 }} %all, 4
  %batch = sub i64 %batches, %unclaimed
  %first = mul i64 %batch, %size
  %end = add i64 %first, %size
  %short = icmp slt i64 %groups, %end
  %last = select i1 %short, i64 %groups, i64 %end
  call void %kernel(ptr %arguments, i64 %first, i64 %last)
  %finished = getelementptr %job, ptr %job, i32 0, i32 1
  atomicrmw add ptr %finished, i64 1 release
  ret i1 true
idle:
  ret i1 false
}}

define void @serve(ptr %job) {{
entry:
  br label %look
look:
  %spins = phi i64 [0, %entry], [0, %look], [%more, %wait], [%more, %yield]
  %worked = call i1 @run_batch(ptr %job)
  br i1 %worked, label %look, label %wait
wait:
  {pause}
  %more = add i64 %spins, 1
  %since_yield = and i64 %more, 127
  %due = icmp eq i64 %since_yield, 0
  br i1 %due, label %yield, label %look
yield:
  ; The caller may be waiting for this very core.
  call i32 @sched_yield()
  %patient = icmp ult i64 %more, {spins}
  br i1 %patient, label %look, label %sleep
sleep:
  ret void
}}

define void @share(ptr %job, ptr %kernel, ptr %arguments, i64 %groups, i64 %size, i64 %batches) {{
  %finished = getelementptr %job, ptr %job, i32 0, i32 1
  store atomic i64 0, ptr %finished monotonic, align 8
  %a = insertvalue {{ ptr, ptr, i64, i64, i64 }} poison, ptr %kernel, 0
  %b = insertvalue {{ ptr, ptr, i64, i64, i64 }} %a, ptr %arguments, 1
  %c = insertvalue {{ ptr, ptr, i64, i64, i64 }} %b, i64 %groups, 2
  %d = insertvalue {{ ptr, ptr, i64, i64, i64 }} %c, i64 %size, 3
  %all = insertvalue {{ ptr, ptr, i64, i64, i64 }} %d, i64 %batches, 4
  %fields = getelementptr %job, ptr %job, i32 0, i32 2
  store {{ ptr, ptr, i64, i64, i64 }} %all, ptr %fields
  store atomic i64 %batches, ptr %job release, align 8
  br label %work
work:
  %worked = call i1 @run_batch(ptr %job)
  br i1 %worked, label %work, label %check
check:
  %count = load atomic i64, ptr %finished acquire, align 8
  %complete = icmp eq i64 %count, %batches
  br i1 %complete, label %done, label %wait
wait:
  call i32 @sched_yield()
  br label %check
done:
  ret void
}}
"""

_POINTER, _COUNT = ctypes.c_void_p, ctypes.c_int64
_Kernel = ctypes.CFUNCTYPE(None, ctypes.c_char_p, _COUNT, _COUNT)
_Serve = ctypes.CFUNCTYPE(None, _POINTER)
_Share = ctypes.CFUNCTYPE(None, _POINTER, _POINTER, ctypes.c_char_p, _COUNT, _COUNT, _COUNT)


def thread_count() -> int:
    if settings.num_threads:
        return settings.num_threads
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@functools.cache
def _native_addresses() -> tuple[int, int]:
    from karray.backends.cpu import jit

    declare_pause, pause = _PAUSES.get(platform.machine().replace("arm64", "aarch64"), ("", ""))
    source = _SOURCE.format(declare_pause=declare_pause, pause=pause, spins=_SPINS)
    library = jit.link(jit.cached_object(source), "serve", "share")
    # Never unloaded: a worker may still be spinning in it while the interpreter exits.
    library.detach()
    return library["serve"], library["share"]


class _Pool:
    def __init__(self, threads: int) -> None:
        serve, share = _native_addresses()
        self._serve, self._share = _Serve(serve), _Share(share)
        self._job = (ctypes.c_int64 * 8)()
        self._busy = threading.Lock()
        self._batches = threads * _BATCHES_PER_THREAD
        self._alarms = [threading.Lock() for _ in range(threads - 1)]
        for alarm in self._alarms:
            threading.Thread(target=self._work, args=(alarm,), name="karray", daemon=True).start()

    def _work(self, alarm: "threading.Lock") -> None:
        while True:
            alarm.acquire()
            self._serve(self._job)

    def run(self, kernel: int, arguments: bytes, groups: int) -> None:
        size = -(-groups // self._batches)
        with self._busy:
            for alarm in self._alarms:
                if alarm.locked():
                    alarm.release()
            self._share(self._job, kernel, arguments, groups, size, -(-groups // size))


@functools.cache
def _pool() -> _Pool | None:
    threads = thread_count()
    return _Pool(threads) if threads > 1 else None


os.register_at_fork(after_in_child=_pool.cache_clear)


class Entry:
    """A kernel's entry point."""

    def __init__(self, address: int) -> None:
        self._address = address
        self._call = _Kernel(address)

    def run(self, arguments: bytes, groups: int, work: int) -> None:
        if groups > 1 and work >= _PARALLEL_WORK and (pool := _pool()):
            pool.run(self._address, arguments, groups)
        else:
            self._call(arguments, 0, groups)
