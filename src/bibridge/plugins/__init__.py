"""Bring your own network, codec or task. docs/extending.md has an example of each."""

from bibridge.plugins.codecs import Codec, register_codec
from bibridge.plugins.networks import register_network
from bibridge.plugins.tasks import Task, register_task

__all__ = ["Codec", "Task", "register_codec", "register_network", "register_task"]
