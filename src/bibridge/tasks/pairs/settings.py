"""The [pairs] section of a recipe."""

from bibridge.data.holding_out import HoldOutSettings


class PairSettings(HoldOutSettings):
    section = "pairs"
