"""Starting a DiffFNO from a trained one that has other parts."""

import torch
from torch import Tensor, nn

from fnotool.models.difffno import DiffFNO, DiffFNOConfig
from fnotool.models.upscaling.encoders import EDSREncoder, RestoringEncoder, centred
from fnotool.models.upscaling.narrowing import narrow_detail, narrow_encoder
from fnotool.resample import Window

_OF_THE_DENOISER = {
    *("denoiser", "denoiser_width", "denoiser_layers", "denoiser_blocks"),
    *("shrinkage", "time_frequencies", "temperature"),
}


def can_start_from(config: object, source: object) -> bool:
    """A compact model can change its denoiser, its encoder from `edsr` to `restoring`, and to narrow operators."""
    if not (isinstance(config, DiffFNOConfig) and isinstance(source, DiffFNOConfig) and config.input_layers):
        return config == source
    free = _OF_THE_DENOISER | ({"encoder"} if (source.encoder, config.encoder) == ("edsr", "restoring") else set())
    free |= {"input_width"} if config.input_width else set()
    return config.model_dump(exclude=free) == source.model_dump(exclude=free)


def _shapes(part: nn.Module) -> dict[str, tuple[int, ...]]:
    return {name: tuple(tensor.shape) for name, tensor in part.state_dict().items()}


def _copy(source: nn.Module | None, part: nn.Module | None) -> bool:
    """Whether the two are alike, so that the weights were copied."""
    if source is None or part is None or _shapes(source) != _shapes(part):
        return False
    part.load_state_dict(source.state_dict())
    return True


@torch.no_grad()
def transfer(source: DiffFNO, model: DiffFNO, low_res: Tensor, window: Window) -> None:
    """Copy each part that fits, and narrow the others so that they change least on patches like `low_res`."""
    if not _copy(source.encoder, model.encoder):
        assert isinstance(source.encoder, EDSREncoder) and isinstance(model.encoder, RestoringEncoder)
        narrow_encoder(source.encoder, model.encoder.body, centred(low_res))
    if not _copy(source.detail, model.detail):
        assert source.detail and model.detail
        narrow_detail(source.detail, model.detail, model.encoder.read(low_res, window, None).features, window)
    if _copy(source.denoiser, model.denoiser):
        model.omega.copy_(source.omega)
