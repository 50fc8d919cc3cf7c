"""Typed settings. Nothing here imports torch, so the command line's help is instant."""

from cig_robot.settings.cig import PAPER, CIGSettings
from cig_robot.settings.files import CONFIG_NAME, read_run_settings, read_settings, to_toml
from cig_robot.settings.ppo import PolicySettings, PPOSettings
from cig_robot.settings.run import MACHINE_SETTINGS, BonusName, Settings

__all__ = [
    "CONFIG_NAME",
    "MACHINE_SETTINGS",
    "PAPER",
    "BonusName",
    "CIGSettings",
    "PPOSettings",
    "PolicySettings",
    "Settings",
    "read_run_settings",
    "read_settings",
    "to_toml",
]
