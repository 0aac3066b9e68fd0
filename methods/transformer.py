"""A Transformer encoder over time (Vaswani et al. 2017)."""

from dataclasses import dataclass

from rulbench.errors import ConfigurationError
from rulbench.methods.parts.torch_adapter import WindowNetwork
lazy from rulbench.methods.parts.networks.architectures import Encoder


@dataclass(kw_only=True)
class Transformer(WindowNetwork):
    """A Transformer encoder over time, with a head on the last step (Vaswani et al. 2017).

    Each time step of the window is a token with a learned position embedding. The layers are
    pre-norm, and their feed-forward sublayers have size 2 x `width`. The window covers the median
    life in 16 averaged time steps. Training is that of `rulbench.Network`, with random sensor
    offsets.

    This is the plain encoder, not the variant of any RUL paper. The nearest is DAST (Zhang, Song
    and Li 2022), which adds attention across sensors and a decoder.

    Parameters
    ----------
    width : int, default 64
        The size of a token. It must be a multiple of `heads`.
    heads : int, default 4
        The number of attention heads.
    layers : int, default 2
        The number of encoder layers.
    dropout : float, default 0.1
        The dropout probability after each sublayer.
    window, stride, age, covariates, epochs, steps, batch, rate, decay, patience, jitter
        As in `rulbench.Network`, with the defaults that this class sets.

    References
    ----------
    A. Vaswani et al., Attention is all you need, Advances in Neural Information Processing
    Systems 30, 2017.

    Z. Zhang, W. Song and Q. Li, Dual-aspect self-attention based on Transformer for remaining
    useful life prediction, IEEE Transactions on Instrumentation and Measurement 71:1-11, 2022,
    doi:10.1109/TIM.2022.3160561.
    """

    name = "transformer"
    authors = "The rulbench authors"
    citation = (
        "A. Vaswani et al., Attention is all you need, Advances in Neural Information Processing "
        "Systems 30, 2017"
    )
    url = "https://arxiv.org/abs/1706.03762"
    window_life_fraction, max_window_length = 1.0, 16
    default_steps = 40, 250, 2000

    width: int = 64
    heads: int = 4
    layers: int = 2
    dropout: float = 0.1
    jitter: float = 1.0

    def build_module(self, channels: int, window: int) -> Encoder:
        if (width := self.width) % self.heads:
            raise ConfigurationError(f"width must be a multiple of heads={self.heads}, got {width}")
        return Encoder(channels, window, width, self.heads, self.layers, self.dropout)
