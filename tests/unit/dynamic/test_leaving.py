"""Varied values that leave the program's memory and come back are never taken for constants."""

import configparser
import contextlib
import csv
import fileinput
import io
import itertools
import json
import logging
import multiprocessing
import os
import pprint
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.io

import adcompiler as ad
from adcompiler.driver.choosing import paths

X = np.array([1.5, 0.7])
PYTHON = [sys.executable, "-S", "-c"]


def by_eval(x, folder):
    return eval("3.0 * " + str(float(x[0])))


def by_exec(x, folder):
    exec(f"y = 2 * {float(x[0])}", scope := {})
    return scope["y"]


def by_compile(x, folder):
    return eval(compile(f"2 * {float(x[0])}", "text", "eval"))


def by_csv(x, folder):
    csv.writer(text := io.StringIO()).writerow(x.tolist())
    return sum(float(word) for word in text.getvalue().split(","))


def by_a_csv_file(x, folder):
    with open(folder / "a", "w") as file:
        csv.DictWriter(file, ["a"]).writerow({"a": x[0]})
    with open(folder / "a") as file:
        return float(next(csv.reader(file))[0])


def by_pandas(x, folder):
    pd.DataFrame({"a": x}).to_csv(folder / "a")
    return pd.read_csv(folder / "a")["a"].sum()


def by_a_copied_file(x, folder):
    (folder / "a").write_text(repr(float(x[0])))
    shutil.copy(folder / "a", folder / "b")
    return float((folder / "b").read_text())


def by_a_temporary_file(x, folder):
    with tempfile.NamedTemporaryFile("w", dir=folder) as file:
        file.write(f"{x[0]}")
        file.flush()
        return np.loadtxt(file.name)[()]


def by_a_mapped_file(x, folder):
    np.memmap(folder / "a", float, "w+", shape=2)[:] = x
    return np.fromfile(folder / "a").sum()


def by_a_file_whose_ending_is_added(x, folder):
    scipy.io.savemat(str(folder / "a.mat"), {"x": x})
    return scipy.io.loadmat(str(folder / "a"))["x"].sum()


def by_a_solver(x, folder):
    np.savetxt(folder / "in", x)
    subprocess.run([*PYTHON, "open('out', 'w').write(open('in').read())"], cwd=folder, check=True)
    return np.sum(np.loadtxt(folder / "out"))


def by_arguments_of_a_solver(x, folder):
    os.system(f"echo {x[0]} > {folder / 'out'}")
    with open(folder / "out") as file:
        return float(file.read())


def by_the_output_of_a_solver(x, folder):
    np.savetxt(folder / "in", x[:1])
    return float(subprocess.check_output([*PYTHON, "print(open('in').read())"], cwd=folder))


def by_a_running_solver(x, folder):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*PYTHON, "print(input())"], **pipes) as solver:
        print(x[0], file=solver.stdin, flush=True)
        return float(solver.stdout.readline())


def by_a_watcher(x, folder):
    def watch():
        written.wait()
        shutil.copy(folder / "in", folder / "out")

    written, watcher = threading.Event(), threading.Thread(target=watch)
    watcher.start()
    np.savetxt(folder / "in", x)
    time.sleep(0.02)  # a tick of the file system's clock
    written.set()
    watcher.join()
    return np.sum(np.loadtxt(folder / "out"))


def by_a_pipe(x, folder):
    reader, writer = os.pipe()
    os.write(writer, x.tobytes())
    y = np.frombuffer(os.read(reader, 16))
    os.close(reader), os.close(writer)
    return y.sum()


def by_a_connection(x, folder):
    reader, writer = multiprocessing.Pipe()
    with reader, writer:
        writer.send(x)
        return reader.recv().sum()


def by_a_socket(x, folder):
    reader, writer = socket.socketpair()
    with reader, writer:
        writer.sendall(x.tobytes())
        return np.frombuffer(reader.recv(16)).sum()


def by_a_database(x, folder):
    with contextlib.closing(sqlite3.connect(":memory:")) as base:
        base.cursor().execute("create table t as select ? as v", (float(x[0]),))
        return base.cursor().execute("select v from t").fetchone()[0]


def by_redirected_output(x, folder):
    with contextlib.redirect_stdout(io.StringIO()) as text:
        print(x[0])
    return float(text.getvalue())


def by_a_log(x, folder):
    logger = logging.Logger("round trip")
    logger.addHandler(logging.StreamHandler(text := io.StringIO()))
    logger.warning("%s", x[0])
    return float(text.getvalue())


def by_a_key(x, folder):
    return sum(float(key) for key in json.loads(json.dumps({f"{x[0]}": 1})))


def by_a_file_that_was_opened_by_number(x, folder):
    number, name = tempfile.mkstemp(dir=folder)
    with os.fdopen(number, "w") as file:
        file.write(str(x[0]))
    return np.loadtxt(name)[()]


def by_a_list_of_files(x, folder):
    (folder / "a").write_text(str(x[0]))
    with fileinput.input([os.fsencode(folder / "a")]) as lines:
        return sum(float(line) for line in lines)


def by_a_file_of_settings(x, folder):
    (folder / "a").write_text(f"[model]\nrate = {x[0]}")
    (settings := configparser.ConfigParser()).read(folder / "a")
    return float(settings["model"]["rate"])


def by_a_table_in_a_database(x, folder):
    with contextlib.closing(sqlite3.connect(":memory:")) as base:
        pd.DataFrame({"v": x}).to_sql("t", base)
        return pd.read_sql("select v from t", base).v.sum()


def by_pretty_printing(x, folder):
    pprint.pprint(float(x[0]), text := io.StringIO())
    return float(text.getvalue())


def by_a_thread_that_started_earlier(x, folder):
    box, ready = [], threading.Event()
    thread = threading.Thread(target=lambda: ready.wait() and box.append(2 * box[0]))
    thread.start()
    box.append(x)
    ready.set()
    thread.join()
    return box[1].sum()


def by_a_job_that_started_earlier(x, folder):
    box, ready = [], threading.Event()
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(lambda: ready.wait() and 2 * box[0])
        box.append(x)
        ready.set()
        return job.result().sum()


@pytest.mark.parametrize("fn", [v for name, v in list(vars().items()) if name.startswith("by_")])
def test_round_trip_is_refused(fn, tmp_path):
    with pytest.raises(ad.NonDifferentiableError, match=r"test_leaving.py:\d+"):
        ad.gradient(fn, backend="numpy")(X, tmp_path)


def test_output_on_the_side_leaves_other_files_constant(tmp_path):
    np.savetxt(tmp_path / "old", [2.0, 3.0])
    os.utime(tmp_path / "old", (0, 0))

    def f(x):
        np.savetxt(tmp_path / "progress", x)
        time.sleep(0.02)
        np.save(tmp_path / "new", np.array([5.0, 7.0]))
        y = x * np.load(tmp_path / "new.npy")
        subprocess.run([*PYTHON, "pass"], check=True)
        return y @ np.loadtxt(tmp_path / "old")

    assert ad.gradient(f, backend="numpy")(X).tolist() == [10, 21]


@pytest.mark.parametrize(
    "make",
    [
        lambda x: map(lambda k: x[k] ** 2, range(2)),  # noqa: C417
        lambda x: map(np.sin, x),
        lambda x: (y for _, y in zip(range(2), iter(x), strict=True)),
        lambda x: itertools.islice(itertools.starmap(lambda k: x[k], [(0,), (1,)]), 2),
        lambda x: itertools.accumulate(x),
        lambda x: itertools.chain(iter(x)),
        lambda x: reversed(x),
    ],
)
@pytest.mark.parametrize("typed", [False, True], ids=["recorded", "typed"])
def test_iterator_from_before_the_call_is_refused(make, typed):
    terms = make(work := np.zeros(2))

    def f(x):
        work[:] = x
        return sum(terms)

    with paths(typed=typed), pytest.raises(ad.ADError, match=r"test_leaving.py:\d+"):
        ad.gradient(f, backend="numpy")(X)


def test_function_without_source_that_reads_only_a_shape():
    count = eval("lambda store, v: store.update(n=v.size)")
    assert ad.gradient(lambda x: count({}, x) or x @ x, backend="numpy")(X).tolist() == [3, 1.4]
