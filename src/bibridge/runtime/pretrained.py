"""Loading other people's models from a folder or the Hugging Face hub."""

from typing import Any

from bibridge.runtime.errors import BibridgeError, first_line, import_extra


def load_pretrained(library: str, loader: str, name: str, **options: Any) -> Any:
    """`library.loader.from_pretrained(name)`, quietly, with its failures put into words."""
    module = import_extra(library, "pretrained")
    logging = module.utils.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        return getattr(module, loader).from_pretrained(name, **options)
    except Exception as error:  # The hub, the disk and each model class all raise their own kinds.
        raise BibridgeError(
            f"Cannot load {name!r} with {loader}: {first_line(error)} "
            "Give a hub id that this machine can reach, or a folder that holds the model."
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def load_weights(library: str, loader: str, name: str, **options: Any) -> Any:
    """A frozen model, from safetensors only: the other weight files are pickles."""
    return (
        load_pretrained(library, loader, name, use_safetensors=True, **options).eval().requires_grad_(False)
    )
