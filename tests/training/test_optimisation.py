import pytest
import torch
from safetensors.torch import load_file
from toy_data import TINY

import bibridge
from bibridge.config.presets import load_recipe
from bibridge.networks.muon import Muon, orthogonalise
from bibridge.training.optimisation import rate_factor


@pytest.mark.parametrize("shape", [(8, 24), (24, 8), (8, 72)])
def test_orthogonalising_keeps_the_singular_vectors(shape):
    matrices = torch.randn(3, *shape, generator=torch.Generator().manual_seed(0))
    u, _, vh = torch.linalg.svd(matrices, full_matrices=False)
    core = u.mT @ orthogonalise(matrices) @ vh.mT
    values = core.diagonal(dim1=1, dim2=2)
    assert 0.6 < values.min() < values.max() < 1.25
    torch.testing.assert_close(core, values.diag_embed(), atol=1e-3, rtol=0)


def test_a_wide_matrix_of_low_rank_is_orthogonalised_as_its_square_part_is():
    left, right = torch.randn(2, 1, 32, 3, generator=torch.Generator().manual_seed(0))
    square = left @ right.mT
    wide = orthogonalise(torch.nn.functional.pad(square, (0, 256)))
    torch.testing.assert_close(wide[..., :32], orthogonalise(square), atol=3e-3, rtol=0)


@pytest.mark.skipif(not hasattr(torch.optim, "Muon"), reason="this torch has no Muon to compare with")
def test_muon_follows_torchs_own():
    start, *gradients = torch.randn(4, 12, 6, generator=torch.Generator().manual_seed(0))
    ours, theirs = torch.nn.Parameter(start.clone()), torch.nn.Parameter(start.clone())
    optimisers = Muon([ours], 0.1, 0.2), torch.optim.Muon([theirs], lr=0.1, weight_decay=0.2)
    for gradient in gradients:
        ours.grad, theirs.grad = gradient.clone(), gradient.clone()
        for optimiser in optimisers:
            optimiser.step()
    torch.testing.assert_close(ours, theirs, atol=0.01, rtol=0)
    assert (ours - start).abs().max() > 0.1


def test_the_papers_rate_warms_up_and_stays_while_ours_cools_down():
    paper, ours = load_recipe("paper-l").train, load_recipe("laptop", {"train.cooldown": 0.5}).train
    assert [rate_factor(paper, step, step / 200_000) for step in (0, 2500, 5000, 199_999)] == pytest.approx(
        [0.001, 0.5005, 1, 1]
    )
    assert [rate_factor(ours, 1000, progress) for progress in (0.5, 0.75, 1)] == [1, 0.5, 0]


def test_the_writers_own_decay_shrinks_it_and_leaves_the_network_alone(shapes, tmp_path, no_loss_plots):
    def after_a_step(decay):
        rates = {"learning_rate": 0.01, "muon_learning_rate": 0.02, "warmup_steps": 0, "cooldown": 0}
        train = rates | {"batch_size": 4, "ema": 0.0, "weight_decay": 0, "writer_weight_decay": decay}
        bibridge.train(shapes, tmp_path / str(decay), steps=1, set=TINY | {"train": train})
        return load_file(tmp_path / str(decay) / "network.safetensors")

    free, decayed = after_a_step(None), after_a_step(10)
    for name, weight in free.items():
        assert name.startswith("writer.") or torch.equal(weight, decayed[name])
    # These rows have no gradient: the next layer starts at zero, and no caption has the first tokens.
    for name, rate in (("writer.blocks.0.up.weight", 0.02), ("writer.embeddings", 0.01)):
        assert free[name][1:5].all()
        torch.testing.assert_close(decayed[name][1:5], (1 - rate * 10) * free[name][1:5])
