"""The values that the papers report. None of them was measured by rulbench."""

REFERENCES = (
    "N. Borst and W. J. C. Verhagen, Introducing CNN-LSTM network adaptations to improve remaining "
    "useful life prediction of complex systems, *The Aeronautical Journal* 127:2143-2153, 2023, "
    "doi 10.1017/aer.2023.84.",
    "J. Li, X. Li and D. He, A directed acyclic graph network combined with CNN and LSTM for "
    "remaining useful life prediction, *IEEE Access* 7:75464-75475, 2019, "
    "doi 10.1109/ACCESS.2019.2919566.",
    "X. Li, Q. Ding and J.-Q. Sun, Remaining useful life estimation in prognostics using deep "
    "convolution neural networks, *Reliability Engineering & System Safety* 172:1-11, 2018, "
    "doi 10.1016/j.ress.2017.11.021.",
    "A. Saxena, K. Goebel, D. Simon and N. Eklund, Damage propagation modeling for aircraft engine "
    "run-to-failure simulation, *International Conference on Prognostics and Health Management*, "
    "2008, doi 10.1109/PHM.2008.4711414.",
)

DAG_RMSE, DAG_SCORE = 11.96, 229.0
"""From Li, Li and He 2019, at each engine's last cycle."""
DCNN_RMSE = 12.61
"""Of Li, Ding and Sun 2018, as Li, Li and He quote it."""
ATW_RMSE, ATW_SCORE = 11.09, 176.69
"""From the conclusion of Borst and Verhagen 2023, which does not say which cycles they cover."""
SUBNETS: dict[tuple[float, float], dict[str, float]] = {(50, 110): {"rmse": 13.45, "score": 571.56}}
"""By the lower and the upper bound on RUL between the stages."""
