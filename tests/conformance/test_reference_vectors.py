import math
import re
from functools import partial

import pytest
import torch

from bibridge.core.direction import Direction
from bibridge.core.integrate import integrate, trace
from bibridge.core.noise import RecordedNoise
from bibridge.core.predictor import guided
from bibridge.core.replay import backsolve, replay
from bibridge.core.round_trip import round_trip
from bibridge.core.steppers import stepper_for
from bibridge.modalities.text.packing import Packing
from bibridge.model.predictor import Query
from bibridge.networks.base import NetworkInput
from bibridge.networks.ditxa import position_table
from bibridge.training.objective import repa_losses

DIRECTIONS = {"fwd": Direction.FORWARD, "rev": Direction.REVERSE}
both_ways = pytest.mark.parametrize("way", DIRECTIONS)
every_schedule = pytest.mark.parametrize("schedule", ["uniform", "periodic", "cosine"])


def ends(reference, way):
    return DIRECTIONS[way].order(reference["in.x0"], reference["in.x1"])


def sampling_inputs(reference, predictor, way, sampler, guidance=0.0):
    source, transport = ends(reference, way)[0], predictor.transport
    return (
        guided(partial(predictor, label=reference["in.y"]), guidance),
        source,
        transport.uniform_grid(DIRECTIONS[way], reference.config["steps"]),
        stepper_for(transport, sampler),
        RecordedNoise(reference["em.noise"]),
        source,
    )


def test_every_entry_is_covered(reference):
    covered = re.compile(
        r"(model|decoder|in)\..*|sched\.(t|\w+\.(sigma|C0t|Ct1))|bridge\.\w+\.(x_t|(target|loss)_(fwd|rev))"
        r"|net\.(x|t|(fwd|rev)\.(cond|uncond|mixed|cfg))|repa\.(target|present|(fwd|rev)\.(proj|loss))"
        r"|em\.(noise|(fwd|rev)\.(states|cfg_final))|(pfode|flow)\.(fwd|rev)\.final|flow\.loss"
        r"|roundtrip\.(image|text)\.final|edit\.(dB|final|x0_edited)|pack\.(tokens|grid)"
        r"|text\.(tokens|grid|logits|stops)"
    )
    assert [name for name in reference.tensors if not covered.fullmatch(name)] == []


@every_schedule
def test_schedule(reference, predictor_for, schedule):
    ours, t = predictor_for(schedule).transport.schedule, reference["sched.t"].double()
    reference.check(f"sched.{schedule}.sigma", ours.sigma(t))
    reference.check(f"sched.{schedule}.C0t", ours.variance(0.0, t))
    reference.check(f"sched.{schedule}.Ct1", ours.variance(t, 1.0))


@every_schedule
@both_ways
def test_bridge_draw_target_and_loss(reference, predictor_for, schedule, way):
    predictor, direction, t = predictor_for(schedule), DIRECTIONS[way], reference["in.t"].double()
    source, target = ends(reference, way)
    state = predictor.transport.draw(source, target, t, direction, reference["in.noise"])
    reference.check(f"bridge.{schedule}.x_t", state)
    reference.check(f"bridge.{schedule}.target_{way}", predictor.transport.score(state, target, t, direction))
    query = Query(state, t, direction, source, reference["in.cond_mask"], reference["in.y"])
    reference.check(f"bridge.{schedule}.loss_{way}", predictor.losses(query, target, target)[0].mean())


def test_position_table(reference):
    config = reference.config
    reference.check(
        "model.pos_embed", position_table(config["input_size"] // config["patch"], config["hidden"])
    )


@both_ways
def test_network_and_repa(reference, predictor_for, way):
    network, source = predictor_for("periodic").networks[0], ends(reference, way)[0]

    def run(condition, keep=None, align=False):
        state, time, label = reference["net.x"], reference["net.t"], reference["in.y"]
        return network(NetworkInput(state, time, DIRECTIONS[way], condition, keep, label, align))

    conditioned = run(source, align=True)
    reference.check(f"net.{way}.cond", conditioned.output)
    reference.check(f"net.{way}.uncond", run(None).output)
    reference.check(f"net.{way}.mixed", run(source, reference["in.cond_mask"]).output)
    score = guided(lambda state, t, direction, condition: run(condition).output, reference.config["omega"])
    reference.check(f"net.{way}.cfg", score(None, None, None, source))
    reference.check(f"repa.{way}.proj", conditioned.aligned)
    losses = repa_losses(conditioned.aligned, reference["repa.target"])
    reference.check(f"repa.{way}.loss", losses[reference["repa.present"]].mean())


@both_ways
def test_euler(reference, predictor_for, way):
    inputs = partial(sampling_inputs, reference, predictor_for("periodic"), way, "euler")
    reference.check(f"em.{way}.states", torch.stack(list(trace(*inputs()))[1:]))
    reference.check(f"em.{way}.cfg_final", integrate(*inputs(guidance=reference.config["omega"])))


@both_ways
def test_probability_flow(reference, predictor_for, way):
    inputs = sampling_inputs(reference, predictor_for("uniform"), way, "probability-flow")
    reference.check(f"pfode.{way}.final", integrate(*inputs))


@both_ways
def test_flow_sampling(reference, predictor_for, way):
    reference.check(
        f"flow.{way}.final", integrate(*sampling_inputs(reference, predictor_for("flow"), way, "euler"))
    )


def test_flow_loss(reference, predictor_for):
    predictor, t, (x0, x1) = predictor_for("flow"), reference["in.t"].double(), ends(reference, "fwd")
    state = predictor.transport.draw(x0, x1, t, Direction.FORWARD, reference["in.noise"])
    query = Query(state, t, Direction.FORWARD, x0, label=reference["in.y"])
    reference.check("flow.loss", predictor.losses(query, x1, x1)[0].mean())


@pytest.mark.parametrize(("kind", "way"), [("text", "fwd"), ("image", "rev")])
def test_round_trip(reference, predictor_for, kind, way):
    predictor, config = predictor_for("periodic"), reference.config
    predict, source, _, _, noise, _ = sampling_inputs(reference, predictor, way, "euler")
    ours = round_trip(
        predict,
        predictor.transport,
        source,
        DIRECTIONS[way],
        config["rho"],
        config["roundtrip_base"],
        "euler",
        noise,
    )
    reference.check(f"roundtrip.{kind}.final", ours)


def test_edit(reference, predictor_for):
    predictor = predictor_for("periodic")
    predict, source, grid, stepper, noise, _ = sampling_inputs(reference, predictor, "fwd", "euler")
    residuals = backsolve(predict, predictor.transport, source, reference["in.x1"], grid, stepper, noise)
    sigmas = predictor.transport.schedule.sigma(grid[:-1])
    reference.check(
        "edit.dB", torch.stack([residual / sigma for residual, sigma in zip(residuals, sigmas, strict=True)])
    )
    reference.check("edit.final", replay(predict, reference["edit.x0_edited"], grid, stepper, residuals))


@pytest.mark.parametrize("name", ["pack", "text"])
def test_packing(reference, name):
    tokens, grid = reference[f"{name}.tokens"], reference[f"{name}.grid"]
    packing = Packing(tuple(grid.shape[1:]), reference.config["patch"], tokens.shape[1])
    reference.check(f"{name}.grid", packing.pack(tokens))
    reference.check(f"{name}.tokens", packing.unpack(grid))


def test_decoder_and_lengths(reference, imported_model):
    codec, (length, width, shape) = imported_model("periodic").x0, reference.config["text"]
    assert length * width == math.prod(shape)
    codec = type(codec)(
        codec.tokenizer, Packing(tuple(shape), reference.config["patch"], length), None, codec.decoder
    )
    reference.check("text.logits", codec.decoder(codec.packing.unpack(reference["text.grid"])))
    assert codec.lengths(reference["text.grid"]).tolist() == reference["text.stops"].tolist()
