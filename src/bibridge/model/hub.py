"""From what the user calls a model to a folder on this machine, and from a folder to the hub."""

import difflib
import json
import re
import zlib
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from bibridge.model.card import CARD_FILE, lines_lost
from bibridge.runtime.errors import BibridgeError, first_line, some_of, warn
from bibridge.runtime.version import VERSION

STARTER = "emoji"
PORTRAITS = "portraits"
_BUILT_IN_FOLDERS = {STARTER: "starter", PORTRAITS: "portraits"}
BUILT_IN_MODELS = tuple(_BUILT_IN_FOLDERS)
_HUB_NAME = re.compile(r"(?P<scheme>hf://)?(?P<repo>\w[\w.-]*/\w[\w.-]*)(@(?P<revision>.+))?")
_OPTIONAL_FILES = ["x[01]-*", "student.safetensors"]
# A repository may hold more, such as the run state of a folder that was uploaded by hand.
_MODEL_FILES = ["config.json", "network.safetensors", "README.md", *_OPTIONAL_FILES]


def locate_model(
    name: str | Path,
    *,
    revision: str | None = None,
    cache_dir: str | Path | None = None,
    token: str | bool | None = None,
    local_files_only: bool = False,
    force_download: bool = False,
) -> Path:
    """A built-in model, a folder, or `[hf://]owner/name[@revision]` on the Hugging Face hub."""
    path = Path(name).expanduser()
    hub = _HUB_NAME.fullmatch(name) if isinstance(name, str) and not path.exists() else None
    # With a folder `runs` here, runs/typo is a mistake, and no name to send to the hub.
    if hub is None or (path.parent.exists() and not (hub["scheme"] or hub["revision"] or revision)):
        if revision is not None:
            raise BibridgeError(f"Only a model on the hub has revisions, and {name} is not one.")
        # A program may have had a model called portraits since before there was a built-in one.
        is_own = name == PORTRAITS and (path / "config.json").is_file()
        is_built_in = isinstance(name, str) and name in BUILT_IN_MODELS and not is_own
        return _starter(str(name)) if is_built_in else _existing(path)
    if revision and hub["revision"] not in (None, revision):
        raise BibridgeError(f"{name} names a revision, and so does revision={revision!r}. Give only one.")
    from huggingface_hub import snapshot_download

    repo, revision = hub["repo"], revision or hub["revision"]
    try:
        return Path(
            snapshot_download(
                repo,
                revision=revision,
                cache_dir=cache_dir,
                token=token,
                local_files_only=local_files_only,
                force_download=force_download,
                allow_patterns=_MODEL_FILES,
                library_name="bibridge",
                library_version=VERSION,
            )
        )
    except Exception as error:  # The hub's client raises many kinds, which differ between its versions.
        why = _why_not_fetched(error, revision, local_files_only)
        raise BibridgeError(f"{repo} is not a folder here, and {why}") from error


def upload_model(
    folder: Path,
    repo_id: str,
    *,
    private: bool,
    token: str | bool | None,
    revision: str | None,
    commit_message: str,
) -> str:
    """Make the repository and the branch if they are new, commit the model's files, and return the commit's URL."""
    from huggingface_hub import HfApi, constants

    if constants.HF_HUB_OFFLINE:
        raise BibridgeError(f"Cannot push {repo_id} while HF_HUB_OFFLINE is set. Unset it.")
    api = HfApi(token=token, library_name="bibridge", library_version=VERSION)
    try:
        repo_id = api.create_repo(repo_id, private=private, exist_ok=True).repo_id
        # The hub ignores `private` for a repository that exists, and a model can give away its training data.
        is_private = api.model_info(repo_id).private
        if private and not is_private:
            raise BibridgeError(
                f"{repo_id} exists and is public, so nothing was pushed. "
                "Pass private=False to publish the model, or make the repository private in its settings."
            )
        if is_private and not private:
            warn(f"{repo_id} is private, and stays so. Publish it, with all its history, in its settings.")
        if revision is not None and not revision.startswith("refs/pr/"):
            api.create_branch(repo_id, branch=revision, exist_ok=True)
        _require_card_kept(api, repo_id, revision, (folder / CARD_FILE).read_bytes())
        return api.upload_folder(
            repo_id=repo_id,
            folder_path=folder,
            revision=revision,
            commit_message=commit_message,
            allow_patterns=_MODEL_FILES,
            delete_patterns=_OPTIONAL_FILES,  # Or an earlier model's words and column names would stay.
        ).commit_url
    except BibridgeError:
        raise
    except Exception as error:
        if _status(error) in (401, 403):
            raise BibridgeError(
                f"The hub does not let you write to {repo_id}. "
                "Run `hf auth login`, or pass token=, with a token that may write there."
            ) from error
        raise BibridgeError(f"Cannot push to {repo_id}: {first_line(error)}") from error


def _require_card_kept(api: Any, repo_id: str, revision: str | None, card: bytes) -> None:
    """Refuse to erase what was written on the hub. A card that is as it was pushed may be replaced."""

    def fetch(name: str) -> bytes:
        if not api.file_exists(repo_id, name, revision=revision):
            return b""
        with TemporaryDirectory() as cache:
            return Path(api.hf_hub_download(repo_id, name, revision=revision, cache_dir=cache)).read_bytes()

    lost = lines_lost(theirs := fetch(CARD_FILE), card)
    if lost and json.loads(fetch("config.json") or "{}").get("card_crc32") != zlib.crc32(theirs):
        raise BibridgeError(
            f"The card of {repo_id} on the hub has lines that this model's lacks ({some_of(map(repr, lost), 3)}), "
            f"so nothing was pushed. Copy them into the {CARD_FILE} of the model's folder, or delete them on the hub."
        )


def locate_file(reference: str | Path) -> Path:
    """A file here, or hf://owner/repository/path on the hub."""
    text = str(reference)
    if not text.startswith("hf://"):
        if not (path := Path(text).expanduser()).is_file():
            raise BibridgeError(
                f"There is no file {text}. A file on the hub is written hf://owner/repository/path."
            )
        return path
    from huggingface_hub import hf_hub_download

    try:
        owner, repository, name = text.removeprefix("hf://").split("/", 2)
        return Path(hf_hub_download(f"{owner}/{repository}", name))
    except Exception as error:
        raise BibridgeError(
            f"Cannot fetch {text} as hf://owner/repository/path: {first_line(error)}"
        ) from error


def _existing(path: Path) -> Path:
    if path.exists():
        return path
    models = [str(config.parent) for config in path.parent.glob("*/config.json")]
    nearest = difflib.get_close_matches(str(path), [*BUILT_IN_MODELS, *models], n=1, cutoff=0.7)
    cure = f"Did you mean {nearest[0]!r}?" if nearest else "Give the --out folder of `bibridge train`."
    raise BibridgeError(f"{path} is not a bibridge model: there is no such folder. {cure}")


def _starter(name: str) -> Path:
    if Path(name, "config.json").is_file():
        raise BibridgeError(
            f"{name} is both the built-in model and a model folder here. "
            f"Give --model ./{name} for yours, or {built_in_folder(name)} for the built-in one."
        )
    return built_in_folder(name)


def built_in_folder(name: str) -> Path:
    return Path(__file__).parent / _BUILT_IN_FOLDERS[name]


def _why_not_fetched(error: Exception, revision: str | None, local_files_only: bool) -> str:
    from huggingface_hub import constants, errors

    if isinstance(error, errors.RevisionNotFoundError):
        return f"on the hub it has no branch, tag or commit {revision!r}."
    if _status(error) in (401, 403, 404):
        return (
            "the hub has no such model that you may read. Check the name. "
            "For a private or gated model, run `hf auth login` or pass token=."
        )
    if isinstance(error, errors.LocalEntryNotFoundError) and (local_files_only or constants.HF_HUB_OFFLINE):
        switch = "local_files_only" if local_files_only else "HF_HUB_OFFLINE"
        what = f"its revision {revision!r}" if revision else "it"
        return f"{what} is not in the cache. Fetch it once without {switch}."
    return f"could not be fetched from the hub: {first_line(error)}"


def _status(error: Exception) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)
