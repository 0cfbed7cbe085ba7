"""The pool's machine code. Waking a thread through Python takes longer than many a sweep.

The threads share a *table*. Its first row is the job, and then each thread has a row, on cache
lines of its own. A thread takes chunks from its own share, and then from those of the others.
"""

from canopy.backends.llvm.builder import Function, Module

ROW = 16  # words
KERNEL, FRAME, FIRST, END, THREADS, STEP, SLEEPERS = range(7)  # the job
STATE, NEXT, LIMIT, WAS_ASLEEP = range(4)  # a thread
ASLEEP, IDLE, POSTED, BUSY = range(4)  # its states
POST, JOIN, SERVE = range(3)  # what a caller may ask for

_YIELDS_AWAKE = 1000  # under a millisecond: longer than the Python between two sweeps


def source() -> str:
    """A module whose `kernel(table, action, thread)` is called like any other."""
    module = Module(1)
    _define_work(Function(module, "work", "internal void @work(ptr %table, i64 %thread)"))
    code = Function(module, "kernel", "void @kernel(ptr %table, i64 %action, i64 %thread)")
    for action, emit in ((POST, _post), (JOIN, _join), (SERVE, _serve)):
        with code.when(code.let(f"icmp eq i64 %action, {action}")):
            emit(code)
    code.finish()
    return str(module)


def _post(code: Function) -> None:
    """Deal out the shares, and note the threads that Python must wake."""
    first, end, threads = (_job(code, word) for word in (FIRST, END, THREADS))
    chunks, sleepers = code.let(f"sub i64 {end}, {first}"), code.variable("i64", "0")
    with code.count("0", threads) as thread:
        for word, number in ((NEXT, thread), (LIMIT, code.let(f"add i64 {thread}, 1"))):
            before = code.let(f"sdiv i64 {code.let(f'mul i64 {chunks}, {number}')}, {threads}")
            code.store("i64", code.let(f"add i64 {first}, {before}"), _word(code, thread, word))
    with code.count("1", threads) as thread:
        old = code.let(f"atomicrmw xchg ptr {_word(code, thread, STATE)}, i64 {POSTED} seq_cst")
        slept = code.let(f"zext i1 {code.let(f'icmp eq i64 {old}, {ASLEEP}')} to i64")
        code.store("i64", slept, _word(code, thread, WAS_ASLEEP))
        sleepers.set(code.let(f"add i64 {sleepers.get()}, {slept}"))
    code.store("i64", sleepers.get(), code.offset("%table", SLEEPERS, "i64"))


def _join(code: Function) -> None:
    """Work as thread 0, and wait for those that have begun. The rest are no longer needed."""
    code.call("work", "void", ("ptr", "%table"), ("i64", "0"))
    with code.count("1", _job(code, THREADS)) as thread:
        state, top = _word(code, thread, STATE), code.label()
        _change(code, state, POSTED, IDLE)
        code.begin(top)
        now = code.let(f"load atomic i64, ptr {state} seq_cst, align 8")
        with code.repeat_while(code.let(f"icmp eq i64 {now}, {BUSY}"), top):
            code.call("sched_yield", "i32")


def _serve(code: Function) -> None:
    """Do each job that is posted, until none has come for a while."""
    state, top = _word(code, "%thread", STATE), code.label()
    patience, awake = code.variable("i64", str(_YIELDS_AWAKE)), code.variable("i1", "1")
    code.begin(top)
    with code.repeat_while(awake.get(), top):
        with code.when(_change(code, state, POSTED, BUSY)):
            code.call("work", "void", ("ptr", "%table"), ("i64", "%thread"))
            code.do(f"store atomic i64 {IDLE}, ptr {state} seq_cst, align 8")
            patience.set(str(_YIELDS_AWAKE))
        code.call("sched_yield", "i32")
        patience.set(code.let(f"sub i64 {patience.get()}, 1"))
        with code.when(code.let(f"icmp sle i64 {patience.get()}, 0")):
            awake.set(code.let(f"xor i1 {_change(code, state, IDLE, ASLEEP)}, 1"))


def _define_work(code: Function) -> None:
    kernel, frame = _job(code, KERNEL, "ptr"), _job(code, FRAME, "ptr")
    threads, step = _job(code, THREADS), _job(code, STEP)
    with code.count("0", threads) as turn:
        owner = code.let(f"urem i64 {code.let(f'add i64 %thread, {turn}')}, {threads}")
        limit, top = code.load("i64", _word(code, owner, LIMIT)), code.label()
        code.begin(top)
        first = code.let(f"atomicrmw add ptr {_word(code, owner, NEXT)}, i64 {step} monotonic")
        with code.repeat_while(code.let(f"icmp slt i64 {first}, {limit}"), top):
            end = code.let(f"add i64 {first}, {step}")
            end = code.call("llvm.smin.i64", "i64", ("i64", end), ("i64", limit))
            code.do(f"call void {kernel}(ptr {frame}, i64 {first}, i64 {end})")
    code.finish()


def _job(code: Function, word: int, kind: str = "i64") -> str:
    return code.load(kind, code.offset("%table", word, "i64"))


def _word(code: Function, thread: str, word: int) -> str:
    return code.offset(code.offset("%table", thread, f"[{ROW} x i64]"), ROW + word, "i64")


def _change(code: Function, state: str, old: int, new: int) -> str:
    """Whether the state was `old`, and so is now `new`."""
    pair = code.let(f"cmpxchg ptr {state}, i64 {old}, i64 {new} seq_cst seq_cst")
    return code.let(f"extractvalue {{ i64, i1 }} {pair}, 1")
