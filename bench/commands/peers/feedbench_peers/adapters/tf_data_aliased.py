# /// script
# dependencies = ["tensorflow-cpu==2.22.0"]
# ///
"""tf.data with its own defaults: no antialiasing, and the fast inverse DCT."""

from feedbench_peers.adapters import tf_data

CHEAPER = "resizes without antialiasing"
OPTIONS = tf_data.OPTIONS | {"antialias": False}
check, convert, load = tf_data.check, tf_data.convert, tf_data.load
