"""From settings to a transport."""

from bibridge.config.recipe import TransportSettings
from bibridge.core.baselines import ConditionalFlow, Diffusion, Flow, NoiseToData, Regression
from bibridge.core.schedules import Cosine, Periodic, Schedule, Uniform
from bibridge.core.transport import BrownianBridge, Transport


def build_schedule(settings: TransportSettings) -> Schedule:
    return {
        "uniform": Uniform(settings.volatility),
        "periodic": Periodic(settings.volatility, settings.cycles, settings.floor),
        "cosine": Cosine(settings.volatility, settings.floor),
    }[settings.schedule]


def build_transport(settings: TransportSettings) -> Transport:
    return {
        "bridge": BrownianBridge(build_schedule(settings)),
        "noise-to-data": NoiseToData(build_schedule(settings)),
        "flow": Flow(settings.source_noise),
        "conditional-flow": ConditionalFlow(settings.source_noise),
        "diffusion": Diffusion(),
        "regression": Regression(),
    }[settings.kind]
