"""The command line. `docs/command-line.md` describes it."""

from __future__ import annotations

import argparse
import atexit
import contextlib
import io
import os
import sys
import unicodedata
from collections.abc import Iterator, Sequence

from adcompiler import cache
from adcompiler.cli import commands, samples, targets
from adcompiler.inspection import display
from adcompiler.runtime.errors import ADError, Obstacle


def _as_python_reads(name: str) -> str:
    """In source, a micro sign is a Greek mu."""
    return unicodedata.normalize("NFKC", name)


def _target(text: str) -> str:
    place, _, function = text.rpartition(":")
    if not place or not all(map(str.isidentifier, function.split("."))):
        raise argparse.ArgumentTypeError(f"write file.py:function or module:function, not {text!r}")
    return f"{place}:{_as_python_reads(function)}"


def _wrt(text: str) -> int | str | tuple[int | str, ...]:
    words = [word.strip() for word in text.strip().removesuffix(",").split(",")]
    if not all(word.isidentifier() or word.isdecimal() for word in words):
        raise argparse.ArgumentTypeError(f"write names or positions, such as x,y, not {text!r}")
    parts = tuple(int(word) if word.isdecimal() else _as_python_reads(word) for word in words)
    return parts if "," in text else parts[0]


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="adcompiler", description="Differentiate Python, NumPy and Numba code."
    )
    subparsers = top.add_subparsers(dest="command", required=True)

    def command(name: str, help: str) -> argparse.ArgumentParser:
        sub = subparsers.add_parser(name, help=help, description=help, allow_abbrev=False)
        sub.add_argument("target", type=_target, help="file.py:function or package.module:function")
        sub.add_argument(
            "--wrt", type=_wrt, default=0, help="parameters, such as x,y (default: the first)"
        )
        sub.add_argument(
            "--args",
            required=name == "check",
            help="arguments such as 'np.ones(3), 5', evaluated in the target's module",
        )
        return sub

    sub = command("print", "print the derivative, as a module that can be saved and imported")
    sub.add_argument("--mode", choices=["reverse", "forward"], default="reverse")
    sub.add_argument("--backend", choices=["numpy", "numba"], default="numpy")
    sub.add_argument(
        "--standalone", action="store_true", help="need neither adcompiler nor the target's module"
    )
    command("activity", "show which assignments need a derivative")
    sub = command("check", "compare the gradient with finite differences")
    sub.add_argument("--backend", choices=["auto", "numpy", "numba"], default="auto")
    sub = subparsers.add_parser("cache", help="describe or empty the cache of generated modules")
    sub.add_argument("action", choices=["info", "clear"])
    return top


def _cache(action: str) -> str:
    if action == "clear":
        return f"removed: {cache.clear()} entries\n"
    info = cache.info()
    text = f"folder:  {info.folder}\nentries: {info.entries}\nsize:    {display.size(info.bytes)}\n"
    unused = "This folder is not used: it must be yours, and writable by nobody else.\n"
    return text + unused * info.is_shared


@contextlib.contextmanager
def _output_diverted() -> Iterator[None]:
    """What the user's code prints must not end up in a saved module, even from C or a child."""
    with contextlib.ExitStack() as stack:
        stream = sys.stdout
        with contextlib.suppress(OSError):  # one of the two is closed
            stream.flush()
            stack.callback(os.close, kept := os.dup(1))
            stack.callback(os.dup2, kept, 1)
            os.dup2(2, 1)
            stack.callback(stream.flush)
        with contextlib.redirect_stdout(sys.stderr):
            yield


def _output(options: argparse.Namespace) -> str:
    if options.command == "cache":
        return _cache(options.action)
    run = {"print": commands.printed, "activity": commands.activity, "check": commands.checked}
    with _output_diverted(), targets.loaded(options.target) as target:
        with targets.users_errors(f"cannot make up arguments for `{target.name}`", "pass --args."):
            sample = samples.chosen(target, options.args)
        help = "its arguments were made up; pass real ones with --args." * sample.is_invented
        with targets.users_errors(f"`{target.name}` failed", help):
            return run[options.command](target, sample, options)


def _joined(argv: Sequence[str]) -> list[str]:
    """`--args -1.5,2` as one word, or `argparse` would take the numbers for an option."""
    words = iter(argv)
    return [f"{w}={v}" if w == "--args" and (v := next(words, None)) else w for w in words]


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0, or 1 after a diagnostic. Bad usage exits with 2."""
    options = parser().parse_args(_joined(sys.argv[1:] if argv is None else argv))
    try:
        text = _output(options)
    except ADError as error:
        parts = (part if isinstance(part, Obstacle) else f"error: {part}" for part in error.args)
        print(display.for_stream("\n\n".join(map(str, parts)), sys.stderr), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    if isinstance(sys.stdout, io.TextIOWrapper):  # Python source is UTF-8, whatever the locale
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")
    try:
        print(display.for_stream(text, sys.stdout), end="", flush=True)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or it fails again at exit
        if not isinstance(error, BrokenPipeError):  # as under `| head`
            print(f"error: cannot write the output: {error}", file=sys.stderr)
            return 1
    if argv is None:  # it runs before the user's own handlers, and before C flushes its buffers
        atexit.register(os.dup2, 2, 1)
    return 0
