import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from upwell.diagnose.logs.excerpt import MAX_LINES, telling_lines

ROUTINE = "".join(f"INFO served request {number}\n" for number in range(60))
JAVA_FRAMES = "\tat shop.Main.run(Main.java:12)\n" * 80
GOROUTINES = "goroutine 7 [select]:\nmain.(*Pool).run(0xc000010000)\n\t/src/pool.go:41 +0x1d\n\n" * 400
STAMP = "2026-01-05T10:00:00.123456789Z"
PANIC = "panic: runtime error: invalid memory address or nil pointer dereference"

LOGS = {
    "java": (
        f'Exception in thread "main" shop.StartException: no context\n{JAVA_FRAMES}'
        f"Caused by: shop.PoolException: no pool\n{JAVA_FRAMES}"
        f"Caused by: java.net.ConnectException: Connection refused\n{JAVA_FRAMES}"
        "\tSuppressed: java.io.IOException: close\n\tCaused by: java.io.EOFException\n\t... 9 more\n",
        [
            'Exception in thread "main" shop.StartException: no context',
            "Caused by: java.net.ConnectException: Connection refused",
        ],
    ),
    "go panic": (
        f"{PANIC}\n[signal SIGSEGV: segmentation violation]\n\ngoroutine 1 [running]:\n"
        f"panic({{0x1, 0x2}})\n\t/go/src/runtime/panic.go:770 +0x132\n{GOROUTINES}",
        [PANIC, "/src/pool.go:41 +0x1d"],
    ),
    "klog": (
        f"F0105 10:00:00.000001       1 main.go:20] stopped leading\n{GOROUTINES}",
        ["F0105 10:00:00.000001       1 main.go:20] stopped leading"],
    ),
    "logfmt": (
        'level=error msg="no config" err="open /etc/a: no such file"\nlevel=info msg="no error is left, bye"\n',
        ['level=error msg="no config" err="open /etc/a: no such file"'],
    ),
    "json": (
        json.dumps({"level": "fatal", "ts": 1.5, "msg": "no database", "host": "db", "error": "refused", "stack": "x"})
        + '\n{"level": "info", "msg": "bye"}\n',
        ['FATAL no database error="refused" host="db"'],
    ),
    "json with a trace": (
        json.dumps({"level": 50, "message": "", "stack_trace": f"a.AError: a\n{JAVA_FRAMES}Caused by: b.BError: b"}),
        ["a.AError: a", "Caused by: b.BError: b"],
    ),
    "postgres": (
        'LOG:  invalid value for parameter "port": "x"\nFATAL:  configuration file contains errors\nHINT:  Mend it.\n',
        [
            'LOG:  invalid value for parameter "port": "x"',
            "FATAL:  configuration file contains errors",
            "HINT:  Mend it.",
        ],
    ),
    "a last word with no facts": (
        "[ERROR] unknown variable 'cache=1'\n[Note] closing\n[ERROR] Aborting\n[Note] closed\n",
        ["[ERROR] unknown variable 'cache=1'", "[ERROR] Aborting"],
    ),
    "a cascade of errors": (
        "PORT is missing\n" + "".join(f"[ERROR] layer {name} gives up\n" for name in "abcdef"),
        ["PORT is missing", *(f"[ERROR] layer {name} gives up" for name in "adef")],
    ),
    "javascript's group of errors": (
        "AggregateError:\n    at connect (node:net:1:1) {\n  [errors]: [\n    Error: connect ECONNREFUSED db:80\n"
        "        at create (node:net:2:2)\n  ]\n}\n",
        ["AggregateError:", "[errors]: [", "Error: connect ECONNREFUSED db:80"],
    ),
    "usage": (
        "flag provided but not defined: -x\nUsage:\n" + "  -y\n    \tfail if it is missing\n" * 90,
        ["flag provided but not defined: -x", "Usage:"],
    ),
    "rust": (
        "thread 'main' panicked at src/main.rs:4:5:\nno port\nnote: run with `RUST_BACKTRACE=1`\n",
        ["thread 'main' panicked at src/main.rs:4:5:", "no port"],
    ),
    "rust's chain of errors": (
        "Error: cannot start\n\nCaused by:\n    0: cannot read the config\n    1: No such file (os error 2)\n",
        ["Error: cannot start", "Caused by:", "1: No such file (os error 2)"],
    ),
    ".net": (
        "Unhandled exception. System.AggregateException: no host\n ---> Shop.PoolException: no pool\n"
        " ---> System.Net.Sockets.SocketException (111): Connection refused\n" + "   at Shop.Main()\n" * 40,
        [
            "Unhandled exception. System.AggregateException: no host",
            "---> System.Net.Sockets.SocketException (111): Connection refused",
        ],
    ),
    "ruby": (
        'app.rb:3:in `fetch\': key not found: "PORT" (KeyError)\n' + "\tfrom app.rb:9:in `<main>'\n" * 40,
        ['app.rb:3:in `fetch\': key not found: "PORT" (KeyError)'],
    ),
    "a long shutdown": (
        "ERROR the licence has expired\n" + "".join(f"INFO stopping module {'x' * n}\n" for n in range(40)),
        ["ERROR the licence has expired"],
    ),
    "an error with its stack in a map": (
        json.dumps({"level": 60, "msg": "no start", "err": {"stack": "at x\n" * 200, "message": "no port"}}),
        ['no start err={"message":"no port"}'],
    ),
    "colours": ("\x1b[31mERROR\x1b[0m no licence\r\n", ["ERROR no licence"]),
}


@pytest.mark.parametrize("stamp", ["", f"{STAMP} ", f"{STAMP} stderr F "], ids=["bare", "timestamps", "cri"])
@pytest.mark.parametrize("name", LOGS)
def test_the_telling_lines_are_found_behind_routine_ones(name, stamp):
    log, expected = LOGS[name]
    assert telling_lines("".join(stamp + line for line in (ROUTINE + log).splitlines(keepends=True))) == expected


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        ("{}['URL']", ["KeyError: 'URL'"]),
        ("try: {}['URL']\nexcept KeyError: raise OSError('no url')", ["KeyError: 'URL'", "OSError: no url"]),
        ("raise ValueError('1 error:\\nurl\\n  is required')", ["ValueError: 1 error:", "url", "is required"]),
        (
            "raise ExceptionGroup('all', [KeyError('URL')])",
            ["| KeyError: 'URL'"],
        ),
        (
            "import atexit, sys\natexit.register(print, 'bye', file=sys.stderr)\n"
            "raise ExceptionGroup('all', [ExceptionGroup('some', [KeyError('URL')]), TimeoutError()])",
            ["| KeyError: 'URL'", "| TimeoutError"],
        ),
    ],
)
def test_of_a_python_traceback_the_last_line_tells(program, expected, tmp_path):
    (file := tmp_path / "app.py").write_text(program)
    log = subprocess.run([sys.executable, file], capture_output=True, text=True, check=False).stderr
    assert telling_lines(ROUTINE + log) == expected


def test_a_python_traceback_that_is_indented_throughout_still_tells():
    log = """  Traceback (most recent call last):\n    File "app.py", line 1, in <module>\n  KeyError: 'URL'\n"""
    assert telling_lines(ROUTINE + log) == ["KeyError: 'URL'"]


def test_an_error_that_the_program_survived_is_not_blamed():
    assert telling_lines(LOGS["java"][0] + ROUTINE) == [f"INFO served request {number}" for number in (57, 58, 59)]


def test_a_loop_of_retries_is_shown_once():
    log = "".join(f"10:00:{second:02} cannot resolve db\nwaiting\n" for second in range(60))
    assert telling_lines(log) == ["10:00:59 cannot resolve db", "waiting"]


PIECES = [line for log, _ in LOGS.values() for line in dict.fromkeys(log.splitlines())]
PIECES += ["Traceback (most recent call last):", "During handling of the above exception", "{}", '{"msg": ""}']


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=9), max_size=20))
def test_any_log_gives_a_few_lines(lines):
    assert len(telling_lines("\n".join(lines))) <= MAX_LINES
