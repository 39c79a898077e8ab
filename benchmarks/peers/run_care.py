"""CAREamics' CARE with its defaults, on crops like ours: run_care.py PAIRS.npz MADE.npy CPU_SECONDS"""

import sys
import time

import numpy as np
from careamics import CAREamist
from careamics.config.factories import create_advanced_care_config
from lightning.pytorch import Callback, LightningModule, Trainer


class Budget(Callback):
    def __init__(self, seconds: float) -> None:
        self.end = time.process_time() + seconds

    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, *_: object) -> None:
        trainer.should_stop = time.process_time() > self.end


def main(pairs: str, made: str, seconds: str) -> None:
    a, b, new = (np.load(pairs)[name] for name in ("a", "b", "new"))
    grey = a.shape[3] == b.shape[3] == 1
    channels = {} if grey else {"n_channels_in": a.shape[3], "n_channels_out": b.shape[3]}
    a, b, new = (each[..., 0] if grey else each.transpose(0, 3, 1, 2) for each in (a, b, new))
    config = create_advanced_care_config(
        experiment_name="care",
        data_type="array",
        axes="SYX" if grey else "SCYX",
        patch_size=(64, 64),
        batch_size=8,
        num_epochs=10_000,
        num_workers=0,
        seed=1,
        **channels,
    )
    config.training_config.early_stopping_params = None  # It would give up a third of the way through.
    care = CAREamist(config, callbacks=[Budget(float(seconds))], enable_progress_bar=False)
    care.train(train_data=a, train_data_target=b)
    print(f"CARE made {care.trainer.global_step:,} steps.")
    found = np.concatenate(care.predict(new, num_workers=0)[0])
    np.save(made, found.reshape(len(new), -1, *new.shape[-2:]).transpose(0, 2, 3, 1))


if __name__ == "__main__":
    main(*sys.argv[1:])
