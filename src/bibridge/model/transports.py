"""From settings to a transport."""

from bibridge.process.baselines import ConditionalFlow, Diffusion, Flow, NoiseToData, Regression
from bibridge.process.schedules import Cosine, Periodic, Schedule, Uniform
from bibridge.process.transport import Bridge, Transport
from bibridge.recipe import TransportSettings


def build_schedule(settings: TransportSettings) -> Schedule:
    return {
        "uniform": Uniform(settings.volatility),
        "periodic": Periodic(settings.volatility, settings.cycles, settings.floor),
        "cosine": Cosine(settings.volatility, settings.floor),
    }[settings.schedule]


def build_transport(settings: TransportSettings) -> Transport:
    return {
        "bridge": Bridge(build_schedule(settings)),
        "noise-to-data": NoiseToData(build_schedule(settings)),
        "flow": Flow(settings.source_noise),
        "conditional-flow": ConditionalFlow(settings.source_noise),
        "diffusion": Diffusion(),
        "regression": Regression(),
    }[settings.kind]
