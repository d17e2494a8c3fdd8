"""Starting a DiffFNO from a trained one that has another encoder or denoiser."""

from torch import Tensor, nn

from fnotool.models.difffno import DiffFNO, DiffFNOConfig
from fnotool.models.upscaling.encoders import EDSREncoder, RestoringEncoder, centred
from fnotool.models.upscaling.narrowing import narrow

_OF_THE_DENOISER = {
    *("denoiser", "denoiser_width", "denoiser_layers", "denoiser_blocks"),
    *("shrinkage", "time_frequencies", "temperature"),
}


def can_start_from(config: object, source: object) -> bool:
    """A compact model can change its denoiser, and its encoder from `edsr` to `restoring`."""
    if not (isinstance(config, DiffFNOConfig) and isinstance(source, DiffFNOConfig) and config.input_layers):
        return config == source
    free = _OF_THE_DENOISER | ({"encoder"} if (source.encoder, config.encoder) == ("edsr", "restoring") else set())
    return config.model_dump(exclude=free) == source.model_dump(exclude=free)


def _shapes(part: nn.Module) -> dict[str, tuple[int, ...]]:
    return {name: tuple(tensor.shape) for name, tensor in part.state_dict().items()}


def transfer(source: DiffFNO, model: DiffFNO, low_res: Tensor) -> None:
    """Copy each part that fits. An encoder is narrowed so that it changes least on patches like `low_res`."""
    for name, part in model.named_children():
        old = source.get_submodule(name)
        if _shapes(old) == _shapes(part):
            part.load_state_dict(old.state_dict())
            if part is model.denoiser:
                model.omega.copy_(source.omega)
        elif isinstance(old, EDSREncoder) and isinstance(part, RestoringEncoder):
            narrow(old, part.body, centred(low_res))
