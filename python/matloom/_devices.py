"""Devices as the extension numbers them."""

CPU = -1
"""A device is this, or the index of a GPU."""


def device_name(device: int) -> str:
    return "cpu" if device == CPU else f"cuda:{device}"
