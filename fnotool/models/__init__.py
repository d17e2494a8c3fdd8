"""The models, and their settings by name."""

from typing import Annotated

from fnotool.config.schema import Settings, by_name
from fnotool.fields import Problem
from fnotool.models.baselines.cno import CNOConfig
from fnotool.models.baselines.deeponet import DeepONetConfig
from fnotool.models.baselines.ffno import FFNOConfig
from fnotool.models.baselines.galerkin_transformer import GalerkinTransformerConfig
from fnotool.models.baselines.gno import GNOConfig
from fnotool.models.baselines.ono import ONOConfig
from fnotool.models.baselines.unet import UNetConfig
from fnotool.models.difffno import DiffFNO, DiffFNOConfig
from fnotool.models.fno import FNOConfig
from fnotool.models.network import NetworkConfig
from fnotool.models.surrogate import Surrogate

MODELS: dict[str, type[Settings]] = {
    "fno": FNOConfig,
    "ffno": FFNOConfig,
    "unet": UNetConfig,
    "cno": CNOConfig,
    "deeponet": DeepONetConfig,
    "gno": GNOConfig,
    "gt": GalerkinTransformerConfig,
    "ono": ONOConfig,
    "difffno": DiffFNOConfig,
}

Model = Surrogate | DiffFNO
ModelConfig = Annotated[NetworkConfig | DiffFNOConfig, by_name("model", MODELS)]


def build_model(config: NetworkConfig | DiffFNOConfig, problem: Problem | None) -> Model:
    if isinstance(config, DiffFNOConfig):
        return DiffFNO(config)
    assert problem, "a surrogate needs its problem"
    return Surrogate(config, problem)


def count_parameters(model: Model) -> int:
    """Complex weights are stored as pairs, so each counts as two."""
    return sum(parameter.numel() for parameter in model.parameters())
