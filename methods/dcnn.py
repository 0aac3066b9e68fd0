"""The deep convolutional network of Li, Ding and Sun (2018)."""

from dataclasses import dataclass

from rulbench.methods.parts.torch_adapter import WindowNetwork
lazy from rulbench.methods.parts.networks.architectures import DeepConvNet


@dataclass(kw_only=True)
class Dcnn(WindowNetwork):
    """Five convolutions along time and a dense layer (Li, Ding and Sun 2018).

    Four layers have `filters` filters of `length` time steps, and the fifth has one filter of
    three. No filter mixes channels. Dropout and a dense layer of size 100 follow. Every activation
    is tanh, and the weights have Xavier initialization.

    Deviations from the paper, selected on validation units:

    - The window covers three quarters of the median life in 12 averaged time steps, and includes
      age and covariates. The paper's has 15 to 30 cycles of sensors: `window=30,age=false`.
    - Inputs are z-scored per operating regime, not min-max scaled.
    - Training is that of `rulbench.Network`, with random sensor offsets.
    - The dropout probability is 0.2, not 0.5.

    Parameters
    ----------
    filters : int, default 10
        The number of filters in each of the first four layers.
    length : int, default 10
        The length of those filters, in time steps.
    dropout : float, default 0.2
        The dropout probability before the dense layer.
    window, stride, age, covariates, epochs, steps, batch, rate, decay, patience, jitter
        As in `rulbench.Network`, with the defaults that this class sets.

    References
    ----------
    X. Li, Q. Ding and J.-Q. Sun, Remaining useful life estimation in prognostics using deep
    convolution neural networks, Reliability Engineering & System Safety 172:1-11, 2018,
    doi:10.1016/j.ress.2017.11.021.
    """

    name = "dcnn"
    authors = "The rulbench authors"
    citation = (
        "X. Li, Q. Ding and J.-Q. Sun, Remaining useful life estimation in prognostics using deep "
        "convolution neural networks, Reliability Engineering & System Safety 172:1-11, 2018"
    )
    url = "https://doi.org/10.1016/j.ress.2017.11.021"
    window_life_fraction, max_window_length = 0.75, 12
    default_steps = 70, 450, 2800

    filters: int = 10
    length: int = 10
    dropout: float = 0.2
    batch: int = 32
    rate: float = 0.005
    jitter: float = 1.0

    def build_module(self, channels: int, window: int) -> DeepConvNet:
        return DeepConvNet(channels, window, self.filters, self.length, self.dropout)
