"""Which judge fills which role. One that cannot be loaded leaves its role empty, and the reason is kept."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from bibridge.evaluation.results import Result
from bibridge.runtime.console import say
from bibridge.runtime.errors import BibridgeError, did_you_mean, warn
from bibridge.runtime.pretrained import weights_version
from bibridge.runtime.processes import Processes
from bibridge.tasks.captions.scoring.judges import (
    INCEPTION,
    Clip,
    DinoJudge,
    Inception,
    LanguageModel,
    TextEmbedder,
)

DEFAULT_JUDGES = {
    "fid": INCEPTION,
    "clip": "openai/clip-vit-base-patch16",
    "perplexity": "Qwen/Qwen3-1.7B",
    "dino": "facebook/dinov2-small",
    "text": "sentence-transformers/all-MiniLM-L6-v2",
}
JudgeChoices = Mapping[str, Any] | Iterable[str]
"""{"clip": "some/model", "fid": None} or ["clip=some/model", "fid=none"]."""


def judge_names(choices: JudgeChoices) -> dict[str, str | None]:
    """The model in every role, or None where it is switched off. The role "all" stands for each."""
    if isinstance(choices, Mapping):
        choices = [f"{role}={name}" for role, name in choices.items()]
    names: dict[str, str | None] = dict(DEFAULT_JUDGES)
    for choice in [choices] if isinstance(choices, str) else choices:
        role, _, name = (part.strip() for part in choice.partition("="))
        if not name:
            raise BibridgeError(f"A judge is chosen like clip=NAME or clip=none, but got {choice!r}.")
        if role == "all" and name.lower() == "none":
            names = dict.fromkeys(names)
        elif role in names:
            names[role] = None if name.lower() == "none" else name
        else:
            raise BibridgeError(f"There is no judge {role!r}. {did_you_mean(role, names)}")
    return names


class Panel:
    """Loads each judge when it is first asked for. All processes must ask in the same order."""

    def __init__(self, names: Mapping[str, str | None], dino_size: int, processes: Processes) -> None:
        self.names, self.dino_size, self.processes = names, dino_size, processes
        self._loaded: dict[str, Any] = {}
        self.absent = {role: f"the {role} judge is switched off" for role in names if names[role] is None}

    def present(self, *roles: str) -> dict[str, Any]:
        """The judges of those of `roles` that have one."""
        for role in roles:
            if role not in self._loaded and role not in self.absent:
                try:
                    self.processes.on_each(partial(self._load, role))
                except BibridgeError as error:
                    self._loaded.pop(role, None)
                    self.absent[role] = f"the {role} judge could not be loaded. {error}".rstrip(".")
                    warn(f"Some scores are not measured: {self.absent[role]}.")
        return {role: self._loaded[role] for role in roles if role in self._loaded}

    def judge_for(self, role: str, result: Result, keys: Iterable[str]) -> Any:
        """Where there is none, the scores `keys` of the result are missing, with the reason."""
        if not (judge := self.present(role).get(role)):
            result.missing |= dict.fromkeys(keys, f"not measured, since {self.absent[role]}")
        return judge

    def versions(self, *roles: str) -> dict[str, object]:
        """Of the weights of the judges that are present."""
        return {role: weights_version(str(self.names[role])) for role in self.present(*roles)}

    def describe(self) -> dict[str, dict[str, Any]]:
        judges: dict[str, dict[str, Any]] = {
            role: {"model": name, "used": role in self._loaded} for role, name in self.names.items()
        }
        judges["dino"]["image_size"] = self.dino_size
        for role in judges.keys() - self._loaded.keys():
            judges[role]["reason"] = self.absent.get(role, "no score needed it")
        return judges

    def _load(self, role: str) -> None:
        loaders: dict[str, Callable[..., Any]] = {
            "fid": Inception,
            "clip": Clip,
            "perplexity": LanguageModel,
            "dino": partial(DinoJudge, image_size=self.dino_size),
            "text": TextEmbedder,
        }
        say(f"Loading the {role} judge, {self.names[role]}.")
        self._loaded[role] = loaders[role](self.names[role], self.processes.device)
