"""Seconds from `gbdt serve` to ready and to a first model, without and with compiled kernels.

python -m benchmarks.startup
"""

import os
import tempfile
import time
from pathlib import Path

from benchmarks.servers import ours

TABLE = Path(__file__).parents[1] / "examples" / "penguins.csv"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["NUMBA_CACHE_DIR"] = f"{folder}/kernels"
        for start in ("first start", "second start", "third start"):
            began = time.perf_counter()
            with ours(Path(folder)) as service:
                ready = time.perf_counter() - began
                model = service.client.post("/models?target=species", content=TABLE.read_bytes())
                path = f"{model.raise_for_status().headers['location']}/predict"
                service.client.post(path, content=TABLE.read_bytes()).raise_for_status()
                predicted = time.perf_counter() - began
            print(f"{start}: ready in {ready:.1f} s, trained and predicted in {predicted:.1f} s")


if __name__ == "__main__":
    main()
