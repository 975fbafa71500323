"""A Dask scheduler and its workers as real processes on loopback."""

import json
import subprocess
import sys

import distributed

from tests.servers import wait_until


class Cluster:
    """Workers have no nanny, so one that is killed stays dead."""

    def __init__(self, folder):
        self._folder = folder
        self._log = (folder / "log").open("wb")
        self.workers, self._processes = {}, []
        contact = folder / "scheduler.json"
        self.scheduler = self._spawn("scheduler", "--port", "0", "--scheduler-file", contact)
        text = wait_until(
            lambda: contact.exists() and contact.read_text().endswith("}") and contact
        )
        self.address = json.loads(text.read_text())["address"]
        self.client = distributed.Client(self.address, set_as_default=False)

    def resize(self, *threads):
        """Have one worker for each count of threads, keeping those that fit from the front."""
        while [n for _, n in self.workers.values()] != list(threads[: len(self.workers)]):
            self.kill_worker()
        for n_threads in threads[len(self.workers) :]:
            self.start_worker(n_threads)
        wait_until(lambda: self._names() == set(self.workers))
        return self

    def start_worker(self, n_threads):
        name = f"worker-{len(self._processes)}"
        options = ["--no-nanny", "--nthreads", n_threads, "--name", name, "--memory-limit", 0]
        process = self._spawn("worker", self.address, "--local-directory", self._folder, *options)
        self.workers[name] = process, n_threads

    def kill_worker(self):
        _, (process, _) = self.workers.popitem()
        process.kill()
        process.wait()

    def close(self):
        self.client.close(timeout=2)
        for process in self._processes:
            process.kill()
            process.wait()
        self._log.close()

    def _names(self):
        return {worker["name"] for worker in self.client.scheduler_info()["workers"].values()}

    def _spawn(self, role, *arguments):
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *map(str, arguments)]
        command += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        self._processes.append(subprocess.Popen(command, stderr=self._log))
        return self._processes[-1]
