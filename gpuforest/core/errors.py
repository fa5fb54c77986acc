"""Errors that the user can mend. The command line prints them without a traceback."""


class GpuforestError(Exception):
    """The base of every error that names a cause the user can mend."""


class InputError(GpuforestError, ValueError):
    """An image, box, data set or setting cannot be used."""


class ModelFileError(GpuforestError, ValueError):
    """A model file is missing, damaged or from a later release."""


class DeviceError(GpuforestError, RuntimeError):
    """The device that was asked for does not work."""
