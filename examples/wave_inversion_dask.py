"""The inversion of wave_inversion.py over many shots, spread over a Dask cluster."""

from distributed import Client, LocalCluster
from wave_inversion import invert, misfit, survey

from adcompiler.interop.dask import sum_over

if __name__ == "__main__":
    loopback = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster,
        Client(cluster) as client,  # on a real cluster: Client("tcp://scheduler:8786")
    ):
        invert(sum_over(misfit, survey(16), client, backend="numba"), iterations=15)
