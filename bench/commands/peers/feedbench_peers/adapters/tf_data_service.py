# /// script
# dependencies = ["tensorflow-cpu==2.22.0"]
# ///
"""The tf-data pipeline in a tf.data service of its own on this host, uncompressed, over --link."""

import subprocess
import sys

import tensorflow as tf

from feedbench_peers.adapters import tf_data
from feedbench_peers.work import Epochs, Work

OPTIONS = tf_data.OPTIONS
check, convert = tf_data.check, tf_data.convert

# Both servers ask for every address, with no setting against it. launch.py keeps them on loopback.
_SERVICE = """
import sys, tensorflow as tf
service = tf.data.experimental.service
dispatcher = service.DispatchServer()
worker = service.WorkerServer(service.WorkerConfig(
    dispatcher.target.removeprefix("grpc://"), worker_address=sys.argv[2], port=int(sys.argv[1])))
print(dispatcher.target, flush=True)
sys.stdin.read()
"""


def load(work: Work) -> Epochs:
    task = work.trial.peer
    place = ["0", "localhost:%port%"]
    if task.service_ports:
        place = [str(task.service_ports[work.rank]), task.service_addresses[work.rank]]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", _SERVICE, *place], **pipes) as service:  # type: ignore[call-overload]
        remotely = tf.data.experimental.service.distribute(
            tf.data.experimental.service.ShardingPolicy.OFF,
            service.stdout.readline().strip(),
            compression=None,
            data_transfer_protocol="grpc",
        )
        try:
            yield from tf_data.epochs_of(tf_data.dataset_of(work).apply(remotely))
        finally:
            service.kill()
