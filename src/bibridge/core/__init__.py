"""The maths of bidirectional diffusion bridges, on plain tensors. It imports only torch.

`Bridge` is the public interface. The modules beneath it are internal: they touch no file and print nothing.
"""

from bibridge.core.bridge import Bridge

__all__ = ["Bridge"]
