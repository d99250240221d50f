"""Keeps one measurement's memory and threads away from the next."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor


def in_own_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()
