"""From settings to a transport."""

from bibridge.config.recipe import TransportSettings
from bibridge.core.baselines import ConditionalFlow, Diffusion, Flow, NoiseToData, Regression
from bibridge.core.schedules import Schedule, named_schedules
from bibridge.core.transport import BrownianBridge, Transport


def build_schedule(settings: TransportSettings) -> Schedule:
    return named_schedules(settings.volatility, settings.cycles, settings.floor)[settings.schedule]


def build_transport(settings: TransportSettings) -> Transport:
    return {
        "bridge": BrownianBridge(build_schedule(settings)),
        "noise-to-data": NoiseToData(build_schedule(settings)),
        "flow": Flow(settings.source_noise),
        "conditional-flow": ConditionalFlow(settings.source_noise),
        "diffusion": Diffusion(),
        "regression": Regression(),
    }[settings.kind]
